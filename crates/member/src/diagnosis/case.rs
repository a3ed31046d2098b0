//! When to look into a copy, and when to report what was found.

use std::time::{Duration, Instant};

use flotilla_api::cause::{Cause, CauseKind};
use flotilla_runtime::Backoff;
use serde_json::Value;

use super::{
    Signs,
    signs::{digest, has_ended, is_unobserved},
};

/// Between looks while nothing changes. Most signs of an ordinary start are gone before the first.
const LOOKS: Backoff = Backoff { first: Duration::from_secs(2), limit: Duration::from_secs(30) };
/// Pods wait a moment for room, a volume, an account or a ConfigMap in many an ordinary start.
const GRACE: Duration = Duration::from_secs(3);
/// A container that keeps crashing also runs for a while, and is not mended for that.
const RESPITE: Duration = Duration::from_secs(30);
/// Between reports of what is still much the same fault.
const UPDATES: Backoff = Backoff { first: Duration::from_secs(2), limit: Duration::from_mins(5) };

/// What is remembered of a copy that is or was suspicious. After a restart it begins from the cause
/// that its Work has, and so writes nothing.
pub(crate) struct Case {
    reported: Option<Cause>,
    /// When that last changed, and how often it has without becoming another fault.
    updated: (Instant, u32),
    /// What was last found, and since when it has been much the same.
    found: Option<(Option<Cause>, Instant)>,
    /// A digest of the pod template.
    template: u64,
    /// A digest of the last signs.
    signs: Option<u64>,
    next_look: Option<Instant>,
    /// The looks since the signs last changed.
    looks: u32,
}

impl Case {
    pub(crate) fn new(copy: &Value, reported: Option<Cause>, now: Instant) -> Self {
        let (updated, template) = ((now, 0), template_of(copy));
        Self { reported, updated, found: None, template, signs: None, next_look: None, looks: 0 }
    }

    /// The cause that the Work should have.
    pub(crate) fn reported(&self) -> Option<&Cause> {
        self.reported.as_ref()
    }

    /// Takes in the copy. A new pod template starts afresh.
    pub(crate) fn follow(&mut self, copy: &Value, now: Instant) {
        if self.template != template_of(copy) {
            *self = Self::new(copy, None, now);
        }
    }

    /// Takes in the signs, and gives whether to look into them now.
    pub(crate) fn is_look_due(&mut self, signs: &Signs<'_>, now: Instant) -> bool {
        if self.signs.replace(signs.digest()) != Some(signs.digest()) {
            self.looks = 0;
            self.look_by(now + LOOKS.first);
        }
        self.next_look.is_some_and(|at| at <= now)
    }

    /// The member did not tell enough, so the report stands.
    pub(crate) fn note_failed_look(&mut self, now: Instant) {
        self.next_look = Some(now + LOOKS.delay(self.looks));
        self.looks = self.looks.saturating_add(1);
    }

    /// Takes in what a look into `signs` found.
    pub(crate) fn note_look(&mut self, signs: &Signs<'_>, found: Option<Cause>, now: Instant) {
        self.note_failed_look(now);
        self.next_look.take_if(|_| !signs.needs_polling());
        self.weigh(signs.copy, found, now);
    }

    /// Takes in that the copy is healthy, or that nothing about it is suspicious.
    pub(crate) fn note_calm(&mut self, copy: &Value, is_healthy: bool, now: Instant) {
        (self.signs, self.next_look) = (None, None);
        self.reported.take_if(|_| is_healthy && has_ended(copy));
        self.weigh(copy, None, now);
    }

    /// How soon it needs another pass, if it does without news.
    pub(crate) fn pause(&self, now: Instant) -> Option<Duration> {
        self.next_look.map(|at| at.saturating_duration_since(now))
    }

    /// Whether there is nothing to remember.
    pub(crate) fn is_closed(&self) -> bool {
        self.reported.is_none() && self.signs.is_none()
    }

    fn look_by(&mut self, at: Instant) {
        self.next_look = Some(self.next_look.map_or(at, |planned| planned.min(at)));
    }

    /// Reports `found` if it has lasted long enough, and otherwise plans to look again by then.
    fn weigh(&mut self, copy: &Value, found: Option<Cause>, now: Instant) {
        let class = |it: &Option<Cause>| (self.is_lull(it.as_ref()), kind_of(it.as_ref()));
        let alike = self.found.as_ref().filter(|(earlier, _)| class(earlier) == class(&found));
        let since = alike.map_or(now, |(_, since)| *since);
        self.found = Some((found.clone(), since));
        // The pods of a run that has failed are deleted sooner or later, and their fault stands.
        let is_over = has_ended(copy) && self.is_lull(None);
        if found == self.reported || (found.is_none() && (is_over || is_unobserved(copy))) {
            return;
        }
        let kinds = kind_of(self.reported.as_ref()).zip(kind_of(found.as_ref()));
        let is_same_fault = kinds.is_some_and(|(a, b)| a == b || (recurs(a) && recurs(b)));
        let (updated_at, updates) = self.updated;
        let due = if has_ended(copy) {
            now
        } else if self.is_lull(found.as_ref()) {
            since + RESPITE
        } else if is_same_fault {
            updated_at + UPDATES.delay(updates)
        } else if kind_of(found.as_ref()).is_some_and(often_passes) {
            since + GRACE
        } else {
            now
        };
        if due > now {
            return self.look_by(due);
        }
        self.updated = (now, if is_same_fault { updates.saturating_add(1) } else { 0 });
        self.reported = found;
    }

    /// Whether `found` is what the reported fault looks like between two crashes.
    fn is_lull(&self, found: Option<&Cause>) -> bool {
        self.reported.as_ref().is_some_and(|reported| {
            recurs(reported.kind)
                && found.is_none_or(|it| {
                    it.kind == CauseKind::DeadlineExceeded
                        || (it.kind == reported.kind && it.pods < reported.pods)
                })
        })
    }
}

fn kind_of(cause: Option<&Cause>) -> Option<CauseKind> {
    cause.map(|cause| cause.kind)
}

fn recurs(kind: CauseKind) -> bool {
    use CauseKind::{CrashLoop, OutOfMemory, PodFailed, StartFailed};
    matches!(kind, CrashLoop | OutOfMemory | PodFailed | StartFailed)
}

fn often_passes(kind: CauseKind) -> bool {
    use CauseKind::{CreateRefused, MissingConfig, UnboundClaim, Unschedulable};
    matches!(kind, CreateRefused | MissingConfig | UnboundClaim | Unschedulable)
}

fn template_of(copy: &Value) -> u64 {
    let spec = &copy["spec"];
    digest(&(
        &copy["metadata"]["uid"],
        &spec["template"],
        &spec["jobTemplate"],
        &spec["containers"],
    ))
}

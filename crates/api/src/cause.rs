//! Why a copy's pods do not run.
//!
//! Neither a Work nor a binding has a field for it, so both carry it in the condition
//! [`RUNNING_CONDITION`](keys::RUNNING_CONDITION), as text that people and this module can read.

use std::{
    collections::BTreeSet,
    fmt::{self, Write},
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
use serde::Serialize;

use crate::{
    conditions, keys,
    work::{ResourceBinding, ResourceBindingStatus, Work},
};

/// Holds the scheduler's reasons for a cluster of many kinds of node.
const DETAIL_BYTES: usize = 400;
/// Half of what the schema allows a condition's message, and enough for 500 clusters with one cause.
const BINDING_BYTES: usize = 16 * 1024;

/// What keeps pods from running. Of several that affect as many pods, the least is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum CauseKind {
    /// The cluster refuses to create them: Pod Security, a quota or a webhook does.
    CreateRefused,
    /// They mount a claim that is missing or has no volume.
    UnboundClaim,
    /// They fit on no node.
    Unschedulable,
    /// They need a ConfigMap or a Secret, or a key of one, that is missing.
    MissingConfig,
    /// An image cannot be pulled.
    ImagePull,
    /// A container cannot be created or started.
    StartFailed,
    /// A container was killed for using too much memory.
    OutOfMemory,
    /// A container keeps exiting.
    CrashLoop,
    /// They have failed, and will not be restarted.
    PodFailed,
    /// A rollout or a run has passed its deadline, and nothing else explains why.
    DeadlineExceeded,
}

impl CauseKind {
    /// Every kind.
    pub const ALL: [Self; 10] = [
        Self::CreateRefused,
        Self::UnboundClaim,
        Self::Unschedulable,
        Self::MissingConfig,
        Self::ImagePull,
        Self::StartFailed,
        Self::OutOfMemory,
        Self::CrashLoop,
        Self::PodFailed,
        Self::DeadlineExceeded,
    ];

    /// Its stable name, as a condition's reason and a metric's label.
    pub const fn name(self) -> &'static str {
        match self {
            Self::CreateRefused => "CreateRefused",
            Self::UnboundClaim => "UnboundClaim",
            Self::Unschedulable => "Unschedulable",
            Self::MissingConfig => "MissingConfig",
            Self::ImagePull => "ImagePull",
            Self::StartFailed => "StartFailed",
            Self::OutOfMemory => "OutOfMemory",
            Self::CrashLoop => "CrashLoop",
            Self::PodFailed => "PodFailed",
            Self::DeadlineExceeded => "DeadlineExceeded",
        }
    }

    /// What a person can do about it, as a sentence.
    pub const fn remedy(self) -> &'static str {
        match self {
            Self::CreateRefused => {
                "Change the pod template, or the rule on the cluster that refuses it."
            }
            Self::UnboundClaim => {
                "Propagate the claim, and check that the cluster has its storage class or a volume for it."
            }
            Self::Unschedulable => {
                "Lower the pods' requests, loosen their node rules, or add nodes."
            }
            Self::MissingConfig => {
                "Create it on the hub, and set propagateDeps in the policy or select it there."
            }
            Self::ImagePull => {
                "Check the image's name and tag, and that the cluster can reach and log in to its registry."
            }
            Self::StartFailed => "Check the container's command, mounts and security context.",
            Self::OutOfMemory => "Raise the container's memory limit, or have it use less.",
            Self::CrashLoop => "See why with `flotilla logs --previous KIND/NAME`.",
            Self::PodFailed => "See why with `flotilla logs KIND/NAME`.",
            Self::DeadlineExceeded => {
                "Check the pods' logs and readiness probes, or allow more time."
            }
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// The leading reason why one copy's pods do not run. It displays as one sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    /// Its kind.
    pub kind: CauseKind,
    /// How many pods it affects. A deadline may affect none.
    pub pods: u32,
    /// One short line, which names no pod.
    pub detail: String,
}

impl Cause {
    /// Makes one short line of `detail`, which may quote anything.
    pub fn new(kind: CauseKind, pods: u32, detail: &str) -> Self {
        let words = detail.split(|c: char| c.is_whitespace() || c.is_control());
        let mut detail = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if detail.len() > DETAIL_BYTES {
            detail.truncate(detail.floor_char_boundary(DETAIL_BYTES - "...".len()));
            detail.push_str("...");
        }
        Self { kind, pods, detail }
    }

    /// What a Work's cluster reports for the Work's current spec, if anything.
    pub fn of(work: &Work) -> Option<Self> {
        let stored = conditions::find(&work.status.as_ref()?.conditions, keys::RUNNING_CONDITION)?;
        let is_current = stored.observed_generation == work.metadata.generation;
        let (detail, pods) = split_count(&stored.message);
        Some(Self::new(CauseKind::named(&stored.reason).filter(|_| is_current)?, pods, detail))
    }

    /// Puts a cause among a Work's conditions. `None` leaves no trace.
    pub fn record(
        cause: Option<&Self>,
        stored: &mut Vec<Condition>,
        observed_generation: Option<i64>,
        now: Timestamp,
    ) {
        let condition = cause.map(|cause| Condition {
            observed_generation,
            ..condition(cause.kind, cause.to_string(), now)
        });
        replace(stored, condition);
    }

    /// The cause on each of a binding's clusters that has one.
    pub fn by_cluster(binding: &ResourceBinding) -> Vec<(&str, Self)> {
        binding.status.as_ref().map(Self::in_status).unwrap_or_default()
    }

    /// The first cause of each kind that `new` has and `old` lacks, with its cluster.
    pub fn news<'a>(old: &ResourceBinding, new: &'a ResourceBindingStatus) -> Vec<(&'a str, Self)> {
        let mut known: BTreeSet<_> = Self::by_cluster(old).iter().map(|(_, it)| it.kind).collect();
        Self::in_status(new).into_iter().filter(|(_, cause)| known.insert(cause.kind)).collect()
    }

    fn in_status(status: &ResourceBindingStatus) -> Vec<(&str, Self)> {
        let stored = conditions::find(&status.conditions, keys::RUNNING_CONDITION);
        let message = stored.map(|it| &*it.message);
        let lines = message.unwrap_or_default().lines().filter_map(|line| {
            let (kind, rest) = line.split_once(" on ")?;
            let (kind, (clusters, detail)) = (CauseKind::named(kind)?, rest.split_once(": ")?);
            let counted = clusters.split(", ").map(split_count);
            Some(counted.map(move |(cluster, pods)| (cluster, Self::new(kind, pods, detail))))
        });
        lines.flatten().collect()
    }

    /// Puts as many clusters' causes as fit among a binding's conditions, with a line for each
    /// that differs: `ImagePull on a (2 pods), b (1 pod): DETAIL`.
    pub fn record_by_cluster(causes: &[(&str, Self)], stored: &mut Vec<Condition>, now: Timestamp) {
        let mut sorted = Vec::from_iter(causes);
        sorted.sort_by_key(|(cluster, cause)| (cause.kind, &cause.detail, *cluster));
        let mut lines: Vec<String> = Vec::new();
        let mut room = BINDING_BYTES;
        for alike in sorted.chunk_by(|(_, a), (_, b)| (a.kind, &a.detail) == (b.kind, &b.detail)) {
            let Some((_, Self { kind, detail, .. })) = alike.first() else { continue };
            room = room.saturating_sub(kind.name().len() + detail.len() + " on : \n".len());
            let clusters = alike.iter().map(|(cluster, cause)| with_count(cluster, cause.pods));
            let fitting = clusters.take_while(|cluster| {
                room = room.saturating_sub(cluster.len() + ", ".len());
                room > 0
            });
            let clusters = fitting.collect::<Vec<_>>().join(", ");
            if !clusters.is_empty() {
                lines.push(format!("{} on {clusters}: {detail}", kind.name()));
            }
        }
        let leading = sorted.first().map(|(_, cause)| cause.kind);
        replace(stored, leading.map(|kind| condition(kind, lines.join("\n"), now)));
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_count(&self.detail, self.pods))
    }
}

fn condition(kind: CauseKind, message: String, now: Timestamp) -> Condition {
    Condition { message, ..conditions::new(keys::RUNNING_CONDITION, false, kind.name(), "", now) }
}

fn replace(stored: &mut Vec<Condition>, new: Option<Condition>) {
    match new {
        Some(condition) => conditions::set(stored, condition),
        None => stored.retain(|condition| condition.type_ != keys::RUNNING_CONDITION),
    }
}

/// `text`, and after it the number of pods unless that is zero.
pub fn with_count(text: &str, pods: u32) -> String {
    let mut counted = text.to_owned();
    if pods > 0 {
        _ = write!(counted, " ({pods} pod{})", if pods == 1 { "" } else { "s" });
    }
    counted
}

fn split_count(counted: &str) -> (&str, u32) {
    let split = || {
        let rest = counted.strip_suffix(" pods)").or_else(|| counted.strip_suffix(" pod)"))?;
        let (text, pods) = rest.rsplit_once(" (")?;
        Some((text, pods.parse().ok()?))
    };
    split().unwrap_or((counted, 0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::WorkStatus;

    fn binding(causes: &[(&str, Cause)]) -> ResourceBinding {
        let mut status = ResourceBindingStatus::default();
        Cause::record_by_cluster(causes, &mut status.conditions, Timestamp::UNIX_EPOCH);
        ResourceBinding { status: Some(status), ..ResourceBinding::default() }
    }

    #[test]
    fn a_works_cause_reads_back_until_its_spec_changes() {
        let cause = Cause::new(CauseKind::CrashLoop, 2, "app keeps\n\u{1b}exiting (code 3)");
        let mut status = WorkStatus::default();
        Cause::record(Some(&cause), &mut status.conditions, None, Timestamp::UNIX_EPOCH);
        assert_eq!(status.conditions[0].message, "app keeps exiting (code 3) (2 pods)");
        let mut work = Work { status: Some(status), ..Work::default() };
        assert_eq!(Cause::of(&work), Some(cause));
        work.metadata.generation = Some(2);
        assert_eq!(Cause::of(&work), None);
    }

    #[test]
    fn clusters_with_one_cause_share_a_line_and_read_back() {
        let pull = |pods| Cause::new(CauseKind::ImagePull, pods, "x:1 is not on a: b");
        let late = Cause::new(CauseKind::DeadlineExceeded, 0, "too late");
        let causes = [("a", pull(2)), ("c", pull(1)), ("b", late)];
        let binding = binding(&causes);
        assert_eq!(
            binding.condition(keys::RUNNING_CONDITION).unwrap().message,
            "ImagePull on a (2 pods), c (1 pod): x:1 is not on a: b\nDeadlineExceeded on b: too late"
        );
        assert_eq!(Cause::by_cluster(&binding), causes);
        assert_eq!(self::binding(&[]).status.unwrap().conditions, []);
    }

    #[test]
    fn long_and_many_causes_are_cut_to_fit() {
        let names: Vec<String> = (0..1000).map(|number| format!("cluster-{number}")).collect();
        let long =
            |name: &str| Cause::new(CauseKind::Unschedulable, 1, &format!("{name}é").repeat(99));
        let causes: Vec<_> = names.iter().map(|name| (&**name, long(name))).collect();
        assert!(causes.iter().all(|(_, cause)| cause.detail.len() <= DETAIL_BYTES));
        let binding = binding(&causes);
        assert!(binding.condition(keys::RUNNING_CONDITION).unwrap().message.len() <= BINDING_BYTES);
        let read = Cause::by_cluster(&binding);
        assert!(read.len() > 30 && read.iter().all(|one| causes.contains(one)));
    }
}

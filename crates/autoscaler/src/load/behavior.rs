//! How fast an autoscaler may move: stabilisation windows and scaling policies.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::autoscaling::v2::{
    HPAScalingPolicy, HPAScalingRules, HorizontalPodAutoscalerBehavior,
};

use super::milli;

const TOLERANCE: i64 = 100;
const DOWN_WINDOW_SECONDS: i32 = 300;
/// The longest window or period that admission allows.
const MEMORY: SignedDuration = SignedDuration::from_hours(1);

/// An autoscaler's `behavior`, with its defaults.
pub(super) struct Behavior {
    pub(super) up: Rules,
    pub(super) down: Rules,
}

/// The rules for one direction.
pub(super) struct Rules {
    /// In thousandths of the target.
    pub(super) tolerance: i64,
    window: SignedDuration,
    selection: Option<String>,
    policies: Vec<HPAScalingPolicy>,
}

/// What one autoscaler has lately wanted and done. It lives only as long as a leader's term.
#[derive(Clone, Debug)]
pub struct History {
    wishes: Vec<(Timestamp, i32)>,
    /// The replicas added, or removed if negative.
    changes: Vec<(Timestamp, i64)>,
    /// The time of the last change before this history began, whose size is unknown.
    inherited: Option<Timestamp>,
}

impl Behavior {
    pub(super) fn new(spec: Option<&HorizontalPodAutoscalerBehavior>) -> Self {
        Self {
            up: Rules::new(spec.and_then(|it| it.scale_up.as_ref()), 0),
            down: Rules::new(spec.and_then(|it| it.scale_down.as_ref()), DOWN_WINDOW_SECONDS),
        }
    }
}

impl Rules {
    fn new(spec: Option<&HPAScalingRules>, usual_window: i32) -> Self {
        let spec = spec.cloned().unwrap_or_default();
        Self {
            tolerance: spec.tolerance.as_ref().and_then(milli).unwrap_or(TOLERANCE),
            window: seconds(spec.stabilization_window_seconds.unwrap_or(usual_window)),
            selection: spec.select_policy,
            policies: spec.policies.unwrap_or_default(),
        }
    }

    /// The most replicas that may be added or removed now, given each policy's allowance. `None` if
    /// there are no policies.
    fn step(&self, allowance: impl Fn(&HPAScalingPolicy) -> i64) -> Option<i64> {
        let allowances = self.policies.iter().map(|policy| allowance(policy).max(0));
        match self.selection.as_deref() {
            Some("Disabled") => Some(0),
            Some("Min") => allowances.min(),
            _ => allowances.max(),
        }
    }
}

impl History {
    /// The history of an autoscaler that is seen for the first time. What an earlier leader knew is
    /// lost, so the present count is taken to have been wanted until now.
    pub fn new(current: i32, last_scaled: Option<Timestamp>, now: Timestamp) -> Self {
        Self { wishes: vec![(now, current)], changes: Vec::new(), inherited: last_scaled }
    }

    pub(super) fn last_change(&self) -> Option<Timestamp> {
        self.changes.last().map(|(time, _)| *time).or(self.inherited)
    }

    pub(super) fn note_change(&mut self, from: i32, to: i32, now: Timestamp) {
        self.changes.retain(|(time, _)| now.duration_since(*time) < MEMORY);
        self.changes.push((now, i64::from(to) - i64::from(from)));
    }

    pub(super) fn note_wish(&mut self, replicas: i32, now: Timestamp) {
        // Of equal wishes, the latest is in every window that any is.
        self.wishes.retain(|(time, wish)| *wish != replicas && now.duration_since(*time) < MEMORY);
        self.wishes.push((now, replicas));
    }

    /// As far from `current` towards `wanted` as every wish in that direction's window agrees to.
    pub(super) fn stabilize(
        &self,
        behavior: &Behavior,
        current: i32,
        wanted: i32,
        now: Timestamp,
    ) -> i32 {
        let window = if wanted > current { behavior.up.window } else { behavior.down.window };
        let recent = self.wishes.iter().filter(|(time, _)| now.duration_since(*time) < window);
        let wishes = recent.map(|(_, wish)| *wish);
        if wanted > current {
            wishes.fold(wanted, i32::min).max(current)
        } else {
            wishes.fold(wanted, i32::max).min(current)
        }
    }

    /// As far from `current` towards `wanted` as the policies allow.
    pub(super) fn pace(
        &self,
        behavior: &Behavior,
        current: i32,
        wanted: i32,
        now: Timestamp,
    ) -> i32 {
        let (from, distance) = (i64::from(current), i64::from(wanted) - i64::from(current));
        let sign = distance.signum();
        let allowance = |policy: &HPAScalingPolicy| {
            let is_within =
                |time: Timestamp| now.duration_since(time) < seconds(policy.period_seconds);
            // That change may have used up the period's allowance.
            if sign < 0 && self.inherited.is_some_and(is_within) {
                return 0;
            }
            let changes = self.changes.iter().filter(|(time, _)| is_within(*time));
            let moved: i64 = changes.map(|(_, change)| change).sum();
            let value = i64::from(policy.value);
            let whole = match policy.type_.as_str() {
                "Percent" => (from - moved).saturating_mul(value).saturating_add(99) / 100,
                _ => value,
            };
            whole - moved * sign
        };
        let step = if sign > 0 {
            // Without a `behavior`, Kubernetes at most doubles the count, or brings it to four.
            behavior.up.step(allowance).unwrap_or(from.max(4 - from))
        } else {
            behavior.down.step(allowance).unwrap_or(from)
        };
        (from + sign * step.min(distance.abs())).try_into().unwrap_or(wanted)
    }
}

fn seconds(count: i32) -> SignedDuration {
    SignedDuration::from_secs(count.into())
}

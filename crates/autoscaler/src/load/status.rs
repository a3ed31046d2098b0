//! An autoscaler's conditions, and when its status is worth a write.

use jiff::Timestamp;
use k8s_openapi::{
    api::autoscaling::v2::{
        HorizontalPodAutoscalerCondition, HorizontalPodAutoscalerStatus, MetricSpec,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::Metric;

pub(super) const ABLE: &str = "AbleToScale";
pub(super) const ACTIVE: &str = "ScalingActive";
pub(super) const LIMITED: &str = "ScalingLimited";

/// Why the target cannot be found or read. Each variant is the reason of `AbleToScale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The hub lacks the target or its kind.
    Target,
    /// Its scale subresource cannot be read.
    Scale,
    /// No policy propagates it.
    Binding,
    /// None of its replicas is placed.
    Clusters,
    /// Its existing copies ignore its count.
    Retained,
}

impl Obstacle {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Target => "FailedGetScaleTargetRef",
            Self::Scale => "FailedGetScale",
            Self::Binding => "FailedGetBinding",
            Self::Clusters => "FailedGetTargetClusters",
            Self::Retained => "ReplicasRetained",
        }
    }
}

/// One condition, as a pass finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub(super) type_: &'static str,
    pub(super) holds: bool,
    /// One CamelCase word.
    pub reason: &'static str,
    /// A sentence for people.
    pub message: String,
}

impl Finding {
    /// Whether somebody should look.
    pub(super) fn is_fault(&self) -> bool {
        !self.holds && self.type_ != LIMITED && self.reason != super::DISABLED
    }

    pub(super) fn is_in(&self, status: &HorizontalPodAutoscalerStatus) -> bool {
        let mut conditions = status.conditions.iter().flatten();
        conditions.any(|it| it.type_ == self.type_ && it.reason.as_deref() == Some(self.reason))
    }

    pub(super) fn record(&self, status: &mut HorizontalPodAutoscalerStatus, now: Timestamp) {
        let standard =
            flotilla_api::conditions::new(self.type_, self.holds, self.reason, &self.message, now);
        let mut new = HorizontalPodAutoscalerCondition {
            type_: standard.type_,
            status: standard.status,
            reason: Some(standard.reason),
            message: Some(standard.message),
            last_transition_time: Some(Time(now)),
        };
        let conditions = status.conditions.get_or_insert_default();
        match conditions.iter_mut().find(|old| old.type_ == new.type_) {
            Some(old) => {
                if old.status == new.status {
                    new.last_transition_time = old.last_transition_time.take();
                }
                *old = new;
            }
            None => conditions.push(new),
        }
    }
}

/// Whether `new` says more than that the figures have wavered, as they always do.
pub(super) fn is_news(
    metrics: &[MetricSpec],
    old: &HorizontalPodAutoscalerStatus,
    new: &HorizontalPodAutoscalerStatus,
) -> bool {
    let rest = |status: &HorizontalPodAutoscalerStatus| HorizontalPodAutoscalerStatus {
        current_metrics: None,
        ..status.clone()
    };
    let [before, after] = [old, new].map(|it| it.current_metrics.as_deref().unwrap_or_default());
    rest(old) != rest(new)
        || before.len() != after.len()
        || metrics.iter().zip(before.iter().zip(after)).any(|(spec, (old, new))| {
            old != new && !Metric::new(spec).is_ok_and(|metric| metric.is_steady(old, new))
        })
}

//! Pods that the node ends although nobody has deleted them.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::Refusal;

pub(super) const EVICTED: &str = "Evicted";

/// Why the pod must end, as far as the Pod itself shows.
pub(super) fn cause(pod: &Pod, now: &Time) -> Option<Refusal> {
    let status = pod.status.as_ref()?;
    // An eviction that an earlier agent began.
    if status.reason.as_deref() == Some(EVICTED) {
        return Some(Refusal::new(EVICTED, status.message.clone().unwrap_or_default()));
    }
    let message = "The pod was active for longer than its activeDeadlineSeconds";
    time_left(pod, now)?.is_zero().then(|| Refusal::new("DeadlineExceeded", message))
}

/// How long the pod may still be active, if it has a deadline.
pub(super) fn time_left(pod: &Pod, now: &Time) -> Option<Duration> {
    let allowed = pod.spec.as_ref()?.active_deadline_seconds?;
    let start = pod.status.as_ref()?.start_time.as_ref()?;
    let left = allowed.saturating_sub(now.0.as_second() - start.0.as_second());
    Some(Duration::from_secs(left.try_into().unwrap_or_default()))
}

/// Lets runtimes stop the pod as they would a deleted one. An eviction grants hardly any grace.
pub(super) fn mark_as_deleted(pod: &mut Pod, cause: &Refusal, now: &Time) {
    pod.metadata.deletion_timestamp.get_or_insert_with(|| now.clone());
    if cause.reason == EVICTED {
        pod.metadata.deletion_grace_period_seconds = Some(1);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_deadline_counts_from_the_start_and_an_eviction_outlives_its_agent() {
        let reason = |status, now: &str| {
            let pod = json!({"spec": {"activeDeadlineSeconds": 30}, "status": status});
            let now = Time(format!("2026-01-01T00:00:{now}Z").parse().unwrap());
            cause(&from_value(pod).unwrap(), &now).map(|cause| cause.reason)
        };
        let started = json!({"startTime": "2026-01-01T00:00:10Z"});
        assert_eq!(reason(started.clone(), "39"), None);
        assert_eq!(reason(started, "40").unwrap(), "DeadlineExceeded");
        assert_eq!(reason(json!({"reason": "Evicted"}), "00").unwrap(), "Evicted");
    }
}

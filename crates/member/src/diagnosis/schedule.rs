//! A CronJob counts as healthy whatever its runs do, so its causes are those of its latest runs.

use flotilla_api::{
    capacity::WorkloadId,
    cause::{Cause, CauseKind},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use super::signs::is_kind;

/// A Job that is deleted sooner after its end may be gone before its CronJob has seen it succeed.
const SHORTEST_TTL_SECONDS: i64 = 30;

/// The CronJob that may have made a pod's `controller`, going by its name.
pub(super) fn maker_of(controller: &OwnerReference, namespace: &str) -> Option<WorkloadId> {
    let (name, minute) = controller.name.rsplit_once('-').filter(|_| controller.kind == "Job")?;
    minute.parse::<u64>().ok().map(|_| WorkloadId::new("batch/v1", "CronJob", namespace, name))
}

/// Whether it is a CronJob with a run that is under way, or has failed.
pub(crate) fn has_doubtful_run(copy: &Value) -> bool {
    active_runs(copy).next().is_some() || failed_run(copy).is_some()
}

/// The UIDs of a CronJob's unfinished Jobs.
pub(super) fn active_runs(copy: &Value) -> impl Iterator<Item = &str> {
    let active =
        copy["status"]["active"].as_array().filter(|_| is_kind(copy, "batch/v1", "CronJob"));
    active.into_iter().flatten().filter_map(|job| job["uid"].as_str())
}

pub(super) fn failed_run(copy: &Value) -> Option<Cause> {
    let (spec, status) = (&copy["spec"], &copy["status"]);
    let ttl = spec["jobTemplate"]["spec"]["ttlSecondsAfterFinished"].as_i64();
    // The API server writes both in UTC, so their texts are in order.
    let has_failed = is_kind(copy, "batch/v1", "CronJob")
        && status["lastSuccessfulTime"].as_str() < status["lastScheduleTime"].as_str()
        && active_runs(copy).next().is_none()
        && spec["suspend"] != true
        && ttl.is_none_or(|it| it >= SHORTEST_TTL_SECONDS);
    has_failed.then(|| Cause::new(CauseKind::PodFailed, 0, "its last run did not succeed"))
}

//! The taint that keeps new workloads off a cluster that is not ready.

use flotilla_api::{cluster::Cluster, conditions, keys};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::apis::meta::v1::Time};

const NO_SCHEDULE: &str = "NoSchedule";

/// The cluster's taints, with ours added or removed. It evicts nothing.
pub(super) fn wanted(cluster: &Cluster, now: Timestamp) -> Vec<Taint> {
    let is_ours = |taint: &Taint| taint.key == keys::NOT_READY_TAINT && taint.effect == NO_SCHEDULE;
    let mut taints = cluster.spec.taints.clone();
    if cluster.readiness().is_none_or(conditions::holds) {
        taints.retain(|taint| !is_ours(taint));
    } else if !taints.iter().any(is_ours) {
        taints.push(Taint {
            key: keys::NOT_READY_TAINT.to_owned(),
            effect: NO_SCHEDULE.to_owned(),
            time_added: Some(Time(now)),
            value: None,
        });
    }
    taints
}

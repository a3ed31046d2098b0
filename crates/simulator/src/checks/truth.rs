//! Nothing is called applied or ready that its member does not have.

use flotilla_api::{conditions, keys, work::ResourceHealth};
use flotilla_planner::{Binding, TemplateKey};
use serde_json::Value;

use super::{Violation, require};
use crate::{
    Fleet,
    objects::{image, replicas},
};

/// Checks a settled workload's binding and template. Its copies `may_lag` during a staged rollout.
pub(super) fn is_verified(
    fleet: &Fleet,
    key: &TemplateKey,
    binding: &Binding,
    may_lag: bool,
) -> Result<(), Violation> {
    let template = fleet.get(key).unwrap_or_default();
    let is_fully_applied =
        binding.condition(keys::FULLY_APPLIED_CONDITION).is_some_and(conditions::holds);
    let (mut ready, mut fewest, mut up_to_date) = (0, i64::MAX, 0);
    for item in binding.status.iter().flat_map(|status| &status.aggregated_status) {
        let (cluster, is_up) = (&item.cluster_name, fleet.is_reachable(&item.cluster_name));
        let copy = fleet.member(cluster).and_then(|member| member.copy(key)).filter(|_| is_up);
        let claim = |is_claimed: bool, is_so: bool, what: &str| {
            require(!is_claimed || is_so, || {
                format!("green means verified: {key} is not {what} on {cluster}")
            })
        };
        let is_running = |it: &Value| {
            it["status"]["updatedReplicas"] == replicas(it)
                && count(it, "readyReplicas") == replicas(it)
        };
        claim(
            item.health == Some(ResourceHealth::Healthy),
            copy.as_ref().is_some_and(is_running),
            "healthy",
        )?;
        claim(item.applied == Some(true) && is_up, copy.is_some(), "present")?;

        let share = binding.spec.clusters.iter().find(|share| share.name == *cluster);
        let is_current = copy.as_ref().is_some_and(|it| image(it) == image(&template));
        claim(
            share.is_some()
                && is_up
                && (is_fully_applied || (item.applied == Some(true) && !may_lag)),
            is_current,
            "up to date",
        )?;
        let own = copy.as_ref().map_or(0, |it| count(it, "readyReplicas"));
        claim(is_up, item.ready_replicas(0) <= own, "as ready as its binding says")?;
        ready += own;
        up_to_date += if is_current { own } else { 0 };
        fewest = fewest.min(share.map_or(i64::MAX, |share| own - i64::from(share.replicas)));
    }
    let shown = count(&template, "readyReplicas");
    require(shown <= ready, || {
        format!("green means verified: {key} shows {shown} ready, and has {ready}")
    })?;
    // This is what `kubectl rollout status` waits for.
    let has_failed =
        template["status"]["conditions"].to_string().contains("ProgressDeadlineExceeded");
    let is_rolled_out = !has_failed
        && template["metadata"]["generation"] == count(&template, "observedGeneration")
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(|it| count(&template, it) == replicas(&template));
    // In a move of divided replicas, those that have yet to leave stand in for those that have yet to start.
    let placed: i64 = binding.spec.clusters.iter().map(|share| i64::from(share.replicas)).sum();
    // With no policy, the shares may be older than a template that now wants none.
    let is_covered =
        replicas(&template) == 0 || (placed == replicas(&template) && up_to_date >= placed);
    require(!is_rolled_out || fewest >= 0 || is_covered, || {
        format!("green means verified: {key} looks rolled out, and a cluster lacks replicas")
    })
}

fn count(deployment: &Value, field: &str) -> i64 {
    deployment["status"][field].as_i64().unwrap_or_default()
}

//! The status of a ReplicaSet, a StatefulSet or a DaemonSet.

use jiff::Timestamp;
use serde_json::Value;

use super::{Fields, condition, name_clusters, reported, totals, with_condition};
use crate::{Copies, CopyStatus, json::count};

pub(super) const REPLICA_SET: &[&str] =
    &["replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas"];
pub(super) const STATEFUL_SET: &[&str] =
    &["replicas", "currentReplicas", "updatedReplicas", "readyReplicas", "availableReplicas"];
pub(super) const DAEMON_SET: &[&str] = &[
    "desiredNumberScheduled",
    "currentNumberScheduled",
    "updatedNumberScheduled",
    "numberMisscheduled",
    "numberReady",
    "numberAvailable",
    "numberUnavailable",
];

/// kstatus waits while this holds. It takes a missing `observedGeneration` for a current one.
const RECONCILING: &str = "Reconciling";

pub(super) fn aggregate(
    template: &Value,
    copies: &Copies<'_>,
    counts: &[&str],
    now: Timestamp,
) -> Fields {
    let (stored, generation) = (&template["status"], &template["metadata"]["generation"]);
    let is_current = |copy: &CopyStatus<'_>| {
        let status = reported(copy);
        copy.applied
            && status["generation"].is_i64()
            && count(&status["resourceTemplateGeneration"]) >= count(generation)
            && count(&status["observedGeneration"]) >= count(&status["generation"])
    };
    let share = |copy: &CopyStatus<'_>| {
        let own = reported(copy)["specReplicas"].as_i64().filter(|_| is_current(copy));
        own.unwrap_or(copy.replicas.into())
    };
    let unfinished = copies
        .each
        .iter()
        .filter(|copy| !is_current(copy) || !is_finished(template, reported(copy), share(copy)));
    let obstacle = copies.halted.map(|why| ("RolloutFailed", why)).or(copies.unscheduled);
    let waiting = match (obstacle, name_clusters(unfinished.map(|copy| copy.cluster))) {
        (Some((reason, message)), _) => Some((reason, message.to_owned())),
        (None, Some(clusters)) => Some(("RollingOut", format!("Rolling out on {clusters}."))),
        _ if copies.each.is_empty() && template["spec"]["replicas"] != 0 => {
            Some(("NoCluster", "No cluster is chosen.".to_owned()))
        }
        _ => None,
    };

    let mut status = totals(copies, counts);
    let placed = copies.each.iter().map(share).fold(0, i64::saturating_add);
    let proportion = Proportion::new(template, copies, placed);
    for (name, total) in &mut status {
        *total = proportion.apply(count(total), name == "replicas").into();
    }
    // Clients compare sums with `spec.replicas` as soon as the generation is observed, and one
    // copy's surplus could hide another's shortfall.
    if waiting.is_none() {
        status.insert("observedGeneration".to_owned(), generation.clone());
    }
    let reconciling = waiting
        .map(|(reason, message)| condition(stored, RECONCILING, true, reason, &message, now));
    status.insert("conditions".to_owned(), with_condition(stored, RECONCILING, reconciling));
    status
}

fn is_finished(template: &Value, status: &Value, share: i64) -> bool {
    let strategy = &template["spec"]["updateStrategy"];
    let are_updated = |name: &str, wanted: i64| {
        let held_back = count(&status["specPartition"]);
        strategy["type"] == "OnDelete" || count(&status[name]) >= wanted.saturating_sub(held_back)
    };
    if template["kind"] == "DaemonSet" {
        let wanted = count(&status["desiredNumberScheduled"]);
        count(&status["numberAvailable"]) >= wanted && are_updated("updatedNumberScheduled", wanted)
    } else {
        count(&status["replicas"]) == share
            && count(&status["readyReplicas"]) >= share
            && (template["kind"] == "ReplicaSet" || are_updated("updatedReplicas", share))
    }
}

/// Helm waits until a workload's counts equal `spec.replicas`, which the sums of duplicated copies
/// never do. So the counts of a release's workload are scaled to the size of its template.
pub(super) struct Proportion(Option<(u64, u64)>);

impl Proportion {
    /// `placed` is the sum of the copies' own `spec.replicas`.
    pub(super) fn new(template: &Value, copies: &Copies<'_>, placed: i64) -> Self {
        // Not the `managed-by` label, which the output of `helm template` has too.
        let is_release =
            template["metadata"]["annotations"]["meta.helm.sh/release-name"].is_string();
        // Replicas that no cluster can take must not show as ready.
        let applies = is_release && copies.unscheduled.is_none();
        let sizes = template["spec"]["replicas"].as_u64().zip(u64::try_from(placed).ok());
        Self(sizes.filter(|(wanted, placed)| applies && *wanted > 0 && *placed > 0))
    }

    /// Rounding down shows the least shortfall, and rounding up the least surplus.
    pub(super) fn apply(&self, total: i64, round_up: bool) -> i32 {
        let total = u64::try_from(total).unwrap_or_default();
        let scaled = match self.0 {
            Some((wanted, placed)) if round_up => total.saturating_mul(wanted).div_ceil(placed),
            Some((wanted, placed)) => total.saturating_mul(wanted) / placed,
            None => total,
        };
        i32::try_from(scaled).unwrap_or(i32::MAX)
    }
}

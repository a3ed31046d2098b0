//! What a WorkloadRebalancer asks of bindings, and what it reports.

use flotilla_api::rebalancer::{ObservedWorkload, WorkloadRebalancer, WorkloadRebalancerStatus};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{Binding, GroupKind, TemplateKey};

const SUCCESSFUL: &str = "Successful";

/// The work that a rebalancer's latest spec has left to do.
#[derive(Debug, PartialEq)]
pub struct Rebalance<B> {
    /// Bindings, each with the `rescheduleTriggeredAt` that it should get.
    pub triggers: Vec<(B, Time)>,
    /// The rebalancer's status, once they have.
    pub status: WorkloadRebalancerStatus,
}

/// What to do for a rebalancer, unless its spec has been dealt with. `find` gives a template's binding.
pub fn rebalance<B: AsRef<Binding>>(
    rebalancer: &WorkloadRebalancer,
    find: impl Fn(&TemplateKey) -> Option<B>,
    now: Timestamp,
) -> Option<Rebalance<B>> {
    let stored = rebalancer.status.clone().unwrap_or_default();
    let generation = rebalancer.metadata.generation;
    if stored.finish_time.is_some() && stored.observed_generation == generation {
        return None;
    }
    let listed = &rebalancer.spec.workloads;
    let mut observed = stored.observed_workloads;
    observed.retain(|one| {
        one.result.as_deref() == Some(SUCCESSFUL)
            || (one.result.is_some() && listed.contains(&one.workload))
    });
    let asked = rebalancer.metadata.creation_timestamp.as_ref().map_or(now, |time| time.0);
    let mut triggers = Vec::new();
    for workload in listed {
        if observed.iter().any(|one| one.workload == *workload) {
            continue;
        }
        let binding = find(&TemplateKey {
            kind: GroupKind::new(&workload.api_version, &workload.kind),
            namespace: workload.namespace.clone().filter(|namespace| !namespace.is_empty()),
            name: workload.name.clone(),
        });
        observed.push(ObservedWorkload {
            workload: workload.clone(),
            result: Some(if binding.is_some() { SUCCESSFUL } else { "Failed" }.to_owned()),
            reason: binding.is_none().then(|| "ReferencedBindingNotFound".to_owned()),
        });
        if let Some(binding) = binding.filter(|binding| !binding.as_ref().is_reschedule_due()) {
            let time = trigger_time(binding.as_ref(), asked);
            triggers.push((binding, time));
        }
    }
    observed.sort_by(|a, b| a.workload.cmp(&b.workload));
    let status = WorkloadRebalancerStatus {
        observed_workloads: observed,
        observed_generation: generation,
        finish_time: Some(Time(now)),
    };
    Some(Rebalance { triggers, status })
}

/// When a finished rebalancer is to be deleted, if ever.
pub fn expiry(rebalancer: &WorkloadRebalancer) -> Option<Timestamp> {
    let seconds = rebalancer.spec.ttl_seconds_after_finished?;
    let finished = rebalancer.status.as_ref()?.finish_time.as_ref()?;
    finished.0.checked_add(SignedDuration::from_secs(seconds.into())).ok()
}

/// A request counts only if it is later than the last placement, and times are whole seconds.
pub(crate) fn trigger_time(binding: &Binding, asked: Timestamp) -> Time {
    let last = binding.status.as_ref().and_then(|status| status.last_scheduled_time.as_ref());
    let later = last.and_then(|last| last.0.checked_add(SignedDuration::from_secs(1)).ok());
    Time(later.map_or(asked, |later| later.max(asked)))
}

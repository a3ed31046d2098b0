//! A binding's `Scheduled` condition, and what it records of its last placement.

use flotilla_api::{conditions, keys, work::ResourceBindingStatus};
use flotilla_scheduler::Unschedulable;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::warnings::abridged;
use crate::{
    Binding, Meanwhile, Refusal, Scheduling, Template,
    brake::held_clusters,
    moves::{Delay, Departure},
};

const LAST_PLACEMENT_STAYS: &str = ". The last placement stays meanwhile";

/// The message for a binding that is placed.
pub(super) fn fit(template: &Template, departures: &[Departure]) -> &'static str {
    if template.has_finished() {
        "It has finished, so it stays where it ran."
    } else if departures.iter().any(|it| it.delay == Delay::AwaitingRebalance) {
        "It keeps the clusters of an earlier placement."
    } else {
        "The clusters satisfy the placement."
    }
}

/// `fit` is what [`fit`] gives.
pub(super) fn record_scheduling(
    status: &mut ResourceBindingStatus,
    binding: &Binding,
    scheduling: &Scheduling,
    fit: &str,
    now: Timestamp,
) {
    let scheduled = |holds, reason, message: &str| {
        conditions::new(keys::SCHEDULED_CONDITION, holds, reason, message, now)
    };
    let condition = match scheduling {
        Scheduling::Suspended | Scheduling::Foreign | Scheduling::Released
            if held_clusters(&binding.metadata).is_empty() =>
        {
            let holds = [keys::REMOVALS_HELD_REASON, keys::QUOTA_EXCEEDED_REASON];
            return status.conditions.retain(|it| !holds.contains(&&*it.reason));
        }
        Scheduling::Held | Scheduling::Suspended | Scheduling::Foreign | Scheduling::Released => {
            let clusters =
                abridged(held_clusters(&binding.metadata).into_iter().map(str::to_owned));
            let message = format!(
                "The deletion brake keeps it on {}, since a change to a policy, fence or cluster would \
                 remove many objects. Run `flotilla approve`, or revert the change.",
                clusters.join(", ")
            );
            scheduled(false, keys::REMOVALS_HELD_REASON, &message)
        }
        Scheduling::Placed { term, .. } => {
            let was_placed =
                binding.condition(keys::SCHEDULED_CONDITION).is_some_and(conditions::holds);
            if !was_placed || status.scheduler_observed_generation != binding.metadata.generation {
                // A request from a clock ahead of ours has been served all the same.
                status.last_scheduled_time =
                    Some(Time(now)).max(binding.spec.reschedule_triggered_at.clone());
            }
            status.scheduler_observed_generation = binding.metadata.generation;
            status.scheduler_observing_affinity_name.clone_from(term);
            scheduled(true, "Success", fit)
        }
        Scheduling::OverQuota(Refusal { excess, meanwhile }) => {
            if let Meanwhile::KeepsSize { term } | Meanwhile::KeepsRules { term } = meanwhile {
                status.scheduler_observing_affinity_name.clone_from(term);
                if binding.is_reschedule_due() {
                    status.last_scheduled_time.clone_from(&binding.spec.reschedule_triggered_at);
                }
            }
            let kept = match meanwhile {
                _ if binding.spec.clusters.is_empty() => "",
                Meanwhile::KeepsSize { .. } => ". It keeps its last size meanwhile",
                Meanwhile::KeepsRules { .. } | Meanwhile::KeepsClusters => LAST_PLACEMENT_STAYS,
                Meanwhile::KeepsManifests => ". Every copy stays as it is meanwhile",
            };
            scheduled(false, keys::QUOTA_EXCEEDED_REASON, &format!("{excess}{kept}."))
        }
        Scheduling::Failed { cause, .. } => {
            let reason = match cause {
                Unschedulable::NoClusterFit { .. } => keys::NO_CLUSTER_FIT_REASON,
                Unschedulable::ExtenderFailed { .. } => "SchedulerError",
                _ => "Unschedulable",
            };
            let kept = if binding.spec.clusters.is_empty() { "" } else { LAST_PLACEMENT_STAYS };
            scheduled(false, reason, &format!("{cause}{kept}."))
        }
    };
    conditions::set(&mut status.conditions, condition);
}

//! The gist of an explanation, and what to do next.

use std::collections::BTreeSet;

use flotilla_api::{keys, rollout::Phase, work::ResourceHealth};
use flotilla_planner::{Binding, Defeat};

use super::{ClusterView, CopyState, Explanation, Rival, relations::MISSING};
use crate::Name;

/// A sentence names this many clusters at most.
const NAMED_CLUSTERS: usize = 5;

/// What holds a template back, beyond what its explanation lists.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing<'a> {
    pub(super) binding: Option<&'a Binding>,
    /// Its policy is lazy, and has rules that the binding lacks.
    pub(super) awaits_edit: bool,
    /// The hub runs no scheduler of its policy's `schedulerName`.
    pub(super) is_foreign: bool,
    pub(super) closest_rival: Option<&'a (Defeat, Rival)>,
}

pub(super) fn summary(explanation: &Explanation) -> String {
    let placed = names(explanation.clusters.iter().filter(|view| view.placed));
    let mut copies = explanation.clusters.iter().filter_map(|view| view.copy.as_ref());
    let is_well = explanation.problems.is_empty()
        && copies.all(|it| it.state == CopyState::Applied && it.health == ResourceHealth::Healthy);
    let state = if is_well {
        "Every copy is applied"
    } else {
        "Something needs attention, or is still under way"
    };
    match (&explanation.policy, placed) {
        (None, None) => {
            "It is on no cluster, since no policy claims it and no workload needs it.".to_owned()
        }
        (Some(_), None) => "A policy claims it, but it is on no cluster.".to_owned(),
        (None, Some(on)) if explanation.required_by.is_empty() => {
            format!("No policy claims it any more. Its copies stay on {on}, and get no edits.")
        }
        (None, Some(on)) => format!("It follows the workloads that need it to {on}. {state}."),
        (Some(_), Some(on)) => format!("It is placed on {on}. {state}."),
    }
}

pub(super) fn next_steps(explanation: &Explanation, standing: Standing<'_>) -> Vec<String> {
    let mut steps = Vec::from_iter(about_policies(explanation, standing));
    if standing.binding.is_some_and(|binding| binding.spec.is_scheduling_suspended()) {
        steps.push("Its scheduling is suspended. Clear the binding's spec.suspension.scheduling to place it.".to_owned());
    }
    for problem in &explanation.problems {
        match &*problem.reason {
            keys::NO_CLUSTER_FIT_REASON => steps.extend(about_filters(&explanation.clusters)),
            "Unschedulable" | "SchedulerError" => steps.push("Remove the cause above, and the hub places it with no further step.".to_owned()),
            keys::QUOTA_EXCEEDED_REASON => steps.push(format!(
                "See what is in use with `kubectl get federatedresourcequotas{}`. The hub goes on by itself once there is room.",
                namespace_flag(&explanation.object)
            )),
            keys::PLAN_FAILED_REASON => {
                steps.push("Correct the object, its policy or its interpreter. The hub tries again by itself.".to_owned());
            }
            keys::REMOVALS_HELD_REASON => steps.push(format!(
                "See what the brake holds with `flotilla approve --dry-run{0}`. Then run `flotilla approve{0}`, or revert the change.",
                namespace_flag(&explanation.object)
            )),
            keys::DRIFTED_REASON => steps.push(format!(
                "See the members' edits with `flotilla diff {}`. The policy's annotation {} decides which are undone.",
                words(&explanation.object),
                keys::DRIFT_ANNOTATION
            )),
            _ => {}
        }
    }
    let rollout = standing.binding.and_then(|it| it.condition(keys::ROLLED_OUT_CONDITION));
    let subject = match standing.binding.and_then(flotilla_planner::rollout::release_of) {
        Some(policy) => format!("rolloutpolicy/{policy}{}", namespace_flag(&explanation.object)),
        None => words(&explanation.object),
    };
    steps.extend(rollout.and_then(|it| about_rollout(&it.reason, &subject)));
    steps.extend(about_copies(explanation));
    for missing in explanation.dependencies.iter().filter(|one| one.state == MISSING) {
        steps.push(format!(
            "Create {} on the hub, unless each cluster has its own.",
            missing.object
        ));
    }
    steps
}

fn about_policies(explanation: &Explanation, standing: Standing<'_>) -> Option<String> {
    let object = &explanation.object;
    Some(match (&explanation.policy, standing.closest_rival) {
        (Some(policy), _) if standing.awaits_edit => {
            format!(
                "{policy} is lazy. Edit the object, and the policy's present rules take effect."
            )
        }
        (Some(policy), _) if standing.is_foreign => {
            format!(
                "The hub runs no scheduler of the schedulerName in {policy}. Correct it, or run that scheduler."
            )
        }
        (Some(_), Some((Defeat::DoesNotPreempt, rival))) => {
            format!("If {} should govern it, give that `preemption: Always`.", rival.policy)
        }
        (Some(_), _) => return None,
        (None, _) if !explanation.required_by.is_empty() => return None,
        (None, Some((Defeat::OtherVersion | Defeat::OtherLabels, rival))) => {
            format!(
                "If {} should claim it, change that or the object: {}.",
                rival.policy, rival.reason
            )
        }
        (None, _) => {
            let scope = if object.namespace.is_some() { "" } else { "Cluster" };
            format!("Apply a {scope}PropagationPolicy whose resourceSelectors name {object}.")
        }
    })
}

/// `phase` is the reason of the binding's condition, which more users may read than the rollout.
fn about_rollout(phase: &str, subject: &str) -> Option<String> {
    let run = |verb: &str| format!("`flotilla rollout {verb} {subject}`");
    Some(match serde_json::from_value(phase.into()).ok()? {
        Phase::Complete => return None,
        Phase::Progressing => format!("Follow the rollout with {}.", run("status")),
        Phase::AwaitingApproval => format!(
            "Let the rollout go on with {}, which the role flotilla-approver allows.",
            run("approve")
        ),
        Phase::Paused => format!("Let the rollout go on with {}.", run("resume")),
        Phase::Halted => format!(
            "Apply a corrected version, go back with {}, or try again with {}.",
            run("undo"),
            run("resume")
        ),
        Phase::RolledBack => {
            format!("Apply a corrected version, or try this one again with {}.", run("resume"))
        }
    })
}

/// The arguments that name an object to kubectl or flotilla.
fn words(object: &Name) -> String {
    format!("{}/{}{}", object.kind.to_lowercase(), object.name, namespace_flag(object))
}

fn namespace_flag(object: &Name) -> String {
    object.namespace.as_ref().map(|name| format!(" -n {name}")).unwrap_or_default()
}

fn about_filters(clusters: &[ClusterView]) -> Vec<String> {
    let mut remedies: Vec<&String> =
        clusters.iter().filter_map(|view| view.remedy.as_ref()).collect();
    remedies.sort();
    remedies.dedup();
    let step = |remedy: &String| {
        let concerned = clusters.iter().filter(|view| view.remedy.as_ref() == Some(remedy));
        Some(format!("To use {}, {remedy}.", names(concerned)?))
    };
    remedies.into_iter().filter_map(step).collect()
}

fn about_copies(explanation: &Explanation) -> Vec<String> {
    let object = &explanation.object;
    let with = |state: CopyState, is_unhealthy: bool| {
        names(explanation.clusters.iter().filter(|view| {
            (view.copy.as_ref()).is_some_and(|it| {
                let is_unexplained = it.health == ResourceHealth::Unhealthy && it.cause.is_none();
                it.state == state && (!is_unhealthy || is_unexplained)
            })
        }))
    };
    let causes = explanation.clusters.iter().filter_map(|view| view.copy.as_ref()?.cause.as_ref());
    let remedies: BTreeSet<_> = causes.map(|cause| cause.kind).collect();
    let describe = format!("kubectl describe {}", words(object));
    [
        with(CopyState::Failed, false)
            .filter(|_| {
                explanation.problems.iter().all(|it| it.reason != keys::QUOTA_EXCEEDED_REASON)
            })
            .map(|on| format!("Correct the error on {on}. The hub tries again by itself.")),
        with(CopyState::Applied, true)
            .map(|on| format!("Run `{describe}` against {on} to see why the copy is not healthy.")),
        with(CopyState::Unknown, false)
            .map(|on| format!("Restore {on}, or move the workload with `flotilla drain`.")),
        with(CopyState::Suspended, false)
            .map(|on| format!("Remove the policy's suspension to send changes to {on}.")),
    ]
    .into_iter()
    .flatten()
    .chain(remedies.into_iter().map(|kind| kind.remedy().replace("KIND/NAME", &words(object))))
    .collect()
}

fn names<'a>(views: impl Iterator<Item = &'a ClusterView>) -> Option<String> {
    let names: Vec<&str> = views.map(|view| &*view.name).collect();
    let (shown, rest) = names.split_at(names.len().min(NAMED_CLUSTERS));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    (!names.is_empty()).then(|| shown.join(", ") + &more)
}

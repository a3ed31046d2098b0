//! Which steps a change of one object shows. `old` is `None` for a new object.

use std::sync::Arc;

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    conditions, keys, names,
    networking::MultiClusterService,
    policy::{ConflictResolution, FederatedResourceQuota},
    work::{BindingSnapshot, Work},
};
use flotilla_planner::{Binding, TemplateKey, claimant, policy_name};
use flotilla_runtime::Severity;
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

/// An Event that has yet to be given its subjects.
pub(super) struct Step {
    pub(super) severity: Severity,
    pub(super) reason: &'static str,
    pub(super) message: String,
}

fn done(reason: &'static str, message: impl Into<String>) -> Step {
    Step { severity: Severity::Normal, reason, message: message.into() }
}

fn amiss(reason: &'static str, message: impl Into<String>) -> Step {
    Step { severity: Severity::Warning, ..done(reason, message) }
}

/// An aspect of `new`, if it has one that `old` did not.
fn gained<'a, K, T: PartialEq>(
    old: Option<&'a K>,
    new: &'a K,
    aspect: impl Fn(&'a K) -> Option<T>,
) -> Option<T> {
    aspect(new).filter(|now| old.and_then(&aspect).as_ref() != Some(now))
}

/// `is_contender` tells whether the policy with a permanent ID is still there for the template.
pub(super) fn of_binding(
    old: Option<&Binding>,
    new: &Binding,
    is_contender: impl Fn(&str) -> bool,
) -> Vec<Step> {
    let mut steps = Vec::new();
    if gained(old, new, |it| claimant(&it.metadata)).is_some()
        && let Some((_, policy)) = policy_name(&new.metadata)
    {
        steps.push(done("ApplyPolicySucceed", format!("The policy {policy} has claimed it.")));
        if old.and_then(|old| claimant(&old.metadata)).is_some_and(is_contender) {
            let message = format!("The policy {policy} has taken it from another.");
            steps.push(done("PreemptPolicySucceed", message));
        }
    }
    if let Some(count) = gained(old, new, |it| it.spec.replicas) {
        steps.push(done("GetReplicasSucceed", format!("Its replicas are {count}.")));
    }
    if gained(old, new, |it| it.metadata.annotation(keys::DEPENDENCIES_ANNOTATION)).is_some() {
        steps.push(done("GetDependenciesSucceed", "Its dependencies are listed on its binding."));
    }
    let reporters = gained(old, new, |it| {
        let copies = &it.status.as_ref()?.aggregated_status;
        (!copies.is_empty()).then(|| copies.iter().map(|copy| &copy.cluster_name).join(", "))
    });
    steps.extend(reporters.map(|names| {
        done("AggregateStatusSucceed", format!("Its status is gathered from {names}."))
    }));
    steps
}

/// A new outcome of scheduling, and whether it ends a failure.
pub(super) fn of_scheduling(old: Option<&Binding>, new: &Binding) -> Option<(Step, bool)> {
    let scheduled = gained(old, new, |it| it.condition(keys::SCHEDULED_CONDITION))?;
    let before = old.and_then(|old| old.condition(keys::SCHEDULED_CONDITION));
    Some(if conditions::holds(scheduled) {
        let had_failed = before.is_some_and(|before| !conditions::holds(before));
        (done("ScheduleBindingSucceed", &scheduled.message), had_failed)
    } else {
        (amiss("ScheduleBindingFailed", &scheduled.message), false)
    })
}

/// The users whose clusters a dependency has just learnt.
pub(super) fn newly_followed<'a>(
    old: Option<&'a Binding>,
    new: &'a Binding,
) -> impl Iterator<Item = &'a BindingSnapshot> {
    let known = old.map_or(&[][..], |old| &old.spec.required_by);
    new.spec.required_by.iter().filter(|user| !known.contains(user))
}

pub(super) fn of_following(dependency: &Binding) -> Step {
    let dependency = TemplateKey::of(&dependency.spec.resource);
    done("SyncScheduleResultToDependenciesSucceed", format!("{dependency} follows it."))
}

/// Whether a user has its dependencies overwrite, and be preserved.
pub(super) fn terms_for_dependencies(user: &Binding) -> [bool; 2] {
    [
        user.spec.conflict_resolution == Some(ConflictResolution::Overwrite),
        user.spec.preserve_resources_on_deletion == Some(true),
    ]
}

/// Where the users of one dependency disagree, one that asks for something gets its way.
pub(super) fn of_users(users: &[Arc<Binding>]) -> Option<Step> {
    let fields = ["conflictResolution: Overwrite", "preserveResourcesOnDeletion: true"];
    let is_disputed =
        |index: usize| !users.iter().map(|user| terms_for_dependencies(user)[index]).all_equal();
    let disputed = fields.iter().enumerate().filter(|(index, _)| is_disputed(*index));
    let disputed = disputed.map(|(_, field)| field).join(" and ");
    (!disputed.is_empty()).then(|| {
        let message = format!("Only some of its users ask for {disputed}, which it gets.");
        amiss("DependencyPolicyConflict", message)
    })
}

/// What the hub did, which is told of the Work's source.
pub(super) fn of_work_spec(old: Option<&Work>, new: &Work) -> Vec<Step> {
    let cluster = new.metadata.namespace.as_deref().and_then(names::cluster_of).unwrap_or_default();
    let written = gained(old, new, |it| Some(&it.spec))
        .map(|_| done("SyncWorkSucceed", format!("Its Work for {cluster} is up to date.")));
    let overridden = gained(old, new, |it| {
        let records =
            [keys::APPLIED_OVERRIDES_ANNOTATION, keys::APPLIED_CLUSTER_OVERRIDES_ANNOTATION];
        Some(records.map(|key| it.metadata.annotation(key))).filter(|it| *it != [None; 2])
    });
    let overridden = overridden
        .map(|_| done("ApplyOverridePolicySucceed", format!("Overridden for {cluster}.")));
    overridden.into_iter().chain(written).collect()
}

/// What the member did, which is told of the Work itself.
pub(super) fn of_work_status(old: Option<&Work>, new: &Work) -> Vec<Step> {
    let condition = |type_: &str| {
        gained(old, new, |it| conditions::find(&it.status.as_ref()?.conditions, type_))
    };
    let applied = condition(keys::APPLIED_CONDITION).map(|it| {
        if conditions::holds(it) {
            done("SyncSucceed", &it.message)
        } else {
            amiss("SyncFailed", &it.message)
        }
    });
    let steps = [
        condition(keys::DISPATCHING_CONDITION).map(|it| done("WorkDispatching", &it.message)),
        applied,
        gained(old, new, |it| it.copy()?.status.as_ref().map(drop))
            .map(|()| done("ReflectStatusSucceed", "It reports the status of its copy.")),
        gained(old, new, |it| it.copy()?.health.as_ref())
            .map(|health| done("InterpretHealthSucceed", format!("Its copy is {health:?}."))),
    ];
    steps.into_iter().flatten().collect()
}

/// `new` is `None` for a cluster that has left.
pub(super) fn of_cluster(old: Option<&Cluster>, new: Option<&Cluster>) -> Vec<Step> {
    let Some(new) = new else {
        return vec![done("RemoveExecutionSpaceSucceed", "It has left, with all its Works.")];
    };
    let admitted =
        gained(old, new, |it| it.metadata.has_finalizer(keys::CLUSTER_FINALIZER).then_some(()))
            .map(|()| done("CreateExecutionSpaceSucceed", "It can be given Works."));
    let taints = &new.spec.taints;
    let tainted = (old.map_or(&[][..], |old| &old.spec.taints) != taints).then(|| {
        let listed = taints.iter().map(|it| format!("{}:{}", it.key, it.effect)).join(", ");
        let listed = if taints.is_empty() { "none" } else { &listed };
        done("TaintClusterSucceed", format!("Its taints are now: {listed}."))
    });
    admitted.into_iter().chain(tainted).collect()
}

pub(super) fn of_quota(
    old: Option<&FederatedResourceQuota>,
    new: &FederatedResourceQuota,
) -> Vec<Step> {
    let steps = gained(old, new, |it| it.status.as_ref()).map(|_| {
        [
            done("AggregateStatusSucceed", "Its clusters' use is gathered."),
            done("CollectOverallStatusSucceed", "Its overall use is up to date."),
        ]
    });
    steps.into_iter().flatten().collect()
}

pub(super) fn of_shared_service(
    old: Option<&MultiClusterService>,
    new: &MultiClusterService,
    is_member: impl Fn(&str) -> bool,
) -> Vec<Step> {
    let success = |type_: &str| -> Option<&Condition> {
        gained(old, new, |it| conditions::find(it.status.as_ref()?.conditions.as_ref()?, type_))
            .filter(|condition| conditions::holds(condition))
    };
    let named =
        gained(old, new, |it| Some([&it.spec.provider_clusters, &it.spec.consumer_clusters]));
    let unknown = (named.into_iter().flatten().flatten().filter(|it| !is_member(&it.name)))
        .map(|it| amiss("ClusterNotFound", format!("The fleet has no cluster {}.", it.name)));
    let applied =
        success(keys::SERVICE_APPLIED_CONDITION).map(|it| done("SyncServiceSucceed", &it.message));
    let dispatched = success(keys::SLICES_DISPATCHED_CONDITION)
        .map(|it| done("DispatchEndpointSliceSucceed", &it.message));
    unknown.chain(applied).chain(dispatched).collect()
}

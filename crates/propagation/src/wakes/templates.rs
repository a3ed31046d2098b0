//! Which templates a change to their policies, clusters, bindings or Works concerns.

use flotilla_api::{
    Metadata, RawJson, cluster::Cluster, keys, networking::MultiClusterService,
    policy::ResourceSelector, work::Work,
};
use flotilla_planner::{
    Binding, GroupKind, Policy, TemplateKey, is_stalled, policy_id, required_pod_security,
    services::policy_of,
};
use flotilla_runtime::{Change, ObjectKey, Priority};
use k8s_openapi::api::scheduling::v1::PriorityClass;

use super::dependencies;
use crate::{
    Propagation,
    caches::{confinement, name_in, template_of},
    indexes::{POLICIES_BY_CLASS, binding_key},
    metadata_of,
};

pub(super) fn binding_changed(this: &Propagation, change: &Change<Binding>) {
    let is_only_status = !change.affects(|binding| {
        let metadata = &binding.metadata;
        (
            metadata.generation,
            &metadata.labels,
            &metadata.annotations,
            &metadata.finalizers,
            &metadata.owner_references,
        )
    });
    // The pass that creates a binding or reports on it does the rest, and a failure's own report would
    // cut its back-off short.
    if (change.is_own && change.old.is_none())
        || (is_only_status && (change.is_own || change.new.as_deref().is_some_and(is_stalled)))
    {
        return;
    }
    let least = match &change.new {
        _ if change.is_own || change.old.is_none() => Priority::Routine,
        _ if !change.affects(|binding| binding.metadata.generation) => Priority::Routine,
        Some(binding) if binding.metadata.is_deleting() => Priority::Bulk,
        _ => Priority::Edit,
    };
    this.wake(change.states().map(template_of), change.priority().max(least));
}

pub(super) fn policy_changed(this: &Propagation, change: &Change<Policy>) {
    let is_relevant = change.affects(|policy| {
        let metadata = &policy.metadata;
        let annotations = [
            keys::PREEMPT_ANNOTATION,
            keys::REPLICA_BOUNDS_ANNOTATION,
            keys::ADD_BEFORE_REMOVE_ANNOTATION,
            keys::FAILBACK_ANNOTATION,
            keys::MOVE_WITHOUT_DATA_ANNOTATION,
            keys::DRIFT_ANNOTATION,
            keys::EXCEPT_KINDS_ANNOTATION,
        ]
        .map(|key| metadata.annotation(key));
        (&policy.spec, policy_id(policy), metadata.is_deleting(), annotations)
    });
    if is_relevant {
        change.states().for_each(|policy| wake_selected(this, policy, change.priority()));
    }
    if change.affects(|policy| &policy.spec.dependent_overrides) {
        change.states().for_each(|policy| dependencies::wake_dependencies_under(this, policy));
    }
}

pub(super) fn shared_service_changed(this: &Propagation, change: &Change<MultiClusterService>) {
    if change.affects(policy_of) {
        for policy in change.states().filter_map(policy_of) {
            wake_selected(this, &policy, change.priority());
        }
    }
}

pub(super) fn namespace_changed(this: &Propagation, change: &Change<RawJson>) {
    let confines = |namespace: &RawJson| {
        let metadata = metadata_of(namespace).unwrap_or_default();
        let fence = metadata.annotation(keys::ALLOWED_CLUSTERS_ANNOTATION).map(str::to_owned);
        (fence, required_pod_security(&metadata))
    };
    if change.affects(confines) {
        this.wake(this.caches.bound_templates(Some(&change.key.name)), Priority::Edit);
    }
}

pub(super) fn class_changed(this: &Propagation, change: &Change<PriorityClass>) {
    for policy in this.caches.policies.find(&POLICIES_BY_CLASS, &change.key.name) {
        wake_selected(this, &policy, Priority::Bulk);
    }
}

pub(super) fn wake_selected(this: &Propagation, policy: &Policy, priority: Priority) {
    for selector in &policy.spec.resource_selectors {
        this.wake(selected(this, policy.metadata.namespace.as_deref(), selector), priority);
    }
}

/// The templates that a selector could match, in a policy of the namespace `home`.
pub(super) fn selected(
    this: &Propagation,
    home: Option<&str>,
    selector: &ResourceSelector,
) -> Vec<TemplateKey> {
    let labels = selector.label_selector.as_ref();
    let kind = GroupKind::new(&selector.api_version, &selector.kind);
    this.caches.templates.select(&kind, confinement(home, selector), name_in(selector), labels)
}

/// What filters read can move any binding, and any outage can pause its eviction. The ledger
/// sees to changes in room.
pub(super) fn cluster_changed(this: &Propagation, change: &Change<Cluster>) {
    let eligibility_changed = change.affects(|cluster| {
        let apis = cluster.status.as_ref().map(|status| &status.api_enablements);
        (
            &cluster.metadata.labels,
            cluster.metadata.is_deleting(),
            &cluster.spec,
            apis,
            cluster.readiness().map(|ready| &ready.status),
        )
    });
    if eligibility_changed {
        this.wake(this.caches.bound_templates(None), Priority::Routine);
    }
}

pub(super) fn work_changed(this: &Propagation, change: &Change<Work>) {
    // The pass that creates a Work does the rest.
    if change.is_own && change.old.is_none() {
        return;
    }
    let mut keys: Vec<ObjectKey> = change.states().filter_map(binding_key).collect();
    keys.dedup();
    for binding in keys.iter().filter_map(|key| this.caches.bindings.get(key)) {
        this.wake([template_of(&binding)], Priority::Routine);
    }
}

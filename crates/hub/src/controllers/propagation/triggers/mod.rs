//! Which templates a change concerns. The kinds controller reports changes to templates themselves.

mod dependencies;
mod overrides;
mod rollouts;

use std::sync::Arc;

use flotilla_api::{
    Metadata, cluster::Cluster, keys, networking::MultiClusterService, policy::ResourceSelector,
    work::Work,
};
use flotilla_interpretation::{ChangedKinds, Subscription};
use flotilla_planner::{
    Binding, GroupKind, Policy, TemplateKey, is_stalled, policy_id, services::policy_of,
};
use flotilla_runtime::{Change, ObjectKey, Priority};
use k8s_openapi::{
    api::scheduling::v1::PriorityClass, apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use super::template_key;
use crate::state::{
    Hub,
    indexes::{POLICIES_BY_CLASS, binding_key},
    matching::{name_in, templates_for},
};

/// First lists are ignored: every template and binding gets a pass once they are whole.
pub(super) fn subscribe(hub: &Arc<Hub>) -> Subscription {
    hub.policies.subscribe(listener(hub, policy_changed));
    hub.shared_services.subscribe(listener(hub, shared_service_changed));
    hub.clusters.subscribe(listener(hub, cluster_changed));
    hub.priority_classes.subscribe(listener(hub, class_changed));
    hub.works.subscribe(listener(hub, work_changed));
    hub.overrides.subscribe(listener(hub, overrides::policy_changed));
    hub.namespaces.subscribe(listener(hub, overrides::namespace_changed));
    hub.bindings.subscribe(listener(hub, dependencies::binding_changed));
    hub.works.subscribe(listener(hub, dependencies::work_changed));
    hub.rollout_policies.subscribe(listener(hub, rollouts::policy_changed));
    hub.rollouts.subscribe(listener(hub, rollouts::rollout_changed));
    hub.revisions.subscribe(listener(hub, rollouts::revision_changed));
    hub.bindings.subscribe(listener(hub, binding_changed));
    let shared = hub.clone();
    hub.interpretation.subscribe(move |changed| rules_changed(&shared, changed))
}

fn rules_changed(hub: &Hub, changed: &ChangedKinds) {
    for (kind, watched) in hub.templates.all() {
        if changed.contains(&kind.group, &kind.kind) {
            let keys = watched.store.keys(None).into_iter().map(|key| template_key(&kind, key));
            hub.propagation.add_all(keys, Priority::Routine);
        }
    }
}

fn listener<K>(
    hub: &Arc<Hub>,
    react: fn(&Hub, &Change<K>),
) -> impl Fn(&Change<K>) + Clone + use<K> {
    let hub = hub.clone();
    move |change| {
        if !change.initial {
            react(&hub, change);
        }
    }
}

fn binding_changed(hub: &Hub, change: &Change<Binding>) {
    // A failure's own report would cut its back-off short.
    if change.new.as_deref().is_some_and(is_stalled)
        && !change.affects(|binding| {
            let metadata = &binding.metadata;
            (metadata.generation, &metadata.labels, &metadata.annotations)
        })
    {
        return;
    }
    let least = match &change.new {
        // The pass that created it has done the rest.
        Some(_) if change.old.is_none() => Priority::Routine,
        _ if !change.affects(|binding| binding.metadata.generation) => Priority::Routine,
        Some(binding) if binding.metadata.is_deleting() => Priority::Bulk,
        _ => Priority::Edit,
    };
    hub.propagation.add_all(change.states().map(template_of), change.priority().max(least));
}

fn policy_changed(hub: &Hub, change: &Change<Policy>) {
    let is_relevant = change.affects(|policy| {
        let metadata = &policy.metadata;
        let annotations = [
            keys::PREEMPT_ANNOTATION,
            keys::REPLICA_BOUNDS_ANNOTATION,
            keys::ADD_BEFORE_REMOVE_ANNOTATION,
            keys::FAILBACK_ANNOTATION,
            keys::MOVE_WITHOUT_DATA_ANNOTATION,
            keys::DRIFT_ANNOTATION,
        ]
        .map(|key| metadata.annotation(key));
        (&policy.spec, policy_id(policy), metadata.is_deleting(), annotations)
    });
    if is_relevant {
        change.states().for_each(|policy| wake_selected(hub, policy, change.priority()));
    }
    if change.affects(|policy| &policy.spec.dependent_overrides) {
        change.states().for_each(|policy| dependencies::wake_dependencies_under(hub, policy));
    }
}

fn shared_service_changed(hub: &Hub, change: &Change<MultiClusterService>) {
    if change.affects(policy_of) {
        for policy in change.states().filter_map(policy_of) {
            wake_selected(hub, &policy, change.priority());
        }
    }
}

fn class_changed(hub: &Hub, change: &Change<PriorityClass>) {
    for policy in hub.policies.find(&POLICIES_BY_CLASS, &change.key.name) {
        wake_selected(hub, &policy, Priority::Bulk);
    }
}

fn wake_selected(hub: &Hub, policy: &Policy, priority: Priority) {
    for selector in &policy.spec.resource_selectors {
        let (home, labels) =
            (policy.metadata.namespace.as_deref(), selector.label_selector.as_ref());
        hub.propagation.add_all(selected(hub, home, selector, labels), priority);
    }
}

/// The templates that a selector could match, in a policy of the namespace `home`.
fn selected(
    hub: &Hub,
    home: Option<&str>,
    selector: &ResourceSelector,
    labels: Option<&LabelSelector>,
) -> Vec<TemplateKey> {
    let kind = GroupKind::new(&selector.api_version, &selector.kind);
    let Some(watched) = hub.templates.kind(&kind) else {
        return Vec::new();
    };
    let namespace = home.or(selector.namespace.as_deref());
    let keys = templates_for(&watched.store, namespace, name_in(selector), labels);
    keys.into_iter().map(|key| template_key(&kind, key)).collect()
}

/// What filters read can move any binding, and any outage can pause its eviction. The capacity
/// controller sees to changes in room.
fn cluster_changed(hub: &Hub, change: &Change<Cluster>) {
    let eligibility_changed = change.affects(|cluster| {
        let apis = cluster.status.as_ref().map(|status| &status.api_enablements);
        (
            &cluster.metadata.labels,
            cluster.metadata.is_deleting(),
            &cluster.spec,
            apis,
            cluster.is_down(),
        )
    });
    if eligibility_changed {
        let templates = hub.bindings.within(None).map(|binding| template_of(&binding));
        hub.propagation.add_all(templates, Priority::Routine);
    }
}

fn work_changed(hub: &Hub, change: &Change<Work>) {
    let mut keys: Vec<ObjectKey> = change.states().filter_map(binding_key).collect();
    keys.dedup();
    for binding in keys.iter().filter_map(|key| hub.bindings.get(key)) {
        hub.propagation.add(template_of(&binding), Priority::Routine);
    }
}

fn template_of(binding: &Binding) -> TemplateKey {
    TemplateKey::of(&binding.spec.resource)
}

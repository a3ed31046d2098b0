//! Which templates a change to overrides concerns.

use flotilla_api::{Metadata, RawJson, keys, policy::OverridePolicy};
use flotilla_planner::overrides::concerns;
use flotilla_runtime::{Change, Priority};

use super::{
    dependencies::wake_dependencies_under, rollouts::wake_staged_users, template_of, wake_selected,
};
use crate::state::{
    Hub,
    indexes::{OVERRIDES_BY_SCOPE, POLICIES_BY_OVERRIDE},
    metadata_of,
};

pub(super) fn policy_changed(hub: &Hub, change: &Change<OverridePolicy>) {
    if change.old.is_none() || change.new.is_none() {
        for policy in hub.policies.find(&POLICIES_BY_OVERRIDE, &change.key.to_string()) {
            wake_selected(hub, &policy, Priority::Bulk);
            wake_dependencies_under(hub, &policy);
        }
    }
    if !change.affects(|policy| {
        (&policy.spec, policy.metadata.annotation(keys::CLUSTER_VALUES_ANNOTATION))
    }) {
        return;
    }
    let scopes: Vec<String> = change.states().flat_map(OVERRIDES_BY_SCOPE.values).collect();
    let bindings = hub.bindings.within(change.key.namespace.as_deref());
    for binding in bindings {
        let key = template_of(&binding);
        if change.states().any(|policy| concerns(policy, &key))
            && hub.override_scopes(&key).iter().any(|scope| scopes.contains(scope))
        {
            hub.propagation.add(key, Priority::Bulk);
            wake_staged_users(hub, &binding);
        }
    }
}

/// The namespaces that it accepts copies from, or did.
pub(super) fn namespace_changed(hub: &Hub, change: &Change<RawJson>) {
    let accepted = |namespace: &RawJson| {
        metadata_of(namespace)?.annotations?.remove(keys::ACCEPT_COPIES_ANNOTATION)
    };
    if !change.affects(accepted) {
        return;
    }
    for list in change.states().filter_map(accepted) {
        for binding in list.split(',').flat_map(|name| hub.bindings.within(Some(name.trim()))) {
            hub.propagation.add(template_of(&binding), Priority::Bulk);
        }
    }
}

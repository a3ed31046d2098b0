//! Which templates a change to overrides concerns.

use std::collections::BTreeSet;

use flotilla_api::{Metadata, RawJson, keys, policy::OverridePolicy};
use flotilla_planner::{
    Stored, TemplateKey,
    overrides::{SETTINGS, concerns},
};
use flotilla_runtime::{Change, Priority};

use super::{
    dependencies::wake_dependencies_under,
    rollouts::wake_staged_users,
    templates::{selected, wake_selected},
};
use crate::{
    Propagation,
    caches::template_of,
    indexes::{DISGUISING_OVERRIDES, POLICIES_BY_OVERRIDE},
    metadata_of,
};

pub(super) fn policy_changed(this: &Propagation, change: &Change<OverridePolicy>) {
    if change.old.is_none() || change.new.is_none() {
        for policy in this.caches.policies.find(&POLICIES_BY_OVERRIDE, &change.key.to_string()) {
            wake_selected(this, &policy, Priority::Bulk);
            wake_dependencies_under(this, &policy);
        }
    }
    if !change.affects(|policy| (&policy.spec, SETTINGS.map(|key| policy.metadata.annotation(key))))
    {
        return;
    }
    let keys: BTreeSet<_> = change.states().flat_map(|policy| within_reach(this, policy)).collect();
    for key in keys {
        if change.states().any(|policy| concerns(policy, &key)) {
            wake_staged_users(this, &key);
            this.wake(this.caches.binding_for(&key).map(|_| key), Priority::Bulk);
        }
    }
}

/// Older revisions may have other labels, but they hold their own overrides.
fn within_reach(this: &Propagation, policy: &OverridePolicy) -> Vec<TemplateKey> {
    let (home, selectors) = (policy.metadata.namespace.as_deref(), &policy.spec.resource_selectors);
    if selectors.is_empty() {
        return this.caches.bound_templates(home).collect();
    }
    let mut keys: Vec<_> = selectors.iter().flat_map(|it| selected(this, home, it)).collect();
    if home.is_some() && !this.caches.overrides.values(&DISGUISING_OVERRIDES).is_empty() {
        keys.extend(
            this.caches.bound_templates(home).filter(|it| this.caches.may_be_disguised(it)),
        );
    }
    keys
}

/// The namespaces that it accepts copies from, or did.
pub(super) fn namespace_changed(this: &Propagation, change: &Change<RawJson>) {
    let accepted = |namespace: &RawJson| {
        metadata_of(namespace)?.annotations?.remove(keys::ACCEPT_COPIES_ANNOTATION)
    };
    if !change.affects(accepted) {
        return;
    }
    for list in change.states().filter_map(accepted) {
        for binding in list.split(',').flat_map(|name| this.caches.bindings.scan(Some(name.trim())))
        {
            this.wake([template_of(&binding)], Priority::Bulk);
        }
    }
}

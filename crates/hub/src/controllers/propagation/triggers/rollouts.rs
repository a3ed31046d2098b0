//! Which templates a change to staging concerns.

use flotilla_api::rollout::{RolloutPolicy, StagedRollout, StoredRevision};
use flotilla_planner::{Binding, TemplateKey};
use flotilla_runtime::{Change, ObjectKey, Priority};

use super::{dependencies::wake_needed, template_of};
use crate::state::Hub;

pub(super) fn policy_changed(hub: &Hub, change: &Change<RolloutPolicy>) {
    if change.affects(|policy| &policy.spec) {
        let bindings = hub.bindings.within(change.key.namespace.as_deref());
        hub.propagation.add_all(bindings.map(|it| template_of(&it)), Priority::Edit);
    }
}

pub(super) fn rollout_changed(hub: &Hub, change: &Change<StagedRollout>) {
    let is_asked = change.affects(|rollout| rollout.metadata.generation);
    let templates = change.states().map(|rollout| TemplateKey::of(&rollout.spec.template));
    hub.propagation.add_all(templates, if is_asked { Priority::Edit } else { Priority::Routine });
    let revisions_changed = change.affects(|rollout| {
        let status = rollout.status.as_ref()?;
        let each = status.clusters.iter().map(|cluster| (&cluster.name, cluster.revision));
        Some((status.stable_revision, each.collect::<Vec<_>>()))
    });
    if let Some(binding) = hub.bindings.get(&change.key).filter(|_| revisions_changed) {
        wake_needed(hub, &binding, Priority::Edit);
    }
}

/// A lost revision holds copies back, or has to be recorded again.
pub(super) fn revision_changed(hub: &Hub, change: &Change<StoredRevision>) {
    if let Some((namespace, name)) = change.states().find_map(StoredRevision::rollout)
        && let Some(binding) = hub.bindings.get(&ObjectKey::namespaced(namespace, name))
    {
        hub.propagation.add(template_of(&binding), Priority::Routine);
        wake_needed(hub, &binding, Priority::Edit);
    }
}

/// The users whose next revision holds this dependency's overrides.
pub(super) fn wake_staged_users(hub: &Hub, dependency: &Binding) {
    for user in &dependency.spec.required_by {
        if let Some(rollout) =
            hub.rollouts.get(&ObjectKey::new(user.namespace.as_deref(), &user.name))
        {
            hub.propagation.add(TemplateKey::of(&rollout.spec.template), Priority::Edit);
        }
    }
}

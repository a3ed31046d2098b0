//! What workloads and their dependencies need to hear of each other.

use flotilla_api::{Metadata, conditions, keys, work::Work};
use flotilla_planner::{
    Binding, Policy, Stored, claimant, cluster_of,
    dependencies::{dependencies_of, has_standing_need, refers_to},
    is_stalled, policy_id,
};
use flotilla_runtime::{Change, ObjectKey, Priority};

use crate::{
    Propagation,
    caches::template_of,
    indexes::{BINDINGS_BY_POLICY, BINDINGS_BY_USER, binding_key},
};

pub(super) fn binding_changed(this: &Propagation, change: &Change<Binding>) {
    let needs_changed = change.affects(|binding| {
        let (metadata, spec) = (&binding.metadata, &binding.spec);
        let inherited = (spec.conflict_resolution, spec.preserve_resources_on_deletion);
        let listed = metadata.annotation(keys::DEPENDENCIES_ANNOTATION);
        (
            listed,
            metadata.uid(),
            metadata.is_deleting(),
            &spec.clusters,
            inherited,
            metadata.annotation(keys::DRIFT_ANNOTATION),
            claimant(metadata),
        )
    });
    if needs_changed {
        // Nobody waits for a dependency to learn that a user has gone, so one pass can learn of many.
        let is_gone = change.new.as_ref().is_none_or(|it| it.metadata.is_deleting());
        let priority = if is_gone { Priority::Routine } else { change.priority() };
        change.states().for_each(|user| wake_needed(this, user, priority));
    }
    let failures_changed = change.affects(|binding| {
        let copies = binding.status.iter().flat_map(|status| &status.aggregated_status);
        let failed = copies.filter(|copy| copy.applied_message.is_some());
        (is_stalled(binding), failed.map(|copy| &copy.cluster_name).collect::<Vec<_>>())
    });
    if failures_changed {
        change.states().for_each(|binding| wake_users(this, binding));
    }
}

pub(super) fn work_changed(this: &Propagation, change: &Change<Work>) {
    let has_progressed = change.affects(|work| {
        let notes = [
            keys::DEPENDENCIES_ANNOTATION,
            keys::TEMPLATE_REVISION_ANNOTATION,
            keys::REVISIONS_ANNOTATION,
            keys::REMOVAL_CAUSE_ANNOTATION,
        ]
        .map(|key| work.metadata.annotation(key));
        (work.metadata.generation, work.outcome().map(conditions::holds), notes)
    });
    let is_relevant = has_progressed || change.affects(|work| work.copy().map(|copy| copy.health));
    let Some(key) = change.states().find_map(binding_key).filter(|_| is_relevant) else {
        return;
    };
    let (caches, cluster) = (&this.caches, change.states().next().map_or("", cluster_of));
    let own = caches.bindings.get(&key);
    // A dependency's pass reads all of its users, so it is spared the news of those that stay.
    wake_dependencies(this, &key, |dependency| {
        let (user, template) = (own.as_deref(), caches.template(&template_of(dependency)));
        !user.zip(template).is_some_and(|(user, template)| {
            has_standing_need((&template, dependency), user, cluster, caches)
        })
    });
    if let Some(binding) = own.filter(|_| has_progressed) {
        wake_users(this, &binding);
        change.new.iter().for_each(|work| super::rollouts::work_progressed(this, work));
    }
}

/// What a binding lists as its dependencies, whether or not they follow it yet.
pub(super) fn wake_needed(this: &Propagation, user: &Binding, priority: Priority) {
    for dependency in dependencies_of(&user.metadata) {
        // A kind that has yet to be read gets a pass for every template once it is.
        let found = this.caches.possible_dependencies(&dependency).unwrap_or_default();
        let needed = found.iter().filter(|template| refers_to(&dependency, template));
        this.wake(needed.map(|one| one.key().clone()), priority);
    }
}

/// The dependencies of the workloads that a policy has claimed.
pub(super) fn wake_dependencies_under(this: &Propagation, policy: &Policy) {
    for user in this.caches.bindings.find(&BINDINGS_BY_POLICY, policy_id(policy)) {
        wake_dependencies(this, &ObjectKey::of(&user.metadata), |_| true);
    }
}

fn wake_dependencies(
    this: &Propagation,
    user: &ObjectKey,
    is_concerned: impl Fn(&Binding) -> bool,
) {
    let all = this.caches.bindings.find(&BINDINGS_BY_USER, &user.to_string());
    let concerned = all.iter().filter(|it| is_concerned(it));
    this.wake(concerned.map(|it| template_of(it)), Priority::Routine);
}

fn wake_users(this: &Propagation, dependency: &Binding) {
    for user in &dependency.spec.required_by {
        if let Some(user) =
            this.caches.bindings.get(&ObjectKey::new(user.namespace.as_deref(), &user.name))
        {
            this.wake([template_of(&user)], Priority::Bulk);
        }
    }
}

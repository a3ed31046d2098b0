//! Which templates and releases a change to staging concerns.

use std::{cell::LazyCell, collections::BTreeSet, sync::Arc};

use flotilla_api::{
    rollout::{Phase, Revision, RolloutPolicy, StagedRollout, StagedRolloutStatus, StoredRevision},
    work::Work,
};
use flotilla_planner::{
    Binding, GroupKind, Stored, TemplateKey,
    rollout::{release_of, rollout_name},
};
use flotilla_runtime::{Change, ObjectKey, Priority};
use itertools::Itertools;

use super::{dependencies::wake_needed, templates::selected};
use crate::{
    Job, Propagation,
    caches::{release_key, template_of},
    indexes::{BINDINGS_BY_RELEASE, ROLLOUTS_BY_POLICY, binding_key},
};

pub(super) fn policy_changed(this: &Propagation, change: &Change<RolloutPolicy>) {
    if !change.affects(|policy| &policy.spec) {
        return;
    }
    if change.states().any(|it| it.spec.is_release()) || has_release(this, &change.key) {
        this.driver.wake(Job::Release(change.key.clone()), Priority::Routine);
    }
    if !change.initial {
        let concerned = concerned_by(this, change);
        this.wake(concerned.iter().map(|it| template_of(it)), Priority::Edit);
        for user in &concerned {
            wake_needed(this, user, Priority::Edit);
        }
    }
}

/// The bindings of what a policy selects or did, and of what its rollouts still hold.
fn concerned_by(this: &Propagation, change: &Change<RolloutPolicy>) -> Vec<Arc<Binding>> {
    let (caches, key) = (&this.caches, change.key.to_string());
    let selectors = change.states().flat_map(|policy| &policy.spec.resource_selectors);
    let templates: BTreeSet<_> =
        selectors.flat_map(|it| selected(this, change.key.namespace.as_deref(), it)).collect();
    let rollouts = caches.rollouts.find(&ROLLOUTS_BY_POLICY, &key);
    (templates.iter().filter_map(|it| caches.binding_for(it)))
        .chain(rollouts.iter().flat_map(|it| bindings_of(this, it)))
        .chain(caches.bindings.find(&BINDINGS_BY_RELEASE, &key))
        .unique_by(|it| it.metadata.name.clone())
        .collect()
}

/// A release's status says which versions of its kinds' objects it has seen.
pub(super) fn wake_releases(this: &Propagation, namespace: Option<&str>, kind: &GroupKind) {
    let policies = this.caches.rollout_policies.scan(namespace).filter(|it| it.spec.is_release());
    let policies: Vec<_> = policies
        .filter(|it| {
            it.spec.resource_selectors.iter().any(|it| it.is_wildcard() || it.kind == kind.kind)
        })
        .collect();
    for policy in policies {
        this.driver.wake(Job::Release(ObjectKey::of(&policy.metadata)), Priority::Backlog);
    }
}

fn has_release(this: &Propagation, policy: &ObjectKey) -> bool {
    let releases = this.caches.releases(policy.namespace.as_deref().unwrap_or_default());
    releases.iter().any(|it| it.spec.template.name == policy.name)
}

pub(super) fn rollout_changed(this: &Propagation, change: &Change<StagedRollout>) {
    let Some(rollout) = change.states().last() else {
        return;
    };
    let is_asked = !change.is_own && change.affects(|rollout| rollout.metadata.generation);
    let priority = if is_asked { Priority::Edit } else { Priority::Routine };
    if rollout.spec.is_release() {
        this.driver
            .wake(Job::Release(policy_key(rollout)), priority.unless_initial(change.initial));
    }
    if change.initial {
        return;
    }
    let revisions_changed = change.affects(|rollout| {
        let status = rollout.status.as_ref()?;
        let each = status.clusters.iter().map(|cluster| (&cluster.name, cluster.revision));
        Some((status.stable_revision, status.idle, each.collect::<Vec<_>>()))
    });
    let bindings = LazyCell::new(|| bindings_of(this, rollout));
    if !rollout.spec.is_release() {
        this.wake(change.states().map(|it| TemplateKey::of(&it.spec.template)), priority);
    } else if revisions_changed || change.affects(|it| it.status.as_ref().map(shown_on_bindings)) {
        this.wake(bindings.iter().map(|it| template_of(it)), priority);
    }
    if revisions_changed {
        for binding in &*bindings {
            wake_needed(this, binding, Priority::Edit);
        }
    }
    if change.affects(|it| it.status.as_ref().map(StagedRolloutStatus::revisions_in_use)) {
        this.wake(
            change.states().flat_map(|it| objects_in_use(this, it)).collect::<BTreeSet<_>>(),
            Priority::Routine,
        );
    }
}

fn shown_on_bindings(status: &StagedRolloutStatus) -> impl PartialEq + use<'_> {
    let message = (status.phase != Phase::Progressing).then_some(&status.message);
    (status.revision, &status.stage, &status.stages, status.gathering, &status.refusal, message)
}

/// Any of these may be a remnant, or stop being one, or be free to leave its release.
fn objects_in_use(this: &Propagation, rollout: &StagedRollout) -> Vec<TemplateKey> {
    let (revisions, mut seen) = (revisions_in_use(this, rollout), BTreeSet::new());
    let objects = revisions.iter().flat_map(|it| it.objects()).filter(|it| seen.insert(&it.key));
    objects.map(|it| TemplateKey::of(&it.reference())).collect()
}

fn revisions_in_use(this: &Propagation, rollout: &StagedRollout) -> Vec<Arc<Revision>> {
    let numbers = rollout.status.iter().flat_map(StagedRolloutStatus::revisions_in_use);
    numbers.filter_map(|it| this.caches.revision(rollout, it)).collect()
}

fn policy_key(release: &StagedRollout) -> ObjectKey {
    ObjectKey::new(release.metadata.namespace.as_deref(), &release.spec.template.name)
}

fn bindings_of(this: &Propagation, rollout: &StagedRollout) -> Vec<Arc<Binding>> {
    if rollout.spec.is_release() {
        this.caches.bindings.find(&BINDINGS_BY_RELEASE, &policy_key(rollout).to_string())
    } else {
        Vec::from_iter(this.caches.bindings.get(&ObjectKey::of(&rollout.metadata)))
    }
}

/// A lost revision holds copies back, or has to be recorded again.
pub(super) fn revision_changed(this: &Propagation, change: &Change<StoredRevision>) {
    let rollout = change.states().find_map(StoredRevision::rollout);
    let rollout = rollout.and_then(|(namespace, name)| this.caches.rollout(namespace, name));
    for binding in rollout.iter().filter(|_| !change.is_own).flat_map(|it| bindings_of(this, it)) {
        this.wake([template_of(&binding)], Priority::Routine);
        wake_needed(this, &binding, Priority::Edit);
    }
}

/// A template that leaves a release has no further pass to tell it so.
pub(super) fn binding_changed(this: &Propagation, change: &Change<Binding>) {
    if let Some(release) = change.old.as_deref().and_then(release_key)
        && change.affects(release_of)
    {
        this.driver.wake(Job::Release(release), Priority::Backlog);
    }
}

/// A release's workloads restart only once its ConfigMaps and Secrets have arrived.
pub(super) fn work_progressed(this: &Propagation, work: &Work) {
    let caches = &this.caches;
    let binding = binding_key(work).and_then(|key| caches.bindings.get(&key));
    let Some(binding) = binding.filter(|it| {
        release_of(it).is_some() && ["ConfigMap", "Secret"].contains(&&*it.spec.resource.kind)
    }) else {
        return;
    };
    let (own, home) = (&binding.spec.resource, binding.metadata.namespace.as_deref());
    let release = caches.rollout(home.unwrap_or_default(), &rollout_name(&binding));
    for revision in release.iter().flat_map(|it| revisions_in_use(this, it)) {
        let readers = revision.entries().iter().filter(|entry| {
            entry.reads.iter().any(|it| it.name.as_ref() == Some(&own.name) && it.kind == own.kind)
        });
        this.wake(readers.map(|it| TemplateKey::of(&it.template.reference())), Priority::Bulk);
    }
}

/// The users whose next revision holds this dependency and its overrides. One that is placed nowhere
/// has revisions too, though no binding of the dependency names it.
pub(super) fn wake_staged_users(this: &Propagation, dependency: &TemplateKey) {
    let caches = &this.caches;
    if caches.rollouts.count(None) > 0 {
        let users = caches.possible_users(dependency);
        let is_staged = |it: &&Arc<Binding>| {
            release_of(it).is_some() || caches.rollouts.contains(&ObjectKey::of(&it.metadata))
        };
        this.wake(users.iter().filter(is_staged).map(|user| template_of(user)), Priority::Edit);
    }
}

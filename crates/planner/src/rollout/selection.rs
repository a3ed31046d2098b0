//! Which RolloutPolicy stages a template, in which rollout, and which stage a cluster is in.

use std::{cmp::Reverse, sync::Arc};

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    keys, names,
    rollout::{Phase, RolloutPolicy, RolloutPolicySpec, StagedRollout, StagedRolloutStatus},
};
use flotilla_scheduler::matches_affinity;
use k8s_openapi::Resource;

use crate::{
    Binding, Snapshot, Stored, Template,
    binding::{annotate, has_own_clusters},
    claim,
};

/// The value of [`keys::LEAVING_RELEASE_ANNOTATION`] when another policy stages the template next.
pub(super) const HANDOVER: &str = "Handover";

/// The RolloutPolicy that stages a template: that of the narrowest selector, then the smallest name.
pub fn policy_for(template: &Template, stored: &dyn Stored) -> Option<Arc<RolloutPolicy>> {
    template.key.namespace.as_ref()?;
    let policies = stored.possible_rollout_policies(template).into_iter();
    let matching = policies.filter_map(|policy| {
        let selectors = policy.spec.resource_selectors.iter();
        let narrowness = selectors.filter_map(|one| claim::select(one, template).ok()).max()?;
        Some(((Reverse(narrowness), policy.metadata.name.clone()), policy))
    });
    matching.min_by(|a, b| a.0.cmp(&b.0)).map(|(_, policy)| policy)
}

pub(super) fn selects(policy: &RolloutPolicy, template: &Template) -> bool {
    policy.spec.resource_selectors.iter().any(|one| claim::select(one, template).is_ok())
}

/// The policy that last moved a rollout on, if it still exists.
pub(super) fn policy_of(
    rollout: &StagedRollout,
    stored: &dyn Stored,
) -> Option<Arc<RolloutPolicy>> {
    stored.rollout_policy(rollout.metadata.namespace.as_deref()?, &rollout.status.as_ref()?.policy)
}

/// The index of a cluster's stage.
pub fn stage_of(rules: &RolloutPolicySpec, cluster: &Cluster) -> usize {
    let first = rules.stages.iter().position(|stage| {
        stage.cluster_affinity.as_ref().is_none_or(|affinity| matches_affinity(affinity, cluster))
    });
    first.unwrap_or(rules.stages.len().saturating_sub(1))
}

/// The name of the RolloutPolicy whose release a binding's template is part of.
pub fn release_of(binding: &Binding) -> Option<&str> {
    binding.metadata.annotation(keys::RELEASE_ANNOTATION)
}

/// The name of the StagedRollout that a binding has if it is staged.
pub fn rollout_name(binding: &Binding) -> String {
    release_of(binding).map_or_else(|| binding.metadata.name().to_owned(), release_name)
}

/// The name of the StagedRollout of this policy's release.
pub fn release_name(policy: &str) -> String {
    names::binding_name(RolloutPolicy::KIND, policy)
}

/// Notes on a binding the release that its template is part of. A template changes rollouts only once
/// the one that it is in has finished with it, or it would get around that one's stages.
pub(crate) fn note_release(binding: &mut Binding, snapshot: Snapshot<'_>) {
    let Snapshot { template, stored, .. } = snapshot;
    let Some(namespace) = template.key.namespace.as_deref() else {
        return;
    };
    let chosen = policy_for(template, stored).filter(|it| it.spec.is_release());
    let chosen = chosen.as_ref().map(|it| it.metadata.name()).filter(|_| has_own_clusters(binding));
    let (key, releases) = (template.key.to_string(), stored.releases(namespace));
    let holds = |release: &&Arc<StagedRollout>| {
        let status = release.status.as_ref();
        let mut numbers: Vec<_> =
            status.into_iter().flat_map(StagedRolloutStatus::revisions_in_use).collect();
        // It may have come in a revision that never got far, and that another has replaced.
        if snapshot.binding.and_then(release_of) == Some(&release.spec.template.name) {
            let unfinished = status.into_iter().filter(|it| it.phase != Phase::Complete);
            numbers.extend(unfinished.flat_map(|status| {
                status
                    .history
                    .iter()
                    .map(|it| it.revision)
                    .filter(|it| *it > status.stable_revision)
            }));
        }
        numbers
            .into_iter()
            .filter_map(|it| stored.revision(release, it))
            .any(|it| it.entry(&key).is_some())
    };
    let is_inherited = |it: &&Arc<StagedRollout>| chosen.is_some() && it.heir() == chosen;
    let holder = releases.iter().find(holds).or_else(|| releases.iter().find(is_inherited));
    let is_unfinished = || {
        let own = stored.rollout(namespace, binding.metadata.name());
        own.is_some_and(|it| it.status.as_ref().is_some_and(|it| it.phase != Phase::Complete))
    };
    let name = match &holder {
        Some(release) => Some(&*release.spec.template.name),
        None => chosen.filter(|_| !is_unfinished()),
    };
    // No other policy takes what its own still selects. With its policy gone or changed,
    // a release has nothing to select by, and keeps what it has.
    let is_leaving = name != chosen
        && template.remnant.is_none()
        && name.and_then(|it| stored.rollout_policy(namespace, it)).is_some_and(|it| {
            it.spec.is_release() && !(has_own_clusters(binding) && selects(&it, template))
        });
    let fate = || {
        let is_taken = has_own_clusters(binding) && policy_for(template, stored).is_some();
        if is_taken { HANDOVER } else { "Unstaged" }.to_owned()
    };
    annotate(binding, keys::LEAVING_RELEASE_ANNOTATION, is_leaving.then(fate));
    annotate(binding, keys::RELEASE_ANNOTATION, name.map(str::to_owned));
}

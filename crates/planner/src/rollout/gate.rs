//! Whether each cluster passes its stage's health gate.

use std::sync::Arc;

use flotilla_api::{
    Metadata, conditions,
    rollout::{HealthGate, RolloutPolicySpec},
    work::{ResourceHealth, Work},
};

use super::{
    stage_of,
    staged::{id_of, mark_on},
};
use crate::{
    Binding, Snapshot, binding_id, cluster_of,
    dependencies::{dependencies_of, existing},
    render::is_suspended_on,
};

/// A cluster that the template is placed on.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub(super) name: String,
    /// The index of its stage.
    pub(super) stage: usize,
    /// It is down, or the policy sends it nothing.
    pub(super) is_out_of_reach: bool,
    /// Why it does not pass the gate with the latest revision.
    pub(super) complaint: Option<String>,
    /// Grows with every change to its Works.
    pub(super) generation: i64,
}

/// The binding's clusters by name, judged against revision `target`.
pub(super) fn sites(
    binding: &Binding,
    Snapshot { template, clusters, stored, .. }: Snapshot<'_>,
    rules: &RolloutPolicySpec,
    target: i64,
) -> Vec<Site> {
    let id = id_of(binding.metadata.namespace.as_deref(), binding.metadata.name());
    let own = stored.works_of(binding_id(binding));
    let dependencies: Vec<(String, Vec<Arc<Work>>)> = (dependencies_of(&binding.metadata).iter())
        .flat_map(|need| existing(need, template, stored).unwrap_or_default())
        .map(|dependency| {
            let bound = stored.binding_for(&dependency.key);
            let works = bound.map(|bound| stored.works_of(binding_id(&bound)));
            (dependency.key.to_string(), works.unwrap_or_default())
        })
        .collect();

    let mut sites = Vec::new();
    for share in &binding.spec.clusters {
        let name = &share.name;
        let Some(cluster) = clusters.iter().find(|cluster| cluster.metadata.name() == name) else {
            continue;
        };
        let here = |works: &[Arc<Work>]| {
            works
                .iter()
                .find(|work| cluster_of(work) == name && !work.metadata.is_deleting())
                .cloned()
        };
        let (work, stage) = (here(&own), stage_of(rules, cluster));
        let needed: Vec<_> = dependencies.iter().map(|(key, works)| (key, here(works))).collect();
        let gate = rules.stages.get(stage).and_then(|stage| stage.health_gate).unwrap_or_default();
        let health = work.as_ref().and_then(|work| work.copy()?.health);
        let is_ill = gate == HealthGate::Healthy && health != Some(ResourceHealth::Healthy);

        let complaint = (cluster.is_down().then(|| "the cluster is not Ready".to_owned()))
            .or_else(|| {
                needed.iter().find_map(|(key, work)| {
                    Some(format!("{key} {}", lack(work.as_deref(), &id, target)?))
                })
            })
            .or_else(|| Some(format!("the copy {}", lack(work.as_deref(), &id, target)?)))
            .or_else(|| is_ill.then(|| "the copy is not healthy".to_owned()));
        let works = needed.iter().map(|(_, work)| work).chain([&work]).flatten();
        sites.push(Site {
            name: name.clone(),
            stage,
            is_out_of_reach: cluster.is_down() || is_suspended_on(binding, name),
            complaint,
            generation: works
                .filter_map(|work| work.metadata.generation)
                .fold(0, i64::saturating_add),
        });
    }
    sites.sort_by(|a, b| a.name.cmp(&b.name));
    sites
}

/// Why a cluster does not have this object as revision `target` of the rollout `id` has it.
fn lack(work: Option<&Work>, id: &str, target: i64) -> Option<String> {
    let mark = work.and_then(|work| mark_on(work, id)).filter(|(number, _)| *number == target);
    match (mark, work.and_then(Work::outcome)) {
        (Some((_, Some(holder))), _) => Some(format!("is held back by the rollout {holder}")),
        (Some(_), Some(outcome)) if conditions::holds(outcome) => None,
        (Some(_), Some(refusal)) => Some(format!("was refused: {}", refusal.message)),
        _ => Some("has not arrived".to_owned()),
    }
}

//! Whether each cluster passes its stage's health gate.

use std::sync::Arc;

use flotilla_api::{
    Metadata,
    cause::Cause,
    cluster::Cluster,
    conditions,
    rollout::{HealthGate, Revision, RolloutPolicySpec},
    work::{ResourceHealth, Work},
};

use flotilla_scheduler::pods_in;

use super::{
    selection::{rollout_name, stage_of},
    staged::{id_of, mark_on},
};
use crate::{
    Binding, Stored, Template, binding_id, cluster_of,
    dependencies::{dependencies_of, destinations, existing},
    moves,
    render::is_suspended_on,
};

/// A cluster that the template is sent to.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub(super) name: String,
    /// The index of its stage.
    pub(super) stage: usize,
    /// It is down, or the policy sends it nothing.
    pub(super) is_out_of_reach: bool,
    /// Its copy is on its way out. It has no say, but the rollout remembers what it runs.
    pub(super) is_leaving: bool,
    /// Why it does not pass the gate with the latest revision.
    pub(super) complaint: Option<String>,
    /// The complaint says nothing against the revision.
    pub(super) is_excused: bool,
    /// Grows with every change to its Works and to its copy's spec.
    pub(super) generation: i64,
    /// A template whose copy here stays as it is, since no policy claims it.
    pub(super) frozen: Option<String>,
}

/// One template of a rollout.
pub(super) struct Part<'a> {
    pub(super) template: &'a Template,
    pub(super) binding: &'a Binding,

    /// It is scaled to zero, and so is every other workload of its rollout.
    pub(super) is_idle: bool,
}

/// Holds clusters against one revision.
pub(super) struct Judge<'a> {
    pub(super) clusters: &'a [&'a Cluster],
    pub(super) stored: &'a dyn Stored,
    pub(super) rules: &'a RolloutPolicySpec,
    pub(super) number: i64,
    /// `None` if it is lost.
    pub(super) target: Option<&'a Revision>,
}

impl Site {
    /// Takes in the verdict on another template. One that is sent nothing here has no say.
    pub(super) fn join(&mut self, other: &Self) {
        let generation = self.generation.saturating_add(other.generation);
        let weight = |it: &Self| {
            (!it.is_leaving, !it.is_out_of_reach, it.complaint.is_some(), !it.is_excused)
        };
        let frozen = self.frozen.take().or_else(|| other.frozen.clone());
        if weight(other) > weight(self) {
            self.clone_from(other);
        }
        (self.generation, self.frozen) = (generation, frozen);
    }

    /// Notes that no policy claims the template. Only a change to it has to wait for one.
    pub(super) fn freeze(&mut self, title: &str, is_changed: bool) {
        self.is_out_of_reach |= !is_changed;
        (self.complaint, self.is_excused) = (Some(lacks_policy(title)), true);
        self.frozen = Some(title.to_owned());
    }
}

impl Judge<'_> {
    /// The clusters that a template is sent to, by name. Complaints call its copy `title`.
    pub(super) fn sites(
        &self,
        &Part { template, binding, is_idle }: &Part<'_>,
        title: &str,
    ) -> Vec<Site> {
        let Self { clusters, stored, rules, number: target, .. } = *self;
        let mut names = destinations(binding);
        let entry = self.target.map(|revision| revision.entry(&template.key.to_string()));
        // One that the revision removes has nothing to pass, but its clusters wait for their turn.
        let is_removed = matches!(entry, Some(None));

        let staying = names.clone();
        names.extend(moves::leaving(binding).map(|task| &*task.from_cluster));
        names.sort_unstable();
        names.dedup();
        let id = id_of(binding.metadata.namespace.as_deref(), &rollout_name(binding));
        let own = stored.works_of(binding_id(binding));
        let dependencies: Vec<(String, Vec<Arc<Work>>)> = (dependencies_of(&binding.metadata)
            .iter())
        .flat_map(|need| existing(need, template, stored).unwrap_or_default())
        .filter(|it| {
            entry.is_none_or(|entry| {
                entry.is_some_and(|entry| entry.find(&it.key.to_string()).is_some())
            })
        })
        .map(|dependency| {
            let bound = stored.binding_for(&dependency.key);
            let works = bound.map(|bound| stored.works_of(binding_id(&bound)));
            (dependency.key.to_string(), works.unwrap_or_default())
        })
        .collect();

        let mut sites = Vec::new();
        for name in names {
            let Some(cluster) = clusters.iter().find(|cluster| cluster.metadata.name() == name)
            else {
                continue;
            };
            let here = |works: &[Arc<Work>]| {
                let mut lasting = works.iter().filter(|work| !work.metadata.is_deleting());
                lasting.find(|work| cluster_of(work) == name).cloned()
            };
            let (work, stage) = (here(&own), stage_of(rules, cluster));
            let mut objects: Vec<_> =
                dependencies.iter().map(|(key, works)| (&**key, here(works))).collect();
            objects.extend((!is_removed).then(|| (title, work.clone())));
            let gate =
                rules.stages.get(stage).and_then(|stage| stage.health_gate).unwrap_or_default();
            let (copy, needs_health) = (
                work.as_ref().and_then(|it| it.copy()),
                gate == HealthGate::Healthy && !is_removed,
            );
            let is_ill =
                needs_health && copy.and_then(|copy| copy.health) != Some(ResourceHealth::Healthy);

            let is_held =
                objects.iter().any(|(_, it)| it.as_deref().and_then(Work::restore_hold).is_some());

            let fault = (cluster.is_down().then(|| "the cluster is not Ready".to_owned()))
                .or_else(|| {
                    objects.iter().find_map(|(what, work)| {
                        Some(format!("{what} {}", lack(work.as_deref(), &id, target)?))
                    })
                })
                .or_else(|| is_ill.then(|| illness(title, work.as_deref())))
                .filter(|_| !is_held);
            let excuse = (is_held.then(|| "the hub's restore has yet to be approved".to_owned()))
                .or_else(|| {
                    objects.iter().find_map(|(what, work)| {
                        let holder = mark_on(work.as_deref()?, &id)?.1?;
                        Some(format!(
                            "{what} is held back until the rollout {holder} comes to this cluster"
                        ))
                    })
                })
                .or_else(|| {
                    (needs_health
                        && (is_idle || work.as_deref().is_some_and(|it| awaits_pods(it, binding))))
                    .then(|| "the copy has no replicas to judge it by".to_owned())
                });
            // A member's own autoscaler moves only the copy's generation.
            let scaled =
                copy.and_then(|copy| copy.status.as_ref()?.to_value()["generation"].as_i64());
            let sent = objects.iter().filter_map(|(_, work)| work.as_ref()?.metadata.generation);
            sites.push(Site {
                name: name.to_owned(),
                stage,
                is_out_of_reach: cluster.is_down() || is_suspended_on(binding, name),
                is_leaving: !is_removed && !staying.contains(&name),
                is_excused: fault.is_none() && excuse.is_some(),
                complaint: fault.or(excuse),
                generation: sent.chain(scaled).fold(0, i64::saturating_add),
                frozen: None,
            });
        }
        sites
    }
}

fn illness(title: &str, work: Option<&Work>) -> String {
    match work.and_then(Cause::of) {
        Some(cause) => format!("{title} is not healthy: {cause}"),
        None => format!("{title} is not healthy"),
    }
}

/// Whether a workload that counts replicas is given none on any of its clusters.
pub(super) fn has_no_share(binding: &Binding) -> bool {
    let shares = &binding.spec.clusters;
    !shares.is_empty() && shares.iter().all(|it| it.replicas == 0)
}

/// Whether a Work is still that of a workload at zero, which has been scaled up since.
fn awaits_pods(work: &Work, binding: &Binding) -> bool {
    let mut own = binding.spec.clusters.iter().filter(|it| it.name == cluster_of(work));
    moves::pods_of(work) == 0 && own.any(|it| pods_in(&binding.spec, it) > 0)
}

/// Why a cluster does not have the Work that was made for revision `target` of the rollout `id`.
fn lack(work: Option<&Work>, id: &str, target: i64) -> Option<String> {
    let current = work.filter(|work| mark_on(work, id).is_some_and(|(number, _)| number == target));
    match current.and_then(Work::outcome) {
        Some(outcome) if conditions::holds(outcome) => None,
        Some(refusal) => Some(format!("was refused: {}", refusal.message)),
        None => Some("has not arrived".to_owned()),
    }
}

pub(super) fn lacks_policy(title: &str) -> String {
    format!("{title} has no propagation policy")
}

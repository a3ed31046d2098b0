//! When to ask the scheduler, and what to do with its answer.

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    keys,
    policy::{Placement, ReplicaSchedulingType},
    work::TargetCluster,
};
use flotilla_scheduler::{ClusterVerdict, Decision, Request, Unschedulable, Verdict};

use crate::{Binding, Planner, Snapshot, is_member};

const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// What happens to a placed workload when no cluster passes its filters any more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnNoFit {
    /// It stays where it is.
    #[default]
    Keep,
    /// It is removed everywhere, as Karmada does.
    Remove,
}

/// Why a binding has the clusters that it has.
#[derive(Clone, Debug, PartialEq)]
pub enum Scheduling {
    /// They satisfy its placement.
    Placed {
        /// The term of `clusterAffinities` that they satisfy.
        term: Option<String>,
        /// The scheduler's view of each cluster.
        verdicts: Vec<ClusterVerdict>,
    },
    /// Nothing satisfies its placement, so they are what is left of the last one.
    Failed(Unschedulable),
    /// Scheduling is suspended or belongs to another scheduler.
    Deferred,
    /// No policy claims the template any more.
    Released,
}

impl Planner {
    /// Sets the binding's clusters. `binding` comes with the stored ones.
    pub(crate) fn place(
        &self,
        binding: &mut Binding,
        has_replicas: bool,
        snapshot: Snapshot<'_>,
    ) -> Scheduling {
        drop_departed(binding, snapshot.clusters);
        if is_deferred(binding) {
            return Scheduling::Deferred;
        }
        let placement = binding.spec.placement.clone().unwrap_or_default();
        let applied = binding.metadata.annotation(keys::APPLIED_PLACEMENT_ANNOTATION);
        let same_rules =
            applied.and_then(|text| serde_json::from_str(text).ok()).as_ref() == Some(&placement);
        let undisturbed = same_rules && !reschedule_is_due(binding);

        let is_divided = has_replicas && is_divided(&placement);
        let mut failure = None;
        for term in terms_to_try(binding, &placement, undisturbed) {
            let request = Request {
                spec: &binding.spec,
                status: binding.status.as_ref(),
                affinity_term: term,
                keep_empty: replicas(binding) == 0,
            };
            let decision = self.scheduler.schedule(&request, snapshot.clusters);
            if !(undisturbed && should_stay(binding, &placement, &decision)) {
                match decision.outcome {
                    Ok(targets) if is_divided && replicas(binding) == 0 => {
                        binding.spec.clusters = scaled_to_zero(binding, targets);
                    }
                    Ok(targets) => binding.spec.clusters = targets,
                    Err(cause) => {
                        // The first term is the one that the user wants, so its cause is reported.
                        failure.get_or_insert(cause);
                        continue;
                    }
                }
            }
            if !same_rules && let Ok(text) = serde_json::to_string(&placement) {
                let annotations = binding.metadata.annotations.get_or_insert_default();
                annotations.insert(keys::APPLIED_PLACEMENT_ANNOTATION.to_owned(), text);
            }
            return Scheduling::Placed {
                term: term.map(str::to_owned),
                verdicts: decision.clusters,
            };
        }
        let cause = failure.unwrap_or(Unschedulable::NoClusterFit { rejected: Vec::new() });
        if self.on_no_fit == OnNoFit::Remove && matches!(cause, Unschedulable::NoClusterFit { .. })
        {
            binding.spec.clusters.clear();
        }
        Scheduling::Failed(cause)
    }
}

/// A cluster that is leaving the fleet keeps nothing, whatever else is decided.
pub(crate) fn drop_departed(binding: &mut Binding, clusters: &[&Cluster]) {
    binding.spec.clusters.retain(|target| is_member(clusters, &target.name));
}

/// Whether somebody has asked for a fresh placement since the last one.
pub(crate) fn reschedule_is_due(binding: &Binding) -> bool {
    let last = binding.status.as_ref().and_then(|status| status.last_scheduled_time.as_ref());
    binding
        .spec
        .reschedule_triggered_at
        .as_ref()
        .zip(last)
        .is_some_and(|(asked, last)| asked > last)
}

fn is_deferred(binding: &Binding) -> bool {
    let spec = &binding.spec;
    spec.suspension.as_ref().is_some_and(|suspension| suspension.scheduling == Some(true))
        || !matches!(spec.scheduler_name.as_deref(), None | Some("" | DEFAULT_SCHEDULER))
}

/// Every term in order, but starting at the one in use unless the user has asked for a change: a
/// workload does not move back merely because an earlier term fits again.
fn terms_to_try<'a>(
    binding: &Binding,
    placement: &'a Placement,
    undisturbed: bool,
) -> Vec<Option<&'a str>> {
    let mut terms: Vec<Option<&str>> =
        placement.cluster_affinities.iter().map(|term| Some(term.affinity_name.as_str())).collect();
    if terms.is_empty() {
        return vec![None];
    }
    let in_use = binding
        .status
        .as_ref()
        .and_then(|status| status.scheduler_observing_affinity_name.as_deref());
    if undisturbed && let Some(position) = terms.iter().position(|term| *term == in_use) {
        terms.rotate_left(position);
    }
    terms
}

/// Spreading and overflow choose clusters by free capacity, which shifts all the time, and first of
/// all because of the placement itself. Such a placement stands while it is whole and allowed.
fn should_stay(binding: &Binding, placement: &Placement, decision: &Decision) -> bool {
    let follows_capacity = !placement.spread_constraints.is_empty()
        || placement.cluster_affinities.iter().any(|term| !term.overflow_affinities.is_empty());
    let targets = &binding.spec.clusters;
    let is_allowed = |target: &TargetCluster| {
        (decision.clusters.iter()).any(|cluster| {
            cluster.name == target.name && matches!(cluster.verdict, Verdict::Feasible { .. })
        })
    };
    let is_whole = if is_divided(placement) && replicas(binding) > 0 {
        targets.iter().map(|target| i64::from(target.replicas)).sum::<i64>()
            == i64::from(replicas(binding))
    } else {
        // Each copy is whole by itself, so the placement is whole unless more copies are on offer.
        targets.iter().all(|target| target.replicas == replicas(binding))
            && decision.outcome.as_ref().is_ok_and(|offered| offered.len() <= targets.len())
    };
    follows_capacity && is_whole && targets.iter().all(is_allowed)
}

/// A divided workload with no replicas keeps the copies that it has, and gains none. With none to
/// keep, Karmada's rule holds: nowhere if its pods have requirements, and everywhere if not.
fn scaled_to_zero(binding: &Binding, selected: Vec<TargetCluster>) -> Vec<TargetCluster> {
    let is_held =
        |target: &&TargetCluster| binding.spec.clusters.iter().any(|held| held.name == target.name);
    let kept: Vec<_> = selected.iter().filter(is_held).cloned().collect();
    if kept.is_empty() && binding.spec.replica_requirements.is_none() { selected } else { kept }
}

pub(crate) fn is_divided(placement: &Placement) -> bool {
    let strategy = placement.replica_scheduling.as_ref();
    strategy.and_then(|rules| rules.replica_scheduling_type) == Some(ReplicaSchedulingType::Divided)
}

fn replicas(binding: &Binding) -> i32 {
    binding.spec.replicas.unwrap_or_default()
}

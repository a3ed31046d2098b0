//! The placement that stands while a FederatedResourceQuota refuses the one that is wanted.

use flotilla_api::{Metadata, keys};
use flotilla_scheduler::Excess;

use super::{Circumstances, Placed, Placer, Scheduling, is_divided, replicas};
use crate::{Binding, Draft, Planner, Snapshot, binding::annotate};

/// A quota's refusal, and what the binding does meanwhile.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// The limit that its placement would break.
    pub excess: Excess,
    /// What it does instead.
    pub meanwhile: Meanwhile,
}

/// What a workload does while a quota refuses it.
#[derive(Clone, Debug, PartialEq)]
pub enum Meanwhile {
    /// It is placed at the size that it had, so it still fails over.
    KeepsSize {
        /// The term of `clusterAffinities` that its clusters satisfy.
        term: Option<String>,
    },
    /// It stays on its clusters.
    KeepsClusters,
    /// Its pods would change, so its copies do not get the new template either.
    KeepsManifests,
}

/// Places a draft, unless a quota refuses that.
pub(super) fn place_within_quota(
    planner: &Planner,
    mut draft: Draft,
    snapshot: Snapshot<'_>,
    circumstances: Circumstances<'_>,
    is_braked: bool,
) -> Placed {
    let begin = |draft| Placer::new(planner, draft, snapshot, circumstances, is_braked);
    let ledger = circumstances.ledger;
    if !ledger.has_quota_for(&draft.binding) {
        return begin(draft).finish();
    }
    let wanted = begin(draft.clone());
    let has_new_rules = wanted.has_new_rules();
    let placed = wanted.finish();
    let Some(excess) = ledger.excess(&placed.binding) else {
        return placed;
    };

    let mut meanwhile = Meanwhile::KeepsClusters;
    match snapshot.binding.filter(|stored| !stored.spec.clusters.is_empty()) {
        Some(stored) if pods(stored) != pods(&draft.binding) => {
            take_pods(&mut draft.binding, stored);
            meanwhile = Meanwhile::KeepsManifests;
        }
        Some(stored) if !has_new_rules && size(stored) < replicas(&draft.binding) => {
            let mut smaller = draft.clone();
            smaller.binding.spec.replicas = Some(size(stored)).filter(|size| *size > 0);
            let mut placed = begin(smaller).finish();
            if let Scheduling::Placed { term, .. } = placed.scheduling
                && ledger.excess(&placed.binding).is_none()
            {
                placed.binding.spec.replicas = draft.binding.spec.replicas;
                let refusal = Refusal { excess, meanwhile: Meanwhile::KeepsSize { term } };
                return Placed { scheduling: Scheduling::OverQuota(refusal), ..placed };
            }
        }
        // What is refused is more clusters, so the copies that it has may still shrink.
        _ if !is_divided(&draft.binding) => {
            let most = replicas(&draft.binding);
            for share in &mut draft.binding.spec.clusters {
                share.replicas = share.replicas.min(most);
            }
        }
        _ => {}
    }
    Placer { refusal: Some(Refusal { excess, meanwhile }), ..begin(draft) }.finish()
}

/// The replica count that a binding's clusters stand for.
fn size(binding: &Binding) -> i32 {
    let shares = binding.spec.clusters.iter().map(|share| share.replicas);
    shares.fold(0, if is_divided(binding) { i32::saturating_add } else { i32::max })
}

/// All that a quota counts of a binding, short of its clusters.
fn pods(binding: &Binding) -> impl PartialEq {
    let spec = &binding.spec;
    let requests = spec.replica_requirements.as_ref().map(|needs| &needs.resource_request);
    (
        requests.filter(|requests| !requests.is_empty()),
        binding.metadata.annotation(keys::REPLICA_LIMITS_ANNOTATION),
        flotilla_scheduler::is_whole_set(spec).then_some(&spec.components),
    )
}

/// The binding goes on describing what runs, since that is what the ledger must count.
fn take_pods(binding: &mut Binding, stored: &Binding) {
    let limits = stored.metadata.annotation(keys::REPLICA_LIMITS_ANNOTATION);
    annotate(binding, keys::REPLICA_LIMITS_ANNOTATION, limits.map(str::to_owned));
    binding.spec.replicas = stored.spec.replicas;
    binding.spec.replica_requirements.clone_from(&stored.spec.replica_requirements);
    binding.spec.components.clone_from(&stored.spec.components);
}

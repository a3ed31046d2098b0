//! What is being placed.

use std::collections::BTreeMap;
use std::iter;
use std::sync::LazyLock;

use flotilla_api::cluster::Cluster;
use flotilla_api::policy::{
    ClusterAffinityTerm, Placement, ReplicaDivisionPreference, ReplicaSchedulingType,
    StaticClusterWeight,
};
use flotilla_api::work::{ResourceBindingSpec, ResourceBindingStatus};

use crate::{matches_affinity, name_of};

/// A binding to place.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// Its spec, with the previous placement in `clusters`.
    pub spec: &'a ResourceBindingSpec,
    /// Its status, if it has one.
    pub status: Option<&'a ResourceBindingStatus>,
    /// The name of the `clusterAffinities` term to try, in place of the one in the status.
    ///
    /// Where neither names an existing term, no term restricts the clusters.
    pub affinity_term: Option<&'a str>,
    /// Keeps selected clusters in the result even when they get no replicas.
    pub keep_empty: bool,
}

/// A [`Request`] as plugins see it.
#[derive(Debug)]
pub struct Context<'a> {
    request: Request<'a>,
    placement: &'a Placement,
    term: Option<&'a ClusterAffinityTerm>,
    previous: BTreeMap<&'a str, u32>,
}

/// How replicas are shared out.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Strategy<'a> {
    Duplicated,
    /// The rules are `None` without a `weightPreference`.
    Static(Option<&'a [StaticClusterWeight]>),
    Dynamic,
    Aggregated,
}

impl<'a> Context<'a> {
    pub(crate) fn new(request: &Request<'a>) -> Self {
        static ANYWHERE: LazyLock<Placement> = LazyLock::new(Placement::default);
        let placement = request.spec.placement.as_ref().unwrap_or(&ANYWHERE);
        let term_name = request.affinity_term.or_else(|| {
            let status = request.status?;
            status.scheduler_observing_affinity_name.as_deref()
        });
        let term = (placement.cluster_affinities.iter())
            .find(|term| Some(term.affinity_name.as_str()) == term_name)
            .filter(|_| placement.cluster_affinity.is_none());
        let previous = (request.spec.clusters.iter())
            .map(|target| (target.name.as_str(), count(target.replicas)))
            .collect();
        Self { request: *request, placement, term, previous }
    }

    /// The binding's spec.
    pub fn spec(&self) -> &'a ResourceBindingSpec {
        self.request.spec
    }

    /// The binding's placement, or an empty one.
    pub fn placement(&self) -> &'a Placement {
        self.placement
    }

    /// The number of replicas to place.
    pub fn replicas(&self) -> u32 {
        self.spec().replicas.map_or(0, count)
    }

    /// Whether the previous placement lists `cluster`, even with no replicas.
    pub fn is_placed(&self, cluster: &Cluster) -> bool {
        self.previous(cluster).is_some()
    }

    pub(crate) fn previous(&self, cluster: &Cluster) -> Option<u32> {
        self.previous.get(name_of(cluster)).copied()
    }

    pub(crate) fn term(&self) -> Option<&'a ClusterAffinityTerm> {
        self.term
    }

    pub(crate) fn keeps_empty(&self) -> bool {
        self.request.keep_empty
    }

    pub(crate) fn is_workload(&self) -> bool {
        self.replicas() > 0 || self.spec().replica_requirements.is_some()
    }

    /// Whether a placement from scratch was asked for since the last one.
    pub(crate) fn is_fresh(&self) -> bool {
        let status = self.request.status;
        let scheduled = status.and_then(|status| status.last_scheduled_time.as_ref());
        (self.spec().reschedule_triggered_at.as_ref().zip(scheduled))
            .is_some_and(|(triggered, scheduled)| triggered > scheduled)
    }

    /// The position of the first affinity that `cluster` matches: the term's own is 0, and its
    /// overflow affinities, which only workloads use, follow.
    pub(crate) fn tier(&self, cluster: &Cluster) -> Option<usize> {
        let Some(term) = self.term else {
            return Some(0);
        };
        let overflow = (term.overflow_affinities.iter())
            .filter(|_| self.is_workload())
            .map(|overflow| &overflow.cluster_affinity);
        iter::once(&term.cluster_affinity)
            .chain(overflow)
            .position(|affinity| matches_affinity(affinity, cluster))
    }

    pub(crate) fn strategy(&self) -> Strategy<'a> {
        let Some(scheduling) = &self.placement.replica_scheduling else {
            return Strategy::Duplicated;
        };
        if scheduling.replica_scheduling_type == Some(ReplicaSchedulingType::Duplicated) {
            return Strategy::Duplicated;
        }
        if scheduling.replica_division_preference == Some(ReplicaDivisionPreference::Aggregated) {
            return Strategy::Aggregated;
        }
        match &scheduling.weight_preference {
            Some(weights) if weights.dynamic_weight.is_some() => Strategy::Dynamic,
            Some(weights) => Strategy::Static(Some(&weights.static_weight_list)),
            None => Strategy::Static(None),
        }
    }
}

fn count(replicas: i32) -> u32 {
    replicas.try_into().unwrap_or_default()
}

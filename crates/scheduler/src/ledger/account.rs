//! One cluster's capacity, less what has been promised since it was reported.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use fixedbitset::FixedBitSet;
use flotilla_api::capacity::{CapacityReport, WorkloadId, WorkloadPresence};

use super::{Claim, Claims};
use crate::capacity::{Capacity, Demand, Tenancy, unsigned};

#[derive(Debug, Default)]
pub(crate) struct Account {
    /// The kinds that it serves, by their numbers.
    pub(super) served: FixedBitSet,
    // Boxed, so that what a decision reads of a thousand accounts stays close together.
    pub(super) summary: Box<Capacity>,
    pub(super) report: Option<Box<Report>>,
    /// The bindings that have a share here.
    pub(crate) holders: BTreeSet<WorkloadId>,
    /// The holders' pods that the cluster has yet to report.
    reserved: BTreeMap<Arc<Demand>, u64>,
    /// Victims, each with its preemptor.
    pub(super) evictions: BTreeSet<(WorkloadId, WorkloadId)>,
    /// What is left. Whatever changes a field above must reset it.
    pub(super) available: OnceLock<Capacity>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Report {
    pub(super) capacity: Capacity,
    pub(super) workloads: HashMap<WorkloadId, WorkloadPresence>,
    tenancies: HashMap<WorkloadId, Vec<Tenancy>>,
    is_truncated: bool,
}

impl Report {
    pub(super) fn new(report: &CapacityReport) -> Self {
        let mut tenancies = HashMap::<_, Vec<_>>::new();
        for (pool, nodes) in report.pools.iter().enumerate() {
            for (shape, alike) in nodes.shapes.iter().enumerate() {
                for run in alike.tenants.chunk_by(|a, b| a == b) {
                    let position = usize::try_from(run[0]).ok();
                    if let Some(workload) = position.and_then(|at| report.workloads.get(at)) {
                        let tenancy = Tenancy { pool, shape, pods: run.len() as u64 };
                        tenancies.entry(workload.id).or_default().push(tenancy);
                    }
                }
            }
        }
        Self {
            capacity: Capacity::from_report(report),
            workloads: report.workloads.iter().map(|one| (one.id, one.clone())).collect(),
            tenancies,
            is_truncated: report.truncated,
        }
    }
}

impl Account {
    /// How many of a claim's pods here are promised, and not yet in the cluster's figures.
    pub(crate) fn unreported(&self, cluster: &str, claim: &Claim) -> u64 {
        let Some(holding) = claim.holdings.get(cluster) else {
            return 0;
        };
        let report = self.report.as_ref();
        match report.and_then(|report| report.workloads.get(&claim.id)) {
            Some(presence) => holding.pods.saturating_sub(unsigned(presence.pods)),
            // With no list to go by, a working copy is taken to be in the figures.
            None if holding.is_running && report.is_none_or(|report| report.is_truncated) => 0,
            None => holding.pods,
        }
    }

    /// Whether evicting the claim is known to free anything.
    pub(crate) fn has_located(&self, cluster: &str, claim: &Claim) -> bool {
        self.unreported(cluster, claim) > 0
            || self.report.as_ref().is_some_and(|report| report.tenancies.contains_key(&claim.id))
    }

    pub(super) fn enter(&mut self, cluster: &str, claim: &Claim) {
        self.holders.insert(claim.id);
        for (pod, count) in claim.demands(self.unreported(cluster, claim)) {
            *self.reserved.entry(pod).or_default() += count;
        }
        self.available.take();
    }

    pub(super) fn strike(&mut self, cluster: &str, claim: &Claim) {
        self.holders.remove(&claim.id);
        let unreported = self.unreported(cluster, claim);
        cancel(&mut self.reserved, claim, unreported);
        self.available.take();
    }

    pub(super) fn set_report(
        &mut self,
        cluster: &str,
        report: Option<Box<Report>>,
        claims: &Claims,
    ) {
        self.report = report;
        self.reserved.clear();
        self.available.take();
        for claim in std::mem::take(&mut self.holders).iter().filter_map(|id| claims.get(id)) {
            self.enter(cluster, claim);
        }
    }

    pub(crate) fn available(&self, cluster: &str, claims: &Claims) -> &Capacity {
        self.available.get_or_init(|| self.without(cluster, &[], claims))
    }

    /// What would be left with `victims` gone as well as those that are being evicted already.
    /// Their room counts as free so that the preemptor's reservation can take it.
    pub(crate) fn without(&self, cluster: &str, victims: &[&Claim], claims: &Claims) -> Capacity {
        let report = self.report.as_ref();
        let mut capacity = report.map_or(&*self.summary, |report| &report.capacity).clone();
        let mut reserved = self.reserved.clone();
        let evicted = self.evicted(claims).map(|(victim, _)| victim);
        let leaving: BTreeMap<_, _> =
            evicted.chain(victims.iter().copied()).map(|claim| (claim.id, claim)).collect();
        for (id, claim) in leaving {
            cancel(&mut reserved, claim, self.unreported(cluster, claim));
            if let Some(report) = report
                && let Some((presence, tenancies)) =
                    report.workloads.get(&id).zip(report.tenancies.get(&id))
                && let Some((pod, _)) = claim.pods.last()
            {
                capacity.release(&pod.running_with(&presence.requests), tenancies);
            }
        }
        let largest_first: Vec<_> =
            reserved.iter().rev().map(|(pod, count)| (&**pod, *count)).collect();
        capacity.reserve(&largest_first);
        capacity
    }

    /// Each victim with its preemptor, while the one still has to yield to the other.
    pub(crate) fn evicted<'a>(
        &self,
        claims: &'a Claims,
    ) -> impl Iterator<Item = (&'a Claim, &'a Claim)> {
        (self.evictions.iter())
            .filter_map(|(victim, preemptor)| Some((claims.get(victim)?, claims.get(preemptor)?)))
            .filter(|(victim, preemptor)| victim.yields_to(preemptor.priority))
    }
}

fn cancel(reserved: &mut BTreeMap<Arc<Demand>, u64>, claim: &Claim, pods: u64) {
    for (pod, count) in claim.demands(pods) {
        match reserved.get_mut(&pod) {
            Some(total) if *total > count => *total -= count,
            _ => drop(reserved.remove(&pod)),
        }
    }
}

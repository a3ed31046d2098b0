//! Making room for a binding at the expense of lower priorities.

use std::{cmp::Reverse, collections::BTreeMap};

use flotilla_api::{Metadata, capacity::WorkloadId, cluster::Cluster, keys, work::ResourceBinding};
use itertools::Itertools;

use crate::{
    Decision, Request, Scheduler, Unschedulable, Verdict,
    capacity::{Amounts, Capacity},
    ledger::Claim,
};

/// How many sets of victims are tried in search of fewer than the greedy choice has.
const SEARCH_BUDGET: usize = 2000;
/// Each try costs in proportion to the fleet, so one larger than this gets fewer.
const FULL_BUDGET_CLUSTERS: usize = 50;
/// More would not fit in the preemptor's annotation.
const MAX_VICTIMS: usize = 1000;

/// One binding's whole share of one cluster, which has to go. Which pods a mere scale-down removes
/// is the member's choice, and might leave no node with room.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Eviction {
    /// The cluster.
    pub cluster: String,
    /// The workload.
    pub victim: WorkloadId,
}

/// A placement that needs others to make way.
#[derive(Debug, Clone, PartialEq)]
pub struct Preemption {
    /// The decision with the victims gone. Its outcome is a placement.
    pub decision: Decision,
    /// The victims, sorted.
    pub evictions: Vec<Eviction>,
}

impl Eviction {
    /// The evictions that a binding waits for.
    pub fn ordered_by(binding: &ResourceBinding) -> Vec<Self> {
        let text = binding.metadata.annotation(keys::PREEMPTING_ANNOTATION).unwrap_or_default();
        let parse = |entry: &str| {
            let (cluster, victim) = entry.split_once('=')?;
            Some(Self { cluster: cluster.to_owned(), victim: victim.parse().ok()? })
        };
        text.split(',').filter_map(parse).collect()
    }

    /// The annotation's value that [`ordered_by`](Self::ordered_by) reads, if one is needed.
    pub fn annotation(evictions: &[Self]) -> Option<String> {
        let mut entries = evictions.iter().map(|one| format!("{}={}", one.cluster, one.victim));
        (!evictions.is_empty()).then(|| entries.join(","))
    }
}

impl Scheduler {
    /// Finds victims whose eviction lets a binding fit that lacks room, or `None` if there are none.
    ///
    /// The highest priority among them is as low as it can be, and none could be spared. Of such
    /// sets, the smallest is chosen where a bounded search finds it. `is_ours` tells whether the
    /// bindings of a `schedulerName` are placed by this process, and so would be evicted.
    pub fn preempt(
        &self,
        request: &Request<'_>,
        clusters: &[&Cluster],
        is_ours: impl Fn(Option<&str>) -> bool,
    ) -> Option<Preemption> {
        let failed = self.schedule(request, clusters);
        if !failed.outcome.as_ref().is_err_and(Unschedulable::lacks_room) {
            return None;
        }
        let is_down = |name: &str| {
            let cluster = clusters.iter().find(|cluster| cluster.metadata.name() == name);
            cluster.is_none_or(|cluster| cluster.readiness().is_some() && !cluster.is_ready())
        };
        let spec = &request.binding.spec;
        let (own, priority) = (WorkloadId::of(&spec.resource), spec.priority());
        let mut candidates: Vec<_> = (failed.clusters.iter())
            .filter(|one| matches!(one.verdict, Verdict::Feasible { .. }) && !is_down(&one.name))
            .flat_map(|one| request.ledger.tenants(&one.name).map(|claim| (&*one.name, claim)))
            .filter(|(_, claim)| claim.id != own && claim.yields_to(priority))
            .filter(|(_, claim)| is_ours(claim.scheduler_name.as_deref()))
            .map(|(cluster, claim)| Victim::new(cluster, claim))
            .collect();
        candidates.sort_by_cached_key(|one| (one.claim.priority, Reverse(one.size.clone())));

        let mut trial = Trial { scheduler: self, request, clusters, last: BTreeMap::new() };
        let budget =
            SEARCH_BUDGET * FULL_BUDGET_CLUSTERS / clusters.len().max(FULL_BUDGET_CLUSTERS);
        let victims = choose(&candidates, budget, |victims| trial.run(victims).outcome.is_ok())?;
        let mut evictions: Vec<_> = (victims.iter())
            .map(|one| Eviction { cluster: one.cluster.to_owned(), victim: one.claim.id })
            .collect();
        evictions.sort_unstable();
        (evictions.len() <= MAX_VICTIMS)
            .then(|| Preemption { decision: trial.run(&victims), evictions })
    }
}

struct Victim<'a> {
    cluster: &'a str,
    claim: &'a Claim,
    /// What its share requests in all.
    size: Amounts,
}

impl<'a> Victim<'a> {
    fn new(cluster: &'a str, claim: &'a Claim) -> Self {
        let pods = claim.holdings.get(cluster).map_or(0, |holding| holding.pods);
        let mut size = Amounts::default();
        for (pod, count) in claim.demands(pods) {
            size.adjust(&pod.requests, count, u64::saturating_add);
        }
        Self { cluster, claim, size }
    }
}

/// `candidates` come by priority, and then largest first.
fn choose<'a, 'b>(
    candidates: &'a [Victim<'b>],
    budget: usize,
    mut suffice: impl FnMut(&[&'a Victim<'b>]) -> bool,
) -> Option<Vec<&'a Victim<'b>>> {
    let mut allowed: Vec<_> = candidates.iter().collect();
    if allowed.is_empty() || !suffice(&allowed) {
        return None;
    }
    let (mut too_few, mut enough) = (0, allowed.len());
    while too_few + 1 < enough {
        let middle = usize::midpoint(too_few, enough);
        if suffice(&allowed[..middle]) { enough = middle } else { too_few = middle }
    }
    let mut chosen = allowed[..enough].to_vec();
    // Spares whole runs before single ones, the highest and smallest first.
    let mut run = chosen.len().next_power_of_two();
    while run > 1 {
        run /= 2;
        // Every run of twice this length that is left holds a victim that cannot be spared.
        if chosen.len() / (2 * run) > MAX_VICTIMS {
            return None;
        }
        for start in (0..chosen.len()).step_by(run).rev() {
            let mut fewer = chosen.clone();
            fewer.drain(start..(start + run).min(chosen.len()));
            if suffice(&fewer) {
                chosen = fewer;
            }
        }
    }

    // Of equally many victims, the lowest and then the smallest are tried first.
    let ceiling = chosen.last()?.claim.priority;
    allowed.retain(|one| one.claim.priority <= ceiling);
    allowed.sort_by(|a, b| (a.claim.priority, &a.size).cmp(&(b.claim.priority, &b.size)));
    let sets = (1..=chosen.len()).flat_map(|count| allowed.iter().copied().combinations(count));
    Some(sets.take(budget).find(|set| suffice(set)).unwrap_or(chosen))
}

/// Schedules on a copy of the fleet's capacity with some victims removed.
struct Trial<'a> {
    scheduler: &'a Scheduler,
    request: &'a Request<'a>,
    clusters: &'a [&'a Cluster],
    /// Each cluster's victims in the last run, and the capacity that they left.
    last: BTreeMap<&'a str, (Vec<WorkloadId>, Capacity)>,
}

impl<'a> Trial<'a> {
    fn run(&mut self, victims: &[&Victim<'a>]) -> Decision {
        let by_cluster = victims.iter().map(|one| (one.cluster, one.claim)).into_group_map();
        self.last.retain(|cluster, (ids, _)| {
            (by_cluster.get(cluster)).is_some_and(|now| now.iter().map(|one| &one.id).eq(&*ids))
        });
        for (cluster, claims) in by_cluster {
            self.last.entry(cluster).or_insert_with(|| {
                let ids = claims.iter().map(|claim| claim.id).collect();
                (ids, self.request.ledger.without(cluster, &claims))
            });
        }
        let freed = self.last.iter().map(|(cluster, (_, left))| (*cluster, left)).collect();
        self.scheduler.attempt(self.request, self.clusters, freed)
    }
}

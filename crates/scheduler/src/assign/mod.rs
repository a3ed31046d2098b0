//! Gives each selected cluster its replicas.

mod webster;

use std::cmp::Reverse;

use flotilla_api::policy::StaticClusterWeight;
use flotilla_api::work::TargetCluster;

use crate::context::Strategy;
use crate::decision::sorted_names;
use crate::{Candidate, Context, Unschedulable, matches_affinity, total_room};
use webster::{Party, TieBreak};

/// Replicas by cluster name, with an entry for every cluster that was offered.
type Shares<'a> = Vec<(&'a str, u32)>;

/// The placement on `selected`, sorted by name.
pub(crate) fn assign(
    context: &Context<'_>,
    selected: &[Candidate<'_>],
) -> Result<Vec<TargetCluster>, Unschedulable> {
    let overflows = (context.term()).is_some_and(|term| !term.overflow_affinities.is_empty());
    let shares = if overflows {
        by_tier(context, selected)
    } else {
        by_strategy(context, selected, context.replicas())
    };
    let mut shares = shares.ok_or_else(|| Unschedulable::NotEnoughReplicas {
        replicas: context.replicas(),
        clusters: sorted_names(selected),
    })?;

    if context.is_workload() && !context.keeps_empty() {
        shares.retain(|&(_, replicas)| replicas > 0);
    }
    shares.sort_unstable();
    let target = |(name, replicas): (&str, u32)| TargetCluster {
        name: name.to_owned(),
        // No share exceeds the binding's own count, which is an `i32`.
        replicas: replicas.cast_signed(),
        ..TargetCluster::default()
    };
    Ok(shares.into_iter().map(target).collect())
}

/// Fills each tier before it uses the next.
fn by_tier<'a>(context: &Context<'_>, selected: &[Candidate<'a>]) -> Option<Shares<'a>> {
    let mut selected = selected.to_vec();
    selected.sort_by_key(|candidate| candidate.tier);
    let mut shares = Shares::new();
    let mut unassigned = context.replicas();
    for tier in selected.chunk_by(|a, b| a.tier == b.tier) {
        let replicas = unassigned.min(total_room(tier).try_into().unwrap_or(u32::MAX));
        shares.extend(by_strategy(context, tier, replicas)?);
        unassigned -= replicas;
    }
    (unassigned == 0).then_some(shares)
}

/// `None` if the clusters lack room.
fn by_strategy<'a>(
    context: &Context<'_>,
    clusters: &[Candidate<'a>],
    replicas: u32,
) -> Option<Shares<'a>> {
    let tie_break = TieBreak::for_uid(context.spec().resource.uid.as_deref());
    let (amount, parties) = match context.strategy() {
        Strategy::Duplicated => {
            return Some(clusters.iter().map(|c| (c.name, replicas)).collect());
        }
        Strategy::Static(rules) => (replicas, by_rules(rules.unwrap_or_default(), clusters)),
        Strategy::Dynamic | Strategy::Aggregated => by_capacity(context, clusters, replicas)?,
    };
    let counts = webster::divide(amount, &parties, tie_break);
    let shares = parties.iter().zip(counts);
    Some(shares.map(|(party, count)| (party.name, party.kept + count)).collect())
}

fn by_rules<'a>(rules: &[StaticClusterWeight], clusters: &[Candidate<'a>]) -> Vec<Party<'a>> {
    let party = |candidate: &Candidate<'a>| Party {
        name: candidate.name,
        weight: (rules.iter())
            .filter(|rule| matches_affinity(&rule.target_cluster, candidate.cluster))
            .filter_map(|rule| u64::try_from(rule.weight).ok())
            .fold(0, u64::max),
        kept: 0,
    };
    let mut parties: Vec<_> = clusters.iter().map(party).collect();
    if parties.iter().all(|party| party.weight == 0) {
        for party in &mut parties {
            party.weight = 1;
        }
    }
    parties
}

/// The amount to divide and the weights, chosen so that running replicas stay where they are.
fn by_capacity<'a>(
    context: &Context<'_>,
    clusters: &[Candidate<'a>],
    replicas: u32,
) -> Option<(u32, Vec<Party<'a>>)> {
    let held = (clusters.iter().map(Candidate::held)).fold(0, u32::saturating_add);
    let parties = |weight_and_kept: fn(&Candidate<'_>) -> (u64, u32)| {
        let party = |candidate: &Candidate<'a>| {
            let (name, (weight, kept)) = (candidate.name, weight_and_kept(candidate));
            Party { name, weight, kept }
        };
        clusters.iter().map(party).collect::<Vec<_>>()
    };

    let (amount, mut parties) = if context.is_fresh() {
        (replicas, parties(|cluster| (cluster.room(), 0)))
    } else if let Some(added) = replicas.checked_sub(held) {
        (added, parties(|cluster| (cluster.free.into(), cluster.held())))
    } else {
        let mut parties = parties(|cluster| (cluster.held().into(), 0));
        // Ties follow the previous placement, which is stored in name order.
        parties.sort_unstable_by_key(|party| party.name);
        (replicas, parties)
    };
    if parties.iter().map(|party| party.weight).sum::<u64>() < amount.into() {
        return None;
    }
    if context.strategy() == Strategy::Aggregated {
        keep_fewest(&mut parties, amount);
    }
    Some((amount, parties))
}

/// Zeroes the weight of all but the fewest parties that can take `amount`, those in use first.
fn keep_fewest(parties: &mut [Party<'_>], amount: u32) {
    parties.sort_by_key(|party| (party.kept == 0, Reverse(party.weight)));
    let mut uncovered = u64::from(amount);
    for party in parties {
        if uncovered == 0 {
            party.weight = 0;
        }
        uncovered = uncovered.saturating_sub(party.weight);
    }
}

//! Spreading over regions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Bounds;
use crate::context::Strategy;
use crate::{Candidate, Context, SpreadFailure};

/// Makes capacity outweigh score in a region's weight.
const CAPACITY_WEIGHT: u64 = 1000;

struct Region<'a> {
    name: &'a str,
    weight: u64,
    /// In rank order, and never empty.
    clusters: Vec<Candidate<'a>>,
}

/// Takes the best cluster of each chosen region, then the best of their others.
pub(super) fn select<'a>(
    context: &Context<'_>,
    ranked: Vec<Candidate<'a>>,
    regions: Bounds,
    clusters: Bounds,
) -> Result<Vec<Candidate<'a>>, SpreadFailure> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for candidate in ranked {
        if let Some(region) = candidate.cluster.spec.region.as_deref() {
            groups.entry(region).or_default().push(candidate);
        }
    }
    let mut all: Vec<_> = (groups.into_iter())
        .map(|(name, members)| Region {
            name,
            weight: weight(context, &members, regions.min, clusters.min),
            clusters: members,
        })
        .collect();
    all.sort_unstable_by_key(|region| (region.clusters.len(), Reverse(region.weight), region.name));

    let sizes_and_weights: Vec<_> = all.iter().map(|r| (r.clusters.len(), r.weight)).collect();
    let Some(positions) = heaviest_set(&sizes_and_weights, regions, clusters.min) else {
        return Err(failure(&all, regions.min, clusters.min));
    };
    let mut winners: Vec<_> = positions.iter().map(|&position| &all[position]).collect();
    winners.sort_unstable_by_key(|region| (Reverse(region.weight), region.name));

    let (mut selected, mut others) = (Vec::new(), Vec::new());
    for region in winners {
        // The lighter regions are left out when the heavier ones meet both minimums alone.
        if selected.len() >= regions.min && selected.len() + others.len() >= clusters.min {
            break;
        }
        let mut members = region.clusters.iter().copied();
        selected.extend(members.next());
        others.extend(members);
    }
    others.sort_unstable_by_key(Candidate::rank);
    others.truncate(clusters.max.saturating_sub(selected.len()));
    selected.append(&mut others);
    Ok(selected)
}

fn failure(all: &[Region<'_>], min_regions: usize, min_clusters: usize) -> SpreadFailure {
    let mut regions: Vec<_> = all.iter().map(|region| region.name.to_owned()).collect();
    regions.sort_unstable();
    if regions.len() < min_regions {
        let needed = min_regions;
        SpreadFailure::TooFewRegions { needed, regions }
    } else {
        let needed = min_clusters;
        SpreadFailure::RegionsTooSmall { needed, regions }
    }
}

/// How well a region's clusters, in rank order, can carry their part of the replicas.
fn weight(
    context: &Context<'_>,
    members: &[Candidate<'_>],
    min_regions: usize,
    min_clusters: usize,
) -> u64 {
    let replicas = u64::from(context.replicas());
    let (mut count, mut room, mut score) = (0_u64, 0, 0);
    let capacity = if context.strategy() == Strategy::Duplicated {
        for member in members.iter().filter(|member| member.room() >= replicas) {
            count += 1;
            score += member.score;
        }
        count
    } else {
        let share = replicas.div_ceil(min_regions as u64);
        for member in members {
            if count >= min_clusters.max(min_regions) as u64 && room >= share {
                break;
            }
            count += 1;
            room += member.room();
            score += member.score;
        }
        room.min(share)
    };
    CAPACITY_WEIGHT * capacity + score.checked_div(count).unwrap_or_default()
}

/// Some regions, by position. The derived order puts the preferred set last.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct RegionSet {
    weight: u64,
    clusters: usize,
    positions: Reverse<Vec<usize>>,
}

/// The best set of `regions`, given as `(clusters, weight)`, among those that are built in list
/// order and closed as soon as they meet both minimums.
///
/// There are exponentially many such sets. But two open ones with as many regions and as many
/// clusters still to find can be completed in the same ways, so only the better is kept.
fn heaviest_set(
    regions: &[(usize, u64)],
    bounds: Bounds,
    min_clusters: usize,
) -> Option<Vec<usize>> {
    let mut open = BTreeMap::from([((0, min_clusters), RegionSet::default())]);
    let mut best = None;
    for (position, &(clusters, weight)) in regions.iter().enumerate() {
        open.retain(|(count, _), _| {
            *count < bounds.max && count + regions.len() - position >= bounds.min
        });
        for mut set in open.values().cloned().collect::<Vec<_>>() {
            set.weight += weight;
            set.clusters += clusters;
            set.positions.0.push(position);
            let count = set.positions.0.len();
            let missing = min_clusters.saturating_sub(set.clusters);
            if count >= bounds.min && missing == 0 {
                best = best.max(Some(set));
            } else if open.get(&(count, missing)).is_none_or(|rival| set > *rival) {
                open.insert((count, missing), set);
            }
        }
    }
    best.map(|set| set.positions.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn by_exhaustion(regions: &[(usize, u64)], bounds: Bounds, min: usize) -> Option<Vec<usize>> {
        let clusters = |set: &[usize]| set.iter().map(|&i| regions[i].0).sum::<usize>();
        let weight = |set: &[usize]| set.iter().map(|&i| regions[i].1).sum::<u64>();
        let suffices = |set: &[usize]| set.len() >= bounds.min && clusters(set) >= min;
        (1_u32..1 << regions.len())
            .map(|mask| (0..regions.len()).filter(|i| mask >> i & 1 == 1).collect::<Vec<_>>())
            .filter(|set| set.len() <= bounds.max)
            .filter(|set| suffices(set) && !suffices(&set[..set.len() - 1]))
            .max_by_key(|set| (weight(set), clusters(set), Reverse(set.clone())))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_search_finds_what_trying_every_set_finds(
            regions in prop::collection::vec((1..4_usize, 0..4_u64), 0..9),
            (min, max, min_clusters) in (1..5_usize, 1..8_usize, 1..12_usize),
        ) {
            let bounds = Bounds { min, max };
            prop_assert_eq!(
                heaviest_set(&regions, bounds, min_clusters),
                by_exhaustion(&regions, bounds, min_clusters)
            );
        }
    }

    #[test]
    fn half_of_a_hundred_regions_can_be_chosen() {
        let regions: Vec<_> = (0..100).map(|weight| (2, weight)).collect();
        let chosen = heaviest_set(&regions, Bounds { min: 50, max: 60 }, 100);
        assert_eq!(chosen, Some((50..100).collect()));
    }
}

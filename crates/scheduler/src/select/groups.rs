//! Spreading over groups of clusters: regions, or the values of a label.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use flotilla_api::Metadata;

use super::Bounds;
use crate::context::Strategy;
use crate::{Candidate, Context, SpreadFailure};

/// Makes capacity outweigh score in a group's weight.
const CAPACITY_WEIGHT: u64 = 1000;

/// What puts clusters in one group.
#[derive(Debug, Clone, Copy)]
pub(super) enum Grouping<'a> {
    Region,
    Label(&'a str),
}

struct Group<'a> {
    name: &'a str,
    weight: u64,
    /// In rank order, and never empty.
    clusters: Vec<Candidate<'a>>,
}

/// Takes the best cluster of each chosen group, then the best of their others.
pub(super) fn select<'a>(
    context: &Context<'_>,
    ranked: Vec<Candidate<'a>>,
    grouping: Grouping<'_>,
    groups: Bounds,
    clusters: Bounds,
) -> Result<Vec<Candidate<'a>>, SpreadFailure> {
    let mut members_of = BTreeMap::<_, Vec<_>>::new();
    for candidate in ranked {
        let group = match grouping {
            Grouping::Region => candidate.cluster.spec.region.as_deref(),
            Grouping::Label(key) => candidate.cluster.metadata.label(key),
        };
        if let Some(group) = group {
            members_of.entry(group).or_default().push(candidate);
        }
    }
    let mut all: Vec<_> = (members_of.into_iter())
        .map(|(name, members)| Group {
            name,
            weight: weight(context, &members, groups.min, clusters.min),
            clusters: members,
        })
        .collect();
    all.sort_unstable_by_key(|group| (group.clusters.len(), Reverse(group.weight), group.name));

    let sizes_and_weights: Vec<_> = all.iter().map(|r| (r.clusters.len(), r.weight)).collect();
    let Some(positions) = heaviest_set(&sizes_and_weights, groups, clusters.min) else {
        return Err(failure(&all, grouping, groups.min, clusters.min));
    };
    let mut winners: Vec<_> = positions.iter().map(|&position| &all[position]).collect();
    winners.sort_unstable_by_key(|group| (Reverse(group.weight), group.name));

    let (mut selected, mut others) = (Vec::new(), Vec::new());
    for group in winners {
        // The lighter groups are left out when the heavier ones meet both minimums alone.
        if selected.len() >= groups.min && selected.len() + others.len() >= clusters.min {
            break;
        }
        let mut members = group.clusters.iter().copied();
        selected.extend(members.next());
        others.extend(members);
    }
    others.sort_unstable_by_key(Candidate::rank);
    others.truncate(clusters.max.saturating_sub(selected.len()));
    selected.append(&mut others);
    Ok(selected)
}

fn failure(
    all: &[Group<'_>],
    grouping: Grouping<'_>,
    min_groups: usize,
    min_clusters: usize,
) -> SpreadFailure {
    let mut groups: Vec<_> = all.iter().map(|group| group.name.to_owned()).collect();
    groups.sort_unstable();
    let kind = match grouping {
        Grouping::Region => "regions".to_owned(),
        Grouping::Label(key) => format!("values of {key}"),
    };
    if groups.len() < min_groups {
        SpreadFailure::TooFewGroups { kind, needed: min_groups, groups }
    } else {
        SpreadFailure::GroupsTooSmall { kind, needed: min_clusters, groups }
    }
}

/// How well a group's clusters, in rank order, can carry their part of the replicas.
fn weight(
    context: &Context<'_>,
    members: &[Candidate<'_>],
    min_groups: usize,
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
        let share = replicas.div_ceil(min_groups as u64);
        for member in members {
            if count >= min_clusters.max(min_groups) as u64 && room >= share {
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

/// Some groups, by position. The derived order puts the preferred set last.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct GroupSet {
    weight: u64,
    clusters: usize,
    positions: Reverse<Vec<usize>>,
}

/// The best set of `groups`, given as `(clusters, weight)`, among those that are built in list
/// order and closed as soon as they meet both minimums.
///
/// There are exponentially many such sets. But two open ones with as many groups and as many
/// clusters still to find can be completed in the same ways, so only the better is kept.
fn heaviest_set(
    groups: &[(usize, u64)],
    bounds: Bounds,
    min_clusters: usize,
) -> Option<Vec<usize>> {
    let mut sizes: Vec<_> = groups.iter().map(|(clusters, _)| *clusters).collect();
    sizes.sort_unstable();
    if bounds.min <= bounds.max && sizes.get(..bounds.min)?.iter().sum::<usize>() >= min_clusters {
        // Any groups hold enough clusters, which leaves nothing to search for.
        let mut positions: Vec<_> = (0..groups.len()).collect();
        positions.sort_by_key(|&position| Reverse((groups[position].1, groups[position].0)));
        positions.truncate(bounds.min);
        positions.sort_unstable();
        return Some(positions);
    }

    let mut open = BTreeMap::from([((0, min_clusters), GroupSet::default())]);
    let mut best = None;
    for (position, &(clusters, weight)) in groups.iter().enumerate() {
        open.retain(|(count, _), _| {
            *count < bounds.max && count + groups.len() - position >= bounds.min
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

    use super::*;

    fn by_exhaustion(groups: &[(usize, u64)], bounds: Bounds, min: usize) -> Option<Vec<usize>> {
        let clusters = |set: &[usize]| set.iter().map(|&i| groups[i].0).sum::<usize>();
        let weight = |set: &[usize]| set.iter().map(|&i| groups[i].1).sum::<u64>();
        let suffices = |set: &[usize]| set.len() >= bounds.min && clusters(set) >= min;
        (1_u32..1 << groups.len())
            .map(|mask| (0..groups.len()).filter(|i| mask >> i & 1 == 1).collect::<Vec<_>>())
            .filter(|set| set.len() <= bounds.max)
            .filter(|set| suffices(set) && !suffices(&set[..set.len() - 1]))
            .max_by_key(|set| (weight(set), clusters(set), Reverse(set.clone())))
    }

    proptest! {
        #![proptest_config(flotilla_vectors::seeded(1000))]

        #[test]
        fn the_search_finds_what_trying_every_set_finds(
            groups in prop::collection::vec((1..4_usize, 0..4_u64), 0..9),
            (min, max, min_clusters) in (1..5_usize, 1..8_usize, 1..12_usize),
        ) {
            let bounds = Bounds { min, max };
            prop_assert_eq!(
                heaviest_set(&groups, bounds, min_clusters),
                by_exhaustion(&groups, bounds, min_clusters)
            );
        }
    }

    #[test]
    fn half_of_a_hundred_groups_can_be_chosen() {
        let groups: Vec<_> = (0..100).map(|weight| (2, weight)).collect();
        let chosen = heaviest_set(&groups, Bounds { min: 50, max: 60 }, 100);
        assert_eq!(chosen, Some((50..100).collect()));
    }
}

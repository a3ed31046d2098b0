//! Finding the best set of groups without trying every set.

use super::Bounds;

/// Some groups. The derived order puts the preferred set last.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct GroupSet {
    weight: u64,
    clusters: usize,
    /// How many groups it takes of each size.
    taken: Vec<usize>,
}

/// The positions of the best set of `groups`, among those that are built in list order and closed as
/// soon as they meet both minimums. Each is `(clusters, weight)`, sorted by fewer clusters and then
/// by greater weight.
///
/// There are exponentially many such sets, but few need to be looked at. Of the groups of one size,
/// the best set takes the heaviest. And two open sets with as many groups and clusters still to find
/// can be completed in the same ways, so only the better is kept.
pub(super) fn heaviest_set(
    groups: &[(usize, u64)],
    bounds: Bounds,
    min_clusters: usize,
) -> Option<Vec<usize>> {
    let sizes = || groups.chunk_by(|a, b| a.0 == b.0);
    // Beyond the minimum, the number of groups matters only if the maximum can be passed.
    let telling_count = if bounds.max < groups.len() { bounds.max } else { bounds.min };
    let mut open = foldhash::HashMap::default();
    open.insert((0, min_clusters), GroupSet::default());
    let mut best: Option<GroupSet> = None;
    let mut remaining: usize = groups.iter().map(|(clusters, _)| clusters).sum();
    for alike in sizes() {
        remaining -= alike.iter().map(|(clusters, _)| clusters).sum::<usize>();
        for ((mut count, _), mut set) in std::mem::take(&mut open) {
            let (size, mut more) = (set.taken.len(), alike.iter());
            set.taken.push(0);
            loop {
                let missing = min_clusters.saturating_sub(set.clusters);
                if count >= bounds.min && missing == 0 {
                    best = best.max(Some(set));
                    break;
                }
                let need = (count.min(telling_count), missing);
                match open.get_mut(&need) {
                    _ if missing > remaining => {}
                    Some(rival) if set > *rival => rival.clone_from(&set),
                    Some(_) => {}
                    None => drop(open.insert(need, set.clone())),
                }
                let Some((clusters, weight)) = more.next().filter(|_| count < bounds.max) else {
                    break;
                };
                count += 1;
                set.weight += weight;
                set.clusters += clusters;
                set.taken[size] += 1;
            }
        }
    }

    let (mut positions, mut first) = (Vec::new(), 0);
    for (alike, taken) in sizes().zip(best?.taken) {
        positions.extend(first..first + taken);
        first += alike.len();
    }
    Some(positions)
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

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
        #![proptest_config(flotilla_vectors::seeded(3000))]

        #[test]
        fn the_search_finds_what_trying_every_set_finds(
            mut groups in prop::collection::vec((1..4_usize, 0..4_u64), 0..9),
            (min, max, min_clusters) in (1..5_usize, 1..11_usize, 1..12_usize),
        ) {
            groups.sort_by_key(|&(clusters, weight)| (clusters, Reverse(weight)));
            let bounds = Bounds { min, max };
            prop_assert_eq!(
                heaviest_set(&groups, bounds, min_clusters),
                by_exhaustion(&groups, bounds, min_clusters)
            );
        }
    }

    #[test]
    fn half_of_a_hundred_groups_can_be_chosen() {
        let groups: Vec<_> = (0..100).rev().map(|weight| (2, weight)).collect();
        let chosen = heaviest_set(&groups, Bounds { min: 50, max: 60 }, 100);
        assert_eq!(chosen, Some((0..50).collect()));
    }
}

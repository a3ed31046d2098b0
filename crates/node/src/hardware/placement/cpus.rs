//! Choosing CPUs that share as little as possible with other containers.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::hardware::IdSet;
use crate::hardware::topology::{Core, Topology};

/// Takes `count` of the `free` CPUs, first those that are the pod's `own` already.
pub(super) fn choose(
    topology: &Topology,
    free: &IdSet,
    own: &IdSet,
    count: usize,
) -> Option<IdSet> {
    if free.len() < count {
        return None;
    }
    let mut chosen = IdSet::default();
    for mut left in [free & own, free - own] {
        while let Some(cpus) = next_cpus(topology, &left, &chosen, count - chosen.len()) {
            chosen = [&chosen, &cpus].into_iter().collect();
            left = &left - &cpus;
        }
    }
    Some(chosen)
}

/// At most `wanted` CPUs of one core. Each level is filled tightly, so that whole sockets, NUMA
/// nodes and cores stay free for later containers.
fn next_cpus(topology: &Topology, left: &IdSet, chosen: &IdSet, wanted: usize) -> Option<IdSet> {
    let free = |core: &Core| core.cpus.intersection(left).count();
    let mut cores: Vec<&Core> = topology.cores.iter().filter(|core| free(core) > 0).collect();
    let levels: [fn(&Core) -> i64; 2] = [|core| core.socket, |core| core.node.into()];
    for level in levels {
        let rank = |place: &i64| {
            let room: usize =
                cores.iter().filter(|it| level(it) == *place).map(|it| free(it)).sum();
            let mut here = topology.cores.iter().filter(|core| level(core) == *place);
            let is_begun = here.any(|core| !core.cpus.is_disjoint(chosen));
            // The smallest that is large enough, or else the largest.
            (!is_begun, room < wanted, room.abs_diff(wanted))
        };
        let place = cores.iter().map(|core| level(core)).unique().min_by_key(rank)?;
        cores.retain(|core| level(core) == place);
    }
    let core = cores.into_iter().min_by_key(|core| {
        let is_whole = free(core) == core.cpus.len();
        // A whole core while one is wanted, and then what is left of a broken one.
        (Reverse(is_whole && free(core) <= wanted), is_whole)
    })?;
    let cpus: IdSet = core.cpus.intersection(left).copied().take(wanted).collect();
    (!cpus.is_empty()).then_some(cpus)
}

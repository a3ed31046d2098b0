//! Choosing the NUMA nodes of a container's memory.
//!
//! The kernel may put all of a container's memory on any one of its nodes. So two containers have
//! the same nodes or none in common, and each such group has one account.

use super::{Scene, subsets};
use crate::hardware::records::Share;
use crate::hardware::topology::{Bytes, sum};
use crate::hardware::{Alignment, IdSet};

/// The fewest of `nodes` that have room. An aligned container gets them all, if it can.
pub(super) fn choose(scene: &Scene<'_>, nodes: &IdSet, need: &Bytes) -> Option<IdSet> {
    let all = (scene.pool.alignment != Alignment::None).then(|| nodes.clone());
    let narrowest_first = (1..=nodes.len()).flat_map(|width| subsets(nodes, width));
    all.into_iter().chain(narrowest_first).find(|group| has_room(scene, group, need))
}

fn has_room(scene: &Scene<'_>, group: &IdSet, need: &Bytes) -> bool {
    let mut groups = scene.rivals().chain(scene.apart.iter().copied()).map(|it| &it.memory_nodes);
    if groups.any(|other| other != group && !other.is_disjoint(group)) {
        return false;
    }
    let nodes = scene.pool.memory.iter().flatten().filter(|(node, _)| group.contains(node));
    let total = sum(nodes.map(|(_, bytes)| bytes));
    need.iter().all(|(resource, wanted)| {
        let held = |share: &Share| {
            share.memory.get(resource).filter(|_| share.memory_nodes == *group).map_or(0, |it| *it)
        };
        let others = scene.other_pods.iter().map(|pod| peak(&pod.shares, held));
        let taken = others.chain(scene.beside.iter().map(|share| held(share)));
        total.get(resource).is_some_and(|total| taken.fold(*wanted, i64::saturating_add) <= *total)
    })
}

/// The most that a pod's containers hold at one time.
fn peak(shares: &[Share], held: impl Fn(&Share) -> i64) -> i64 {
    let (mut lasting, mut peak) = (0_i64, 0);
    for share in shares {
        let now = lasting.saturating_add(held(share));
        peak = peak.max(now);
        if !share.is_brief {
            lasting = now;
        }
    }
    peak
}

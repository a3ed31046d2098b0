//! Nodes, grouped so that a large cluster's report stays small.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use flotilla_api::capacity::{Load, NodePool, NodeShape};
use lifted::quantity::scheduling_units;

use super::Positions;
use crate::monitor::records::{Demand, Supply, units};

/// In a cluster of up to this many nodes, each is reported with all its labels.
const NAMED_NODES: usize = 16;
const MAX_POOLS: usize = 128;

/// What is left of one node.
pub(super) struct Room<'a> {
    node: &'a Supply,
    free: BTreeMap<&'a str, i64>,
    tenants: Vec<i32>,
}

#[derive(Clone, Copy)]
pub(super) enum Detail {
    Exact,
    /// No tenants, and each amount rounded down to this many significant bits.
    Bits(u32),
}

/// The room on each ready node, and their load.
pub(super) fn rooms<'a>(
    nodes: &'a [Arc<Supply>],
    pods: &[Arc<Demand>],
    positions: &Positions,
) -> (Vec<Room<'a>>, Load) {
    let mut load = Load::default();
    let add = |total: &mut i64, amount: i64| *total = total.saturating_add(amount);
    let mut rooms = BTreeMap::new();
    for node in nodes.iter().filter(|node| node.ready) {
        add(&mut load.allocatable_cpu, units(&node.allocatable, "cpu"));
        add(&mut load.allocatable_memory, units(&node.allocatable, "memory"));
        let free = (node.allocatable.iter())
            .map(|(name, amount)| (name.as_str(), scheduling_units(name, *amount)))
            .collect();
        rooms.insert(node.name.as_str(), Room { node, free, tenants: Vec::new() });
    }
    for pod in pods {
        let Some(room) = pod.node.as_deref().and_then(|name| rooms.get_mut(name)) else {
            continue;
        };
        add(&mut load.requested_cpu, pod.nominal[0]);
        add(&mut load.requested_memory, pod.nominal[1]);
        for (name, amount) in &pod.requests {
            if let Some(free) = room.free.get_mut(name.as_str()) {
                *free = free.saturating_sub(scheduling_units(name, *amount));
            }
        }
        room.tenants.extend(positions.get(&pod.owner));
    }
    for room in rooms.values_mut() {
        room.free.retain(|_, free| *free > 0);
        room.tenants.sort_unstable();
    }
    (rooms.into_values().collect(), load)
}

/// The labels that set too many nodes apart, sorted. Those with the most values go first.
pub(super) fn labels_to_omit(rooms: &[Room<'_>]) -> Vec<String> {
    if rooms.len() <= NAMED_NODES {
        return Vec::new();
    }
    let mut values = HashMap::<&String, BTreeSet<&String>>::new();
    for (key, value) in rooms.iter().flat_map(|room| &room.node.labels) {
        values.entry(key).or_default().insert(value);
    }
    let mut keys: Vec<_> = values.into_iter().map(|(key, values)| (values.len(), key)).collect();
    keys.sort_unstable();
    let mut omitted = Vec::new();
    while let Some((distinct, key)) = keys.pop() {
        let pools = || rooms.iter().map(|room| labels(room, &omitted)).collect::<BTreeSet<_>>();
        if distinct < rooms.len() && pools().len() <= MAX_POOLS {
            break;
        }
        omitted.push(key.clone());
    }
    omitted.sort_unstable();
    omitted
}

/// The pools, the one with most nodes first.
pub(super) fn pools(rooms: &[Room<'_>], omitted: &[String], detail: Detail) -> Vec<NodePool> {
    let mut grouped = BTreeMap::new();
    for room in rooms {
        let taints = &room.node.taints;
        let identity: Vec<_> =
            taints.iter().map(|one| (&one.key, &one.value, &one.effect)).collect();
        let (_, shapes) = grouped
            .entry((labels(room, omitted), identity))
            .or_insert_with(|| (taints, BTreeMap::<_, i32>::new()));
        let shape = match detail {
            Detail::Exact => (room.free.clone(), room.tenants.as_slice()),
            Detail::Bits(bits) => {
                let free = room.free.iter().map(|(name, free)| (*name, round_down(*free, bits)));
                (free.collect(), &[][..])
            }
        };
        *shapes.entry(shape).or_default() += 1;
    }
    let mut pools: Vec<_> = (grouped.into_iter())
        .map(|((labels, _), (taints, shapes))| NodePool {
            labels: labels.into_iter().map(|(key, value)| (key.clone(), value.clone())).collect(),
            taints: taints.clone(),
            shapes: (shapes.into_iter())
                .map(|((free, tenants), count)| NodeShape {
                    count,
                    free: free.into_iter().map(|(name, free)| (name.to_owned(), free)).collect(),
                    tenants: tenants.to_vec(),
                })
                .collect(),
        })
        .collect();
    pools.sort_by_cached_key(|pool| -pool.shapes.iter().map(|shape| shape.count).sum::<i32>());
    pools
}

fn labels<'a>(room: &Room<'a>, omitted: &[String]) -> Vec<(&'a String, &'a String)> {
    room.node.labels.iter().filter(|(key, _)| !omitted.contains(key)).collect()
}

fn round_down(amount: i64, bits: u32) -> i64 {
    let dropped = (i64::BITS - amount.leading_zeros()).saturating_sub(bits);
    amount >> dropped << dropped
}

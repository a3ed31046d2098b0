//! Which CPUs and memory may be pinned, by the node's policies.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::IdSet;
use super::records::Share;
use super::topology::{Bytes, MEMORY, Topology, sum};

/// Placement tries every set of NUMA nodes. The kubelet has the same limit.
const MOST_NODES: usize = 8;

/// How a node hands out its hardware. By default it pins nothing.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct HardwareSettings {
    /// Where plugins and monitors look for the kubelet. If none is given it is `/var/lib/kubelet`,
    /// and the node does without plugins while another agent has that.
    pub kubelet_dir: Option<PathBuf>,
    /// Whether Guaranteed pods' containers that ask for whole CPUs get them to themselves.
    pub pins_cpus: bool,
    /// Never pinned. They replace the CPU in the reservations. If empty, that many of the first.
    pub reserved_cpus: IdSet,
    /// Whether Guaranteed pods' memory and huge pages are pinned to NUMA nodes.
    pub pins_memory: bool,
    /// How near to each other a container's CPUs, memory and devices must be.
    pub alignment: Alignment,
}

/// How near to each other a container's CPUs, memory and devices must be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alignment {
    /// Each is chosen by itself.
    #[default]
    None,
    /// On as few NUMA nodes as have them free.
    BestEffort,
    /// On one NUMA node, or the pod is refused.
    SingleNode,
}

/// Settings that this machine cannot follow.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PolicyError {
    #[error("the CPUs {0} are reserved, but are not online")]
    Offline(IdSet),
    #[error(
        "pinning needs a CPU for all other containers; set --reserved-cpus or reserve some cpu"
    )]
    NothingReserved,
    #[error("the machine has {0} NUMA nodes, and at most {MOST_NODES} can be pinned to or aligned")]
    TooManyNodes(usize),
}

#[derive(Debug, Default)]
pub(crate) struct Pool {
    pub(super) topology: Topology,
    pub(super) alignment: Alignment,
    /// Unless no CPU is ever pinned.
    pub(super) cpus: Option<IdSet>,
    /// By NUMA node, unless no memory is ever pinned.
    pub(super) memory: Option<BTreeMap<u16, Bytes>>,
}

impl Pool {
    /// `millicores` and `memory` are what pods may not request.
    pub(crate) fn new(
        topology: Topology,
        settings: &HardwareSettings,
        millicores: i64,
        memory: i64,
    ) -> Result<Self, PolicyError> {
        let (online, nodes) = (topology.cpus(), topology.memory.len());
        if !settings.reserved_cpus.is_subset(&online) {
            return Err(PolicyError::Offline(&settings.reserved_cpus - &online));
        }
        if nodes > MOST_NODES && (settings.pins_memory || settings.alignment != Alignment::None) {
            return Err(PolicyError::TooManyNodes(nodes));
        }
        let mut reserved = settings.reserved_cpus.clone();
        if reserved.is_empty() {
            let count = usize::try_from(millicores).unwrap_or_default().div_ceil(1000);
            let by_core = topology.cores.iter().flat_map(|core| core.cpus.iter().copied());
            reserved = by_core.take(count).collect();
        }
        if settings.pins_cpus && reserved.is_empty() {
            return Err(PolicyError::NothingReserved);
        }
        Ok(Self {
            cpus: settings.pins_cpus.then(|| &online - &reserved),
            memory: settings.pins_memory.then(|| unreserved(&topology.memory, memory)),
            alignment: settings.alignment,
            topology,
        })
    }

    /// What an earlier agent gave a container, that this one could not have.
    pub(super) fn excess_in(&self, share: &Share) -> Option<String> {
        let cpus = &share.cpus - &self.cpus.clone().unwrap_or_default();
        let nodes = &share.memory_nodes - &self.topology.nodes();
        if !cpus.is_empty() {
            return Some(format!("the CPUs {cpus}"));
        }
        (!nodes.is_empty()).then(|| format!("memory on the NUMA nodes {nodes}"))
    }
}

/// Each node gives up a part of `reserved` in proportion to its size.
fn unreserved(nodes: &BTreeMap<u16, Bytes>, reserved: i64) -> BTreeMap<u16, Bytes> {
    let total = sum(nodes.values()).get(MEMORY).copied().unwrap_or_default().max(1);
    let mut nodes = nodes.clone();
    for bytes in nodes.values_mut().filter_map(|node| node.get_mut(MEMORY)) {
        let part = i128::from(*bytes) * i128::from(reserved) / i128::from(total);
        *bytes = bytes.saturating_sub(part.try_into().unwrap_or(i64::MAX)).max(0);
    }
    nodes
}

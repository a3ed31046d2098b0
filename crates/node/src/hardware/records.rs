//! Who holds what. These types are the checkpoint's format.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_kubelet_api::device_plugin::ContainerAllocateResponse;
use serde::{Deserialize, Serialize};

use super::IdSet;
use super::topology::Bytes;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Records {
    /// By UID, the pods that hold anything.
    pub(super) pods: BTreeMap<String, Holding>,
    /// By UID, the claims that a driver may have prepared.
    pub(super) claims: BTreeMap<String, Claim>,
    /// What plugins last listed.
    pub(super) inventory: Inventory,
}

/// By resource, then by ID.
pub(super) type Inventory = BTreeMap<String, Devices>;
pub(super) type Devices = BTreeMap<String, Device>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Device {
    pub(super) is_healthy: bool,
    /// Empty if it is equally near to all.
    pub(super) nodes: IdSet,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Holding {
    /// `namespace/name`, for people.
    pub(super) pod: String,
    /// One for each container, in the order of their starts.
    pub(super) shares: Vec<Share>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Share {
    pub(super) container: String,
    /// It ends before the next container starts, so later ones may hold the same things.
    pub(super) is_brief: bool,
    pub(super) cpus: IdSet,
    pub(super) memory_nodes: IdSet,
    pub(super) memory: Bytes,
    /// By resource.
    pub(super) devices: BTreeMap<String, Grant>,
}

/// Devices of one resource, and what their plugin said of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Grant {
    /// With their NUMA nodes.
    pub(super) ids: BTreeMap<String, IdSet>,
    pub(super) needs_pre_start: bool,
    pub(super) edits: ContainerAllocateResponse,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) namespace: String,
    pub(super) name: String,
    /// Pods' UIDs.
    pub(super) users: BTreeSet<String>,
    pub(super) drivers: BTreeSet<String>,
    /// Once every driver has prepared it.
    pub(super) devices: Option<Vec<ClaimedDevice>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ClaimedDevice {
    pub(super) driver: String,
    pub(super) pool: String,
    pub(super) name: String,
    /// The claim's requests that it meets. Empty stands for all.
    pub(super) requests: Vec<String>,
    pub(super) cdi_names: Vec<String>,
}

impl Records {
    pub(super) fn share(&self, uid: &str, container: &str) -> Option<&Share> {
        self.pods.get(uid)?.shares.iter().find(|share| share.container == container)
    }
}

//! The hardware that pods get to themselves: devices, CPUs, memory on NUMA nodes, and claims.
//!
//! [`plugins`] say what there is. When a pod is admitted, the pure [`placement`] chooses for each
//! container, and the choice goes into the [`checkpoint`] before anything starts. A pod keeps it
//! until its containers are gone. [`claims`] are chosen by the scheduler, and only prepared here.

mod assign;
mod checkpoint;
mod claims;
mod ids;
mod placement;
pub(crate) mod plugins;
mod pod_resources;
mod pool;
mod records;
mod stock;
#[cfg(test)]
pub(crate) mod tests;
mod topology;

use std::io;
use std::path::Path;

use flotilla_kubelet_api::device_plugin::ContainerAllocateResponse;
use k8s_openapi::api::core::v1::{Container, Pod, ResourceHealth, ResourceStatus};
use lifted::quantity::{Quantity, ResourceList};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::pod::uid;
use checkpoint::{Checkpoint, CheckpointError};
pub(crate) use claims::Claims;
pub use ids::{IdSet, IdSetError};
pub(crate) use pool::Pool;
pub use pool::{Alignment, HardwareSettings};
use records::{Device, Inventory};
use stock::Stock;
pub(crate) use topology::{Topology, page_size};

/// A device's health in a pod's status.
pub(crate) const UNHEALTHY: &str = "Unhealthy";

pub(crate) struct Hardware {
    pool: Pool,
    checkpoint: Checkpoint,
    stock: Mutex<Stock>,
    /// One pod at a time, from reading the records to writing them.
    assigning: tokio::sync::Mutex<()>,
    news: Notify,
}

/// What a container is confined to. An empty set confines it to nothing in particular.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Pins {
    pub(crate) cpus: IdSet,
    pub(crate) memory_nodes: IdSet,
}

impl Hardware {
    /// Goes on from the checkpoint in `dir`, if there is one.
    pub(crate) fn open(dir: &Path, pool: Pool) -> Result<Self, CheckpointError> {
        let checkpoint = Checkpoint::open(dir)?;
        let records = checkpoint.records();
        for holding in records.pods.values() {
            if let Some(what) = holding.shares.iter().find_map(|share| pool.excess_in(share)) {
                let (path, pod) = (checkpoint.path().to_owned(), holding.pod.clone());
                return Err(CheckpointError::Outgrown { path, pod, what });
            }
        }
        let stock = Mutex::new(Stock::remembering(&records.inventory));
        Ok(Self {
            pool,
            checkpoint,
            stock,
            assigning: tokio::sync::Mutex::new(()),
            news: Notify::new(),
        })
    }

    /// Every size that the kernel offers, even with no page of it.
    pub(crate) fn huge_pages(&self) -> ResourceList {
        let all = self.pool.topology.huge_pages().into_iter();
        all.map(|(resource, bytes)| (resource, topology::quantity(bytes))).collect()
    }

    pub(crate) fn all_devices(&self) -> ResourceList {
        self.count_devices(|_| true)
    }

    pub(crate) fn healthy_devices(&self) -> ResourceList {
        self.count_devices(|device| device.is_healthy)
    }

    /// Waits until devices or drivers have changed, or a pod has given something back.
    pub(crate) async fn news(&self) {
        self.news.notified().await;
    }

    pub(crate) fn pins(&self, uid: &str, container: &str) -> Pins {
        self.checkpoint.records().share(uid, container).map_or_else(Pins::default, |share| Pins {
            cpus: share.cpus.clone(),
            memory_nodes: share.memory_nodes.clone(),
        })
    }

    /// The CPUs of all containers that have none of their own, unless nothing is ever pinned.
    pub(crate) fn shared_cpus(&self) -> Option<IdSet> {
        self.pool.cpus.as_ref()?;
        let records = self.checkpoint.records();
        let pinned = records.pods.values().flat_map(|pod| &pod.shares).map(|share| &share.cpus);
        Some(&self.pool.topology.cpus() - &pinned.collect())
    }

    /// Gets the container's devices ready for one run, and says how they reach it.
    pub(crate) async fn equip(
        &self,
        pod: &Pod,
        container: &Container,
    ) -> Result<Vec<ContainerAllocateResponse>, String> {
        let (records, inventory) = (self.checkpoint.records(), self.inventory());
        let share = records.share(uid(pod), &container.name);
        let mut edits = Vec::new();
        for resource in placement::limits(container).keys() {
            let Some(grant) = share.and_then(|share| share.devices.get(resource)) else {
                if inventory.contains_key(resource) {
                    return Err(format!("the node gave this pod no {resource}; delete the pod"));
                }
                continue;
            };
            // After a reboot the same hardware may be offered under other IDs.
            let listed = inventory.get(resource).filter(|_| !self.stock.lock().awaits(resource));
            let is_listed = |id: &&String| listed.is_some_and(|devices| devices.contains_key(*id));
            if let Some(id) = grant.ids.keys().find(|id| !is_listed(id)) {
                return Err(format!("no plugin of {resource} lists the device {id} now"));
            }
            if grant.needs_pre_start {
                let failed = |cause| format!("the plugin of {resource} is not ready: {cause}");
                let plugin = self.stock.lock().plugin(resource);
                let plugin = plugin.ok_or_else(|| failed("it has not registered".to_owned()))?;
                plugin.pre_start(grant.ids.keys()).await.map_err(failed)?;
            }
            edits.push(grant.edits.clone());
        }
        Ok(edits)
    }

    /// The health of a container's devices, if it has any.
    pub(crate) fn health(&self, uid: &str, container: &str) -> Option<Vec<ResourceStatus>> {
        let records = self.checkpoint.records();
        let share = records.share(uid, container).filter(|share| !share.devices.is_empty())?;
        let inventory = self.inventory();
        let statuses = share.devices.iter().map(|(resource, grant)| {
            let health = |id: &String| {
                let word = match inventory.get(resource).and_then(|devices| devices.get(id)) {
                    Some(Device { is_healthy: true, .. }) => "Healthy",
                    Some(_) => UNHEALTHY,
                    None => "Unknown",
                };
                ResourceHealth { resource_id: id.clone(), health: Some(word.to_owned()) }
            };
            let resources = Some(grant.ids.keys().map(health).collect());
            ResourceStatus { name: resource.clone(), resources }
        });
        Some(statuses.collect())
    }

    /// The UIDs of the pods that hold anything.
    pub(crate) fn holders(&self) -> Vec<String> {
        self.checkpoint.records().pods.keys().cloned().collect()
    }

    /// Takes back all that a pod holds, after its containers are gone.
    pub(crate) fn release(&self, uid: &str) -> io::Result<()> {
        if self.checkpoint.records().pods.contains_key(uid) {
            self.checkpoint.update(|records| drop(records.pods.remove(uid)))?;
            self.news.notify_one();
        }
        Ok(())
    }

    fn inventory(&self) -> Inventory {
        self.stock.lock().inventory()
    }

    fn count_devices(&self, counts: impl Fn(&Device) -> bool) -> ResourceList {
        let lists = self.inventory().into_iter().map(|(resource, devices)| {
            let count: i64 = devices.values().map(|device| i64::from(counts(device))).sum();
            (resource, Quantity::from(count))
        });
        lists.collect()
    }

    fn restock(&self, change: impl FnOnce(&mut Stock)) {
        // Held while writing, so that an older list cannot land on a newer one.
        let mut stock = self.stock.lock();
        let before = stock.inventory();
        let awaited = |stock: &Stock| before.keys().filter(|it| stock.awaits(it)).count();
        let awaited_before = awaited(&stock);
        change(&mut stock);
        let mut inventory = stock.inventory();
        if inventory != before || awaited(&stock) != awaited_before {
            self.news.notify_one();
        }
        inventory.retain(|_, devices| !devices.is_empty());
        if let Err(error) = self.checkpoint.update(|records| records.inventory = inventory) {
            tracing::warn!("cannot record the devices: {error}");
        }
    }
}

//! Keeps a Cluster's status true: readiness, version, APIs and resources. Its capacity object too.

mod apis;
mod capacity;
mod health;
mod inventory;
mod records;

use std::{collections::HashSet, sync::Arc, time::Duration};

use flotilla_api::{capacity::ClusterCapacity, cluster::Cluster, work::Work};
use flotilla_runtime::{Cache, Change, ObjectKey, Transport, with_causes};
use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

pub use self::health::Probing;
pub(crate) use self::records::Demand;
use self::{capacity::Holding, health::Health, inventory::Inventory};
use crate::Pods;

/// Changes to nodes and pods are gathered for this long, which bounds the rate of status writes.
const GATHER: Duration = Duration::from_secs(1);

/// The hub's objects that a [`Monitor`] reads and writes. Each store must hold at least its cluster's.
#[derive(Clone)]
pub struct HubCaches {
    /// Clusters, for their status.
    pub clusters: Cache<Cluster>,
    /// Capacity objects.
    pub capacities: Cache<ClusterCapacity>,
    /// Works, which say what has been promised to the cluster.
    pub works: Cache<Work>,
}

/// Probes one cluster, and writes its status and its capacity whenever they change.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

struct Shared {
    name: String,
    /// For probes.
    client: Client,
    hub: HubCaches,
    probing: Probing,
    inventory: Inventory,
    changes: Arc<Changes>,
}

/// What may have become stale.
#[derive(Default)]
struct Changes {
    summary: Notify,
    capacity: Notify,
    /// The Works whose [`Holding`] has changed.
    works: Mutex<HashSet<ObjectKey>>,
}

impl Changes {
    /// For a change to the cluster's nodes, pods or quotas.
    fn notify(&self) {
        self.summary.notify_one();
        self.capacity.notify_one();
    }
}

impl Monitor {
    /// A monitor for the Cluster `name`, which `transport` reaches.
    pub fn new(name: &str, transport: Transport, hub: HubCaches, probing: Probing) -> Self {
        let changes = Arc::default();
        let inventory = Inventory::new(&transport.client(), &changes);
        let client = transport.apart().client();
        Self(Arc::new(Shared { name: name.to_owned(), client, hub, probing, inventory, changes }))
    }

    /// The cluster's pods, which it watches while it runs.
    pub fn pods(&self) -> Pods {
        self.0.inventory.pods.clone()
    }

    /// Tells it of a change to one of its cluster's Works.
    pub fn notice(&self, change: &Change<Work>) {
        let [old, new] = [&change.old, &change.new].map(|work| Holding::of(work.as_deref()?));
        if old != new {
            self.0.changes.works.lock().insert(change.key.clone());
            self.0.changes.capacity.notify_one();
        }
    }

    /// Works until dropped. If it replaces one with another address, `moved_at` is the Cluster's generation.
    /// The `Ready` condition then shows that, once it is about the new address.
    pub async fn run(self, moved_at: Option<i64>) {
        let shared = &self.0;
        tokio::join!(
            shared.inventory.follow(),
            shared.publish_status(moved_at),
            shared.publish_capacity()
        );
    }
}

impl Shared {
    async fn publish_status(&self, moved_at: Option<i64>) {
        let Self { name, client, inventory, .. } = self;
        let (key, clusters, probing) = (ObjectKey::global(name), &self.hub.clusters, self.probing);
        let mut health = Health::new(probing);
        health.moved_at = moved_at;
        let mut next_probe = Instant::now();
        loop {
            if Instant::now() >= next_probe {
                if health.probe(client).await {
                    // A cluster that is Ready before its capacity is known would look full.
                    let _ = tokio::time::timeout(probing.timeout, inventory.listed()).await;
                }
                next_probe = Instant::now() + health.pause();
            }
            let mut retry = false;
            if let Some(cluster) = clusters.get(&key) {
                let (mut status, now) =
                    (cluster.status.clone().unwrap_or_default(), Timestamp::now());
                health.describe(&mut status, now);
                inventory.describe(&mut status, &cluster.spec.resource_models, now);
                if cluster.status.as_ref() != Some(&status)
                    && let Err(error) = clusters.set_status(&cluster.metadata, &status).await
                {
                    if !error.is_conflict() {
                        let cause = with_causes(&error);
                        tracing::warn!(cluster = name, "cannot write the status: {cause}");
                    }
                    retry = true;
                }
            }
            tokio::select! {
                () = sleep_until(next_probe) => {}
                () = sleep(GATHER), if retry => {}
                () = self.changes.summary.notified() => sleep(GATHER).await,
            }
        }
    }
}

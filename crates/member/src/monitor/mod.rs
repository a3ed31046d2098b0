//! Keeps a Cluster's status true: readiness, version, APIs and resources. Its capacity object too.

mod apis;
mod capacity;
mod inventory;
mod records;

use std::{sync::Arc, time::Duration};

use flotilla_api::{
    Metadata,
    capacity::ClusterCapacity,
    cluster::{Cluster, ClusterStatus},
    conditions, keys,
    work::Work,
};
use flotilla_runtime::{Catalog, Change, ObjectKey, RequestError, Store, with_causes, within};
use jiff::Timestamp;
use kube::Client;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

use self::inventory::Inventory;

const PROBE_DEADLINE: Duration = Duration::from_secs(5);
/// Changes to nodes and pods are gathered for this long, which bounds the rate of status writes.
const GATHER: Duration = Duration::from_secs(1);

/// How a cluster's health is judged.
#[derive(Clone, Copy, Debug)]
pub struct Probing {
    /// The time between probes.
    pub period: Duration,
    /// A ready cluster stays so until its probes have failed for this long.
    pub failure_threshold: Duration,
}

/// What the latest probes have shown.
#[derive(Default)]
struct Health {
    version: Option<String>,
    catalog: Option<Catalog>,
    /// Since when probes have failed, and the latest cause.
    failing: Option<(Instant, RequestError)>,
}

/// The hub's objects that a [`Monitor`] reads and writes. Each store must hold at least its cluster's.
#[derive(Clone)]
pub struct HubStores {
    /// Clusters, for their status.
    pub clusters: Store<Cluster>,
    /// Capacity objects.
    pub capacities: Store<ClusterCapacity>,
    /// Works, which say what has been promised to the cluster.
    pub works: Store<Work>,
}

/// Probes one cluster, and writes its status and its capacity whenever they change.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

struct Shared {
    name: String,
    client: Client,
    hub: HubStores,
    probing: Probing,
    inventory: Inventory,
    changes: Arc<Changes>,
}

/// What may have become stale.
#[derive(Default)]
struct Changes {
    summary: Notify,
    capacity: Notify,
}

impl Monitor {
    /// A monitor for the Cluster `name`, which `client` reaches.
    pub fn new(name: &str, client: Client, hub: HubStores, probing: Probing) -> Self {
        let changes = Arc::default();
        let inventory = Inventory::new(&client, &changes);
        Self(Arc::new(Shared { name: name.to_owned(), client, hub, probing, inventory, changes }))
    }

    /// Tells it of a change to one of its cluster's Works.
    pub fn notice(&self, change: &Change<Work>) {
        if change.states().any(|work| work.metadata.annotation(keys::SHARE_ANNOTATION).is_some()) {
            self.0.changes.capacity.notify_one();
        }
    }

    /// Works until dropped.
    pub async fn run(self) {
        let shared = &self.0;
        tokio::join!(shared.inventory.follow(), shared.publish_status(), shared.publish_capacity());
    }
}

impl Shared {
    async fn publish_status(&self) {
        let Self { name, client, inventory, .. } = self;
        let (key, clusters, probing) = (ObjectKey::global(name), &self.hub.clusters, self.probing);
        let mut health = Health::default();
        let mut next_probe = Instant::now();
        loop {
            if Instant::now() >= next_probe {
                health.probe(client).await;
                if health.failing.is_none() {
                    // A cluster that is Ready before its capacity is known would look full.
                    let _ = tokio::time::timeout(PROBE_DEADLINE, inventory.listed()).await;
                }
                next_probe = Instant::now() + probing.period;
            }
            let mut retry = false;
            if let Some(cluster) = clusters.get(&key) {
                let (mut status, now) =
                    (cluster.status.clone().unwrap_or_default(), Timestamp::now());
                health.describe(&mut status, cluster.is_ready(), probing, now);
                inventory.describe(&mut status, &cluster.spec.resource_models, now);
                if cluster.status.as_ref() != Some(&status)
                    && let Err(error) = clusters.set_status(&cluster.metadata, &status).await
                {
                    if !error.is_conflict() {
                        tracing::warn!(
                            cluster = name,
                            "cannot write the status: {}",
                            with_causes(&error)
                        );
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

impl Health {
    async fn probe(&mut self, client: &Client) {
        let started = Instant::now();
        let outcome = async {
            let mut request = http::Request::new(Vec::new());
            *request.uri_mut() = http::Uri::from_static("/readyz");
            within(PROBE_DEADLINE, client.request_text(request)).await?;
            futures::try_join!(
                within(PROBE_DEADLINE, client.apiserver_version()),
                Catalog::fetch(client)
            )
        };
        match outcome.await {
            Ok((version, catalog)) => {
                *self = Self {
                    version: Some(version.git_version),
                    catalog: Some(catalog),
                    failing: None,
                };
            }
            Err(cause) => {
                let since = self.failing.take().map_or(started, |(since, _)| since);
                self.failing = Some((since, cause));
            }
        }
    }

    /// What could not be learnt keeps its stored value.
    fn describe(
        &self,
        status: &mut ClusterStatus,
        was_ready: bool,
        probing: Probing,
        now: Timestamp,
    ) {
        if self.version.is_some() {
            status.kubernetes_version.clone_from(&self.version);
        }
        if let Some(catalog) = &self.catalog {
            apis::describe(status, catalog, now);
        }
        let (ready, reason, message) = match &self.failing {
            None => (true, "ClusterReady", "The API server is healthy.".to_owned()),
            Some((since, _)) if was_ready && since.elapsed() < probing.failure_threshold => return,
            Some((_, cause @ (RequestError::TimedOut(_) | RequestError::Transport(_)))) => {
                (false, "ClusterNotReachable", with_causes(cause))
            }
            Some((_, RequestError::Refused(answer))) if matches!(answer.code, 401 | 403) => {
                let message =
                    "the cluster refuses the hub's credentials; run `flotilla join` again";
                (false, "ClusterNotReady", message.to_owned())
            }
            Some((_, cause)) => (false, "ClusterNotReady", with_causes(cause)),
        };
        conditions::set(
            &mut status.conditions,
            conditions::new(keys::READY_CONDITION, ready, reason, &message, now),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_ready_cluster_stays_so_until_the_threshold() {
        let probing =
            Probing { period: Duration::ZERO, failure_threshold: Duration::from_secs(30) };
        let failing = Some((Instant::now(), RequestError::TimedOut(PROBE_DEADLINE)));
        let health = Health { failing, ..Health::default() };
        let verdict = |was_ready| {
            let mut status = ClusterStatus::default();
            health.describe(&mut status, was_ready, probing, Timestamp::UNIX_EPOCH);
            status.conditions.pop().map(|condition| condition.reason)
        };
        assert_eq!(verdict(true), None);
        assert_eq!(verdict(false).as_deref(), Some("ClusterNotReachable"));
        tokio::time::advance(probing.failure_threshold).await;
        assert_eq!(verdict(true).as_deref(), Some("ClusterNotReachable"));
    }
}

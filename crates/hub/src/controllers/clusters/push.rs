//! Runs the member side of each push cluster, with its latest usable credentials.

use std::{collections::HashMap, sync::Arc, time::Duration};

use flotilla_api::{
    Metadata, cluster::Cluster, endpoints::EndpointReport, leftover::Leftover, names, work::Work,
};
use flotilla_member::{Collector, Executor, HubCaches, Monitor, cluster_id};
use flotilla_runtime::{Change, Queue, RequestError};
use kube::Client;
use parking_lot::{Mutex, RwLock};
use tokio::{task::JoinSet, time::Instant};

use super::secrets::SecretWatches;
use crate::{
    access::{
        account,
        credentials::{self, Credentials},
    },
    state::Hub,
};

pub(super) struct Connections {
    hub: Arc<Hub>,
    secrets: SecretWatches,
    members: RwLock<HashMap<String, Member>>,
    /// Since when each cluster's credentials have been unusable.
    unusable: Mutex<HashMap<String, Instant>>,
}

/// The running member side of one cluster.
struct Member {
    credentials: Credentials,
    executor: Executor,
    monitor: Monitor,
    collector: Collector,
    /// Stops it when dropped.
    _tasks: JoinSet<()>,
}

pub(super) enum Connection {
    Current,
    /// The credentials are unusable. That is borne for this much longer, with the earlier ones if any.
    Doubtful(Duration),
    Lost(credentials::Error),
}

impl Connections {
    /// A cluster whose Secret changes is put on `queue`.
    pub(super) fn new(hub: &Arc<Hub>, queue: Queue<String>) -> Self {
        Self {
            hub: hub.clone(),
            secrets: SecretWatches::new(hub.client.clone(), hub.clusters.clone(), queue),
            members: RwLock::default(),
            unusable: Mutex::default(),
        }
    }

    /// Passes a Work's change on to its cluster.
    pub(super) fn notice(&self, change: &Change<Work>) {
        self.tell(change, |member| {
            member.executor.notice(change);
            member.monitor.notice(change);
        });
    }

    /// Likewise, an EndpointReport's.
    pub(super) fn notice_report(&self, change: &Change<EndpointReport>) {
        self.tell(change, |member| member.collector.notice(change));
    }

    /// Likewise, a Leftover's.
    pub(super) fn notice_leftover(&self, change: &Change<Leftover>) {
        self.tell(change, |member| member.executor.notice_leftover(change));
    }

    fn tell<K>(&self, change: &Change<K>, notice: impl FnOnce(&Member)) {
        let cluster = change.key.namespace.as_deref().and_then(names::cluster_of);
        if let Some(member) = self.members.read().get(cluster.unwrap_or_default()) {
            notice(member);
        }
    }

    /// Unusable credentials count as failing probes do: only once they outlast the threshold.
    pub(super) async fn connect(&self, cluster: &Cluster) -> Result<Connection, RequestError> {
        let name = cluster.metadata.name();
        self.secrets.cover(cluster).await;
        let secret = credentials::secret_of(&self.hub.client, cluster).await?;
        let started = Credentials::read(cluster, secret.as_ref())
            .and_then(|credentials| self.start(cluster, credentials));
        let Err(error) = started else {
            self.unusable.lock().remove(name);
            return Ok(Connection::Current);
        };
        let since = *self.unusable.lock().entry(name.to_owned()).or_insert_with(Instant::now);
        let left = self.hub.options.probing.failure_threshold.saturating_sub(since.elapsed());
        if cluster.is_ready() && !left.is_zero() {
            return Ok(Connection::Doubtful(left));
        }
        self.stop(name);
        Ok(Connection::Lost(error))
    }

    pub(super) fn forget(&self, name: &str) {
        self.stop(name);
        self.unusable.lock().remove(name);
        self.secrets.prune();
    }

    fn start(&self, cluster: &Cluster, credentials: Credentials) -> Result<(), credentials::Error> {
        let name = cluster.metadata.name();
        if self.members.read().get(name).is_some_and(|member| member.credentials == credentials) {
            return Ok(());
        }
        let hub = &*self.hub;
        let mut transport = hub.fence.guard(credentials.transport()?);
        if hub.options.hold_deletions {
            transport = transport.without_deletes(crate::controllers::DELETIONS_HELD);
        }
        tracing::info!(cluster = name, "connecting");
        // The probes stay outside the executor's throttle, or a pause would look like an outage.
        let client = transport.client();
        let (works, leftovers) = (hub.works.clone(), hub.leftovers.clone());
        let rules = hub.interpreter.clone();
        let stores = HubCaches {
            clusters: hub.clusters.clone(),
            capacities: hub.capacities.clone(),
            works: hub.works.clone(),
        };
        let monitor = Monitor::new(name, transport.clone(), stores, hub.options.probing);
        let executor =
            Executor::new(name, transport, works, leftovers, monitor.pods(), rules, &hub.throttle);
        hub.members.write().insert(name.to_owned(), client.clone());
        let collector = Collector::new(name, client.clone(), hub.endpoint_reports.clone());
        let signing = sign_account(hub.client.clone(), client.clone(), name.to_owned());
        // Locked first, so that no Work slips between the executor's first look and its first notice.
        let mut members = self.members.write();
        let moved_at = members.remove(name).and(cluster.metadata.generation);
        let mut tasks = JoinSet::new();
        let [works, endpoints] = queue_names(name).map(|queue| hub.metrics.queue(&queue));
        tasks.spawn(executor.clone().run(works));
        tasks.spawn(collector.clone().run(endpoints));
        tasks.spawn(monitor.clone().run(moved_at));
        tasks.spawn(signing);
        let member = Member { credentials, executor, monitor, collector, _tasks: tasks };
        members.insert(name.to_owned(), member);
        Ok(())
    }

    fn stop(&self, name: &str) {
        self.hub.members.write().remove(name);
        if self.members.write().remove(name).is_some() {
            for queue in queue_names(name) {
                self.hub.metrics.remove_queue(&queue);
            }
        }
    }
}

/// An account that Karmada or an earlier release made does not say whose it is, as `join` needs it to.
async fn sign_account(hub: Client, member: Client, cluster: String) {
    let sign = async || {
        account::sign(&member, &cluster, &cluster_id(&hub).await?.unwrap_or_default()).await
    };
    while sign().await.is_err_and(|error| error.is_transient()) {
        tokio::time::sleep(super::RETRY).await;
    }
}

fn queue_names(cluster: &str) -> [String; 2] {
    [format!("member/{cluster}"), format!("endpoints/{cluster}")]
}

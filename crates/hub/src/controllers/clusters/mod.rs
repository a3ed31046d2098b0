//! A Cluster's life on the hub: its execution namespace, its taints and, in push mode, its member
//! side.

mod departure;
mod taints;

use std::{collections::HashMap, sync::Arc, time::Duration};

use flotilla_api::{
    Metadata,
    cluster::{Cluster, ClusterSyncMode},
    conditions, keys, names,
};
use flotilla_member::{Executor, HubStores, Monitor};
use flotilla_runtime::{Edit, Next, ObjectKey, Priority, Queue, RequestError, with_causes};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    membership::credentials::{self, Credentials},
    state::Hub,
};

/// Credentials are read again this often, or sooner while they are unusable.
const CREDENTIALS_PERIOD: Duration = Duration::from_mins(1);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Credentials(#[from] credentials::Error),
    #[error(transparent)]
    Request(#[from] RequestError),
}

struct Controller {
    hub: Arc<Hub>,
    members: RwLock<HashMap<String, Member>>,
}

/// The running member side of one cluster.
struct Member {
    credentials: Credentials,
    executor: Executor,
    monitor: Monitor,
    /// Stops it when dropped.
    _tasks: JoinSet<()>,
}

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let controller = Arc::new(Controller { hub: hub.clone(), members: RwLock::default() });
    let queue = Queue::default();
    let wake = queue.clone();
    hub.clusters.subscribe(move |change| {
        let aspects = |cluster: &Cluster| {
            (
                cluster.metadata.generation,
                cluster.metadata.finalizers.clone(),
                cluster.readiness().map(conditions::holds),
            )
        };
        if change.affects(aspects) {
            wake.add(change.key.name.clone(), Priority::Edit);
        }
    });
    let wake = queue.clone();
    hub.namespaces.subscribe(move |change| {
        wake.add_all(names::cluster_of(&change.key.name).map(str::to_owned), Priority::Routine);
    });
    let router = controller.clone();
    hub.works.subscribe(move |change| {
        let cluster = change.key.namespace.as_deref().and_then(names::cluster_of);
        if let Some(member) = router.members.read().get(cluster.unwrap_or_default()) {
            member.executor.notice(change);
            member.monitor.notice(change);
        }
    });
    super::run(hub.clone(), "clusters", 8, queue, move |name, _| controller.clone().reconcile(name))
}

impl Controller {
    async fn reconcile(self: Arc<Self>, name: String) -> Result<Next, Error> {
        let hub = &*self.hub;
        let Some(cluster) = hub.clusters.get(&ObjectKey::global(&name)) else {
            self.stop(&name);
            return Ok(Next::Idle);
        };
        if cluster.metadata.is_deleting() {
            // A cluster leaves even if it can no longer be reached.
            match self.connect(&cluster).await {
                Err(Error::Request(error)) => return Err(error.into()),
                Ok(()) | Err(Error::Credentials(_)) => {
                    return Ok(departure::proceed(hub, &cluster).await?);
                }
            }
        }

        if !cluster.metadata.has_finalizer(keys::CLUSTER_FINALIZER) {
            // The write brings the next pass, which sees its result.
            hub.clusters.add_finalizer(&cluster.metadata, keys::CLUSTER_FINALIZER).await?;
            return Ok(Next::Idle);
        }
        let namespace = names::execution_namespace(&name);
        if hub.namespaces.get(&ObjectKey::global(&namespace)).is_none() {
            hub.namespaces.apply(&json!({"metadata": {"name": namespace, "labels": {keys::SYSTEM_LABEL: "true"}}})).await?;
        }
        let connected = self.connect(&cluster).await;
        let taints = taints::wanted(&cluster, Timestamp::now());
        if taints != cluster.spec.taints {
            let edit = Edit::Merge(cluster.metadata.version(), json!({"spec": {"taints": taints}}));
            hub.clusters.edit(&ObjectKey::global(&name), edit).await?;
        }
        connected.map(|()| Next::After(CREDENTIALS_PERIOD))
    }

    /// Keeps the member side running with the latest usable credentials. Unusable ones stop nothing:
    /// the probes tell whether the old ones still work.
    async fn connect(&self, cluster: &Cluster) -> Result<(), Error> {
        let (hub, name) = (&*self.hub, cluster.metadata.name());
        if cluster.spec.sync_mode != ClusterSyncMode::Push {
            self.stop(name);
            return Ok(());
        }
        let secret = credentials::secret_of(&hub.client, cluster).await?;
        let started = Credentials::read(cluster, secret.as_ref())
            .and_then(|credentials| self.start(name, credentials));
        if let Err(error) = &started
            && !self.members.read().contains_key(name)
        {
            let mut status = cluster.status.clone().unwrap_or_default();
            let message = with_causes(error);
            let not_ready = conditions::new(
                keys::READY_CONDITION,
                false,
                "StatusCollectionFailed",
                &message,
                Timestamp::now(),
            );
            conditions::set(&mut status.conditions, not_ready);
            if cluster.status.as_ref() != Some(&status) {
                hub.clusters.set_status(&cluster.metadata, &status).await?;
            }
        }
        Ok(started?)
    }

    fn start(&self, name: &str, credentials: Credentials) -> Result<(), credentials::Error> {
        if self.members.read().get(name).is_some_and(|member| member.credentials == credentials) {
            return Ok(());
        }
        let (hub, client) = (&*self.hub, credentials.client()?);
        tracing::info!(cluster = name, "connecting");
        let executor =
            Executor::new(name, client.clone(), hub.works.clone(), hub.interpretation.clone());
        let stores = HubStores {
            clusters: hub.clusters.clone(),
            capacities: hub.capacities.clone(),
            works: hub.works.clone(),
        };
        let monitor = Monitor::new(name, client, stores, hub.probing);
        // Locked first, so that no Work slips between the executor's first look and its first notice.
        let mut members = self.members.write();
        members.remove(name);
        let mut tasks = JoinSet::new();
        tasks.spawn(executor.clone().run(hub.metrics.queue(&queue_name(name))));
        tasks.spawn(monitor.clone().run());
        members.insert(name.to_owned(), Member { credentials, executor, monitor, _tasks: tasks });
        Ok(())
    }

    fn stop(&self, name: &str) {
        if self.members.write().remove(name).is_some() {
            self.hub.metrics.remove_queue(&queue_name(name));
        }
    }
}

fn queue_name(cluster: &str) -> String {
    format!("member/{cluster}")
}

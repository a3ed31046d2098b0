//! A Cluster's life on the hub: its execution namespace, its member side or its agent, and the taints and
//! actions that its conditions call for.

mod access;
mod heartbeats;
mod outages;
mod proxy_login;
mod push;
mod remedies;
mod secrets;

use std::{sync::Arc, time::Duration};

use flotilla_api::{
    Metadata,
    agent::AgentUser,
    cluster::{Cluster, ClusterSyncMode},
    conditions, keys, names,
};
use flotilla_planner::taints;
use flotilla_runtime::{Next, ObjectKey, Priority, Queue, RequestError, Store, with_causes};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::de::DeserializeOwned;
use serde_json::json;

use self::{
    access::Access,
    heartbeats::Heartbeats,
    push::{Connection, Connections},
};
use crate::state::Hub;

/// For what no watch announces.
const RETRY: Duration = Duration::from_secs(10);

struct Controller {
    hub: Arc<Hub>,
    connections: Connections,
    heartbeats: Heartbeats,
    access: Access,
}

/// How a cluster's member side stands.
enum Contact {
    /// It reports the cluster's readiness itself, or may yet.
    Kept(Next),
    /// It cannot, so the hub gives this `Ready` condition in its place.
    Lost(Condition),
}

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let queue = Queue::default();
    let controller = Arc::new(Controller {
        hub: hub.clone(),
        connections: Connections::new(hub, queue.clone()),
        heartbeats: Heartbeats::new(&hub.client, hub.options.agent_grace_period),
        access: Access::new(&hub.client, &queue),
    });
    let wake = queue.clone();
    hub.clusters.subscribe(move |change| {
        if change.affects(aspects) {
            wake.add(change.key.name.clone(), Priority::Edit);
        }
    });
    let wake = queue.clone();
    hub.namespaces.subscribe(move |change| {
        wake.add_all(names::cluster_of(&change.key.name).map(str::to_owned), Priority::Routine);
    });
    wake_all_on(&hub.taint_policies, hub, &queue);
    wake_all_on(&hub.remedies, hub, &queue);
    if let Some(configurations) = hub.interpreter.configurations() {
        wake_all_on(configurations, hub, &queue);
    }
    outages::subscribe(hub);
    let router = controller.clone();
    hub.works.subscribe(move |change| router.connections.notice(change));
    let router = controller.clone();
    hub.endpoint_reports.subscribe(move |change| router.connections.notice_report(change));
    let router = controller.clone();
    hub.leftovers.subscribe(move |change| router.connections.notice_leftover(change));
    let worker = controller.clone();
    let run = super::run_before_works(hub.clone(), "clusters", 8, queue, move |name, _| {
        worker.clone().reconcile(name)
    });
    async move {
        tokio::join!(run, controller.heartbeats.follow(), controller.access.follow());
    }
}

/// All that a pass reads of a Cluster. Its resource summary changes far more often.
fn aspects(cluster: &Cluster) -> impl PartialEq {
    let metadata = &cluster.metadata;
    (
        (&metadata.uid, metadata.generation, &metadata.finalizers),
        (&metadata.labels, &metadata.annotations),
        cluster.status.as_ref().map(|status| (&status.conditions, &status.remedy_actions)),
    )
}

fn wake_all_on<K: DeserializeOwned + Send + Sync + 'static>(
    store: &Store<K>,
    hub: &Hub,
    queue: &Queue<String>,
) {
    let (clusters, queue) = (hub.clusters.clone(), queue.clone());
    store.subscribe(move |_| {
        queue.add_all(clusters.keys(None).into_iter().map(|key| key.name), Priority::Edit);
    });
}

impl Controller {
    async fn reconcile(self: Arc<Self>, name: String) -> Result<Next, RequestError> {
        let hub = &*self.hub;
        let cluster = hub.clusters.get(&ObjectKey::global(&name));
        let is_served =
            |cluster: &&Cluster| earlier_name(cluster, &hub.clusters.list(None)).is_none();
        let agent = cluster.as_deref().filter(is_served).and_then(AgentUser::of);
        if agent.is_none() {
            self.access.revoke(&name).await?;
        }
        let Some(mut cluster) = cluster else {
            self.connections.forget(&name);
            self.heartbeats.forget(&name);
            return Ok(Next::Idle);
        };
        if !cluster.metadata.is_deleting() {
            if !cluster.metadata.has_finalizer(keys::CLUSTER_FINALIZER) {
                // The write brings the next pass, which sees its result.
                hub.clusters.add_finalizer(&cluster.metadata, keys::CLUSTER_FINALIZER).await?;
                return Ok(Next::Idle);
            }
            let namespace = names::execution_namespace(&name);
            if hub.namespaces.get(&ObjectKey::global(&namespace)).is_none() {
                hub.namespaces.apply(&json!({"metadata": {"name": namespace, "labels": {keys::SYSTEM_LABEL: "true"}}})).await?;
            }
        }

        let mut status = cluster.status.clone().unwrap_or_default();
        let next = match self.contact(&cluster).await? {
            Contact::Kept(next) => next,
            Contact::Lost(readiness) => {
                conditions::set(&mut status.conditions, readiness);
                Next::After(RETRY)
            }
        };
        status.remedy_actions = remedies::actions(&cluster, &hub.remedies.list(None));
        if cluster.status.clone().unwrap_or_default() != status {
            cluster = hub.clusters.set_status(&cluster.metadata, &status).await?;
        }
        if cluster.metadata.is_deleting() {
            return Ok(next);
        }

        let taints = taints::wanted(&cluster, &hub.taint_policies.list(None), Timestamp::now());
        if taints != cluster.spec.taints {
            cluster =
                hub.clusters.merge(&cluster.metadata, json!({"spec": {"taints": taints}})).await?;
        }
        if let Some(agent) = agent {
            self.access.grant(&agent, &hub.interpreter).await?;
        }
        proxy_login::move_to_secret(hub, &cluster).await?;
        Ok(next)
    }

    async fn contact(&self, cluster: &Cluster) -> Result<Contact, RequestError> {
        let name = cluster.metadata.name();
        let not_ready = |reason: &str, message: &str| {
            let now = Timestamp::now();
            Contact::Lost(conditions::new(keys::READY_CONDITION, false, reason, message, now))
        };
        if let Some(first) = earlier_name(cluster, &self.hub.clusters.list(None)) {
            self.connections.forget(name);
            let message = format!("this cluster has already joined as {first}; unjoin {name}");
            return Ok(not_ready("DuplicateCluster", &message));
        }
        if cluster.spec.sync_mode == ClusterSyncMode::Pull {
            self.connections.forget(name);
            return self.heartbeats.check(cluster).await;
        }
        self.heartbeats.forget(name);
        Ok(match self.connections.connect(cluster).await? {
            Connection::Current => Contact::Kept(Next::Idle),
            Connection::Doubtful(left) => Contact::Kept(Next::After(left)),
            Connection::Lost(cause) => not_ready("StatusCollectionFailed", &with_causes(&cause)),
        })
    }
}

/// Admission refuses a second name for one cluster, but two that join at once can both pass. They
/// would fight over every copy, so only the older is served.
fn earlier_name<'a>(cluster: &Cluster, all: &'a [Arc<Cluster>]) -> Option<&'a str> {
    let same = all.iter().filter(|other| other.is_same_cluster_as(cluster));
    let first = same.min_by_key(|one| (&one.metadata.creation_timestamp, &one.metadata.name))?;
    Some(first.metadata.name()).filter(|name| *name != cluster.metadata.name())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_names_for_one_cluster_the_older_is_served() {
        let cluster = |name, id, year| -> Arc<Cluster> {
            let created = format!("{year}-01-01T00:00:00Z");
            let json = json!({"metadata": {"name": name, "creationTimestamp": created}, "spec": {"syncMode": "Push", "id": id}});
            serde_json::from_value(json).unwrap()
        };
        let all = [
            cluster("a", "x", 2021),
            cluster("b", "x", 2020),
            cluster("c", "x", 2020),
            cluster("d", "", 2020),
            cluster("e", "", 2021),
        ];
        let earlier = all.each_ref().map(|one| earlier_name(one, &all));
        assert_eq!(earlier, [Some("b"), None, Some("b"), None, None]);
    }
}

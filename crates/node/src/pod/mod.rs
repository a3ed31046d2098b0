//! Takes each pod through its life: admitted, running, finished, deleted.

mod admission;
mod status;

use std::collections::HashMap;
use std::sync::Arc;

use flotilla_runtime::{Index, Next, ObjectKey, within};
use k8s_openapi::api::core::v1::{Node, Pod, PodStatus};
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;

use crate::agent::{Agent, REQUEST_DEADLINE, now, unless_outdated, write_status};
use crate::{Error, Host, node};
use admission::{Ledger, Refusal};

pub(crate) const BY_NODE: Index<Pod> =
    Index { name: "node", values: |pod| node_name(pod).into_iter().map(str::to_owned).collect() };

/// What the pod workers remember between passes.
#[derive(Default)]
pub(crate) struct Workers {
    /// By node name.
    ledgers: Mutex<HashMap<String, Ledger>>,
    /// The pods that have something on a host, to clean up even if the Pod vanishes.
    residents: Mutex<HashMap<ObjectKey, Resident>>,
}

#[derive(Clone)]
struct Resident {
    uid: String,
    node: String,
}

pub(crate) async fn reconcile(agent: Arc<Agent>, key: ObjectKey) -> Result<Next, Error> {
    let pod = agent.pods.get(&key);
    let resident = agent.workers.residents.lock().get(&key).cloned();
    if let Some(resident) = resident
        && pod.as_deref().map(uid) != Some(&resident.uid)
        && let Some(host) = agent.hosts.get(&resident.node)
    {
        clean_up(&agent, host, &key, &resident.uid).await?;
    }

    let Some(pod) = pod else {
        return Ok(Next::Idle);
    };
    let Some(host) = node_name(&pod).and_then(|name| agent.hosts.get(name)) else {
        return Ok(Next::Idle);
    };
    // Registration queues the node's pods again.
    let Some(node) = agent.node_of(host)? else {
        return Ok(Next::Idle);
    };
    let worker = Worker {
        agent: &agent,
        api: Api::namespaced(agent.client.clone(), &pod.namespace().unwrap_or_default()),
        host,
        key,
        pod: &pod,
    };
    match (is_finished(&pod), pod.metadata.deletion_timestamp.is_some()) {
        (false, false) => worker.run(&node).await,
        (false, true) => worker.stop().await,
        (true, true) => worker.delete().await,
        // Its containers are kept, for their logs, until the Pod goes.
        (true, false) => Ok(Next::Idle),
    }
}

/// One pass over one pod.
struct Worker<'a> {
    agent: &'a Agent,
    api: Api<Pod>,
    host: &'a Host,
    key: ObjectKey,
    pod: &'a Pod,
}

impl Worker<'_> {
    async fn run(&self, node: &Node) -> Result<Next, Error> {
        match self.admission(node) {
            Some(Ok(())) => {}
            Some(Err(refusal)) => {
                self.report(&status::refused(self.pod, &refusal, &now())).await?;
                return Ok(Next::Idle);
            }
            // It has gone or finished since this pass began, and another pass follows.
            None => return Ok(Next::Idle),
        }
        let resident = Resident { uid: uid(self.pod).to_owned(), node: self.host.name.clone() };
        (self.agent.workers.residents.lock()).insert(self.key.clone(), resident);

        self.host.container_manager.prepare_pod(self.pod).await?;
        let state = self.host.runtime.sync_pod(self.pod).await?;
        self.report(&status::observed(self.pod, &state, &now())).await?;
        Ok(state.recheck_after.map_or(Next::Idle, Next::After))
    }

    fn admission(&self, node: &Node) -> Option<Result<(), Refusal>> {
        if has_started(self.pod) {
            return Some(Ok(()));
        }
        // The pods are read under the lock, so that no decision rests on an older view than the last.
        let mut ledgers = self.agent.workers.ledgers.lock();
        let ledger = ledgers.entry(self.host.name.clone()).or_default();
        if ledger.verdict(self.pod).is_none() {
            let pods = self.agent.pods.find(&BY_NODE, &self.host.name);
            ledger.review(pods.iter().map(Arc::as_ref), &node::allocatable(self.host, node));
        }
        ledger.verdict(self.pod)
    }

    /// Reports a final phase before the Pod goes, as Jobs expect. That brings the next pass.
    async fn stop(&self) -> Result<Next, Error> {
        let state = self.host.runtime.stop_pod(self.pod).await?;
        self.report(&status::observed(self.pod, &state, &now())).await?;
        Ok(state.recheck_after.map_or(Next::Idle, Next::After))
    }

    async fn delete(&self) -> Result<Next, Error> {
        clean_up(self.agent, self.host, &self.key, uid(self.pod)).await?;
        // With no grace period left, only finalizers hold it.
        if self.pod.metadata.deletion_grace_period_seconds != Some(0) {
            let parameters = DeleteParams::default()
                .grace_period(0)
                .preconditions(Preconditions { uid: self.pod.uid(), resource_version: None });
            let request = self.api.delete(&self.key.name, &parameters);
            unless_outdated(within(REQUEST_DEADLINE, request).await)?;
        }
        Ok(Next::Idle)
    }

    async fn report(&self, status: &PodStatus) -> Result<(), Error> {
        if self.pod.status.as_ref() != Some(status) {
            write_status(&self.api, self.pod, status).await?;
        }
        Ok(())
    }
}

async fn clean_up(agent: &Agent, host: &Host, key: &ObjectKey, uid: &str) -> Result<(), Error> {
    host.runtime.remove_pod(uid).await?;
    host.container_manager.release_pod(uid).await?;
    agent.workers.residents.lock().remove(key);
    Ok(())
}

fn uid(pod: &Pod) -> &str {
    pod.metadata.uid.as_deref().unwrap_or_default()
}

fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

fn has_started(pod: &Pod) -> bool {
    (pod.status.as_ref()).is_some_and(|status| status.start_time.is_some())
}

fn is_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some(status::SUCCEEDED | status::FAILED))
}

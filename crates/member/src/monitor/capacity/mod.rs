//! Keeps a ClusterCapacity true, at a bounded size and rate.

mod nodes;
#[cfg(test)]
mod tests;
mod workloads;

use std::{collections::HashMap, sync::Arc, time::Duration};

use flotilla_api::{
    Metadata,
    capacity::{CapacityReport, ClusterCapacity},
    cluster::Cluster,
    names,
};
use flotilla_runtime::{Edit, ObjectKey, RequestError, with_causes};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use tokio::time::{sleep, timeout};

pub(super) use self::workloads::Holding;
use super::{
    GATHER, Shared,
    records::{Allowance, Demand, Supply},
};

/// A third of what etcd takes.
const MAX_BYTES: usize = 512 << 10;
/// A larger report is written more rarely. Reservations cover the wait.
const BYTES_PER_SECOND: usize = 10 << 10;
/// The stored object is compared this often even if nothing has changed, since anybody may delete it.
const RECHECK: Duration = Duration::from_secs(10);

/// What a report is made from.
struct Sources {
    nodes: Vec<Arc<Supply>>,
    pods: Vec<Arc<Demand>>,
    quotas: Vec<Arc<Allowance>>,
    works: Vec<Holding>,
}

impl Shared {
    pub(super) async fn publish_capacity(&self) {
        let (hub, inventory) = (&self.hub, &self.inventory);
        let key = ObjectKey::global(&self.name);
        tokio::join!(inventory.synced(), hub.works.synced(), hub.capacities.synced());
        let mut holdings = HashMap::new();
        let all = hub.works.keys(Some(&names::execution_namespace(&self.name)));
        self.changes.works.lock().extend(all);
        loop {
            self.update(&mut holdings).await;
            let stored = hub.capacities.get(&key);
            let sources = Sources {
                nodes: inventory.nodes.list(None),
                pods: inventory.pods.demands(),
                quotas: inventory.quotas.list(None),
                works: holdings.values().copied().collect(),
            };
            let (report, bytes) =
                report(&sources, stored.as_ref().map(|one| &one.report), MAX_BYTES);
            drop(sources);
            loop {
                match self.store_capacity(&report).await {
                    Ok(true) => sleep(Duration::from_secs((bytes / BYTES_PER_SECOND) as u64)).await,
                    Ok(false) => {}
                    Err(error) => {
                        let (cluster, cause) = (&self.name, with_causes(&error));
                        tracing::warn!(cluster, "cannot write the capacity: {cause}");
                        self.changes.capacity.notify_one();
                    }
                }
                if timeout(RECHECK, self.changes.capacity.notified()).await.is_ok() {
                    break;
                }
            }
            sleep(GATHER).await;
        }
    }

    /// Reads only the Works that have changed, since a cluster may have tens of thousands.
    async fn update(&self, holdings: &mut HashMap<String, Holding>) {
        let changed = std::mem::take(&mut *self.changes.works.lock());
        for key in changed {
            match self.hub.works.get(&key).as_deref().and_then(Holding::of) {
                Some(holding) => holdings.insert(key.name, holding),
                None => holdings.remove(&key.name),
            };
            tokio::task::consume_budget().await;
        }
    }

    /// Gives whether there was anything to write.
    async fn store_capacity(&self, report: &CapacityReport) -> Result<bool, RequestError> {
        let (store, key) = (&self.hub.capacities, ObjectKey::global(&self.name));
        let Some(cluster) = self.hub.clusters.get(&key) else {
            return Ok(false);
        };
        // The Cluster owns it, so that it leaves with the cluster.
        let owners = Cluster::owner_ref(&cluster, &()).map(|owner| vec![owner]);
        match store.get(&key) {
            Some(stored)
                if stored.report == *report && stored.metadata.owner_references == owners =>
            {
                return Ok(false);
            }
            Some(stored) => {
                let fields = vec![
                    ("/report", serde_json::to_value(report)?),
                    ("/metadata/ownerReferences", serde_json::to_value(owners)?),
                ];
                store.edit(&key, Edit::Set(stored.metadata.uid(), fields)).await?
            }
            None => {
                let name = Some(self.name.clone());
                let metadata = ObjectMeta { name, owner_references: owners, ..Default::default() };
                // Not a create, which RBAC cannot limit to one agent's name.
                store.apply(&ClusterCapacity { metadata, report: report.clone() }).await?
            }
        };
        Ok(true)
    }
}

/// The most exact report that fits in `max_bytes`, and its size. Detail is given up in order of its
/// worth: where pods are, then the last bits of each free amount, then the tail of each list.
fn report(
    sources: &Sources,
    previous: Option<&CapacityReport>,
    max_bytes: usize,
) -> (CapacityReport, usize) {
    let (workloads, positions) = workloads::presences(&sources.works, &sources.pods, previous);
    let (nodes, load) = nodes::rooms(&sources.nodes, &sources.pods, &positions);
    let omitted_labels = nodes::labels_to_omit(&nodes);
    let mut report = CapacityReport {
        pools: nodes::pools(&nodes, &omitted_labels, nodes::Detail::Exact),
        omitted_labels,
        load,
        quotas: sources.quotas.iter().filter_map(|quota| quota.0.clone()).collect(),
        workloads,
        truncated: false,
    };
    let mut coarser = [64, 6, 4, 2, 1].into_iter().map(nodes::Detail::Bits);
    loop {
        let bytes = size(&report);
        if bytes <= max_bytes {
            return (report, bytes);
        }
        if let Some(detail) = coarser.next() {
            report.pools = nodes::pools(&nodes, &report.omitted_labels, detail);
            for workload in &mut report.workloads {
                workload.requests.clear();
            }
            continue;
        }
        let sizes = [size(&report.pools), size(&report.quotas), size(&report.omitted_labels)];
        let largest = sizes.into_iter().fold(size(&report.workloads), usize::max);
        match sizes.iter().position(|size| *size == largest) {
            _ if largest <= "[]".len() => return (report, bytes),
            Some(0) => shorten(&mut report.pools),
            Some(1) => shorten(&mut report.quotas),
            Some(_) => shorten(&mut report.omitted_labels),
            None => {
                shorten(&mut report.workloads);
                report.truncated = true;
            }
        }
    }
}

fn shorten<T>(list: &mut Vec<T>) {
    list.truncate(list.len() * 3 / 4);
}

fn size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// For each owner of pods, the position of its workload in the report.
type Positions = HashMap<flotilla_api::capacity::WorkloadId, i32>;

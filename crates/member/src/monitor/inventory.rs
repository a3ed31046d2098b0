//! A member's nodes, pods and quotas, and their sums in its Cluster's status.

use std::{collections::HashMap, sync::Arc};

use flotilla_api::{
    cluster::{AllocatableModeling, ClusterStatus, NodeSummary, ResourceModel, ResourceSummary},
    conditions, keys,
};
use flotilla_runtime::{Endpoint, Selection, Store};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ResourceQuota};
use kube::Client;
use lifted::quantity::{Quantity, ResourceList, add_list, format_list};
use serde::de::DeserializeOwned;

use super::{
    Changes,
    records::{Allowance, Demand, PODS, Supply},
};
use crate::Pods;

pub(super) struct Inventory {
    pub(super) nodes: Store<Supply>,
    pub(super) pods: Pods,
    pub(super) quotas: Store<Allowance>,
}

impl Inventory {
    pub(super) fn new(client: &Client, changes: &Arc<Changes>) -> Self {
        let (pods, stale) = (Pods::new(client), changes.clone());
        pods.0.subscribe(move |change| {
            if change.affects(|pod| &pod.demand) {
                stale.notify();
            }
        });
        Self {
            nodes: notifying(Endpoint::of::<Node>(client), changes),
            pods,
            quotas: notifying(Endpoint::of::<ResourceQuota>(client), changes),
        }
    }

    /// Watches until dropped.
    pub(super) async fn follow(&self) {
        tokio::join!(
            self.nodes.follow(Selection::default()),
            self.pods.follow(),
            self.quotas.follow(Selection::default()),
        );
    }

    /// Waits until the first lists of nodes and pods have succeeded or failed.
    pub(super) async fn listed(&self) {
        let _ = tokio::join!(self.nodes.listed(), self.pods.0.listed());
    }

    /// Waits until every list is whole.
    pub(super) async fn synced(&self) {
        tokio::join!(self.nodes.synced(), self.pods.0.synced(), self.quotas.synced());
    }

    /// Does nothing until both lists are whole.
    pub(super) fn describe(
        &self,
        status: &mut ClusterStatus,
        models: &[ResourceModel],
        now: Timestamp,
    ) {
        if !self.nodes.is_synced() || !self.pods.0.is_synced() {
            return;
        }
        let nodes = self.nodes.list(None);
        let count = |test: fn(&Supply) -> bool| {
            i32::try_from(nodes.iter().filter(|node| test(node)).count())
                .ok()
                .filter(|count| *count > 0)
        };
        status.node_summary =
            Some(NodeSummary { total_num: count(|_| true), ready_num: count(|node| node.ready) });
        status.resource_summary = Some(summarize(&nodes, &self.pods.demands(), models));
        if count(|node| node.simulated).is_some() {
            let message = "Pods on some nodes are simulated: no container runs.";
            let condition =
                conditions::new(keys::SIMULATED_CONDITION, true, "SimulatedNodes", message, now);
            conditions::set(&mut status.conditions, condition);
        } else {
            status.conditions.retain(|condition| condition.type_ != keys::SIMULATED_CONDITION);
        }
    }
}

fn notifying<K>(endpoint: Endpoint, changes: &Arc<Changes>) -> Store<K>
where
    K: DeserializeOwned + PartialEq + Send + Sync + 'static,
{
    let (store, changes) = (Store::new(endpoint, Vec::new()), changes.clone());
    store.subscribe(move |change| {
        if change.old != change.new {
            changes.notify();
        }
    });
    store
}

fn summarize(
    nodes: &[Arc<Supply>],
    pods: &[Arc<Demand>],
    models: &[ResourceModel],
) -> ResourceSummary {
    let (mut allocatable, mut allocated, mut allocating) = Default::default();
    let mut used: HashMap<&str, ResourceList> = HashMap::new();
    for pod in pods {
        if let Some(node) = &pod.node {
            add_list(&mut allocated, &pod.requests);
            add_list(used.entry(node).or_default(), &pod.requests);
        } else {
            add_list(&mut allocating, &pod.requests);
        }
    }
    let mut modelings: Vec<_> =
        models.iter().map(|model| AllocatableModeling { grade: model.grade, count: 0 }).collect();
    for node in nodes {
        add_list(&mut allocatable, &node.allocatable);
        let amount = |list: Option<&ResourceList>, name: &str| {
            list.and_then(|list| list.get(name)).copied().unwrap_or_default()
        };
        let free = |name: &str| {
            amount(Some(&node.allocatable), name) - amount(used.get(node.name.as_str()), name)
        };
        // A node has the highest grade whose every minimum its free resources reach.
        let reaches = |model: &ResourceModel| {
            model.ranges.iter().all(|range| {
                Quantity::try_from(&range.min).is_ok_and(|min| free(&range.name) >= min)
            })
        };
        let grades = models.iter().zip(&mut modelings).filter(|(model, _)| reaches(model));
        if free(PODS).is_positive()
            && let Some((_, modeling)) = grades.max_by_key(|(model, _)| model.grade)
        {
            modeling.count += 1;
        }
    }
    ResourceSummary {
        allocatable: format_list(&allocatable),
        allocating: format_list(&allocating),
        allocated: format_list(&allocated),
        allocatable_modelings: modelings,
    }
}

#[cfg(test)]
mod tests {
    use flotilla_api::cluster::default_resource_models;
    use serde_json::{Value, json};

    use super::*;

    fn decode<T: DeserializeOwned>(object: Value) -> Arc<T> {
        Arc::new(serde_json::from_value(object).unwrap())
    }

    #[test]
    fn pods_count_against_their_node_or_as_waiting() {
        let allocatable = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
        let nodes = ["a", "b"].map(|name| {
            decode(json!({"metadata": {"name": name}, "status": {"allocatable": allocatable}}))
        });
        let containers =
            json!([{"name": "c", "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}}]);
        let pods = [json!("a"), Value::Null]
            .map(|node| decode(json!({"spec": {"nodeName": node, "containers": containers}})));

        let summary = summarize(&nodes, &pods, &default_resource_models());
        assert_eq!(
            json!(summary.allocatable),
            json!({"cpu": "32", "memory": "128Gi", "pods": "220"})
        );
        assert_eq!(json!(summary.allocated), json!({"cpu": "100m", "memory": "64Mi", "pods": "1"}));
        assert_eq!(summary.allocating, summary.allocated);
        let counts: Vec<_> =
            summary.allocatable_modelings.iter().map(|modeling| modeling.count).collect();
        assert_eq!(counts, [0, 0, 0, 1, 1, 0, 0, 0, 0], "64Mi short of 64Gi is a grade lower");
    }
}

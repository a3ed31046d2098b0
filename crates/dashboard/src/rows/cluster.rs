use std::collections::BTreeMap;

use flotilla_api::{
    Metadata,
    cluster::{Cluster, ClusterSyncMode},
    conditions, keys,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use lifted::quantity::scheduling_units;
use serde::{Deserialize, Serialize};

/// A cluster's health and capacity.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(from = "Cluster", rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "any of them can hold with any other")]
pub(crate) struct ClusterRow {
    name: String,
    /// `None` until it has been probed.
    ready: Option<bool>,
    /// Why it is not ready.
    problem: Option<String>,
    leaving: bool,
    draining: bool,
    cordoned: bool,
    /// How many copies the deletion brake keeps on it while it is leaving.
    held_removals: Option<String>,
    mode: ClusterSyncMode,
    version: Option<String>,
    simulated: bool,
    ready_nodes: i32,
    nodes: i32,
    /// Those that `draining` and `cordoned` do not stand for.
    taints: Vec<TaintRow>,
    /// In millicores.
    cpu: Usage,
    /// In bytes.
    memory: Usage,
    pods: Usage,
}

#[derive(PartialEq, Serialize)]
struct TaintRow {
    /// Its key, and its value if it has one.
    name: String,
    effect: String,
}

#[derive(PartialEq, Serialize)]
struct Usage {
    requested: i64,
    allocatable: i64,
}

impl From<Cluster> for ClusterRow {
    fn from(cluster: Cluster) -> Self {
        let ready = cluster.readiness().map(conditions::holds);
        let problem =
            cluster.readiness().filter(|_| cluster.is_down()).map(|it| it.message.clone());
        let (metadata, status) = (cluster.metadata, cluster.status.unwrap_or_default());
        let nodes = status.node_summary.unwrap_or_default();
        let summary = status.resource_summary.unwrap_or_default();
        let usage = |resource: &str| {
            let amount = |list: &BTreeMap<String, Quantity>| {
                let amount = list.get(resource).and_then(|amount| amount.0.parse().ok());
                amount.map_or(0, |amount| scheduling_units(resource, amount))
            };
            Usage {
                requested: amount(&summary.allocated),
                allocatable: amount(&summary.allocatable),
            }
        };
        let taints = &cluster.spec.taints;
        let is_tainted = |key| taints.iter().any(|taint| taint.key == key);
        Self {
            name: metadata.name().to_owned(),
            ready,
            problem,
            leaving: metadata.is_deleting(),
            draining: is_tainted(keys::DRAIN_TAINT),
            cordoned: is_tainted(keys::UNSCHEDULABLE_TAINT),
            held_removals: metadata.annotation(keys::HELD_REMOVALS_ANNOTATION).map(str::to_owned),
            mode: cluster.spec.sync_mode,
            version: status.kubernetes_version,
            simulated: conditions::find(&status.conditions, keys::SIMULATED_CONDITION).is_some(),
            ready_nodes: nodes.ready_num.unwrap_or_default(),
            nodes: nodes.total_num.unwrap_or_default(),
            taints: (taints.iter())
                .filter(|it| ![keys::DRAIN_TAINT, keys::UNSCHEDULABLE_TAINT].contains(&&*it.key))
                .map(|it| TaintRow {
                    name: match it.value.as_deref() {
                        None | Some("") => it.key.clone(),
                        Some(value) => format!("{}={value}", it.key),
                    },
                    effect: it.effect.clone(),
                })
                .collect(),
            cpu: usage("cpu"),
            memory: usage("memory"),
            pods: usage("pods"),
        }
    }
}

//! Reading capacity from a cluster's report, or failing that from its summary.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{
    capacity::{CapacityReport, NodePool, NodeShape},
    cluster::{Cluster, ResourceModel, ResourceSummary},
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use lifted::{
    quantity::{Quantity, scheduling_units},
    taints,
};

use super::{Amounts, Capacity, Pool, Shape, amounts::unsigned, node_filter::Traits};

/// The kubelet's default limit, assumed for the nodes of a resource model.
const PODS_PER_NODE: u64 = 110;

impl Capacity {
    /// Pools and shapes keep the positions that they have in `report`.
    pub(crate) fn from_report(report: &CapacityReport) -> Self {
        let shape = |shape: &NodeShape| Shape {
            count: unsigned(shape.count),
            free: shape.free.iter().map(|(name, free)| (name.as_str(), unsigned(*free))).collect(),
        };
        let pool = |pool: &NodePool| Pool {
            traits: Some(Arc::new(Traits {
                labels: pool.labels.clone(),
                taints: pool.taints.clone(),
                omitted: report.omitted_labels.clone(),
            })),
            is_tainted: taints::first_blocking(&pool.taints, &[]).is_some(),
            shapes: pool.shapes.iter().map(shape).collect(),
        };
        let mut quotas = BTreeMap::<_, Vec<_>>::new();
        for quota in &report.quotas {
            quotas.entry(quota.namespace.clone()).or_default().push(quota.clone());
        }
        let load = report.load;
        Self {
            pools: report.pools.iter().map(pool).collect(),
            summary_pods: None,
            quotas,
            allocatable: [load.allocatable_cpu, load.allocatable_memory].map(unsigned),
            requested: [load.requested_cpu, load.requested_memory].map(unsigned),
        }
    }

    /// Each graded node is as small as its grade allows. Without grades, the cluster is one node.
    pub(crate) fn from_summary(cluster: &Cluster) -> Self {
        let Some(summary) = cluster.status.as_ref().and_then(|s| s.resource_summary.as_ref())
        else {
            return Self::default();
        };
        let names = summary.allocatable.keys();
        let free: Amounts = names.map(|name| (name.as_str(), remainder(summary, name))).collect();
        let total = |name: &str| amount(&summary.allocatable, name).map_or(0, |a| units(name, a));
        let models = &cluster.spec.resource_models;
        let shapes = if models.is_empty() || summary.allocatable_modelings.is_empty() {
            vec![Shape { count: 1, free: free.clone() }]
        } else {
            graded_nodes(models, summary)
        };
        Self {
            pools: vec![Pool { traits: None, is_tainted: false, shapes }],
            summary_pods: Some(free.pods),
            quotas: BTreeMap::new(),
            allocatable: ["cpu", "memory"].map(total),
            requested: ["cpu", "memory"].map(|name| total(name).saturating_sub(free.get(name))),
        }
    }
}

fn graded_nodes(models: &[ResourceModel], summary: &ResourceSummary) -> Vec<Shape> {
    (summary.allocatable_modelings.iter())
        .filter(|nodes| nodes.count > 0)
        .filter_map(|nodes| {
            let model = models.iter().find(|model| model.grade == nodes.grade)?;
            let sizes = model.ranges.iter().filter_map(|range| {
                Some((&*range.name, units(&range.name, Quantity::try_from(&range.min).ok()?)))
            });
            let free = sizes.chain([("pods", PODS_PER_NODE)]).collect();
            Some(Shape { count: unsigned(nodes.count), free })
        })
        .collect()
}

/// What is left of a resource. Nothing is, if the summary cannot be read.
fn remainder(summary: &ResourceSummary, resource: &str) -> u64 {
    let lists = [&summary.allocatable, &summary.allocated, &summary.allocating];
    match lists.map(|list| amount(list, resource)) {
        [Some(total), Some(used), Some(wanted)] => units(resource, total - used - wanted),
        _ => 0,
    }
}

fn amount(list: &BTreeMap<String, ApiQuantity>, resource: &str) -> Option<Quantity> {
    list.get(resource).map_or(Some(Quantity::default()), |amount| amount.try_into().ok())
}

fn units(resource: &str, amount: Quantity) -> u64 {
    unsigned(scheduling_units(resource, amount))
}

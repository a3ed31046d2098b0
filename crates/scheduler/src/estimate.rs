//! How many more replicas a cluster can take, judged by its resource summary.

use std::collections::BTreeMap;

use flotilla_api::cluster::{Cluster, ResourceModel, ResourceSummary};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use lifted::quantity::Quantity;

use crate::Context;

/// The kubelet's default limit, assumed for the nodes of a resource model.
const PODS_PER_NODE: u64 = 110;

/// One binding's demand, parsed once for all clusters.
#[derive(Debug)]
pub(crate) enum Estimator<'a> {
    /// There are no replicas, or their requests cannot be read.
    NoRoom,
    /// Replicas state no requirements, so only pod slots count.
    PodSlots,
    /// What one replica requests of each resource, in [`units`], none being zero.
    Requests(Vec<(&'a str, u64)>),
}

impl<'a> Estimator<'a> {
    pub(crate) fn new(context: &Context<'a>) -> Self {
        if context.replicas() == 0 {
            return Self::NoRoom;
        }
        let Some(requirements) = &context.spec().replica_requirements else {
            return Self::PodSlots;
        };
        let mut requests = Vec::new();
        for (resource, amount) in &requirements.resource_request {
            match Quantity::try_from(amount).map(|amount| units(resource, amount)) {
                Ok(0) => {}
                Ok(amount) => requests.push((resource.as_str(), amount)),
                Err(_) => return Self::NoRoom,
            }
        }
        Self::Requests(requests)
    }

    pub(crate) fn free(&self, cluster: &Cluster) -> u32 {
        let status = cluster.status.as_ref();
        let Some(summary) = status.and_then(|status| status.resource_summary.as_ref()) else {
            return 0;
        };
        let models = &cluster.spec.resource_models;
        let fitting = match self {
            Self::NoRoom => return 0,
            Self::PodSlots => u64::MAX,
            Self::Requests(requests)
                if models.is_empty() || summary.allocatable_modelings.is_empty() =>
            {
                fit(requests, |resource| remainder(summary, resource))
            }
            Self::Requests(requests) => fit_on_graded_nodes(requests, models, summary),
        };
        let free = fitting.min(remainder(summary, "pods").unwrap_or_default());
        free.try_into().unwrap_or(u32::MAX)
    }
}

/// How many times `requests` go into a supply. An unknown supply holds nothing.
fn fit(requests: &[(&str, u64)], supply: impl Fn(&str) -> Option<u64>) -> u64 {
    (requests.iter())
        .map(|(resource, request)| supply(resource).map_or(0, |supply| supply / request))
        .fold(u64::MAX, u64::min)
}

/// Takes each node to be as small as its grade allows.
fn fit_on_graded_nodes(
    requests: &[(&str, u64)],
    models: &[ResourceModel],
    summary: &ResourceSummary,
) -> u64 {
    (summary.allocatable_modelings.iter())
        .filter_map(|nodes| {
            let count = u64::try_from(nodes.count).ok().filter(|&count| count > 0)?;
            let model = models.iter().find(|model| model.grade == nodes.grade)?;
            let per_node = fit(requests, |resource| {
                let range = model.ranges.iter().find(|range| range.name == resource)?;
                Some(units(resource, Quantity::try_from(&range.min).ok()?))
            });
            Some(count * per_node.min(PODS_PER_NODE))
        })
        .fold(0, u64::saturating_add)
}

/// What is left of a resource, unless the summary cannot be read.
fn remainder(summary: &ResourceSummary, resource: &str) -> Option<u64> {
    let amount = |list: &BTreeMap<String, ApiQuantity>| match list.get(resource) {
        Some(amount) => Quantity::try_from(amount).ok(),
        None => Some(Quantity::default()),
    };
    let used = amount(&summary.allocated)? + amount(&summary.allocating)?;
    Some(units(resource, amount(&summary.allocatable)? - used))
}

/// Thousandths of CPU or whole units of anything else, rounded up, and 0 if negative.
fn units(resource: &str, amount: Quantity) -> u64 {
    let units = match resource {
        "cpu" => amount.milli_value(),
        _ => amount.value(),
    };
    units.try_into().unwrap_or_default()
}

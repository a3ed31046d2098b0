//! What a pod asks of its node.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;

use crate::quantity::{ListError, Quantity, ResourceList, add_list, max_list, parse_list};
use crate::resources::is_huge_page;

/// The resources that a node must set aside for the pod.
///
/// That is the most its containers request at any one time, or the pod-level request where there
/// is one, plus the overhead. The spec is taken as it is: a limit does not stand in for a missing
/// request, as it does once the API server has defaulted a Pod.
///
/// Upstream: `resource.PodRequests`, with default options.
pub fn requests(pod: &PodSpec) -> Result<ResourceList, ListError> {
    let mut total = effective(pod, |resources| resources.requests.as_ref())?;
    add_list(&mut total, &overhead(pod)?);
    Ok(total)
}

/// What a container without a CPU request counts as when nodes are scored, in thousandths.
pub const NOMINAL_CPU: i64 = 100;
/// What one without a memory request counts as, in bytes.
pub const NOMINAL_MEMORY: i64 = 200 << 20;

/// The pod's [`requests`] for scoring, where no container is free of charge unless it says so.
///
/// Upstream: `resource.PodRequests`, with the scheduler's `NonMissingContainerRequests`.
pub fn scoring_requests(pod: &PodSpec) -> Result<ResourceList, ListError> {
    let mut pod = pod.clone();
    for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
        let stated = container.resources.get_or_insert_default().requests.get_or_insert_default();
        stated.entry("cpu".to_owned()).or_insert_with(|| Quantity::from_milli(NOMINAL_CPU).into());
        stated.entry("memory".to_owned()).or_insert_with(|| Quantity::from(NOMINAL_MEMORY).into());
    }
    requests(&pod)
}

/// The pod's limits, combined like its [`requests`].
///
/// Overhead is added only to a resource that has a limit, since the others are unlimited.
///
/// Upstream: `resource.PodLimits`, with default options.
pub fn limits(pod: &PodSpec) -> Result<ResourceList, ListError> {
    let mut total = effective(pod, |resources| resources.limits.as_ref())?;
    let mut overhead = overhead(pod)?;
    overhead.retain(|name, _| total.get(name).is_some_and(|limit| !limit.is_zero()));
    add_list(&mut total, &overhead);
    Ok(total)
}

/// Whether an init container keeps running beside the containers that start after it.
///
/// Upstream: `pod.IsRestartableInitContainer`.
pub fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

fn overhead(pod: &PodSpec) -> Result<ResourceList, ListError> {
    parse_list(pod.overhead.iter().flatten())
}

fn effective(
    pod: &PodSpec,
    side: fn(&ResourceRequirements) -> Option<&BTreeMap<String, ApiQuantity>>,
) -> Result<ResourceList, ListError> {
    let amounts = |resources: Option<&ResourceRequirements>| {
        parse_list(resources.and_then(side).into_iter().flatten())
    };

    let (mut running, mut peak) = (ResourceList::new(), ResourceList::new());
    for container in pod.init_containers.iter().flatten() {
        let mut stage = amounts(container.resources.as_ref())?;
        add_list(&mut stage, &running);
        max_list(&mut peak, &stage);
        if is_sidecar(container) {
            running = stage;
        }
    }
    for container in &pod.containers {
        add_list(&mut running, &amounts(container.resources.as_ref())?);
    }
    max_list(&mut peak, &running);

    let pod_level = amounts(pod.resources.as_ref())?;
    peak.extend(
        pod_level
            .into_iter()
            .filter(|(name, _)| matches!(name.as_str(), "cpu" | "memory") || is_huge_page(name)),
    );
    Ok(peak)
}

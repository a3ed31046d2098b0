//! All that is kept of a member's Nodes, Pods and ResourceQuotas.

use std::collections::BTreeMap;

use flotilla_api::{
    Metadata,
    capacity::{NODE_NAME_KEY, QuotaRemainder, WorkloadId},
    keys,
};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Node, Pod, ResourceQuota, ScopedResourceSelectorRequirement, Taint},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use lifted::{
    quantity::{Quantity, ResourceList, parse_list, scheduling_units},
    taints::{NO_EXECUTE, NO_SCHEDULE},
};
use serde::Deserialize;

pub(super) const PODS: &str = "pods";
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// A Node.
#[derive(Deserialize, PartialEq)]
#[serde(from = "Node")]
pub(super) struct Supply {
    pub(super) name: String,
    pub(super) ready: bool,
    pub(super) simulated: bool,
    pub(super) allocatable: ResourceList,
    /// Its name is among them.
    pub(super) labels: BTreeMap<String, String>,
    /// Those that keep pods away.
    pub(super) taints: Vec<Taint>,
}

/// An unfinished Pod.
#[derive(Deserialize, PartialEq)]
#[serde(from = "Pod")]
pub(crate) struct Demand {
    pub(super) node: Option<String>,
    pub(super) requests: ResourceList,
    /// Its CPU and memory when scoring.
    pub(super) nominal: [i64; 2],
    pub(crate) owner: WorkloadId,
    pub(super) terminating: bool,
    pub(super) unschedulable_since: Option<Timestamp>,
}

/// A ResourceQuota, unless it limits no pod.
#[derive(Deserialize, PartialEq)]
#[serde(from = "ResourceQuota")]
pub(super) struct Allowance(pub(super) Option<QuotaRemainder>);

impl From<Node> for Supply {
    fn from(node: Node) -> Self {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let mut taints = spec.taints.unwrap_or_default();
        taints.retain(|taint| matches!(taint.effect.as_str(), NO_SCHEDULE | NO_EXECUTE));
        if spec.unschedulable == Some(true) && taints.iter().all(|one| one.key != CORDON_TAINT) {
            let (key, effect) = (CORDON_TAINT.to_owned(), NO_SCHEDULE.to_owned());
            taints.push(Taint { key, effect, ..Taint::default() });
        }
        for taint in &mut taints {
            taint.time_added = None;
        }
        let name = node.metadata.name().to_owned();
        let simulated = node.metadata.label(keys::SIMULATED_LABEL) == Some("true");
        let mut labels = node.metadata.labels.unwrap_or_default();
        labels.insert(NODE_NAME_KEY.to_owned(), name.clone());
        let mut conditions = status.conditions.iter().flatten();
        Self {
            name,
            ready: conditions.any(|one| one.type_ == "Ready" && one.status == "True"),
            simulated,
            allocatable: parse_list(status.allocatable.iter().flatten()).unwrap_or_default(),
            labels,
            taints,
        }
    }
}

impl From<Pod> for Demand {
    fn from(pod: Pod) -> Self {
        let spec = pod.spec.unwrap_or_default();
        let mut requests = lifted::pods::requests(&spec).unwrap_or_default();
        requests.retain(|_, amount| amount.is_positive());
        requests.insert(PODS.to_owned(), Quantity::from(1));
        let scored = lifted::pods::scoring_requests(&spec).unwrap_or_default();
        let conditions = pod.status.and_then(|status| status.conditions).unwrap_or_default();
        let refusal = conditions.into_iter().find(|one| {
            one.type_ == "PodScheduled" && one.reason.as_deref() == Some("Unschedulable")
        });
        Self {
            requests,
            nominal: ["cpu", "memory"].map(|name| units(&scored, name)),
            owner: owner(&pod.metadata),
            terminating: pod.metadata.is_deleting(),
            unschedulable_since: refusal
                .filter(|_| spec.node_name.is_none())
                .and_then(|one| Some(one.last_transition_time?.0)),
            node: spec.node_name,
        }
    }
}

/// The workload that a pod belongs to. A Deployment names each ReplicaSet after itself and the hash
/// that it puts on the pods, which spares a watch on ReplicaSets.
fn owner(pod: &ObjectMeta) -> WorkloadId {
    let namespace = pod.namespace.as_deref().unwrap_or_default();
    let mut owners = pod.owner_references.iter().flatten();
    let Some(owner) = owners.find(|owner| owner.controller == Some(true)) else {
        return WorkloadId::new("v1", "Pod", namespace, pod.name());
    };
    let deployment = (pod.label("pod-template-hash").filter(|_| owner.kind == "ReplicaSet"))
        .and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    match deployment {
        Some(name) => WorkloadId::new(&owner.api_version, "Deployment", namespace, name),
        None => WorkloadId::new(&owner.api_version, &owner.kind, namespace, &owner.name),
    }
}

impl From<ResourceQuota> for Allowance {
    fn from(quota: ResourceQuota) -> Self {
        let (spec, status) = (quota.spec.unwrap_or_default(), quota.status.unwrap_or_default());
        let plain =
            spec.scopes.into_iter().flatten().map(|scope_name| ScopedResourceSelectorRequirement {
                scope_name,
                operator: "Exists".into(),
                values: None,
            });
        let selected = spec.scope_selector.and_then(|selector| selector.match_expressions);
        let mut remainder = QuotaRemainder {
            namespace: quota.metadata.namespace.unwrap_or_default(),
            scopes: plain.chain(selected.into_iter().flatten()).collect(),
            ..QuotaRemainder::default()
        };
        let used = parse_list(status.used.iter().flatten()).unwrap_or_default();
        for (name, hard) in parse_list(spec.hard.iter().flatten()).unwrap_or_default() {
            let (side, resource) = match name.split_once('.') {
                Some(("limits", resource)) => (&mut remainder.limits, resource),
                Some(("requests", resource)) if resource != "storage" => {
                    (&mut remainder.requests, resource)
                }
                None if name == "count/pods" => (&mut remainder.requests, PODS),
                None if is_pod_resource(&name) => (&mut remainder.requests, name.as_str()),
                _ => continue,
            };
            let left =
                scheduling_units(resource, hard - used.get(&name).copied().unwrap_or_default());
            let least = side.entry(resource.to_owned()).or_insert(left);
            *least = left.min(*least);
        }
        Self((!remainder.requests.is_empty() || !remainder.limits.is_empty()).then_some(remainder))
    }
}

/// What a quota may name without `requests.` before it.
fn is_pod_resource(name: &str) -> bool {
    matches!(name, PODS | "cpu" | "memory" | "ephemeral-storage") || name.starts_with("hugepages-")
}

/// One entry in [`scheduling_units`], or 0.
pub(super) fn units(list: &ResourceList, resource: &str) -> i64 {
    list.get(resource).map_or(0, |amount| scheduling_units(resource, *amount))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pod_counts_as_its_peak_when_fitting_and_is_never_free_when_scoring() {
        let asking = |cpu: &str| json!({"name": "c", "resources": {"requests": {"cpu": cpu}}});
        let mut sidecar = asking("1");
        sidecar["restartPolicy"] = "Always".into();
        let pod: Demand = from_value(json!({"spec": {"overhead": {"cpu": "10m"},
            "initContainers": [sidecar, asking("3")], "containers": [asking("1")]}}))
        .unwrap();
        assert_eq!((units(&pod.requests, "cpu"), units(&pod.requests, "memory")), (4010, 0));

        let pod: Demand =
            from_value(json!({"spec": {"containers": [{"name": "silent"}, asking("0")]}})).unwrap();
        assert_eq!((units(&pod.requests, "cpu"), pod.nominal), (0, [100, 400 << 20]));
    }

    #[test]
    fn a_deployments_pod_is_traced_through_its_replica_set() {
        let owned_by = |kind: &str, name: &str| {
            let reference =
                json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true});
            owner(&from_value(json!({"namespace": "n", "labels": {"pod-template-hash": "7d"}, "ownerReferences": [reference]})).unwrap())
        };
        let id = |kind, name| WorkloadId::new("apps/v1", kind, "n", name);
        assert_eq!(owned_by("ReplicaSet", "web-7d"), id("Deployment", "web"));
        assert_eq!(owned_by("ReplicaSet", "bare"), id("ReplicaSet", "bare"));
        assert_eq!(owned_by("StatefulSet", "db-7d"), id("StatefulSet", "db-7d"));
    }

    #[test]
    fn a_quota_keeps_only_what_limits_pods() {
        let read = |hard| {
            let used = json!({"cpu": "500m", "count/pods": "2"});
            let quota = json!({"metadata": {"namespace": "n"}, "spec": {"hard": hard}, "status": {"used": used}});
            json!(from_value::<Allowance>(quota).unwrap().0)
        };
        assert_eq!(read(json!({"requests.storage": "1Gi", "services": "1"})), json!(null));
        assert_eq!(
            read(
                json!({"cpu": "2", "requests.cpu": "4", "count/pods": "5", "limits.memory": "1Ki", "requests.nvidia.com/gpu": "1"})
            ),
            json!({"namespace": "n", "limits": {"memory": 1024},
                "requests": {"cpu": 1500, "pods": 3, "nvidia.com/gpu": 1}})
        );
    }
}

//! Kinds with `spec.replicas` and a pod template.

use flotilla_api::work::{NodeClaim, ReplicaRequirements};
use k8s_openapi::api::core::v1::PodSpec;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Workload};

pub(crate) fn read(template: &Value) -> Result<Workload, Error> {
    let pod: PodSpec = field(template, "/spec/template/spec")?.unwrap_or_default();
    Ok(Workload {
        replicas: field(template, "/spec/replicas")?.unwrap_or(1),
        limits: lifted::quantity::format_list(
            &lifted::pods::limits(&pod).map_err(Error::Requests)?,
        ),
        requirements: requirements(pod)?,
        components: Vec::new(),
    })
}

/// Whether the copy's controller has seen its spec, and every replica is current and available.
pub(crate) fn is_rolled_out(copy: &Value) -> bool {
    let count = |field: &str| copy["status"][field].as_i64().unwrap_or_default();
    let wanted = copy["spec"]["replicas"].as_i64().unwrap_or(1);
    // A ReplicaSet has one template for life, and so no count of updated replicas.
    let updated = count(if copy["kind"] == "ReplicaSet" { "replicas" } else { "updatedReplicas" });
    copy["metadata"]["generation"] == count("observedGeneration")
        && updated >= wanted
        && count("availableReplicas") >= updated
}

fn requirements(pod: PodSpec) -> Result<Option<ReplicaRequirements>, Error> {
    let requests = lifted::pods::requests(&with_implied_requests(&pod)).map_err(Error::Requests)?;
    let claim = NodeClaim {
        hard_node_affinity: pod
            .affinity
            .and_then(|affinity| affinity.node_affinity)
            .and_then(|nodes| nodes.required_during_scheduling_ignored_during_execution),
        node_selector: pod.node_selector.unwrap_or_default(),
        tolerations: pod.tolerations.unwrap_or_default(),
    };
    let requirements = ReplicaRequirements {
        node_claim: (claim != NodeClaim::default()).then_some(claim),
        resource_request: lifted::quantity::format_list(&requests),
        priority_class_name: pod.priority_class_name.filter(|name| !name.is_empty()),
        ..Default::default()
    };
    Ok((requirements != ReplicaRequirements::default()).then_some(requirements))
}

/// A limit stands in for a missing request. Kubernetes fills that in on Pods, but not on templates.
fn with_implied_requests(pod: &PodSpec) -> PodSpec {
    let mut pod = pod.clone();
    let containers = pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten());
    for resources in containers.filter_map(|container| container.resources.as_mut()) {
        let requests = resources.requests.get_or_insert_default();
        for (name, limit) in resources.limits.iter().flatten() {
            requests.entry(name.clone()).or_insert_with(|| limit.clone());
        }
    }
    pod
}

pub(crate) fn field<T: DeserializeOwned>(
    object: &Value,
    path: &'static str,
) -> Result<Option<T>, Error> {
    let value = object.pointer(path).filter(|value| !value.is_null());
    value
        .map(T::deserialize)
        .transpose()
        .map_err(|cause| Error::Field { path, cause: cause.to_string() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_pod(pod: &Value) -> Value {
        json!({"spec": {"replicas": 3, "template": {"spec": pod}}})
    }

    #[test]
    fn a_pod_that_asks_for_nothing_has_no_requirements() {
        let template = with_pod(&json!({"containers": [{"name": "a", "resources": {}}]}));
        assert_eq!(read(&template).unwrap(), Workload { replicas: 3, ..Default::default() });
    }

    #[test]
    fn requests_are_summed_and_limits_stand_in_for_missing_ones() {
        let template = with_pod(&json!({"nodeSelector": {"disk": "ssd"}, "containers": [
            {"name": "a", "resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": "4"}}},
            {"name": "b", "resources": {"limits": {"cpu": "1", "memory": "64Mi"}}},
        ]}));
        assert_eq!(
            serde_json::to_value(read(&template).unwrap().requirements).unwrap(),
            json!({
                "nodeClaim": {"nodeSelector": {"disk": "ssd"}},
                "resourceRequest": {"cpu": "1100m", "memory": "64Mi"},
            })
        );
    }

    #[test]
    fn a_mistyped_field_is_named() {
        let error = read(&json!({"spec": {"replicas": "many"}})).unwrap_err();
        assert!(error.to_string().starts_with("cannot read /spec/replicas"), "{error}");
    }

    #[test]
    fn a_copy_is_rolled_out_only_at_its_current_generation() {
        let copy = |generation: i64, available: i32| {
            json!({"metadata": {"generation": generation}, "spec": {"replicas": 2}, "status":
                {"observedGeneration": 4, "updatedReplicas": 2, "availableReplicas": available}})
        };
        assert!(is_rolled_out(&copy(4, 2)));
        assert!(!is_rolled_out(&copy(5, 2)));
        assert!(!is_rolled_out(&copy(4, 1)));
    }
}

//! Objects to apply, and where to read them back.

use serde_json::{Value, json};

pub const BINDINGS: &str = "work.karmada.io/v1alpha2/resourcebindings";
pub const CLUSTERS: &str = "cluster.karmada.io/v1alpha1/clusters";
pub const CONFIG_MAPS: &str = "v1/configmaps";
pub const DEFINITIONS: &str = "apiextensions.k8s.io/v1/customresourcedefinitions";
pub const DEPLOYMENTS: &str = "apps/v1/deployments";
pub const INGRESSES: &str = "networking.k8s.io/v1/ingresses";
pub const JOBS: &str = "batch/v1/jobs";
pub const ROLLOUTS: &str = "flotilla.dev/v1alpha1/stagedrollouts";
pub const SECRETS: &str = "v1/secrets";
pub const SERVICES: &str = "v1/services";
pub const STATEFUL_SETS: &str = "apps/v1/statefulsets";

/// `object` after a JSON merge patch.
#[expect(clippy::needless_pass_by_value, reason = "callers write the patch in place")]
pub fn with(object: &Value, patch: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &patch);
    object
}

pub fn deployment(name: &str, replicas: i32) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}},
    }})
}

/// `deployment` with its container changed by a merge patch.
pub fn with_container(deployment: &Value, patch: Value) -> Value {
    let mut deployment = deployment.clone();
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    *container = with(container, patch);
    deployment
}

pub fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
}

/// A policy for every object of the same kinds as `examples`.
pub fn policy(name: &str, examples: &[&Value], placement: Value) -> Value {
    let selectors: Vec<Value> = examples
        .iter()
        .map(|object| json!({"apiVersion": object["apiVersion"], "kind": object["kind"]}))
        .collect();
    let mut policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"name": name}, "spec": {"resourceSelectors": selectors}});
    policy["spec"]["placement"] = placement;
    policy
}

/// A policy for the Deployment of its own name.
pub fn policy_for(name: &str, placement: Value) -> Value {
    let mut policy = policy(name, &[&deployment(name, 0)], placement);
    policy["spec"]["resourceSelectors"][0]["name"] = name.into();
    policy
}

/// A whole copy on each of these clusters, or on all if none is named.
pub fn on(clusters: &[&str]) -> Value {
    json!({"clusterAffinity": {"clusterNames": clusters}})
}

/// Replicas divided by free capacity.
pub fn divided_on(clusters: &[&str]) -> Value {
    let strategy = json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted",
        "weightPreference": {"dynamicWeight": "AvailableReplicas"}});
    with(&on(clusters), json!({"replicaScheduling": strategy}))
}

/// Replicas divided equally.
pub fn evenly_on(clusters: &[&str]) -> Value {
    with(&divided_on(clusters), json!({"replicaScheduling": {"weightPreference": null}}))
}

/// A ClusterPropagationPolicy that sends one object to every cluster.
pub fn cluster_policy(name: &str, object: &Value) -> Value {
    let mut policy =
        with(&policy(name, &[object], on(&[])), json!({"kind": "ClusterPropagationPolicy"}));
    policy["spec"]["resourceSelectors"][0]["name"] = object["metadata"]["name"].clone();
    policy
}

/// Null if the object has no such condition.
pub fn condition(object: &Value, type_: &str) -> Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).cloned().unwrap_or_default()
}

pub fn keys(map: &Value) -> Vec<&str> {
    map.as_object().unwrap().keys().map(String::as_str).collect()
}

/// The labels of an object that was left behind, if its template had none.
pub fn released() -> Value {
    json!({"flotilla.dev/leftover": "true"})
}

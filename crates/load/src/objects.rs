//! The objects that the generator makes, and where they go.

use serde_json::{Value, json};

use crate::{
    mirror::Seen,
    server::{Collection, Server},
};

/// What every Deployment begins with.
pub const REPLICAS: u32 = 2;
pub const POLICY_API: &str = "policy.karmada.io/v1alpha1";
pub const WORK_API: &str = "work.karmada.io/v1alpha1";
pub const BINDING_API: &str = "work.karmada.io/v1alpha2";
pub const DEFINITION_API: &str = "apiextensions.k8s.io/v1";
/// The label by which one run finds its objects, in whatever namespace.
pub const BATCH: &str = "load-batch";
/// The label that counts the edits of a template.
pub const EDITION: &str = "load-edition";

pub fn collection(api: &str, namespace: Option<&str>, resource: &str) -> Collection {
    let root = if api == "v1" { "api" } else { "apis" };
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    Collection { path: format!("/{root}/{api}{scope}/{resource}"), resource: resource.to_owned() }
}

pub fn namespaces() -> Collection {
    collection("v1", None, "namespaces")
}

pub fn clusters() -> Collection {
    collection("cluster.karmada.io/v1alpha1", None, "clusters")
}

pub fn nodes() -> Collection {
    collection("v1", None, "nodes")
}

pub fn definitions() -> Collection {
    collection(DEFINITION_API, None, "customresourcedefinitions")
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn has_condition(object: &Value, kind: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|one| one["type"] == kind && one["status"] == "True")
}

pub fn in_batch(mut object: Value, batch: &str) -> Value {
    object["metadata"]["labels"][BATCH] = json!(batch);
    object
}

pub fn names(prefix: &str, count: u32) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}-{number}")).collect()
}

/// Mirrors select by the label.
fn metadata(name: &str) -> Value {
    json!({"name": name, "labels": {"app": name}})
}

fn container() -> Value {
    json!({
        "name": "app",
        "image": "nginx:1.27",
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    })
}

pub fn deployment(name: &str) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata(name),
        "spec": {
            "replicas": REPLICAS,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [container()]},
            },
        },
    })
}

pub fn mounting_deployment(name: &str, config_map: &str) -> Value {
    let mut deployment = deployment(name);
    let pod = &mut deployment["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "settings", "configMap": {"name": config_map}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "settings", "mountPath": "/etc/app"}]);
    deployment
}

pub fn config_map(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata(name),
        "data": {"app.conf": format!("name = {name}\n")},
    })
}

/// What a Deployment controller would report once all is well.
pub fn ready_status(seen: Seen) -> Value {
    json!({
        "observedGeneration": seen.generation,
        "replicas": seen.replicas,
        "updatedReplicas": seen.replicas,
        "readyReplicas": seen.replicas,
        "availableReplicas": seen.replicas,
    })
}

/// Puts a copy of what `selectors` match on each of `members`.
pub fn policy(name: &str, selectors: &[Value], members: &[Server]) -> Value {
    let clusters: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
    policy_for_clusters(name, selectors, &clusters)
}

pub fn policy_for_clusters(name: &str, selectors: &[Value], clusters: &[&str]) -> Value {
    json!({
        "apiVersion": POLICY_API,
        "kind": "PropagationPolicy",
        "metadata": {"name": name},
        "spec": {
            "resourceSelectors": selectors,
            "placement": {"clusterAffinity": {"clusterNames": clusters}},
        },
    })
}

/// Sends each change to the first member, and once it is applied there, to the rest.
pub fn rollout_policy(name: &str, selectors: &[Value], members: &[Server]) -> Value {
    let first: Vec<_> = members.iter().take(1).map(|member| &member.name).collect();
    json!({
        "apiVersion": "flotilla.dev/v1alpha1",
        "kind": "RolloutPolicy",
        "metadata": {"name": name},
        "spec": {
            "resourceSelectors": selectors,
            "stages": [
                {"name": "canary", "healthGate": "Applied", "clusterAffinity": {"clusterNames": first}},
                {"name": "rest", "healthGate": "Applied"},
            ],
        },
    })
}

pub fn every(api: &str, kind: &str) -> Value {
    json!({"apiVersion": api, "kind": kind})
}

pub fn selector(api: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api, "kind": kind, "name": name})
}

/// Selects the same object as [`selector`].
pub fn label_selector(api: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api, "kind": kind, "labelSelector": {"matchLabels": {"app": name}}})
}

/// A running pod's spec. It is deleted at once, since no kubelet would confirm its end.
pub fn pod(name: &str, node: &str) -> Value {
    json!({
        "metadata": metadata(name),
        "spec": {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [container()]},
    })
}

/// Makes a Ready node of 16 CPUs that nothing runs.
pub async fn add_node(member: &Server, name: &str) -> anyhow::Result<()> {
    let room = json!({"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "100Gi"});
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let status = json!({"capacity": room, "allocatable": room, "conditions": ready});
    member.create(&nodes(), &json!({"metadata": {"name": name}, "status": status})).await?;
    // Admission taints a new node as not ready, and no controller is there to lift that.
    member.patch(&nodes(), name, &json!({"spec": {"taints": null}})).await
}

//! Workloads leaving clusters that fail, fail them, or are drained.

mod applications;
mod draining;
mod outages;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Scenario, eventually, objects::*};

/// For a test that taints a Cluster. What earlier tests left stays put once no policy claims it.
pub fn tainting(namespace: &'static str) -> Scenario {
    let s = Scenario::apart(namespace);
    let policies = s.hub.get_global("policy.karmada.io/v1alpha1/propagationpolicies", "");
    let homes = policies["items"].as_array().unwrap().iter().map(|it| &it["metadata"]["namespace"]);
    for home in homes.filter_map(Value::as_str).collect::<BTreeSet<_>>() {
        s.hub.in_namespace(home).kubectl("delete pp --all");
    }
    s.hub.kubectl("delete cpp --all");
    s
}

/// Ordered groups of one cluster each.
pub fn in_order(clusters: &[&str]) -> Value {
    let term = |name| json!({"affinityName": name, "clusterNames": [name]});
    json!({"clusterAffinities": clusters.iter().map(term).collect::<Value>()})
}

/// Keeps every Deployment's pods from starting on these clusters.
pub fn broken_on(clusters: &[&str]) -> Value {
    let image = json!({"path": "/spec/template/spec/containers/0/image", "operator": "replace", "value": "fake"});
    let rule =
        json!({"targetCluster": {"clusterNames": clusters}, "overriders": {"plaintext": [image]}});
    let patch =
        json!({"kind": "OverridePolicy", "spec": {"placement": null, "overrideRules": [rule]}});
    with(&policy("broken", &[&deployment("", 0)], Value::Null), patch)
}

/// Waits until a Deployment's move is held up for this reason, and gives the message.
#[track_caller]
fn expect_delay(s: &Scenario, name: &str, reason: &str) -> String {
    s.expect_condition(&format!("{name}-deployment"), "flotilla.dev/Moved", reason)
}

/// Waits until a Deployment has these ready replicas on each member, and nothing left to move.
#[track_caller]
fn expect_ready(s: &Scenario, name: &str, expected: Value) {
    s.expect_replicas(name, expected.clone());
    eventually(expected, || s.copies(DEPLOYMENTS, name, "/status/readyReplicas"));
    eventually(Value::Null, || {
        condition(&s.hub.get(BINDINGS, &format!("{name}-deployment")), "flotilla.dev/Moved")
    });
}

//! The node agent, with its simulated runtime.

use serde_json::{Value, json};

use crate::harness::{Scenario, eventually, objects::condition};

const NODE: &str = "member2-node-1";

/// Bound in advance, so that the node rather than the scheduler has to refuse it.
fn pod(name: &str, requests: &Value) -> Value {
    let container = json!({"name": "a", "image": "a", "resources": {"requests": requests}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"nodeName": NODE, "containers": [container]}})
}

#[test]
fn a_node_runs_what_fits_refuses_the_rest_and_finishes_deletions() {
    let s = Scenario::new("node-admission");
    let member = &s.members[1];
    member.apply(&[&pod("fits", &json!({"cpu": "9", "memory": "33Gi"}))]);
    eventually("True", || condition(&member.get("v1/pods", "fits"), "Ready")["status"].clone());

    member.apply(&[&pod("cpu", &json!({"cpu": "9"})), &pod("memory", &json!({"memory": "33Gi"}))]);
    for (name, reason) in [("cpu", "OutOfcpu"), ("memory", "OutOfmemory")] {
        eventually(json!(["Failed", reason]), || {
            let status = &member.get("v1/pods", name)["status"];
            json!([status["phase"], status["reason"]])
        });
    }

    member.kubectl("delete pod fits --timeout=90s");
    member.apply(&[&pod("next", &json!({"cpu": "9"}))]);
    eventually("Running", || member.get("v1/pods", "next")["status"]["phase"].clone());
    member.kubectl("delete pods --all --timeout=90s");
}

#[test]
fn a_node_renews_its_lease() {
    let s = Scenario::new("node-lease");
    let leases = s.members[1].in_namespace("kube-node-lease");
    let renewed = || {
        leases.get("coordination.k8s.io/v1/leases", NODE)["spec"]["renewTime"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let first = renewed();
    eventually(true, || renewed() > first);
}

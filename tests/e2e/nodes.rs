//! The node agent, with its simulated runtime.

use flotilla_runtime::connect;
use serde_json::{Value, json};

use crate::harness::{
    RUNTIME, Scenario, assert_contains, eventually,
    objects::{condition, with},
};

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

#[test]
fn top_shows_what_a_simulated_pod_is_said_to_use_but_only_through_the_api_server() {
    let s = Scenario::new("node-metrics");
    let member = &s.members[1];
    let metadata = json!({"labels": {"load": "high"}, "annotations": {"flotilla.dev/simulated-usage": "cpu=250m,memory=64Mi"}});
    let busy = with(&pod("busy", &json!({})), json!({"metadata": metadata}));
    member.apply(&[&busy, &pod("idle", &json!({}))]);
    let top = |words: &str| {
        let table = member.try_kubectl(&format!("top {words} --no-headers"), "");
        table.map(|table| table.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    eventually(Ok("busy 250m 64Mi idle 0m 0Mi".to_owned()), || top("pods"));
    assert_eq!(top("pods --selector=load=high").unwrap(), "busy 250m 64Mi");
    assert_eq!(top("pod idle").unwrap(), "idle 0m 0Mi");
    assert_contains(&top("pod absent").unwrap_err(), "NotFound");
    assert_contains(&top(&format!("node {NODE}")).unwrap(), &format!("{NODE} 250m 1%"));

    // Not even the cluster's administrator is the front proxy.
    let api = member.get_global("apiregistration.k8s.io/v1/apiservices", "v1beta1.metrics.k8s.io");
    let answer = RUNTIME.block_on(async {
        let mut config = connect::config(Some(member.kubeconfig.as_ref()), None).await.unwrap();
        config.cluster_url =
            format!("https://127.0.0.1:{}", api["spec"]["service"]["port"]).parse().unwrap();
        let request = http::Request::get("/apis/metrics.k8s.io/v1beta1/pods")
            .header("x-remote-user", "admin");
        connect::client(config).unwrap().request_text(request.body(Vec::new()).unwrap()).await
    });
    assert!(matches!(&answer, Err(kube::Error::Api(status)) if status.code == 401), "{answer:?}");
    member.kubectl("delete pods --all --timeout=90s");
}

//! What an outage does to a Cluster, and what it must not do to the copies.

use serde_json::{Value, json};

use super::{readiness, taints};
use crate::harness::{
    Fault, Requests, Scenario, assert_contains, eventually, objects::*, succeeds,
};

const EXAMPLE: &str = include_str!("../../../docs/examples/cluster-health.yaml");

#[test]
fn an_outage_taints_the_cluster_and_deletes_nothing() {
    let s = Scenario::apart("cut-off");
    s.fleet.start_hub(&["--cluster-failure-threshold=1s", "--cluster-success-threshold=1s"]);
    assert!(!s.hub.try_kubectl("apply -f -", EXAMPLE).unwrap().contains("Warning"));
    s.hub.apply(&[
        &config_map("a", "1"),
        &policy("all", &[&config_map("", "")], on(&["member1", "member2"])),
    ]);
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");
    let uids = s.copies(CONFIG_MAPS, "a", "/metadata/uid");
    let actions = |name| s.hub.get_global(CLUSTERS, name)["status"]["remedyActions"].take();

    let events = || {
        s.hub.kubectl("get events -n default --field-selector=involvedObject.name=member1 -o jsonpath={..message}")
    };
    let before = events();
    let outage = s.fleet.member_proxies[0].inject(Fault::DropRequest, Requests::all());
    let expected = ["cluster.karmada.io/not-ready:NoSchedule", "example.com/offline:NoSchedule"];
    eventually(expected, || taints(&s, "member1"));
    eventually(json!(["TrafficControl"]), || actions("member1"));
    assert_eq!((taints(&s, "member2"), actions("member2")), (vec![], Value::Null));
    assert_contains(
        &succeeds(&mut s.fleet.flotilla(&["status"])),
        "member1 is not Ready: cannot reach",
    );
    s.hub.apply(&[&config_map("a", "2"), &config_map("b", "2")]);
    let failing =
        || s.fleet.metric(r#"flotilla_workload_problems{problem="NotApplied",state="failing"}"#);
    eventually(Some("1".to_owned()), failing);
    eventually(true, || {
        s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedFailed")
            .starts_with("member1: cannot")
    });
    eventually(json!([null, "2", null]), || s.copies(CONFIG_MAPS, "b", "/data/key"));

    drop(outage);
    eventually([""; 0], || taints(&s, "member1"));
    assert_eq!(readiness(&s, "member1"), "True");
    eventually(Value::Null, || actions("member1"));
    eventually(Some("0".to_owned()), failing);
    eventually((1, true), || {
        let told = events().replacen(&before, "", 1);
        (
            told.matches("member1 is not Ready (ClusterNotReachable)").count(),
            told.ends_with("Ready again."),
        )
    });
    for name in ["a", "b"] {
        eventually(json!(["2", "2", null]), || s.copies(CONFIG_MAPS, name, "/data/key"));
    }
    // The watches on the member have recovered too.
    s.members[0].kubectl(r#"patch configmap a -p {"data":{"key":"edited"}}"#);
    eventually(json!(["2", "2", null]), || s.copies(CONFIG_MAPS, "a", "/data/key"));
    assert_eq!((s.copies(CONFIG_MAPS, "a", "/metadata/uid"), s.deletions()), (uids, vec![]));
    s.hub.try_kubectl("delete -f -", EXAMPLE).unwrap();
}

#[test]
fn a_probe_that_hangs_fails_its_own_cluster_only() {
    let s = Scenario::apart("hung-probe");
    s.fleet.start_hub(&["--cluster-failure-threshold=4s", "--cluster-probe-timeout=2s"]);
    let ready = |name| condition(&s.hub.get_global(CLUSTERS, name), "Ready");
    let others = [ready("member1"), ready("member2")];

    let hang = s.fleet.member_proxies[2].inject(Fault::Hold, Requests::mentioning("/readyz"));
    eventually("the API server did not answer within 2 s", || ready("member3")["message"].take());
    assert_eq!([ready("member1"), ready("member2")], others);
    drop(hang);
    eventually((json!("True"), vec![]), || (readiness(&s, "member3"), taints(&s, "member3")));
}

#[test]
fn a_detectors_condition_needs_no_reason() {
    let s = Scenario::new("reasonless");
    let detected = json!({"type": "NetworkReady", "status": "False", "reason": "", "message": "",
        "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": detected}]);
    let words = "patch cluster member1 --subresource=status --type=json --dry-run=server -o json";
    let answer = s.hub.kubectl(&format!("{words} -p {patch}"));
    assert_eq!(condition(&answer.parse().unwrap(), "NetworkReady"), detected);
}

use serde_json::json;

use super::*;
use crate::harness::{Fault, Requests, assert_contains, succeeds};

const EXAMPLE: &str = include_str!("../../../docs/examples/failover.yaml");
const FLAGS: [&str; 3] = [
    "--cluster-probe-period=500ms",
    "--cluster-failure-threshold=1s",
    "--resource-eviction-rate=50",
];

fn cut_off(s: &Scenario, member: usize) -> impl Sized {
    let outage = s.fleet.member_proxies[member].inject(Fault::DropRequest, Requests::all());
    let cluster = || s.hub.get_global(CLUSTERS, &format!("member{}", member + 1));
    eventually(true, || cluster()["spec"]["taints"].to_string().contains("example.com/down"));
    outage
}

fn expect_untainted(s: &Scenario) {
    eventually(false, || s.hub.get_global(CLUSTERS, "").to_string().contains("\"effect\""));
}

#[test]
fn workloads_fail_over_and_return_when_asked_or_needed() {
    let s = tainting("failing-over");
    s.fleet.start_hub(&FLAGS);
    let tolerating = |seconds: &str| EXAMPLE.replace("120", seconds).replace("10m", "2s");
    assert!(!s.hub.try_kubectl("apply -f -", &tolerating("3600")).unwrap().contains("Warning"));
    let both = ["member1", "member2"];
    s.hub.apply(&[
        &policy("any", &[&deployment("", 0)], in_order(&both)),
        &policy_for("single", on(&["member1"])),
        &policy("settings", &[&config_map("", "")], on(&both)),
    ]);
    let movers = ["web", "rebalanced", "displaced"];
    s.hub.apply(&movers.map(|name| deployment(name, 2)).each_ref());
    s.hub.apply(&[&deployment("single", 5), &config_map("settings", "1")]);
    for name in movers {
        expect_ready(&s, name, json!([2, null, null]));
    }
    expect_ready(&s, "single", json!([5, null, null]));
    eventually(json!(["1", "1", null]), || s.copies(CONFIG_MAPS, "settings", "/data/key"));
    let uids = || {
        [(CONFIG_MAPS, "settings"), (DEPLOYMENTS, "single")]
            .map(|(resource, name)| s.copies(resource, name, "/metadata/uid"))
    };
    let before = uids();

    let outage = cut_off(&s, 0);
    let deadline = expect_delay(&s, "web", "Tolerated");
    s.expect_condition("web-deployment", "flotilla.dev/StatusCurrent", "ClusterNotReady");
    let status = succeeds(&mut s.fleet.flotilla(&["status", "-n", s.namespace]));
    assert_contains(&status, "member1 2/2 (stale)");
    expect_ready(&s, "rebalanced", json!([2, 2, null]));
    s.hub.apply(&[&deployment("single", 10), &config_map("settings", "2")]);
    expect_delay(&s, "single", "NoReplacement");
    s.fleet.start_hub(&FLAGS);
    s.settle();
    assert_eq!(expect_delay(&s, "web", "Tolerated"), deadline);
    s.hub.try_kubectl("apply -f -", &tolerating("1")).unwrap();
    expect_ready(&s, "web", json!([2, 2, null]));
    s.expect_status(DEPLOYMENTS, "web", json!({"replicas": 2, "readyReplicas": 2}));

    // The way back is blocked at first, to show that the standby goes last.
    s.hub.apply(&[&with(
        &broken_on(&["member1"]),
        json!({"spec": {"resourceSelectors":
        [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}]}}),
    )]);
    drop(outage);
    expect_ready(&s, "rebalanced", json!([null, 2, null]));
    expect_ready(&s, "single", json!([10, null, null]));
    eventually(json!(["2", "2", null]), || s.copies(CONFIG_MAPS, "settings", "/data/key"));
    assert_eq!(uids(), before);
    let awaited = expect_delay(&s, "web", "AwaitingReplacement");
    assert_eq!(awaited, "member2: waiting until the copy on member1 is healthy");
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/status/readyReplicas")[1], 2);
    s.hub.kubectl("delete overridepolicy broken");
    expect_ready(&s, "web", json!([2, null, null]));

    s.hub.apply(&[&json!({"apiVersion": "apps.karmada.io/v1alpha1", "kind": "WorkloadRebalancer",
        "metadata": {"name": s.namespace}, "spec": {"ttlSecondsAfterFinished": 0, "workloads": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": s.namespace, "name": "rebalanced"}]}})]);
    expect_ready(&s, "rebalanced", json!([2, null, null]));

    // With most of the fleet out of sight, the hub suspects itself.
    expect_ready(&s, "displaced", json!([null, 2, null]));
    let (third, second) = (cut_off(&s, 2), cut_off(&s, 1));
    assert_contains(&expect_delay(&s, "displaced", "Paused"), "2 of 3 clusters are not Ready");
    assert_eq!(s.copies(DEPLOYMENTS, "displaced", "/spec/replicas"), json!([null, 2, null]));
    drop(third);
    expect_ready(&s, "displaced", json!([2, 2, null]));
    drop(second);
    expect_ready(&s, "displaced", json!([2, null, null]));
    expect_untainted(&s);
    s.hub.kubectl("delete clustertaintpolicy evict-when-down");
}

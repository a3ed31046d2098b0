//! Scheduling against real clusters' state. The rules themselves are tested by their vectors.

use serde_json::{Value, json};

use crate::harness::{Scenario, assert_contains, eventually, objects::*};

/// A Deployment whose replicas each need a CPU.
fn large(name: &str, replicas: i32) -> Value {
    with_container(&deployment(name, replicas), json!({"resources": {"requests": {"cpu": "1"}}}))
}

fn shares(s: &Scenario, name: &str) -> Vec<i64> {
    let copies = s.copies(DEPLOYMENTS, name, "/spec/replicas");
    let mut shares: Vec<i64> =
        copies.as_array().unwrap().iter().filter_map(Value::as_i64).collect();
    shares.sort_unstable();
    shares
}

#[test]
fn dynamic_weights_spread_and_aggregation_packs() {
    let s = Scenario::new("by-capacity");
    let only = |name: &str, placement| {
        let mut policy = policy(name, &[&deployment(name, 0)], placement);
        policy["spec"]["resourceSelectors"][0]["name"] = name.into();
        policy
    };
    let aggregated = json!({"replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}});
    s.hub.apply(&[
        &only("spread", divided_on(&[])),
        &only("packed", aggregated),
        &deployment("spread", 6),
        &deployment("packed", 6),
    ]);
    eventually([2, 2, 2], || shares(&s, "spread"));
    eventually([6], || shares(&s, "packed"));

    s.hub.kubectl("scale deployment/spread deployment/packed --replicas=3");
    eventually([1, 1, 1], || shares(&s, "spread"));
    eventually([3], || shares(&s, "packed"));
    s.hub.kubectl("rollout status deployment/spread --timeout=90s");
    assert_eq!(s.deletions(), [""; 0]);
}

#[test]
fn a_workload_stays_when_nothing_fits_and_when_scaled_to_zero() {
    let s = Scenario::new("staying-put");
    let web = large("web", 1);
    s.hub.apply(&[&web, &policy("web", &[&web], divided_on(&["member3"]))]);
    s.expect_replicas("web", json!([null, null, 1]));

    s.hub.apply(&[&policy("web", &[&web], divided_on(&["membr3"]))]);
    assert_contains(
        &s.expect_condition("web-deployment", "Scheduled", "NoClusterFit"),
        "The last placement stays",
    );
    s.hub.apply(&[&large("web", 500), &policy("web", &[&web], divided_on(&["member3"]))]);
    assert_contains(
        &s.expect_condition("web-deployment", "Scheduled", "Unschedulable"),
        "not enough room for 500 replicas on member3",
    );
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/spec/replicas"), json!([null, null, 1]));
    eventually(true, || s.hub.kubectl("get events").contains("ScheduleBindingFailed"));

    s.hub.kubectl("scale deployment/web --replicas=0");
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/spec/replicas"), json!([null, null, 0]));
    assert_eq!(s.deletions(), [""; 0]);
}

#[test]
fn labels_and_taints_steer_workloads_as_they_change() {
    let s = Scenario::alone("steering");
    let web = deployment("web", 1);
    let gold = json!({"clusterAffinity": {"labelSelector": {"matchLabels": {"tier": "gold"}}}});
    let set_taints = |taints: Value| {
        s.hub.kubectl(&format!(
            "patch cluster member2 --type=merge -p {}",
            json!({"spec": {"taints": taints}})
        ))
    };
    s.hub.apply(&[&web, &policy("web", &[&web], gold.clone())]);
    s.expect_condition("web-deployment", "Scheduled", "NoClusterFit");

    set_taints(json!([{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]));
    s.hub.kubectl("label cluster member1 member2 tier=gold");
    s.settle();
    s.expect_replicas("web", json!([1, null, null]));
    let tolerant =
        with(&gold, json!({"clusterTolerations": [{"key": "dedicated", "operator": "Exists"}]}));
    s.hub.apply(&[&policy("web", &[&web], tolerant)]);
    s.expect_replicas("web", json!([1, 1, null]));
    set_taints(json!([]));

    s.hub.kubectl("label cluster member1 tier-");
    s.expect_replicas("web", json!([null, 1, null]));
    s.hub.kubectl("label cluster member2 tier-");
    s.expect_condition("web-deployment", "Scheduled", "NoClusterFit");
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/spec/replicas"), json!([null, 1, null]));
    s.fleet.start_hub(&["--on-no-fit=remove"]);
    s.expect_replicas("web", json!([null, null, null]));
}

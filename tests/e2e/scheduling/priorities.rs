use super::*;
use crate::harness::{Fault, Requests, assert_contains};

/// A policy for the Deployment `name` with a class of this value, and that class.
fn ranked(s: &Scenario, name: &str, value: i32, clusters: &[&str]) -> Value {
    let class = format!("{}-{name}", s.namespace);
    s.hub.kubectl(&format!("create priorityclass {class} --value={value}"));
    let priority = json!({"priorityClassSource": "KubePriorityClass", "priorityClassName": class});
    with(&policy_for(name, divided_on(clusters)), json!({"spec": {"schedulePriority": priority}}))
}

fn preempting(policy: &Value) -> Value {
    with(
        policy,
        json!({"metadata": {"annotations": {"flotilla.dev/preempt-lower-priority": "true"}}}),
    )
}

#[test]
fn freed_room_goes_to_the_highest_priority_that_waits() {
    let s = Scenario::new("waiting-in-line");
    let device = Device::install(&s, [[0, 0]; 3]);
    for (name, value) in [("low", 1), ("top", 3), ("mid", 2)] {
        s.hub.apply(&[&ranked(&s, name, value, &[]), &device.user(name, 1, 1)]);
        expect_waiting(&s, name);
    }
    device.set(2, [1, 0]);
    eventually([1], || running(&s, "top"));
    s.hub.kubectl("delete deployment top");
    eventually([1], || running(&s, "mid"));
    expect_waiting(&s, "low");
}

#[test]
fn the_lowest_that_helps_is_evicted_and_placed_again() {
    let s = Scenario::new("making-room");
    let device = Device::install(&s, [[2, 1], [0, 0], [0, 0]]);
    // `least` is the lowest, but its node is too small for the preemptor.
    for (name, value, size) in [("batch", 2, 2), ("least", 1, 1)] {
        s.hub.apply(&[&ranked(&s, name, value, &[]), &device.user(name, 1, size)]);
        eventually([1], || running(&s, name));
    }
    eventually(0, || device.free(0));
    let urgent = ranked(&s, "urgent", 9, &["member1"]);
    s.hub.apply(&[&preempting(&ranked(&s, "peer", 2, &[])), &device.user("peer", 1, 2)]);
    s.hub.apply(&[&preempting(&ranked(&s, "giant", 9, &[])), &device.user("giant", 1, 3)]);
    s.hub.apply(&[&urgent, &device.user("urgent", 1, 2)]);
    for name in ["peer", "giant", "urgent"] {
        expect_waiting(&s, name);
    }
    assert_eq!(s.deletions(), [""; 0], "an equal priority, no help, and no opt-in");
    s.hub.kubectl("delete deployment peer giant");

    s.hub.apply(&[&preempting(&urgent)]);
    eventually([1], || running(&s, "urgent"));
    assert_contains(&expect_event(&s, "urgent", "Preempting"), "making-room/batch from member1");
    assert_contains(&expect_event(&s, "batch", "Preempted"), "making-room/urgent");
    expect_waiting(&s, "batch");
    device.set(1, [2, 0]);
    eventually(json!([null, 1, null]), || s.copies(DEPLOYMENTS, "batch", "/status/readyReplicas"));
    assert_eq!((s.deletions().len(), running(&s, "least")), (1, vec![1]));
}

#[test]
fn a_preemption_outlasts_a_crash_and_its_room_is_held_meanwhile() {
    let s = Scenario::alone("held-room");
    let device = Device::install(&s, [[3, 0], [0, 0], [0, 0]]);
    s.hub.apply(&[&policy_for("batch", on(&["member1"])), &device.user("batch", 2, 1)]);
    eventually(1, || device.free(0));

    let victim = Requests::mentioning("resourcebindings/batch-deployment").writes();
    let stalled = s.fleet.hub_proxy.inject(Fault::DropRequest, victim);
    s.hub.apply(&[&preempting(&ranked(&s, "urgent", 9, &[])), &device.user("urgent", 1, 3)]);
    s.expect_replicas("urgent", json!([1, null, null]));
    s.fleet.start_hub(&[]);
    s.hub.apply(&[&policy_for("small", divided_on(&[])), &device.user("small", 1, 1)]);
    expect_waiting(&s, "small");

    drop(stalled);
    eventually([1], || running(&s, "urgent"));
    let why = s.expect_condition("batch-deployment", "Scheduled", "NoClusterFit");
    assert_contains(&why, "member1: preempted by Deployment.apps held-room/urgent");
    s.hub.kubectl("delete deployment small urgent");
    eventually([2], || running(&s, "batch"));
}

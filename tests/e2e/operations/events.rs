//! `--events=all`.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::{Cluster, Scenario, eventually, objects::*};

/// Waits until the objects whose names begin with `name` have Events with all of these reasons.
#[track_caller]
fn expect_reasons(cluster: &Cluster, name: &str, expected: &str) {
    eventually([""; 0], || {
        let events = cluster.get("v1/events", "");
        let told: BTreeSet<_> = (events["items"].as_array().unwrap().iter())
            .filter(|event| event["involvedObject"]["name"].as_str().unwrap().starts_with(name))
            .map(|event| event["reason"].as_str().unwrap())
            .collect();
        expected.split_whitespace().filter(|reason| !told.contains(reason)).collect::<Vec<_>>()
    });
}

#[test]
fn on_request_every_step_is_an_event_under_karmadas_reason() {
    let s = Scenario::alone("every-step");
    s.fleet.start_hub(&["--events=all"]);
    let reading = json!({"envFrom": [{"configMapRef": {"name": "settings"}}]});
    let [first, second] = ["told-first", "told-second"]
        .map(|name| with_container(&deployment(name, 1), reading.clone()));
    let policy = |name: &str, resolution: &str| {
        let spec = json!({"propagateDeps": true, "conflictResolution": resolution});
        with(&policy_for(name, on(&["member1"])), json!({"spec": spec}))
    };
    let (bold, shy) = (policy("told-first", "Overwrite"), policy("told-second", "Abort"));
    s.hub.apply(&[&config_map("settings", "a"), &first, &second, &bold, &shy]);

    let steps = "ApplyPolicySucceed GetReplicasSucceed ScheduleBindingSucceed SyncWorkSucceed \
        GetDependenciesSucceed SyncScheduleResultToDependenciesSucceed AggregateStatusSucceed";
    expect_reasons(&s.hub, "told-first-deployment", steps);
    expect_reasons(&s.hub, "settings", "DependencyPolicyConflict");
    let steps = "WorkDispatching SyncSucceed ReflectStatusSucceed InterpretHealthSucceed";
    expect_reasons(&s.hub.in_namespace("karmada-es-member1"), "told-first", steps);

    let urgent =
        json!({"metadata": {"name": "urgent"}, "spec": {"priority": 1, "preemption": "Always"}});
    s.hub.apply(&[&with(&shy, urgent)]);
    expect_reasons(&s.hub, "told-second", "PreemptPolicySucceed");
    assert!(!s.hub.kubectl("events --for deployment/told-first").contains("PreemptPolicySucceed"));
}

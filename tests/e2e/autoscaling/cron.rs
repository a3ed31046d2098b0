//! CronFederatedHPAs.

use super::*;
use crate::harness::{Fault, Requests, assert_contains};

const CRONS: &str = "autoscaling.karmada.io/v1alpha1/cronfederatedhpas";

fn cron(name: &str, target: &Value, schedule: &str, fields: Value) -> Value {
    let rule = with(&json!({"name": "rule", "schedule": schedule}), fields);
    json!({"apiVersion": "autoscaling.karmada.io/v1alpha1", "kind": "CronFederatedHPA",
        "metadata": {"name": name}, "spec": {"scaleTargetRef": target, "rules": [rule]}})
}

fn history(s: &Scenario, name: &str) -> Value {
    s.hub.get(CRONS, name)["status"]["executionHistories"][0].clone()
}

/// Puts a yearly rule where it would be had no hub run for years.
fn make_due(s: &Scenario, name: &str) {
    eventually(true, || history(s, name)["nextExecutionTime"].is_string());
    let missed = json!([{"ruleName": "rule", "nextExecutionTime": "2020-01-01T00:00:00Z"}]);
    s.hub.report(&format!("cronfhpa/{name}"), &json!({"executionHistories": missed}));
}

fn yearly(name: &str, target: &Value, fields: Value) -> Value {
    cron(name, target, "@yearly", with(&json!({"timeZone": "UTC"}), fields))
}

#[test]
fn a_rule_scales_a_workload_until_it_is_suspended() {
    let s = Scenario::new("by-clock");
    deploy(&s, 2);
    let fields =
        json!({"targetReplicas": 4, "successfulHistoryLimit": 2, "timeZone": "Asia/Kolkata"});
    s.hub.apply(&[&cron("web", &web_target(), "* * * * * *", fields.clone())]);
    s.expect_replicas("web", json!([2, 2, null]));
    let runs =
        || history(&s, "web")["successfulExecutions"].as_array().cloned().unwrap_or_default();
    eventually(false, || runs().is_empty());
    let first = runs().pop().unwrap();
    assert_eq!(first["appliedReplicas"], 4);
    eventually((2, false), || (runs().len(), runs().contains(&first)));

    s.hub.apply(&[&cron(
        "web",
        &web_target(),
        "* * * * * *",
        with(&fields, json!({"suspend": true})),
    )]);
    eventually(Value::Null, || history(&s, "web")["nextExecutionTime"].take());
    s.hub.kubectl("scale deployment/web --replicas=2");
    s.settle();
    assert_eq!(replicas(&s), 2);
}

#[test]
fn a_rule_moves_an_autoscalers_bounds_or_says_why_not() {
    let s = Scenario::new("cron-bounds");
    deploy(&s, 2);
    let target = json!({"apiVersion": "autoscaling.karmada.io/v1alpha1", "kind": "FederatedHPA", "name": "web"});
    s.hub.apply(&[
        &autoscaler(&[]),
        &yearly("fits", &target, json!({"targetMinReplicas": 4})),
        &yearly("excess", &target, json!({"targetMinReplicas": 9})),
        &yearly(
            "astray",
            &with(&web_target(), json!({"name": "gone"})),
            json!({"targetReplicas": 1}),
        ),
    ]);
    // One rule loses a race for the autoscaler, and must still give its own reason.
    let late = Requests::mentioning(r#""maxReplicas":8,"minReplicas":9"#).writes().nth(1);
    let late = s.fleet.hub_proxy.inject(Fault::Hold, late);
    make_due(&s, "excess");
    eventually(true, || late.has_struck());
    make_due(&s, "fits");
    eventually(4, || history(&s, "fits")["successfulExecutions"][0]["appliedMinReplicas"].clone());
    drop(late);
    make_due(&s, "astray");
    s.expect_replicas("web", json!([2, 2, null]));
    for (name, cause) in [("excess", "spec.maxReplicas"), ("astray", "there is no Deployment gone")]
    {
        let message = || history(&s, name)["failedExecutions"][0]["message"].clone();
        eventually(true, || message().is_string());
        assert_contains(&message().to_string(), cause);
    }
    expect_event(&s, "ScaleFailed");
    let spec = s.hub.get(AUTOSCALERS, "web")["spec"].take();
    assert_eq!([&spec["minReplicas"], &spec["maxReplicas"]], [4, 8]);
    s.hub.kubectl("delete fhpa,cronfhpa --all");
}

#[test]
fn a_crash_neither_loses_a_run_nor_repeats_one() {
    let s = Scenario::apart("cron-crash");
    for name in ["before", "after"] {
        let target = with(&web_target(), json!({"name": name}));
        s.hub.apply(&[&deployment(name, 2), &yearly(name, &target, json!({"targetReplicas": 5}))]);
        eventually(true, || history(&s, name).is_object());
    }
    let lose = |path| s.fleet.hub_proxy.inject(Fault::Swallow, Requests::mentioning(path).writes());
    let faults = [lose("deployments/before/scale"), lose("cronfederatedhpas/after/status")];
    make_due(&s, "before");
    make_due(&s, "after");
    eventually(true, || faults.iter().all(|fault| fault.has_struck()));
    s.fleet.kill_hub();
    drop(faults);
    let counts =
        || ["before", "after"].map(|it| s.hub.get(DEPLOYMENTS, it)["spec"]["replicas"].take());
    assert_eq!(counts(), [2, 5]);

    s.hub.kubectl("scale deployment/after --replicas=2");
    s.fleet.start_hub(&[]);
    eventually(true, || history(&s, "before")["successfulExecutions"].is_array());
    eventually(true, || history(&s, "after")["failedExecutions"].is_array());
    assert_contains(&history(&s, "after").to_string(), "interrupted");
    assert_eq!(counts(), [5, 2]);
    s.hub.kubectl("delete cronfhpa --all");
}

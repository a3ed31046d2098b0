//! FederatedHPAs, CronFederatedHPAs and propagated native HPAs.
//!
//! An autoscaler looks at once when its spec changes, so these tests edit it rather than wait a period.

mod adapters;
mod cron;
mod federated;
mod native;

use serde_json::{Value, json};

use crate::harness::{Scenario, eventually, objects::*};

const AUTOSCALERS: &str = "autoscaling.karmada.io/v1alpha1/federatedhpas";
const BOTH: &[&str] = &["member1", "member2"];

fn web_target() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})
}

/// For the Deployment `web`, with 2 to 8 replicas and no window for scaling down.
fn autoscaler(metrics: &[Value]) -> Value {
    json!({"apiVersion": "autoscaling.karmada.io/v1alpha1", "kind": "FederatedHPA", "metadata": {"name": "web"}, "spec": {
        "scaleTargetRef": web_target(), "minReplicas": 2, "maxReplicas": 8, "metrics": metrics,
        "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
    }})
}

/// Runs `web` on two members, where each pod uses all the 100Mi that it requests.
fn deploy(s: &Scenario, replicas: i32) {
    let usage = json!({"annotations": {"flotilla.dev/simulated-usage": "memory=100Mi"}});
    let web =
        with(&deployment("web", replicas), json!({"spec": {"template": {"metadata": usage}}}));
    let web = with_container(&web, json!({"resources": {"requests": {"memory": "100Mi"}}}));
    s.hub.apply(&[&web, &policy_for("web", evenly_on(BOTH))]);
    expect_running(s, replicas);
}

#[track_caller]
fn expect_running(s: &Scenario, replicas: i32) {
    eventually(json!([replicas, replicas, replicas]), || {
        let web = s.hub.get(DEPLOYMENTS, "web");
        json!([web["spec"]["replicas"], web["status"]["replicas"], web["status"]["readyReplicas"]])
    });
}

fn replicas(s: &Scenario) -> Value {
    s.hub.get(DEPLOYMENTS, "web")["spec"]["replicas"].take()
}

/// Waits until the autoscaler `web` has seen its spec and gives this reason. Returns its status.
#[track_caller]
fn expect_reason(s: &Scenario, type_: &str, reason: &str) -> Value {
    let mut seen = Value::Null;
    eventually(Ok::<(), String>(()), || {
        seen = s.hub.get(AUTOSCALERS, "web");
        let is_current = seen["status"]["observedGeneration"] == seen["metadata"]["generation"];
        let has_reason = is_current && condition(&seen, type_)["reason"] == reason;
        has_reason.then_some(()).ok_or_else(|| seen["status"].to_string())
    });
    seen["status"].take()
}

#[track_caller]
fn expect_event(s: &Scenario, reason: &str) {
    eventually(true, || {
        let events = s.hub.get("v1/events", "")["items"].take();
        events.as_array().unwrap().iter().any(|event| event["reason"] == reason)
    });
}

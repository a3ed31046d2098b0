use std::{future::pending, sync::Arc};

use axum::{Json, Router, routing::post};
use parking_lot::Mutex;

use super::*;
use crate::harness::{RUNTIME, assert_contains, fails};

const EXAMPLE: &str = include_str!("../../../docs/examples/scheduler-configuration.yaml");

/// Gives `opinion`, or hangs while that is null, and keeps every question.
#[derive(Default)]
struct Extender {
    opinion: Value,
    questions: Vec<Value>,
}

fn serve(extender: Arc<Mutex<Extender>>) -> String {
    let answer = async move |Json(question): Json<Value>| {
        extender.lock().questions.push(question);
        let opinion = extender.lock().opinion.clone();
        if opinion.is_null() { pending().await } else { Json(opinion) }
    };
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    RUNTIME.spawn(axum::serve(listener, Router::new().route("/price", post(answer))).into_future());
    address
}

#[test]
fn an_extender_filters_and_scores_and_its_silence_holds_only_changes() {
    let s = Scenario::alone("extended-scheduler");
    let extender = Arc::new(Mutex::new(Extender::default()));
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    std::fs::write(path, EXAMPLE.replace("LeastAllocated", "LeastAlocated")).unwrap();
    assert_contains(
        &fails(&mut s.fleet.flotilla(&["hub", "--scheduler-config", path])),
        r#"profiles[0].scores[1].name: no score plugin is named "LeastAlocated""#,
    );
    std::fs::write(path, EXAMPLE.replace("127.0.0.1:8900", &serve(extender.clone()))).unwrap();
    s.fleet.start_hub(&["--scheduler-config", path]);

    let opinion =
        json!({"rejected": {"member1": "over budget"}, "scores": {"member1": 100, "member3": 90}});
    extender.lock().opinion = opinion;
    let thrifty = |name, placement| {
        with(&policy_for(name, placement), json!({"spec": {"schedulerName": "thrifty"}}))
    };
    let one = json!({"spreadConstraints": [{"maxGroups": 1}]});
    s.hub.apply(&[&thrifty("web", one), &deployment("web", 1)]);
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    s.expect_replicas("web", json!([null, null, 1]));
    let asked: Vec<_> =
        extender.lock().questions.iter().map(|one| one["workload"]["name"].clone()).collect();
    assert_eq!(asked, ["web"], "status alone asks nothing");
    s.hub.apply(&[&thrifty("dear", on(&["member1"])), &deployment("dear", 1)]);
    let why = s.expect_condition("dear-deployment", "Scheduled", "NoClusterFit");
    assert_contains(&why, "member1: rejected by the extender price: over budget");

    extender.lock().opinion = Value::Null;
    s.hub.kubectl("scale deployment/web --replicas=2");
    let why = s.expect_condition("web-deployment", "Scheduled", "SchedulerError");
    assert_contains(&why, "the extender price failed: it did not answer within 2s");
    s.expect_replicas("web", json!([null, null, 1]));
    extender.lock().opinion = json!({});
    s.expect_replicas("web", json!([null, null, 2]));
    s.expect_replicas("dear", json!([1, null, null]));
}

//! Jobs, whose completions are fixed and whose outcome is final.

use serde_json::{Value, json};

use crate::harness::{Fault, Requests, Scenario, assert_contains, eventually, objects::*};

fn job(name: &str, image: &str, parallelism: i32, completions: i32) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": image}]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
        "spec": {"parallelism": parallelism, "completions": completions, "template": {"spec": pod}}})
}

#[test]
fn a_divided_job_is_complete_only_when_every_share_is() {
    let s = Scenario::new("divided-job");
    let silent = s.fleet.member_proxies[1]
        .inject(Fault::Hold, Requests::mentioning("divided-job/jobs/count").writes());
    let count = job("count", "app:1", 3, 7);
    s.hub.apply(&[&count, &policy("all", &[&count], evenly_on(&[]))]);
    eventually(json!(["Complete", null, "Complete"]), || {
        s.copies(JOBS, "count", "/status/conditions/1/type")
    });
    s.expect_status(JOBS, "count", json!({"succeeded": 5}));
    s.settle();
    s.expect_status(JOBS, "count", json!({"conditions": null, "completionTime": null}));

    drop(silent);
    s.hub.kubectl("wait --for=condition=Complete job/count --timeout=90s");
    assert_eq!(s.copies(JOBS, "count", "/spec/completions"), json!([3, 2, 2]));
    assert_eq!(s.hub.get(JOBS, "count")["status"]["succeeded"], 7);
}

#[test]
fn a_running_job_that_loses_a_cluster_keeps_its_shares_and_claims_no_success() {
    let s = Scenario::new("shrunken-job");
    // Its pods wait until they are given an image that can be pulled.
    let count = job("count", "fake", 4, 4);
    s.hub.apply(&[&count, &policy("all", &[&count], evenly_on(&["member1", "member2"]))]);
    s.expect_status(JOBS, "count", json!({"active": 4}));

    s.hub.apply(&[&policy("all", &[&count], evenly_on(&["member1"]))]);
    eventually(json!([4, null, null]), || s.copies(JOBS, "count", "/spec/parallelism"));
    s.expect_condition("count-job", "FullyApplied", "FullyAppliedSuccess");
    assert_eq!(s.copies(JOBS, "count", "/spec/completions"), json!([2, null, null]));

    s.members[0].kubectl("set image pods --all app=app:1");
    s.hub.kubectl("wait --for=condition=Failed job/count --timeout=90s");
    let template = s.hub.get(JOBS, "count");
    assert_eq!(condition(&template, "Complete"), Value::Null);
    assert_contains(condition(&template, "Failed")["message"].as_str().unwrap(), "2 of 4");
    s.settle();
    assert_eq!(s.fleet.member_proxies[0].writes("shrunken-job/jobs").len(), 2);
}

//! FederatedResourceQuotas.

use serde_json::{Value, json};

use crate::{
    harness::{Scenario, assert_contains, eventually, objects::*, succeeds},
    previews::plan,
};

const EXAMPLE: &str = include_str!("../../docs/examples/quota.yaml");
const QUOTAS: &str = "policy.karmada.io/v1alpha1/federatedresourcequotas";
const MEMBER_QUOTAS: &str = "v1/resourcequotas";

fn quota(spec: &Value) -> Value {
    json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "FederatedResourceQuota",
        "metadata": {"name": "team"}, "spec": spec})
}

fn requesting(name: &str, replicas: i32, cpu: &str) -> Value {
    with_container(&deployment(name, replicas), json!({"resources": {"requests": {"cpu": cpu}}}))
}

/// Null stands for a status that gives no use.
fn expect_used(s: &Scenario, expected: Value) {
    eventually(Some(expected), || {
        Some(s.hub.get(QUOTAS, "team").get("status")?["overallUsed"].clone())
    });
}

#[test]
fn assignments_become_resource_quotas_and_their_use_comes_back() {
    let s = Scenario::new("assigned-quota");
    s.members[2].kubectl("create quota team --hard=pods=1");
    assert!(!s.hub.try_kubectl("apply -f -", EXAMPLE).unwrap().contains("Warning"));
    let hard = || s.copies(MEMBER_QUOTAS, "team", "/spec/hard");
    eventually(json!([{"cpu": "3", "services": "5"}, null, {"pods": "1"}]), hard);

    let share = |name| json!({"clusterName": name, "hard": {"services": "2"}});
    let assignments = ["member1", "member2", "member3"].map(share);
    s.hub
        .apply(&[&quota(&json!({"overall": {"services": "6"}, "staticAssignments": assignments}))]);
    eventually(json!([{"services": "2"}, {"services": "2"}, {"pods": "1"}]), hard);
    for member in &s.members[..2] {
        eventually("2", || member.get(MEMBER_QUOTAS, "team")["status"]["hard"]["services"].take());
        member.kubectl("create service clusterip local --tcp=80");
    }
    expect_used(&s, json!({"services": "2"}));
    let second = &s.hub.get(QUOTAS, "team")["status"]["aggregatedStatus"][1];
    assert_eq!(*second, with(&share("member2"), json!({"used": {"services": "1"}})));
    eventually(true, || s.hub.kubectl("get events").contains("member3: ResourceQuota"));

    let (_, preview) = plan(&s, &[&quota(&json!({"overall": {"services": "6"}}))], &[]);
    assert_contains(&preview, "ResourceQuotas are written or deleted");
    assert_contains(&preview, "but clusters may be");
    s.hub.kubectl("delete federatedresourcequota team");
    eventually(json!([null, null, {"pods": "1"}]), hard);
}

/// Karmada's issue 6474.
#[test]
fn members_keep_the_old_count_when_an_increase_is_refused() {
    let s = Scenario::new("refused-increase");
    s.hub.apply(&[&quota(&json!({"overall": {"cpu": "50m"}}))]);
    expect_used(&s, Value::Null);
    s.hub.apply(&[&requesting("web", 2, "10m"), &policy_for("web", on(&["member1", "member2"]))]);
    s.expect_replicas("web", json!([2, 2, null]));
    expect_used(&s, json!({"cpu": "40m"}));
    let refusal =
        "the FederatedResourceQuota team limits cpu to 50m, and has too little left for the";
    assert_contains(&plan(&s, &[&requesting("web", 3, "10m")], &[]).1, refusal);

    let before = s.copies(DEPLOYMENTS, "web", "/spec");
    s.hub.kubectl("scale deployment web --replicas=3");
    let why = || s.expect_condition("web-deployment", "Scheduled", "QuotaExceeded");
    assert_contains(&why(), &format!("{refusal} 60m"));
    s.settle();
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/spec"), before);
    let explained = succeeds(&mut s.fleet.flotilla(&["explain", "deploy/web", "-n", s.namespace]));
    assert_contains(&explained, refusal);
    assert!(!explained.contains("another placement"), "{explained}");
    s.hub.apply(&[&requesting("web", 2, "20m")]);
    eventually(true, || why().contains("80m"));
    s.settle();
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/spec"), before);
    assert_contains(&s.hub.kubectl("get events"), refusal);

    s.hub.apply(&[&quota(&json!({"overall": {"cpu": "80m"}}))]);
    expect_used(&s, json!({"cpu": "80m"}));
    let requests = "/spec/template/spec/containers/0/resources/requests/cpu";
    eventually(json!(["20m", "20m", null]), || s.copies(DEPLOYMENTS, "web", requests));
}

#[test]
fn a_burst_gets_exactly_the_limit_and_what_is_freed_goes_to_those_that_wait() {
    let s = Scenario::new("quota-burst");
    s.hub.apply(&[&quota(&json!({"overall": {"pods": "5"}}))]);
    expect_used(&s, Value::Null);
    for index in 0..20 {
        s.hub.try_server_side_apply(DEPLOYMENTS, &deployment(&format!("web{index}"), 1)).unwrap();
    }
    // One policy starts them all at once.
    s.hub.apply(&[&policy("all", &[&deployment("", 0)], on(&["member1"]))]);
    let count = |reason: &str| {
        let bindings = s.hub.get(BINDINGS, "")["items"].take();
        let all = bindings.as_array().unwrap().iter();
        all.filter(|binding| condition(binding, "Scheduled")["reason"] == reason).count()
    };
    let copies = || s.members[0].get(DEPLOYMENTS, "")["items"].as_array().cloned().unwrap();
    eventually((5, 15, 5), || (count("Success"), count("QuotaExceeded"), copies().len()));

    s.hub.kubectl(&format!(
        "delete deployment {}",
        copies()[0]["metadata"]["name"].as_str().unwrap()
    ));
    eventually((5, 14, 5), || (count("Success"), count("QuotaExceeded"), copies().len()));
    expect_used(&s, json!({"pods": "5"}));
    // Or the waiting ones would be offered all the room that other tests free.
    s.hub.kubectl("delete deployments --all --wait=false");
    expect_used(&s, Value::Null);
}

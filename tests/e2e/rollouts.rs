//! Changes that reach one stage of clusters after another.

use serde_json::{Value, json};

use crate::harness::{
    Fault, Requests, Scenario, assert_contains, eventually, fails, objects::*, succeeds,
};

const EXAMPLE: &str = include_str!("../../docs/examples/rollout.yaml");
const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// Runs `web` on all three members under the documented policy, with these times for its canary.
pub fn stage(s: &Scenario, web: &Value, soak: u32, deadline: u32) {
    let allow = |deadline: u32| {
        let example = (EXAMPLE.replace("Seconds: 60", &format!("Seconds: {soak}")))
            .replace("Seconds: 120", &format!("Seconds: {deadline}"));
        s.hub.try_kubectl("apply -f -", &example).unwrap();
    };
    // On a busy machine, this first revision would miss a deadline that is meant for a bad one.
    allow(120);
    let rules = json!({"spec": {"propagateDeps": true}});
    s.hub.apply(&[&with(&policy_for("web", evenly_on(&[])), rules), web]);
    expect_phase(s, "AwaitingApproval");
    succeeds(&mut rollout(s, "approve"));
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    expect_phase(s, "Complete");
    allow(deadline);
}

fn rollout(s: &Scenario, words: &str) -> std::process::Command {
    let words = format!("rollout {words} deploy/web -n {}", s.namespace);
    s.fleet.flotilla(&words.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn expect_phase(s: &Scenario, phase: &str) {
    s.expect_status(ROLLOUTS, "web-deployment", json!({"phase": phase}));
}

fn revisions(s: &Scenario) -> usize {
    let secrets = s.hub.in_namespace("flotilla-system").get(SECRETS, "");
    let ours = format!("{}/web-deployment", s.namespace);
    let all = secrets["items"].as_array().unwrap().iter();
    all.filter(|it| it["metadata"]["annotations"]["flotilla.dev/rollout"] == ours).count()
}

#[test]
fn a_bad_image_stops_at_the_canary_and_is_rolled_back_unseen_by_the_others() {
    let s = Scenario::new("bad-canary");
    stage(&s, &deployment("web", 3), 1, 4);
    s.settle();
    let writes = || [1, 2].map(|member| s.fleet.member_proxies[member].writes("bad-canary/"));
    let before = writes();

    s.hub.kubectl("set image deployment/web app=fake");
    let told = fails(&mut rollout(&s, "status"));
    assert_contains(&told, "failed in stage canary: after 4 s on member1, the copy is not healthy");
    let waited = s.hub.try_kubectl("rollout status deployment/web --timeout=90s", "");
    assert_contains(&waited.unwrap_err(), "exceeded its progress deadline");
    eventually(json!(["app:1", "app:1", "app:1"]), || s.copies(DEPLOYMENTS, "web", IMAGE));
    assert_contains(&s.members[0].get("apps/v1/replicasets", "").to_string(), "\"fake\"");
    assert_eq!(s.hub.get(DEPLOYMENTS, "web").pointer(IMAGE).unwrap(), "fake");
    assert_eq!(writes(), before);
    assert_contains(&s.hub.kubectl("get events"), "RolledBack");
    assert_contains(&fails(&mut rollout(&s, "approve")), "since the rollout is RolledBack");

    s.hub.kubectl("set image deployment/web app=app:1");
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    assert_eq!(revisions(&s), 2);
    s.hub.kubectl("delete deployment web");
    eventually(0, || revisions(&s));
    assert_contains(&fails(&mut rollout(&s, "status")), "the hub has no Deployment");
}

#[test]
fn a_good_image_passes_an_approval_across_a_restart_and_a_scale_up() {
    let s = Scenario::alone("good-canary");
    stage(&s, &deployment("web", 3), 1, 120);
    // The revision is stored unbeknown to the hub, and then the status that names it is.
    let lost = ["flotilla.dev/revision.v2", "stagedrollouts/web-deployment/status"].map(|text| {
        s.fleet.hub_proxy.inject(Fault::DropResponse, Requests::mentioning(text).writes().nth(1))
    });
    s.hub.kubectl("set image deployment/web app=app:2");
    expect_phase(&s, "AwaitingApproval");
    s.settle();
    assert!(lost.iter().all(|fault| fault.has_struck()));
    assert_eq!(revisions(&s), 2);
    let written = s.fleet.writes("good-canary").len();
    s.fleet.start_hub(&[]);
    s.settle();
    assert_eq!(s.fleet.writes("good-canary").len(), written);

    let phases = s.hub.kubectl("get stagedrollouts -A -o jsonpath={.items[*].status.phase}");
    let waiting = phases.matches("AwaitingApproval").count().to_string();
    assert_eq!(s.fleet.metric(r#"flotilla_rollouts{phase="AwaitingApproval"}"#), Some(waiting));
    s.hub.kubectl("scale deployment/web --replicas=6");
    s.expect_status(DEPLOYMENTS, "web", json!({"readyReplicas": 6, "updatedReplicas": 2}));
    assert_eq!(s.copies(DEPLOYMENTS, "web", IMAGE), json!(["app:2", "app:1", "app:1"]));
    let waited = s.hub.try_kubectl("rollout status deployment/web --timeout=1s", "");
    assert_contains(&waited.unwrap_err(), "timed out");
    let progressing = condition(&s.hub.get(DEPLOYMENTS, "web"), "Progressing");
    assert_eq!(progressing["message"], "Revision 2 needs approval for stage production.");
    let shown = succeeds(&mut rollout(&s, "status --watch=false"));
    assert_contains(&shown, "Revision 2 needs approval for stage production.");

    assert_contains(&fails(&mut rollout(&s, "approve --revision=1")), "latest revision is 2");
    succeeds(&mut rollout(&s, "approve"));
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    assert_eq!(s.copies(DEPLOYMENTS, "web", IMAGE), json!(["app:2", "app:2", "app:2"]));
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/status/updatedReplicas"), json!([2, 2, 2]));
    assert_contains(&succeeds(&mut rollout(&s, "status --timeout=0")), "Revision 2 is rolled out.");
}

#[test]
fn a_secret_and_its_override_are_staged_paused_and_undone() {
    let s = Scenario::new("staged-secret");
    let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "data": {"key": value}});
    let (old, new) = ("b2xkLXNlY3JldA==", "bmV3LXNlY3JldA==");
    s.hub.apply(&[&secret(old)]);
    let needy = json!({"envFrom": [{"secretRef": {"name": "login"}}]});
    stage(&s, &with_container(&deployment("web", 3), needy), 0, 120);
    let values = || s.copies(SECRETS, "login", "/data/key");

    succeeds(&mut rollout(&s, "pause"));
    s.hub.apply(&[&secret(new)]);
    expect_phase(&s, "Paused");
    s.settle();
    assert_eq!(values(), json!([old, old, old]));
    succeeds(&mut rollout(&s, "resume"));
    expect_phase(&s, "AwaitingApproval");
    assert_eq!(values(), json!([new, old, old]));
    succeeds(&mut rollout(&s, "approve"));
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    assert_eq!(values(), json!([new, new, new]));
    let visible = s.hub.kubectl("get stagedrollouts,rb,events -o json");
    assert!(!visible.contains(old) && !visible.contains(new));

    let label = json!({"labelsOverrider": [{"operator": "add", "value": {"mark": "x"}}]});
    let rules = json!({"kind": "OverridePolicy", "spec": {"placement": null, "overrideRules": [{"overriders": label}]}});
    s.hub.apply(&[&with(&policy("mark", &[&secret(new)], Value::Null), rules)]);
    expect_phase(&s, "AwaitingApproval");
    let marks = || s.copies(SECRETS, "login", "/metadata/labels/mark");
    assert_eq!(marks(), json!(["x", null, null]));
    succeeds(&mut rollout(&s, "undo --to-revision=1"));
    eventually((json!([old, old, old]), json!([null, null, null])), || (values(), marks()));

    s.hub.kubectl("delete rolloutpolicy careful");
    s.settle();
    assert_eq!(values(), json!([old, old, old]));
    succeeds(&mut rollout(&s, "resume"));
    eventually((json!([new, new, new]), 0), || (values(), revisions(&s)));
}

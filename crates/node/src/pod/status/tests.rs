use jiff::Timestamp;
use serde_json::{Value, from_value, json, to_value};

use super::*;
use crate::simulated;

fn at(second: i64) -> Time {
    Time(Timestamp::from_second(second).unwrap())
}

fn pod(spec: &Value) -> Pod {
    from_value(json!({"metadata": {"uid": "u1", "generation": 1}, "spec": spec})).unwrap()
}

fn app(image: &str) -> Value {
    json!([{"name": "app", "image": image}])
}

/// Runs a pass, checks that a later one would write nothing, and gives the phase and `Ready`.
fn settle(pod: &mut Pod, second: i64) -> String {
    let pass = |pod: &Pod, now: Time| observed(pod, &simulated::pod_state(pod, &now), &now);
    let status = pass(pod, at(second));
    pod.status = Some(from_value(to_value(&status).unwrap()).unwrap());
    assert_eq!(Some(pass(pod, at(second + 1000))), pod.status);

    let ready = condition(pod, "Ready");
    let readiness = ready.reason.as_ref().unwrap_or(&ready.status);
    format!("{} {readiness}", status.phase.unwrap())
}

fn condition<'a>(pod: &'a Pod, type_: &str) -> &'a PodCondition {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.find(|condition| condition.type_ == type_).unwrap()
}

fn field(pod: &Pod, pointer: &str) -> Value {
    to_value(&pod.status).unwrap().pointer(pointer).cloned().unwrap_or_default()
}

#[test]
fn a_pod_runs_until_it_is_deleted() {
    let mut pod = pod(&json!({"containers": app("nginx")}));
    assert_eq!(settle(&mut pod, 0), "Running True");
    assert!(field(&pod, "/podIP").is_string());

    pod.metadata.deletion_timestamp = Some(at(90));
    assert_eq!(settle(&mut pod, 60), "Succeeded PodCompleted");
    let end = field(&pod, "/containerStatuses/0/state/terminated");
    assert_eq!(end["startedAt"], json!(at(0)));
    assert_eq!(end["finishedAt"], json!(at(60)));
}

#[test]
fn only_a_job_s_pod_completes_and_its_sidecar_with_it() {
    for policy in ["Never", "OnFailure"] {
        let mut pod = pod(&json!({
            "restartPolicy": policy,
            "initContainers": [{"name": "proxy", "image": "envoy", "restartPolicy": "Always"}],
            "containers": app("batch"),
        }));
        assert_eq!(settle(&mut pod.clone(), 0), "Running True");
        let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u0"}]);
        pod.metadata.owner_references = from_value(owner).unwrap();
        assert_eq!(settle(&mut pod, 0), "Succeeded PodCompleted");
    }
}

#[test]
fn a_fake_image_never_starts_and_fails_on_deletion() {
    let mut pod = pod(&json!({"containers": app("fake")}));
    assert_eq!(settle(&mut pod, 0), "Pending ContainersNotReady");
    assert_eq!(field(&pod, "/containerStatuses/0/state/waiting/reason"), "ErrImagePull");
    pod.metadata.deletion_timestamp = Some(at(90));
    assert_eq!(settle(&mut pod, 60), "Failed PodFailed");
}

#[test]
fn a_stuck_init_container_holds_the_others_back() {
    let init = json!([{"name": "first", "image": "sh"}, {"name": "second", "image": "fake:v2"}]);
    let mut pod = pod(&json!({"initContainers": init, "containers": app("nginx")}));
    assert_eq!(settle(&mut pod, 0), "Pending ContainersNotReady");
    let message = condition(&pod, "Initialized").message.as_deref();
    assert_eq!(message, Some("waiting for init containers: second"));
    assert_eq!(field(&pod, "/containerStatuses/0/state/waiting/reason"), "PodInitializing");
}

#[test]
fn a_new_image_restarts_the_container() {
    let mut pod = pod(&json!({"containers": app("nginx:1")}));
    settle(&mut pod, 0);
    for (image, outcome, restarts) in [
        ("nginx:2", "Running True", 1),
        ("fake", "Running ContainersNotReady", 1),
        ("fake/nginx:1", "Running ContainersNotReady", 1),
        ("nginx:3", "Running True", 2),
    ] {
        pod.spec.as_mut().unwrap().containers = from_value(app(image)).unwrap();
        assert_eq!(settle(&mut pod, 60), outcome);
        assert_eq!(field(&pod, "/containerStatuses/0/restartCount"), restarts);
    }
}

#[test]
fn readiness_waits_for_a_gate_that_another_writer_opens() {
    let gates = json!([{"conditionType": "example.com/lb"}]);
    let mut pod = pod(&json!({"containers": app("nginx"), "readinessGates": gates}));
    assert_eq!(settle(&mut pod, 0), "Running ReadinessGatesNotReady");

    let open = from_value(json!({"type": "example.com/lb", "status": "True"})).unwrap();
    pod.status.as_mut().unwrap().conditions.as_mut().unwrap().push(open);
    assert_eq!(settle(&mut pod, 60), "Running True");
    assert_eq!(condition(&pod, "Ready").last_transition_time, Some(at(60)));
    assert_eq!(condition(&pod, "ContainersReady").last_transition_time, Some(at(0)));
}

#[test]
fn the_restart_policy_decides_what_an_exit_means() {
    let phase_after = |policy: &str, code: i32| {
        let exited = json!([{"name": "app", "state": {"terminated": {"exitCode": code}}}]);
        let state = PodState { containers: from_value(exited).unwrap(), ..PodState::default() };
        phase(&from_value(json!({"restartPolicy": policy})).unwrap(), &state, false)
    };
    let policies = ["Always", "OnFailure", "Never"];
    assert_eq!(policies.map(|policy| phase_after(policy, 0)), [RUNNING, SUCCEEDED, SUCCEEDED]);
    assert_eq!(policies.map(|policy| phase_after(policy, 137)), [RUNNING, RUNNING, FAILED]);
}

#[test]
fn an_evicted_pod_fails_even_if_it_exits_cleanly() {
    let mut pod = pod(&json!({"containers": app("nginx")}));
    settle(&mut pod, 0);
    pod.metadata.deletion_timestamp = Some(at(60));
    let state = simulated::pod_state(&pod, &at(60));
    pod.status = Some(ended(&pod, &state, &Refusal::new(EVICTED, "no memory"), &at(60)));
    assert_eq!([field(&pod, "/phase"), field(&pod, "/reason")], [FAILED, EVICTED]);
    assert_eq!(condition(&pod, "DisruptionTarget").status, "True");
}

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_api::cause::{Cause, CauseKind};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

const SECRET: &str = "hunter2";

fn decode<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn with(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn workload(kind: &str, patch: &Value) -> Value {
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    let object = json!({"apiVersion": api_version, "kind": kind,
        "metadata": {"uid": "w", "namespace": "n", "generation": 1},
        "spec": {"replicas": 3, "selector": {}, "template": {"metadata": {"labels": {"v": "new"}}}},
        "status": {"observedGeneration": 1, "replicas": 3, "active": 1}});
    with(object, patch)
}

fn pod(owner: &str, spec: &Value, status: &Value) -> Value {
    let app = json!({"name": "app", "image": "app:1", "resources": {"limits": {"memory": "32Mi"}},
        "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "login", "key": "user"}}}]});
    json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "p", "ownerReferences": [{"uid": owner, "controller": true}]},
        "spec": with(json!({"nodeName": "node", "containers": [app]}), spec), "status": status})
}

fn ended(reason: &str, code: i32) -> Value {
    json!({"terminated": {"reason": reason, "exitCode": code, "message": SECRET, "finishedAt": "2026-01-01T00:00:00Z"}})
}

fn in_state(owner: &str, state: &Value, last: &Value) -> Value {
    pod(
        owner,
        &json!({}),
        &json!({"containerStatuses": [{"name": "app", "state": state, "lastState": last}]}),
    )
}

fn waiting(owner: &str, reason: &str, last: &Value) -> Value {
    in_state(owner, &json!({"waiting": {"reason": reason, "message": SECRET}}), last)
}

fn unpulled(owner: &str) -> Value {
    waiting(owner, "ErrImagePull", &json!({}))
}

fn crashed() -> Value {
    waiting("w", "CrashLoopBackOff", &ended("Error", 3))
}

fn unscheduled(message: &str, volumes: &Value) -> Value {
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    pod("w", &json!({"nodeName": null, "volumes": volumes}), &json!({"conditions": [refusal]}))
}

fn signs<'a>(copy: &'a Value, pods: &[Value]) -> Option<Signs<'a>> {
    let patients = pods.iter().filter_map(|pod| Patient::of(&decode(pod.clone())));
    Signs::of(copy, patients.map(Arc::new).collect())
}

fn told(cause: Option<&Cause>) -> String {
    cause.map(|cause| format!("{}: {cause}", cause.kind.name())).unwrap_or_default()
}

fn diagnose(copy: &Value, pods: &[Value], evidence: &Evidence) -> String {
    let now = "2026-01-01T00:00:30Z".parse().unwrap();
    told(signs(copy, pods).and_then(|signs| evidence.cause(&signs, None, now)).as_ref())
}

fn of_pods(pods: &[Value], evidence: &Evidence) -> String {
    diagnose(&workload("StatefulSet", &json!({})), pods, evidence)
}

#[test]
fn each_state_of_a_container_gives_its_cause_and_none_of_its_messages() {
    let none = json!({});
    let pull = "ImagePull: the image app:1 cannot be pulled (ErrImagePull) (1 pod)";
    let crash = "CrashLoop: the container app keeps exiting with code 3 (1 pod)";
    let start = "StartFailed: the container app cannot be started: the runtime cannot run its command (1 pod)";
    for (pod, expected) in [
        (unpulled("w"), pull),
        (waiting("w", "ImagePullBackOff", &none), pull),
        (crashed(), crash),
        (in_state("w", &ended("Error", 3), &ended("Error", 3)), crash),
        (
            waiting("w", "CrashLoopBackOff", &ended("OOMKilled", 137)),
            "OutOfMemory: the container app ran out of memory, with a limit of 32Mi (OOMKilled) (1 pod)",
        ),
        (waiting("w", "RunContainerError", &none), start),
        (waiting("w", "CrashLoopBackOff", &ended("StartError", 128)), start),
        (waiting("w", "ContainerCreating", &none), ""),
        (in_state("w", &ended("Error", 3), &none), ""),
        (unpulled("another's"), ""),
        (with(crashed(), &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})), ""),
    ] {
        assert_eq!(of_pods(&[pod], &Evidence::default()), expected);
    }
    let mixed = [unpulled("w"), crashed(), crashed()];
    assert!(of_pods(&mixed, &Evidence::default()).ends_with("code 3 (2 pods)"));
}

#[test]
fn a_missing_source_is_named_until_it_exists() {
    let mounting = pod(
        "w",
        &json!({"volumes": [
            {"name": "a", "configMap": {"name": "extra", "optional": true}},
            {"name": "b", "projected": {"sources": [{"secret": {"name": "login", "items": [{"key": "user"}]}}]}},
        ]}),
        &json!({}),
    );
    let lacking = json!({"waiting": {"reason": "CreateContainerConfigError", "message": "secret \"login\" not found"}});
    for pod in [mounting, in_state("w", &lacking, &json!({}))] {
        let (copy, pods) = (workload("StatefulSet", &json!({})), [pod]);
        assert_eq!(signs(&copy, &pods).unwrap().sources(), [(SourceKind::Secret, "login")]);
        for (secret, expected) in [
            (json!(null), "MissingConfig: the Secret login does not exist (1 pod)"),
            (
                json!({"data": {"name": SECRET}}),
                "MissingConfig: the Secret login has no key user (1 pod)",
            ),
            (json!({"data": {"user": SECRET}}), ""),
        ] {
            let sources = [((SourceKind::Secret, "login".to_owned()), decode(secret))].into();
            assert_eq!(of_pods(&pods, &Evidence { sources, ..Evidence::default() }), expected);
        }
    }
}

#[test]
fn a_pod_without_a_node_is_blamed_on_its_claim_only_if_that_is_at_fault() {
    let full = "0/3 nodes are available: 3 Insufficient cpu. no new claims to deallocate, preemption: 0/3 nodes.";
    let unbound = "0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims.";
    let provisioning = |at| json!({"metadata": {"creationTimestamp": at, "annotations": {"volume.kubernetes.io/storage-provisioner": "csi"}}});
    for (verdict, claim, expected) in [
        (
            full,
            json!({}),
            "Unschedulable: the scheduler says: 0/3 nodes are available: 3 Insufficient cpu (1 pod)",
        ),
        (unbound, json!({}), "UnboundClaim: the claim data is not bound to a volume (1 pod)"),
        (
            "persistentvolumeclaim \"data\" not found",
            json!(null),
            "UnboundClaim: the claim data does not exist (1 pod)",
        ),
        (unbound, provisioning("2026-01-01T00:00:00Z"), ""),
        (
            unbound,
            provisioning("2025-01-01T00:00:00Z"),
            "UnboundClaim: the claim data has got no volume from csi (1 pod)",
        ),
        (
            "PersistentVolume's node affinity",
            json!({"status": {"phase": "Bound"}}),
            "Unschedulable: the scheduler says: PersistentVolume's node affinity (1 pod)",
        ),
    ] {
        let pod = unscheduled(
            verdict,
            &json!([{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]),
        );
        let claims = [("data".to_owned(), decode(claim))].into();
        assert_eq!(of_pods(&[pod], &Evidence { claims, ..Evidence::default() }), expected);
    }
}

#[test]
fn only_a_deployments_new_replica_set_counts_and_its_deadline_comes_last() {
    let set = |version: &str, status: &Value| {
        decode(
            json!({"metadata": {"uid": version, "namespace": "n", "ownerReferences": [{"uid": "w", "controller": true}]},
            "spec": {"replicas": 2, "template": {"metadata": {"labels": {"v": version, "pod-template-hash": version}}}},
            "status": status}),
        )
    };
    let refused = json!({"replicas": 0, "conditions": [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate",
        "message": "pods \"w-x1\" is forbidden: exceeded quota: q, requested: pods=1, used: pods=7, limited: pods=7"}]});
    let sets = |old, new| Evidence {
        replica_sets: vec![set("old", old), set("new", new)],
        ..Evidence::default()
    };
    let (fine, copy) = (json!({}), workload("Deployment", &json!({})));
    assert_eq!(diagnose(&copy, &[unpulled("old")], &sets(&refused, &fine)), "");
    assert_eq!(
        diagnose(&copy, &[unpulled("old")], &sets(&fine, &refused)),
        "CreateRefused: the cluster refuses to create a pod: exceeded quota: q, requested: pods=1 (2 pods)"
    );
    let late =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    let late = with(
        copy,
        &json!({"spec": {"progressDeadlineSeconds": 60}, "status": {"conditions": [late]}}),
    );
    assert!(diagnose(&late, &[unpulled("new")], &sets(&fine, &fine)).starts_with("ImagePull"));
    assert!(
        diagnose(&late, &[], &sets(&fine, &fine))
            .starts_with("DeadlineExceeded: the new pods have not become available within 60 s")
    );
}

#[test]
fn an_ordinary_start_or_update_costs_no_request() {
    let one_by_one = json!({"status": {"replicas": 2, "availableReplicas": 1}});
    let updating = json!({"status": {"desiredNumberScheduled": 3, "currentNumberScheduled": 3,
        "updatedNumberScheduled": 1, "numberAvailable": 2}});
    let starting = [waiting("w", "ContainerCreating", &json!({}))];
    for (kind, patch) in [
        ("StatefulSet", one_by_one),
        ("DaemonSet", updating),
        ("Deployment", json!({})),
        ("Job", json!({})),
    ] {
        assert!(signs(&workload(kind, &patch), &starting).is_none(), "{kind}");
    }
}

#[test]
fn a_deadline_outlasts_scaling_and_is_not_blamed_on_a_new_template() {
    let late =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    let late = workload("Deployment", &json!({"status": {"conditions": [late]}}));
    let edited = |second| match second {
        0..10 => late.clone(),
        10..20 => with(late.clone(), &json!({"metadata": {"generation": 2}})),
        _ => {
            with(late.clone(), &json!({"metadata": {"generation": 3}, "spec": {"template": null}}))
        }
    };
    let changes = reports(edited, None, 60, |_| Vec::new());
    assert_eq!(changes, [(2, Some((CauseKind::DeadlineExceeded, 0))), (20, None)]);
}

#[test]
fn a_refusal_in_an_event_counts_until_a_pod_is_created() {
    let event = |reason: &str, second: u8| {
        decode(json!({"reason": reason, "lastTimestamp": format!("2026-01-01T00:00:0{second}Z"),
            "message": "Error creating: pods \"w-\" is forbidden: violates PodSecurity \"baseline:latest\": privileged"}))
    };
    let status = json!({"status": {"replicas": 0, "active": 0, "desiredNumberScheduled": 3}, "spec": {"parallelism": 3}});
    for kind in ["StatefulSet", "DaemonSet", "Job"] {
        let after = |created| {
            let events = vec![event("FailedCreate", 2), event("SuccessfulCreate", created)];
            diagnose(&workload(kind, &status), &[], &Evidence { events, ..Evidence::default() })
        };
        assert!(
            after(2).ends_with("violates PodSecurity \"baseline:latest\": privileged (3 pods)")
        );
        assert_eq!(after(3), "");
    }
}

#[test]
fn only_kubernetes_own_refusals_are_quoted() {
    for (message, named) in [
        (
            "admission webhook \"a.example\" denied the request: x is forbidden: exceeded quota hunter2",
            "webhook a.example denies",
        ),
        (
            "Internal error occurred: failed calling webhook \"b.example\": hunter2",
            "webhook b.example cannot be called",
        ),
        (
            "pods \"p\" is forbidden: ValidatingAdmissionPolicy 'c' with binding 'd' denied request: hunter2",
            "Policy c denies",
        ),
        (
            "Pod \"p\" is invalid: Invalid value: \"a is forbidden: maximum hunter2\"",
            "stays in the cluster's Events",
        ),
        ("pods \"p\" is forbidden: hunter2", "stays in the cluster's Events"),
    ] {
        let gist = refusal::gist(message);
        assert!(gist.contains(named) && !gist.contains(SECRET), "{gist}");
    }
}

#[test]
fn a_run_is_explained_by_its_deadline_or_else_its_failed_pods() {
    let failed = with(
        in_state("w", &ended("Error", 7), &json!({})),
        &json!({"status": {"phase": "Failed"}}),
    );
    let exited = "PodFailed: the container app exited with code 7 (1 pod)";
    assert_eq!(diagnose(&failed, &[], &Evidence::default()), exited);
    let job = |reason: &str| {
        let conditions = json!([{"type": "Failed", "status": "True", "reason": reason}]);
        workload(
            "Job",
            &json!({"spec": {"activeDeadlineSeconds": 5}, "status": {"failed": 1, "conditions": conditions}}),
        )
    };
    let evidence = Evidence { pods: vec![decode(failed)], ..Evidence::default() };
    assert_eq!(diagnose(&job("BackoffLimitExceeded"), &[], &evidence), exited);
    assert_eq!(
        diagnose(&job("DeadlineExceeded"), &[], &evidence),
        "DeadlineExceeded: it ran past its deadline of 5 s"
    );
}

/// Each change of the report, with its second, while the pods are as `pods_at` says. As in the executor,
/// there is a pass only when they change or the case asks for one.
fn reports(
    copy_at: impl Fn(u64) -> Value,
    stored: Option<Cause>,
    seconds: u64,
    pods_at: impl Fn(u64) -> Vec<Value>,
) -> Vec<(u64, Option<(CauseKind, u32)>)> {
    let start = Instant::now();
    let (mut case, mut changes) = (Case::new(&copy_at(0), stored, start), Vec::new());
    for second in 0..seconds {
        let (now, before) = (start + Duration::from_secs(second), case.reported().cloned());
        let (copy, pods) = (copy_at(second), pods_at(second));
        let is_news = second == 0 || (&copy, &pods) != (&copy_at(second - 1), &pods_at(second - 1));
        if is_news || case.pause(now) == Some(Duration::ZERO) {
            case.follow(&copy, now);
            match signs(&copy, &pods) {
                None => case.note_calm(&copy, false, now),
                Some(signs) if case.is_look_due(&signs, now) => {
                    let reported = before.as_ref().map(|it| it.kind);
                    case.note_look(
                        &signs,
                        Evidence::default().cause(&signs, reported, Timestamp::UNIX_EPOCH),
                        now,
                    );
                }
                Some(_) => {}
            }
        }
        if case.reported() != before.as_ref() {
            changes.push((second, case.reported().map(|it| (it.kind, it.pods))));
        }
    }
    changes
}

fn steady(_: u64) -> Value {
    workload("StatefulSet", &json!({}))
}

#[test]
fn a_short_wait_is_never_reported_and_a_long_one_clears_at_once() {
    let until =
        |end| move |second| Vec::from_iter((second < end).then(|| unscheduled("full", &json!([]))));
    assert_eq!(reports(steady, None, 60, until(5)), []);
    assert_eq!(
        reports(steady, None, 60, until(20)),
        [(5, Some((CauseKind::Unschedulable, 1))), (20, None)]
    );
}

#[test]
fn a_crash_loop_is_reported_once_and_clears_when_it_has_stopped() {
    // Each pod runs for 10 s in every 25, out of step with the other.
    let looping = |second: u64| {
        [0, 5]
            .iter()
            .filter(|lag| (second + *lag) % 25 < 15 && second < 1000)
            .map(|_| crashed())
            .collect()
    };
    let changes = reports(steady, None, 2000, looping);
    assert_eq!(changes, [(2, Some((CauseKind::CrashLoop, 2))), (1030, None)]);
}

#[test]
fn a_fault_that_keeps_changing_is_reported_ever_more_rarely() {
    let varying = |second: u64| {
        let code = (second / 3).try_into().unwrap();
        vec![waiting(
            "w",
            "CrashLoopBackOff",
            &ended(if code % 2 == 0 { "Error" } else { "OOMKilled" }, code),
        )]
    };
    let changes = reports(steady, None, 3600, varying);
    assert!((3..=20).contains(&changes.len()), "{changes:?}");
}

#[test]
fn a_restart_changes_nothing_unless_the_fault_was_mended_meanwhile() {
    let stored =
        Cause::new(CauseKind::ImagePull, 1, "the image app:1 cannot be pulled (ErrImagePull)");
    assert_eq!(reports(steady, Some(stored.clone()), 600, |_| vec![unpulled("w")]), []);
    assert_eq!(reports(steady, Some(stored), 600, |_| Vec::new()), [(0, None)]);

    let failed =
        json!({"status": {"failed": 1, "conditions": [{"type": "Failed", "status": "True"}]}});
    let stored = Cause::new(CauseKind::OutOfMemory, 1, "its pods have been deleted since");
    assert_eq!(reports(|_| workload("Job", &failed), Some(stored), 600, |_| Vec::new()), []);
}

#[test]
fn a_new_template_clears_a_crash_loop_at_once_and_scaling_does_not() {
    let edited = |second| match second {
        0..10 => steady(0),
        10..20 => workload("StatefulSet", &json!({"spec": {"replicas": 2}})),
        _ => workload(
            "StatefulSet",
            &json!({"spec": {"template": {"metadata": {"labels": {"v": "mended"}}}}}),
        ),
    };
    let changes = reports(edited, None, 60, |second| Vec::from_iter((second < 21).then(crashed)));
    assert_eq!(changes, [(2, Some((CauseKind::CrashLoop, 1))), (20, None)]);
}

#[test]
fn a_cron_job_has_the_causes_of_its_latest_runs() {
    let cron = |spec: Value, status: Value| {
        let times = json!({"lastScheduleTime": "2026-01-01T00:02:00Z", "lastSuccessfulTime": "2026-01-01T00:01:05Z"});
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"uid": "w"}, "spec": spec, "status": with(times, &status)})
    };
    let (none, plain) = (Evidence::default(), json!({}));
    let running = cron(json!({}), json!({"active": [{"uid": "run"}]}));
    assert!(has_doubtful_run(&running));
    assert_eq!(diagnose(&running, &[unpulled("stranger")], &none), "");
    assert!(diagnose(&running, &[unpulled("run")], &none).starts_with("ImagePull"));
    let failed = diagnose(&cron(json!({}), json!({})), &[], &none);
    assert!(failed.starts_with("PodFailed") && failed.contains("last run did not"), "{failed}");
    for (spec, status) in [
        (&plain, json!({"lastSuccessfulTime": "2026-01-01T00:02:00Z"})),
        (&plain, json!({"lastSuccessfulTime": null, "lastScheduleTime": null})),
        (&json!({"suspend": true}), json!({})),
        (&json!({"jobTemplate": {"spec": {"ttlSecondsAfterFinished": 0}}}), json!({})),
    ] {
        assert!(!has_doubtful_run(&cron(spec.clone(), status)), "{spec}");
    }
}

#[test]
fn a_job_whose_pods_are_gone_still_says_why_it_failed() {
    let failure = json!({"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"});
    let job =
        workload("Job", &json!({"spec": {"backoffLimit": 1}, "status": {"conditions": [failure]}}));
    assert!(diagnose(&job, &[], &Evidence::default()).contains("backoffLimit of 1"));
}

#[test]
fn a_cause_says_when_correcting_the_template_is_not_enough() {
    let none = Evidence::default();
    let set = workload("StatefulSet", &json!({"status": {"updateRevision": "db-2"}}));
    let is_called_old = |revision: &str| {
        let labels = json!({"metadata": {"labels": {"controller-revision-hash": revision}}});
        diagnose(&set, &[with(unpulled("w"), &labels)], &none).contains("until you delete it")
    };
    assert_eq!([is_called_old("db-1"), is_called_old("db-2")], [true, false]);

    let state =
        json!({"waiting": {"reason": "CreateContainerConfigError", "message": "not found"}});
    let lacking =
        Evidence { sources: [((SourceKind::Secret, "login".to_owned()), None)].into(), ..none };
    let is_called_moved = |home: &str| {
        let marks =
            json!({"metadata": {"annotations": {"resourcebinding.karmada.io/namespace": home}}});
        let told = diagnose(
            &workload("StatefulSet", &marks),
            &[in_state("w", &state, &json!({}))],
            &lacking,
        );
        told.contains("moved this copy to the namespace n,")
    };
    assert_eq!([is_called_moved("shop"), is_called_moved("n")], [true, false]);
}

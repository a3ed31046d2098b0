//! Every reason for which pods do not run reaches the hub.

use std::collections::BTreeMap;

use flotilla_api::problem::ProblemKind;
use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::harness::{
    Cluster, assert_contains,
    browser::Browser,
    containers::{GREEDY, IDLE, Rig, container},
    eventually, flotilla,
    objects::{config_map, deployment, on, policy, with},
    succeeds,
};

const NAMESPACE: &str = "causes";
const PASSWORD: &str = "hunter2";

/// A Deployment of one container that runs `script`, with patches for that and for the pod's spec.
fn running(name: &str, script: &str, own: Value, spec: Value) -> Value {
    let app = container("app", script, own);
    // Other tests add nodes, and count what runs on them.
    let node = json!({"kubernetes.io/hostname": "member1-node-1"});
    let usual =
        json!({"containers": [app], "nodeSelector": node, "terminationGracePeriodSeconds": 1});
    let spec = with(&usual, spec);
    let patch =
        json!({"metadata": {"labels": {"case": name}}, "spec": {"template": {"spec": spec}}});
    with(&deployment(name, 1), patch)
}

fn idle(name: &str, own: Value, spec: Value) -> Value {
    running(name, IDLE, own, spec)
}

fn as_kind(kind: &str, deployment: &Value) -> Value {
    let replicas = if kind == "DaemonSet" { json!(null) } else { json!(1) };
    with(deployment, json!({"kind": kind, "spec": {"replicas": replicas}}))
}

fn as_job(deployment: &Value, spec: &Value) -> Value {
    let once = json!({"replicas": null, "selector": null, "backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}});
    let job = with(deployment, json!({"apiVersion": "batch/v1", "kind": "Job", "spec": once}));
    with(&job, json!({"spec": spec}))
}

/// Each workload, with the kind of its cause and a part of its message.
fn cases() -> Vec<(Value, &'static str, &'static str)> {
    let none = || json!({});
    let secret = json!({"env": [{"name": "P", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]});
    let blurt = "echo $P > /dev/termination-log; exit 3";
    let greedy = |name| {
        let limit = json!({"resources": {"limits": {"memory": "32Mi"}}});
        running(name, GREEDY, limit, none())
    };
    let mounting = |name, volume: Value| {
        let mounts = json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]});
        idle(name, mounts, json!({"volumes": [with(&volume, json!({"name": "v"}))]}))
    };
    let unpulled = idle("unpulled", json!({"image": "localhost/absent:1"}), none());
    let bare = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": unpulled["spec"]["template"]["spec"]});
    let unready = idle("unready", json!({"readinessProbe": {"tcpSocket": {"port": 1}}}), none());
    let keyless = idle("keyless", json!({"envFrom": [{"secretRef": {"name": "absent"}}]}), none());
    let unbound = mounting("unbound", json!({"persistentVolumeClaim": {"claimName": "data"}}));
    let costly = idle("costly", none(), json!({"activeDeadlineSeconds": 999}));
    vec![
        (unpulled, "ImagePull", "localhost/absent:1 cannot be pulled"),
        (bare, "ImagePull", "localhost/absent:1 cannot be pulled"),
        (running("crashing", blurt, secret, none()), "CrashLoop", "keeps exiting with code 3"),
        (greedy("greedy"), "OutOfMemory", "a limit of 32Mi"),
        (as_job(&greedy("greedy-once"), &none()), "OutOfMemory", "a limit of 32Mi"),
        (
            idle("choosy", none(), json!({"nodeSelector": {"disk": "gold"}})),
            "Unschedulable",
            "didn't match Pod's node affinity/selector",
        ),
        (idle("prying", none(), json!({"hostPID": true})), "CreateRefused", "violates PodSecurity"),
        (
            as_kind("DaemonSet", &idle("prying-everywhere", none(), json!({"hostPID": true}))),
            "CreateRefused",
            "violates PodSecurity",
        ),
        (as_job(&costly, &none()), "CreateRefused", "exceeded quota: brief"),
        (
            as_kind("StatefulSet", &idle("hooked", none(), none())),
            "CreateRefused",
            "webhook gate.example.com cannot be called",
        ),
        (
            mounting("unmounted", json!({"configMap": {"name": "late"}})),
            "MissingConfig",
            "ConfigMap late does not exist",
        ),
        (as_kind("ReplicaSet", &keyless), "MissingConfig", "Secret absent does not exist"),
        (as_kind("StatefulSet", &unbound), "UnboundClaim", "claim data is not bound"),
        (
            with(&unready, json!({"spec": {"progressDeadlineSeconds": 3}})),
            "DeadlineExceeded",
            "within 3 s",
        ),
        (
            as_job(&idle("slow", none(), none()), &json!({"activeDeadlineSeconds": 2})),
            "DeadlineExceeded",
            "deadline of 2 s",
        ),
    ]
}

/// What the member has of its own, and refuses pods by.
fn prepare(member: &Cluster) {
    eventually(true, || !member.get_global("v1/namespaces", NAMESPACE).is_null());
    member.kubectl(&format!(
        "label namespace {NAMESPACE} pod-security.kubernetes.io/enforce=baseline"
    ));
    member.kubectl(&format!("create secret generic login --from-literal=password={PASSWORD}"));
    member.kubectl("create quota brief --hard=pods=0 --scopes=Terminating");
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": {
        "storageClassName": "", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "9Ti"}}}});
    let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": NAMESPACE}, "webhooks": [{
            "name": "gate.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": {"namespace": NAMESPACE, "name": "absent"}}, "objectSelector": {"matchLabels": {"app": "hooked"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    }]});
    member.apply(&[&webhook, &claim]);
    eventually(true, || {
        member
            .try_kubectl("run probe --image=x -l app=hooked --dry-run=server", "")
            .is_err_and(|it| it.contains("gate.example.com"))
    });
}

fn expect_on_first_screen<'a>(hub: &Cluster, kinds: impl Iterator<Item = &'a str>) {
    let (dashboard, browser) =
        (Dashboard::start(&hub.kubeconfig, &["-n", NAMESPACE]), Browser::start());
    browser.resize(1280, 720);
    browser.open(&dashboard.url);
    for name in kinds {
        let kind = ProblemKind::all().find(|kind| kind.name() == name).unwrap();
        browser.expect_in_sight("#attention li", kind.title());
    }
    browser.photograph("every-cause");
}

#[test]
#[ignore = "needs root, containerd, chromium and chromedriver"]
fn status_names_every_cause_and_forgets_those_that_are_mended() {
    let rig = Rig::share();
    let hub = Cluster::open(&rig.dir, "hub").in_namespace(NAMESPACE);
    let member = rig.member().in_namespace(NAMESPACE);
    hub.kubectl(&format!("create namespace {NAMESPACE}"));
    prepare(&member);
    let cases = cases();
    let mut objects: Vec<_> = cases.iter().map(|(object, ..)| object).collect();
    let policy = policy("all", &objects, on(&["member1"]));
    objects.push(&policy);
    hub.apply(&objects);

    let status = |words: &[&str]| {
        succeeds(
            flotilla(&["status", "-n", NAMESPACE, "--kubeconfig", &hub.kubeconfig]).args(words),
        )
    };
    let name = |object: &Value| object.as_str().unwrap().to_owned();
    let leading = || -> BTreeMap<String, Value> {
        let report: Value = status(&["--problems", "-o", "json"]).parse().unwrap();
        let workloads = report["workloads"].as_array().unwrap().iter();
        workloads.map(|it| (name(&it["name"]), it["problems"][0]["kind"].clone())).collect()
    };
    let mut expected: BTreeMap<_, _> =
        cases.iter().map(|(it, kind, _)| (name(&it["metadata"]["name"]), json!(kind))).collect();
    eventually(expected.clone(), leading);
    let text = status(&["--problems", "--cluster", "member1"]);
    for (object, _, message) in &cases {
        let title = format!("{}/{} in", name(&object["kind"]), name(&object["metadata"]["name"]));
        assert_contains(text.lines().find(|line| line.contains(&title)).unwrap(), message);
    }
    assert_eq!(status(&["--problems", "--cluster", "member2"]), "No problems.\n");
    assert_eq!(status(&["--problems", "-l", "case=crashing"]).lines().count(), 3);
    expect_on_first_screen(&hub, cases.iter().map(|(_, kind, _)| *kind));

    let events = || {
        hub.kubectl("get events --field-selector reason=CrashLoop -o jsonpath={.items[*].message}")
    };
    eventually("member1: the container app keeps exiting with code 3 (1 pod)", events);
    assert_contains(&member.kubectl("get pods -l app=crashing -o json"), PASSWORD);
    assert!(!hub.kubectl("get works,resourcebindings,events -A -o json").contains(PASSWORD));

    hub.kubectl("set image deployment/unpulled app=localhost/busybox:1");
    member.apply(&[&config_map("late", "1")]);
    expected.retain(|name, _| !["unpulled", "unmounted"].contains(&&**name));
    eventually(expected, leading);
    member.kubectl(&format!("delete validatingwebhookconfiguration {NAMESPACE}"));
    hub.kubectl("delete deployments,statefulsets,daemonsets,replicasets,jobs,pods --all");
}

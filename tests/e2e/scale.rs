//! What keeps a large fleet cheap, as far as counts and order can show it. Timings are benchmarks.

use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::CronJob;
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};

use crate::harness::{
    Fault, Proxy, RUNTIME, Requests, Scenario, eventually, flotilla, objects::*, succeeds,
};

const MANY: usize = 20;

fn apply_many(s: &Scenario) -> Vec<String> {
    let names: Vec<String> = (0..MANY).map(|number| format!("many-{number}")).collect();
    let objects: Vec<Value> = names.iter().map(|name| config_map(name, "x")).collect();
    s.hub.apply(&objects.iter().collect::<Vec<_>>());
    names
}

#[track_caller]
fn expect_delivered(s: &Scenario, names: &[String]) {
    for name in names {
        eventually(json!(["x", "x", "x"]), || s.copies(CONFIG_MAPS, name, "/data/key"));
    }
}

fn every_work() -> Requests {
    Requests::mentioning("GET /apis/work.karmada.io/v1alpha1/works ")
}

fn passes(s: &Scenario) -> usize {
    let series = "flotilla_reconciles_total{controller=\"propagation\"} ";
    let metrics = s.fleet.fetch("/metrics").unwrap();
    metrics.lines().find_map(|line| line.strip_prefix(series)).unwrap().parse().unwrap()
}

#[test]
fn under_429s_the_hub_backs_off_as_a_whole_and_then_recovers() {
    let s = Scenario::apart("overloaded");
    s.hub.apply(&[&policy("all", &[&config_map("", "")], on(&[]))]);
    s.settle();
    let requests = Requests::mentioning(s.namespace).writes();
    let (began, refusal) = (Instant::now(), s.fleet.hub_proxy.inject(Fault::Fail(429), requests));
    let names = apply_many(&s);
    eventually(true, || began.elapsed().as_secs() >= 3 && refusal.has_struck());
    // Each object's own back-off would have let it try six times by now. A slow machine only
    // raises the allowance.
    let allowed = MANY + 12 * usize::try_from(began.elapsed().as_secs()).unwrap();
    assert!(refusal.count() <= allowed, "{} attempts", refusal.count());

    drop(refusal);
    expect_delivered(&s, &names);
    assert_eq!(s.deletions(), [""; 0]);
}

#[test]
fn a_change_in_a_clusters_summary_wakes_no_settled_binding() {
    let s = Scenario::apart("heartbeat");
    s.hub.apply(&[&policy("all", &[&config_map("", "")], on(&[]))]);
    expect_delivered(&s, &apply_many(&s));
    s.settle();

    let before = passes(&s);
    let nodes = || s.hub.get(CLUSTERS, "member1")["status"]["nodeSummary"]["totalNum"].take();
    let real = nodes();
    for _ in 0..3 {
        let patch = json!({"status": {"nodeSummary": {"totalNum": 999}}});
        s.hub.kubectl(&format!(
            "patch cluster member1 --subresource=status --type=merge -p {patch}"
        ));
        eventually(real.clone(), nodes);
    }
    s.settle();
    assert!(passes(&s) - before < MANY, "{} passes", passes(&s) - before);
}

#[test]
fn a_policy_wakes_only_the_templates_that_have_its_labels() {
    let s = Scenario::apart("narrow-policy");
    let labelled = |name: &str, app: &str| {
        with(&config_map(name, "x"), json!({"metadata": {"labels": {"app": app, "zone": "a"}}}))
    };
    let selecting = |app: &str| {
        let selector = json!({"apiVersion": "v1", "kind": "ConfigMap",
            "labelSelector": {"matchLabels": {"app": app, "zone": "a"}}});
        with(&policy(app, &[], on(&[])), json!({"spec": {"resourceSelectors": [selector]}}))
    };
    let others: Vec<Value> = (0..MANY).map(|n| labelled(&format!("other-{n}"), "other")).collect();
    s.hub.apply(&others.iter().chain([&labelled("one", "one")]).collect::<Vec<_>>());
    s.hub.apply(&[&selecting("one")]);
    expect_delivered(&s, &["one".to_owned()]);
    s.settle();

    let before = passes(&s);
    s.hub.apply(&[&selecting("two")]);
    s.settle();
    assert!(passes(&s) - before < MANY, "{} passes", passes(&s) - before);
    s.hub.apply(&[&labelled("other-0", "two")]);
    expect_delivered(&s, &["other-0".to_owned()]);
}

#[test]
fn a_status_that_keeps_changing_costs_the_hub_few_writes_and_its_last_value_arrives() {
    let s = Scenario::new("flapping");
    let mut pod = deployment("", 0)["spec"]["template"].take();
    pod["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": {"template": pod}}});
    let job = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "a"}, "spec": spec});
    s.hub.apply(&[&policy("a", &[&job], on(&["member1"])), &job]);
    s.expect_condition("a-cronjob", "FullyApplied", "FullyAppliedSuccess");
    s.settle();

    let (before, client) = (s.fleet.hub_proxy.writes(s.namespace).len(), s.members[0].client());
    let (jobs, began) = (Api::<CronJob>::namespaced(client, s.namespace), Instant::now());
    let status = |n: u32| json!({"lastScheduleTime": format!("2026-01-01T00:00:{n:02}Z")});
    for n in 0..40 {
        let patch = Patch::Merge(json!({"status": status(n)}));
        RUNTIME.block_on(jobs.patch_status("a", &PatchParams::default(), &patch)).unwrap();
        std::thread::sleep(Duration::from_millis(50));
    }
    // A report is three writes, and after the first few there is at most one a second.
    let allowed = 12 + 3 * usize::try_from(began.elapsed().as_secs()).unwrap();
    s.expect_status("batch/v1/cronjobs", "a", status(39));
    let writes = s.fleet.hub_proxy.writes(s.namespace).split_off(before);
    assert!(writes.len() <= allowed, "{writes:#?}");
}

#[test]
fn explaining_what_many_workloads_share_takes_no_request_for_each() {
    let s = Scenario::new("widely-shared");
    let needy = json!({"envFrom": [{"configMapRef": {"name": "shared"}}]});
    let user = |n| with_container(&deployment(&format!("user-{n}"), 0), needy.clone());
    let users: Vec<Value> = (0..MANY).map(user).collect();
    let all = policy("all", &[&deployment("", 0)], on(&["member1"]));
    let all = with(&all, json!({"spec": {"propagateDeps": true}}));
    s.hub.apply(&users.iter().chain([&all, &config_map("shared", "x")]).collect::<Vec<_>>());
    s.expect_condition("shared-configmap", "FullyApplied", "FullyAppliedSuccess");
    s.settle();

    let counter = Proxy::another(&s.hub, "explain");
    let of_users = counter.count(Requests::mentioning("/user-"));
    let words = ["explain", "cm/shared", "-n", s.namespace, "--kubeconfig", &counter.kubeconfig];
    assert!(succeeds(&mut flotilla(&words)).contains("user-0"));
    assert_eq!(of_users.count(), 0);
}

#[test]
fn a_new_leader_delivers_what_is_new_and_removes_nothing_until_it_has_listed_all_works() {
    let s = Scenario::alone("head-start");
    s.hub.apply(&[&policy("all", &[&config_map("", "")], on(&[]))]);
    expect_delivered(&s, &apply_many(&s));
    s.members[0].apply(&[&config_map("taken", "theirs")]);

    s.fleet.kill_hub();
    s.hub.apply(&[&config_map("many-0", "y"), &config_map("before", "x")]);
    let list = s.fleet.hub_proxy.inject(Fault::Hold, every_work());
    s.fleet.spawn_hub(&[]);
    expect_delivered(&s, &["before".to_owned()]);
    s.hub.kubectl("delete configmap many-1 before");
    let overwriting = json!({"annotations": {"work.karmada.io/conflict-resolution": "overwrite"}});
    s.hub.apply(&[&with(&config_map("taken", "x"), json!({"metadata": overwriting}))]);
    let values = |name| s.copies(CONFIG_MAPS, name, "/data/key");
    eventually(json!(["theirs", "x", "x"]), || values("taken"));
    s.settle();
    assert!(list.has_struck());
    assert_eq!((&values("many-0")[0], &values("taken")[0]), (&json!("x"), &json!("theirs")));
    assert_eq!(s.deletions(), [""; 0]);

    drop(list);
    eventually(json!(["y", "y", "y"]), || values("many-0"));
    eventually(json!(["x", "x", "x"]), || values("taken"));
    for name in ["many-1", "before"] {
        eventually(json!([null, null, null]), || values(name));
    }
}

#[test]
fn a_new_leader_holds_back_new_objects_in_which_an_unlisted_work_may_have_a_say() {
    let s = Scenario::alone("unlisted-says");
    let everything = policy("all", &[&config_map("", "")], on(&[]));
    let [staged, young] = ["staged-early", "made-early"].map(|name| s.hub.in_namespace(name));
    s.hub.kubectl("create namespace staged-early");
    staged.apply(&[&everything, &json!({"apiVersion": "flotilla.dev/v1alpha1", "kind": "RolloutPolicy",
        "metadata": {"name": "careful"},
        "spec": {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "stages": [{"name": "all"}]}})]);
    let secret = json!({"envFrom": [{"secretRef": {"name": "needed", "optional": true}}]});
    let following = with(&policy_for("user", on(&[])), json!({"spec": {"propagateDeps": true}}));
    s.hub.apply(&[&everything, &following, &with_container(&deployment("user", 0), secret)]);
    s.expect_replicas("user", json!([0, 0, 0]));
    for member in &s.members {
        eventually(true, || member.get_global("v1/namespaces", "staged-early").is_object());
    }

    s.fleet.kill_hub();
    s.hub.kubectl("create secret generic needed");
    for cluster in [&staged, &s.hub] {
        cluster.apply(&[&config_map("new", "x")]);
    }
    let list = s.fleet.hub_proxy.inject(Fault::Hold, every_work());
    s.fleet.spawn_hub(&[]);
    expect_delivered(&s, &["new".to_owned()]);
    s.hub.kubectl("create namespace made-early");
    young.apply(&[&everything, &config_map("new", "x")]);
    // Before anything can outrank these.
    s.settle();

    s.hub.kubectl("create priorityclass unlisted-says --value=9");
    let class =
        json!({"priorityClassSource": "KubePriorityClass", "priorityClassName": "unlisted-says"});
    let ranked =
        with(&policy_for("urgent", divided_on(&[])), json!({"spec": {"schedulePriority": class}}));
    let vast = json!({"resources": {"requests": {"cpu": "9999"}}});
    s.hub.apply(&[&ranked, &with_container(&deployment("urgent", 1), vast)]);
    let scheduled = || condition(&s.hub.get(BINDINGS, "urgent-deployment"), "Scheduled");
    eventually("False", || scheduled()["status"].take());
    s.hub.apply(&[&config_map("outranked", "x")]);
    s.settle();

    let held = [
        (&s.hub, "needed-secret"),
        (&staged, "new-configmap"),
        (&young, "new-configmap"),
        (&s.hub, "outranked-configmap"),
    ];
    assert_eq!(held.map(|(cluster, name)| cluster.get(BINDINGS, name).is_object()), [false; 4]);
    drop(list);
    for (cluster, name) in held {
        eventually("True", || {
            condition(&cluster.get(BINDINGS, name), "FullyApplied")["status"].take()
        });
    }
    s.hub.kubectl("delete deployment urgent");
}

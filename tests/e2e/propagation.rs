//! The main path: a template and a policy in, copies and status out.

use serde_json::{Value, json};

use crate::harness::{Scenario, assert_contains, eventually, objects::*, succeeds};

#[test]
fn the_documented_example_is_divided_and_reported_with_karmadas_marks() {
    let s = Scenario::new("weighted-example");
    s.hub.try_kubectl("apply -f -", include_str!("../../docs/examples/weighted.yaml")).unwrap();
    s.hub.kubectl("rollout status deployment/nginx --timeout=90s");
    s.hub.kubectl("wait --for=condition=Available deployment/nginx --timeout=90s");
    assert_eq!(s.copies(DEPLOYMENTS, "nginx", "/status/readyReplicas"), json!([4, 2, null]));
    s.expect_condition("nginx-deployment", "FullyApplied", "FullyAppliedSuccess");
    s.settle();

    let template = s.hub.get(DEPLOYMENTS, "nginx");
    assert_eq!(template["status"]["readyReplicas"], 6);
    assert_eq!(template["status"]["observedGeneration"], template["metadata"]["generation"]);
    assert_eq!(template["metadata"]["annotations"]["propagationpolicy.karmada.io/name"], "nginx");

    let binding = s.hub.get(BINDINGS, "nginx-deployment");
    assert_eq!(binding["metadata"]["finalizers"], json!(["karmada.io/binding-controller"]));
    assert_eq!(binding["metadata"]["ownerReferences"][0]["uid"], template["metadata"]["uid"]);
    assert_eq!(
        binding["spec"]["clusters"],
        json!([{"name": "member1", "replicas": 4}, {"name": "member2", "replicas": 2}])
    );
    assert_eq!(binding["status"]["schedulerObservedGeneration"], binding["metadata"]["generation"]);
    assert_eq!(binding["status"]["aggregatedStatus"][1]["health"], "Healthy");
    assert_eq!(condition(&binding, "Scheduled")["reason"], "Success");

    let work = &s.works()[0];
    assert_eq!(work["metadata"]["finalizers"], json!(["karmada.io/execution-controller"]));
    assert_eq!(
        keys(&work["metadata"]["labels"]),
        ["resourcebinding.karmada.io/permanent-id", "work.karmada.io/permanent-id"]
    );
    assert_eq!(condition(work, "Applied")["reason"], "AppliedSuccessful");

    let copy = s.members[0].get(DEPLOYMENTS, "nginx");
    assert_eq!(
        copy["metadata"]["labels"],
        work["spec"]["workload"]["manifests"][0]["metadata"]["labels"]
    );
    assert_eq!(copy["metadata"]["annotations"]["work.karmada.io/name"], work["metadata"]["name"]);
    let mut managers = copy["metadata"]["managedFields"].as_array().unwrap().iter();
    assert!(managers.any(|entry| entry["manager"] == "flotilla" && entry["operation"] == "Apply"));

    assert_contains(
        &s.hub.kubectl("describe deployment nginx"),
        "Placed on member1 (4), member2 (2).",
    );
    assert_contains(&s.hub.kubectl("get rb"), "FULLYAPPLIED");
    let status = succeeds(&mut s.fleet.flotilla(&["status", "-n", s.namespace]));
    assert_contains(&status, "6/6     member1 4/4, member2 2/2");
    assert_contains(&status, "Pods are simulated");
}

#[test]
fn edits_removed_fields_moves_and_deletion_all_arrive() {
    let s = Scenario::new("life-cycle");
    let web = deployment("web", 2);
    let container = |field: &str| {
        s.copies(DEPLOYMENTS, "web", &format!("/spec/template/spec/containers/0/{field}"))
    };
    s.hub.apply(&[&policy("web", &[&web], on(&["member1", "member2"]))]);
    s.hub.apply(&[&with_container(&web, json!({"args": ["--debug"]}))]);
    eventually(json!([["--debug"], ["--debug"], null]), || container("args"));
    let uid = s.copies(DEPLOYMENTS, "web", "/metadata/uid")[1].take();

    s.hub.apply(&[&web]);
    eventually(json!([null, null, null]), || container("args"));
    s.hub.kubectl("set image deployment/web app=app:2");
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    assert_eq!(container("image"), json!(["app:2", "app:2", null]));
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/status/updatedReplicas"), json!([2, 2, null]));

    s.hub.kubectl("scale deployment/web --replicas=1");
    s.hub.apply(&[&policy("web", &[&web], on(&["member2", "member3"]))]);
    s.expect_replicas("web", json!([null, 1, 1]));
    assert_eq!(
        s.copies(DEPLOYMENTS, "web", "/metadata/uid")[1],
        uid,
        "a copy that stays is not recreated"
    );

    s.hub.kubectl("delete deployment web");
    s.expect_replicas("web", json!([null, null, null]));
    eventually((0, Value::Null), || (s.works().len(), s.hub.get(BINDINGS, "web-deployment")));
}

#[test]
fn a_rollout_that_stalls_on_a_member_fails_on_the_hub() {
    let s = Scenario::new("stalled-rollout");
    let web = with(&deployment("web", 2), json!({"spec": {"progressDeadlineSeconds": 1}}));
    s.hub.apply(&[
        &with_container(&web, json!({"image": "fake"})),
        &policy("web", &[&web], on(&["member2"])),
    ]);
    let failure = s.hub.try_kubectl("rollout status deployment/web --timeout=90s", "").unwrap_err();
    assert_contains(&failure, "exceeded its progress deadline");
    let template = s.hub.get(DEPLOYMENTS, "web");
    assert_eq!(condition(&template, "Available")["status"], "False");
    assert_eq!(
        condition(&template, "Progressing")["message"],
        "The rollout has stalled on member2."
    );
}

#[test]
fn an_overwritten_status_is_restored_until_it_becomes_a_fight() {
    let s = Scenario::new("status-fight");
    let web = deployment("web", 1);
    s.hub.apply(&[&web, &policy("web", &[&web], on(&["member1"]))]);
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    eventually(true, || {
        s.hub.kubectl(r#"patch deployment web --subresource=status -p {"status":{"replicas":9}}"#);
        eventually(1, || s.hub.get(DEPLOYMENTS, "web")["status"]["replicas"].take());
        s.hub.kubectl("get events").contains("keeps writing this status")
    });
}

#[test]
fn a_template_deleted_and_made_again_gets_new_copies() {
    let s = Scenario::new("made-again");
    s.hub.apply(&[&config_map("a", "old"), &policy("all", &[&config_map("a", "")], on(&[]))]);
    eventually(json!(["old", "old", "old"]), || s.copies(CONFIG_MAPS, "a", "/data/key"));
    s.hub.try_kubectl("replace --force -f -", &config_map("a", "new").to_string()).unwrap();
    eventually(json!(["new", "new", "new"]), || s.copies(CONFIG_MAPS, "a", "/data/key"));
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");
    assert_eq!(s.works().len(), 3);
}

#[test]
fn an_orphaning_delete_leaves_the_copies_for_the_next_template() {
    let s = Scenario::new("orphaning");
    s.hub.apply(&[
        &config_map("a", "old"),
        &policy("all", &[&config_map("a", "")], on(&["member1"])),
    ]);
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");
    // The garbage collector learns of a new kind within half a minute, and orphans only what it knows.
    let owner = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "00000000-0000-0000-0000-000000000000"}]);
    s.hub.apply(&[&json!({"apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding",
        "metadata": {"name": "probe", "ownerReferences": owner},
        "spec": {"resource": {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "namespace": s.namespace}}})]);
    eventually(Value::Null, || s.hub.get(BINDINGS, "probe"));

    s.hub.kubectl("delete configmap a --cascade=orphan");
    s.settle();
    s.hub.apply(&[&config_map("a", "new")]);
    eventually(json!(["new", null, null]), || s.copies(CONFIG_MAPS, "a", "/data/key"));

    // Tidying the orphaned binding away is no deletion of the template.
    s.hub.kubectl("delete configmap a --cascade=orphan");
    s.hub.kubectl("delete resourcebinding a-configmap");
    crate::deletion::expect_leftovers(&s, s.namespace, &["member1 ConfigMap/a Orphaned"]);
    assert_eq!(s.deletions(), [""; 0]);
}

#[test]
fn namespaces_follow_unless_they_opt_out() {
    let s = Scenario::new("following");
    let on_members = |name: &str, pointer: &str| -> Value {
        s.members
            .iter()
            .map(|member| member.get_global("v1/namespaces", name).pointer(pointer).cloned())
            .collect()
    };
    let labels = json!({"namespace.karmada.io/skip-auto-propagation": "true"});
    s.hub.apply(&[&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "following-not", "labels": labels}})]);
    s.hub.kubectl("create namespace following-too");
    s.hub.kubectl("label namespace following-too team=a");
    eventually(json!(["a", "a", "a"]), || on_members("following-too", "/metadata/labels/team"));

    s.hub.kubectl("delete namespace following-too --wait=false");
    eventually(json!([null, null, null]), || on_members("following-too", "/metadata/name"));
    assert_eq!(on_members("following-not", "/metadata/name"), json!([null, null, null]));
}

#[test]
fn an_object_too_large_for_a_work_says_so_and_is_not_retried() {
    let s = Scenario::new("oversized");
    // Within a ConfigMap's limit, but half as large again once it is JSON.
    let mut large = config_map("large", "");
    large["data"]["key"] = "a\n".repeat(510_000).into();
    s.hub.try_kubectl("create -f -", &large.to_string()).unwrap();
    s.hub.apply(&[&policy("all", &[&large], on(&["member1"]))]);
    let message = s.expect_condition("large-configmap", "FullyApplied", "FullyAppliedFailed");
    assert!(message.starts_with("member1: the object is too large"), "{message}");
    s.settle();
    let writes = s.fleet.hub_proxy.writes("large-configmap");
    assert!(writes.iter().all(|line| !line.contains("/works")), "{writes:#?}");

    large["data"]["key"] = "a\n".repeat(490_000).into();
    s.hub.try_kubectl("replace -f -", &large.to_string()).unwrap();
    s.expect_condition("large-configmap", "FullyApplied", "FullyAppliedSuccess");
    s.hub.kubectl("delete configmap large");
}

#[test]
fn a_script_aggregates_the_status_of_a_kind_that_has_no_status_subresource() {
    let s = Scenario::new("inline-status");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "notes.inline.example"}, "spec": {"group": "inline.example", "scope": "Namespaced",
        "names": {"kind": "Note", "plural": "notes"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}});
    for cluster in [&s.hub, &s.members[0]] {
        cluster.apply(&[&crd]);
        cluster.kubectl("wait --for=condition=Established crd/notes.inline.example");
    }
    let customize = |body: &str| {
        let script = format!("function AggregateStatus(object, items) {body} return object end");
        s.hub.apply(&[&json!({"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
            "metadata": {"name": s.namespace}, "spec": {"target": {"apiVersion": "inline.example/v1", "kind": "Note"},
            "customizations": {"statusAggregation": {"luaScript": script}}}})]);
    };
    customize("error('cannot count')");
    let note = json!({"apiVersion": "inline.example/v1", "kind": "Note", "metadata": {"name": "a"}, "spec": {"text": "x"}});
    s.hub.apply(&[&note, &policy("notes", &[&note], on(&["member1"]))]);
    let failure =
        s.expect_condition("a-note", "flotilla.dev/StatusAggregated", "AggregateStatusFailed");
    assert!(failure.contains("cannot count"), "{failure}");

    customize(
        "object.status = {copies = #(items or {}), observedGeneration = object.metadata.generation}",
    );
    eventually(1, || s.hub.get("inline.example/v1/notes", "a")["status"]["copies"].take());
    eventually(Value::Null, || {
        condition(&s.hub.get(BINDINGS, "a-note"), "flotilla.dev/StatusAggregated")
    });
    // Or a restart would find the copy outdated.
    let generation =
        s.hub.get("inline.example/v1/notes", "a")["metadata"]["generation"].to_string();
    eventually(json!(generation), || {
        let mut copy = s.members[0].get("inline.example/v1/notes", "a");
        copy["metadata"]["annotations"]["resourcetemplate.karmada.io/generation"].take()
    });
}

//! A deletion needs a cause.

use serde_json::json;

use super::*;
use crate::harness::assert_contains;

const WORKS: &str = "work.karmada.io/v1alpha1/works";

#[test]
fn a_binding_or_a_work_that_is_deleted_by_hand_takes_no_copy_along() {
    let s = Scenario::new("causeless");
    let needy = json!({"envFrom": [{"configMapRef": {"name": "settings"}}]});
    let web = with_container(&deployment("web", 4), needy);
    s.hub.apply(&[
        &with_dependencies(evenly_on(&["member1", "member2"])),
        &config_map("settings", "1"),
        &web,
    ]);
    s.expect_health("web-deployment", &["Healthy"; 2]);
    let uids = || {
        let space = s.members[0].get_global("v1/namespaces", s.namespace)["metadata"]["uid"].take();
        (
            space,
            [(DEPLOYMENTS, "web"), (CONFIG_MAPS, "settings")]
                .map(|(of, name)| s.copies(of, name, "/metadata/uid")),
        )
    };
    let before = uids();

    let space = s.hub.in_namespace("karmada-es-member1");
    let is_here = |work: &&Value| work["spec"].to_string().contains(s.namespace);
    let works = space.get(WORKS, "")["items"].take();
    let names = works
        .as_array()
        .unwrap()
        .iter()
        .filter(is_here)
        .map(|it| it["metadata"]["name"].as_str().unwrap());
    let names: Vec<&str> = names.collect();
    assert_eq!(names.len(), 3, "the Namespace has one too");
    space.kubectl(&format!("delete work {} --wait=false", names.join(" ")));
    for work in works.as_array().unwrap().iter().filter(is_here) {
        let uid = || incarnation(&space, WORKS, work["metadata"]["name"].as_str().unwrap());
        eventually(true, || uid().is_string() && uid() != work["metadata"]["uid"]);
    }
    s.hub.kubectl("delete resourcebindings --all --wait=false");
    s.hub.kubectl("scale deployment web --replicas=6");
    s.expect_replicas("web", json!([3, 3, null]));

    // With no policy left to place it, only its Works say where it is.
    s.hub.kubectl("delete pp all");
    let old = incarnation(&s.hub, BINDINGS, "web-deployment");
    s.hub.kubectl("delete resourcebinding web-deployment --wait=false");
    eventually(true, || {
        ![Value::Null, old.clone()].contains(&incarnation(&s.hub, BINDINGS, "web-deployment"))
    });
    s.settle();
    assert_eq!((uids(), s.deletions()), (before, vec![]));
    expect_leftovers(&s, s.namespace, &[]);

    s.hub.kubectl("delete deployment web");
    s.expect_replicas("web", json!([null, null, null]));
}

#[test]
fn what_a_joined_cluster_depends_on_cannot_be_deleted() {
    let s = Scenario::new("guarded-parts");
    for (object, remedy) in [
        ("namespace karmada-es-member1", "flotilla unjoin member1"),
        ("crd works.work.karmada.io", "flotilla uninstall"),
        ("crd leftovers.flotilla.dev", "flotilla uninstall"),
    ] {
        let refusal = s.hub.try_kubectl(&format!("delete {object} --dry-run=server"), "");
        assert_contains(&refusal.unwrap_err(), remedy);
    }
    s.hub.kubectl("create namespace karmada-es-never-joined");
    s.hub.kubectl("delete namespace karmada-es-never-joined --wait=false");
}

#[test]
fn a_foreground_deletion_waits_until_the_copy_has_really_gone() {
    let s = Scenario::new("foreground");
    // A new hub's garbage collector takes up to 30 s to learn of bindings. Then it deletes this.
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": "absent"});
    let probe = json!({"metadata": {"ownerReferences": [owner]}});
    s.hub.apply(&[&with(&policy_for("probe", on(&[])), probe)]);
    eventually(Value::Null, || {
        s.hub.get("policy.karmada.io/v1alpha1/propagationpolicies", "probe")
    });

    let settings = config_map("settings", "1");
    s.hub.apply(&[&policy("all", &[&settings], on(&["member1", "member2"])), &settings]);
    s.expect_condition("settings-configmap", "FullyApplied", "FullyAppliedSuccess");
    let hold = |finalizers: &str| {
        let patch = format!(r#"{{"metadata":{{"finalizers":{finalizers}}}}}"#);
        s.members[0].kubectl(&format!("patch configmap settings --type=merge -p {patch}"));
    };
    hold(r#"["example.com/cleanup"]"#);

    s.hub.kubectl("delete configmap settings --cascade=foreground --wait=false");
    eventually(vec![true], || {
        let says_why =
            |work: &Value| work["status"].to_string().contains("finalizers: example.com/cleanup");
        s.works().iter().map(says_why).collect::<Vec<_>>()
    });
    assert!(s.hub.get(CONFIG_MAPS, "settings").is_object());
    hold("null");
    eventually(Value::Null, || s.hub.get(CONFIG_MAPS, "settings"));
    assert_eq!(s.works(), [Value::Null; 0]);

    // Its successor says what it waits for.
    s.hub.apply(&[&settings]);
    s.expect_condition("settings-configmap", "FullyApplied", "FullyAppliedSuccess");
    hold(r#"["example.com/cleanup"]"#);
    s.hub.kubectl("delete configmap settings");
    eventually(1, || s.works().len());
    s.hub.apply(&[&settings]);
    eventually(true, || {
        s.hub.get(BINDINGS, "settings-configmap")["status"]
            .to_string()
            .contains("example.com/cleanup")
    });
    hold("null");
    s.expect_condition("settings-configmap", "FullyApplied", "FullyAppliedSuccess");
}

#[test]
fn a_move_keeps_the_healthy_copy_until_its_replacement_is_healthy() {
    let s = Scenario::new("make-first");
    s.members[1].kubectl("create quota none --hard=pods=0");
    s.hub.apply(&[&policy_for("web", on(&["member1"])), &deployment("web", 1)]);
    s.expect_health("web-deployment", &["Healthy"]);

    s.hub.apply(&[&policy_for("web", on(&["member2"]))]);
    s.expect_condition("web-deployment", "flotilla.dev/Moved", "AwaitingReplacement");
    s.settle();
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/status/readyReplicas"), json!([1, null, null]));
    s.members[1].kubectl("delete quota none");
    // Or the ReplicaSet would sit out its back-off.
    s.hub.kubectl("rollout restart deployment web");
    eventually(json!([null, 1, null]), || s.copies(DEPLOYMENTS, "web", "/status/readyReplicas"));
}

#[test]
fn a_copy_that_no_work_knows_of_is_listed_and_can_be_forgotten() {
    let s = Scenario::new("stranded");
    let (settings, member) = (config_map("settings", "1"), &s.members[0]);
    s.hub.apply(&[
        &policy("all", &[&settings], on(&["member1"])),
        &settings,
        &config_map("other", "1"),
    ]);
    s.expect_condition("settings-configmap", "FullyApplied", "FullyAppliedSuccess");
    let metadata = member.get(CONFIG_MAPS, "settings")["metadata"].take();
    s.hub.kubectl("delete configmap settings");
    eventually(1, || s.works().len());

    // As a restore of the member would bring it back.
    let marks = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
    member.restore(
        CONFIG_MAPS,
        &with(&settings, json!({"metadata": with(&marks, json!({"namespace": s.namespace}))})),
    );
    expect_leftovers(&s, s.namespace, &["member1 ConfigMap/settings Orphaned"]);
    assert_contains(
        &succeeds(&mut flotilla(&s, "status -n stranded")),
        "Left behind on members: 1 object (",
    );

    succeeds(&mut flotilla(&s, "leftovers -n stranded cm/settings --forget --yes"));
    expect_leftovers(&s, s.namespace, &[]);
    let own = member.get(CONFIG_MAPS, "settings");
    assert_eq!((&own["data"]["key"], &own["metadata"]["labels"]), (&json!("1"), &Value::Null));
}

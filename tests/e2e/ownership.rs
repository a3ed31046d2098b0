//! We keep our own objects as they should be, and touch no others.

mod adoption;
mod promotion;

use serde_json::{Value, json};

use crate::harness::{Fault, Requests, Scenario, assert_contains, eventually, objects::*};

#[test]
fn an_edited_or_deleted_copy_is_restored_and_additions_are_kept() {
    let s = Scenario::new("restoring");
    let (web, member) = (deployment("web", 2), &s.members[0]);
    s.hub.apply(&[&web, &policy("web", &[&web], on(&["member1"]))]);
    s.expect_replicas("web", json!([2, null, null]));

    member.kubectl("annotate deployment web added=here");
    for edit in [
        "scale deployment/web --replicas=5",
        "set image deployment/web app=other",
        "label deployment web karmada.io/managed-",
    ] {
        member.kubectl(edit);
        eventually(json!([2, "app:1", "true", "here"]), || {
            let copy = member.get(DEPLOYMENTS, "web");
            let (metadata, spec) = (&copy["metadata"], &copy["spec"]);
            let image = &spec["template"]["spec"]["containers"][0]["image"];
            json!([
                spec["replicas"],
                image,
                metadata["labels"]["karmada.io/managed"],
                metadata["annotations"]["added"]
            ])
        });
    }
    member.kubectl("delete deployment web");
    s.expect_replicas("web", json!([2, null, null]));
}

#[test]
fn an_edit_that_cannot_stand_beside_our_value_is_undone_too() {
    let s = Scenario::new("replaced-values");
    let probe = json!({"readinessProbe": {"httpGet": {"port": 80}}});
    let web = with_container(&deployment("web", 1), probe);
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}});
    s.hub.apply(&[&web, &service, &policy("web", &[&web, &service], on(&["member1"]))]);
    for binding in ["web-deployment", "web-service"] {
        s.expect_condition(binding, "FullyApplied", "FullyAppliedSuccess");
    }

    let edits = [
        (
            DEPLOYMENTS,
            "/spec/template/spec/containers/0/readinessProbe",
            json!({"tcpSocket": {"port": 80}}),
        ),
        ("v1/services", "/spec/ports", json!([{"port": 81}])),
    ];
    for (resource, path, value) in edits {
        let before = s.copies(resource, "web", path);
        let patch = json!([{"op": "replace", "path": path, "value": value}]);
        let kind = resource.rsplit('/').next().unwrap();
        s.members[0].kubectl(&format!("patch {kind} web --type=json -p {patch}"));
        eventually(before, || s.copies(resource, "web", path));
    }
}

#[test]
fn a_fight_with_a_members_controller_is_paced_and_reported() {
    let s = Scenario::new("endless-fight");
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "left-behind"}});
    // A member deletes the token of an account that it does not have.
    let token = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
        "metadata": {"name": "token", "annotations": {"kubernetes.io/service-account.name": "left-behind"}}});
    s.hub.apply(&[&account, &token, &policy("tokens", &[&token], on(&["member1"]))]);
    eventually(true, || {
        s.expect_condition("token-secret", "FullyApplied", "FullyAppliedFailed")
            .contains("keeps changing or deleting")
    });
    s.settle();
    s.hub.kubectl("delete secret token");
    eventually(0, || s.works().len());
}

#[test]
fn a_namespace_that_holds_a_preserved_copy_outlives_the_hubs() {
    let s = Scenario::new("outliving");
    let preserving = json!({"spec": {"preserveResourcesOnDeletion": true}});
    s.hub.apply(&[
        &config_map("a", "x"),
        &with(&policy("all", &[&config_map("", "")], on(&["member1"])), preserving),
    ]);
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");

    s.hub.kubectl("delete namespace outliving --wait=false");
    let namespace = |member: usize| s.members[member].get_global("v1/namespaces", s.namespace);
    eventually(Value::Null, || namespace(1));
    eventually(Value::Null, || namespace(0)["metadata"]["labels"]["karmada.io/managed"].clone());
    assert_eq!(namespace(0)["status"]["phase"], "Active");
    assert_eq!(s.copies(CONFIG_MAPS, "a", "/data/key"), json!(["x", null, null]));
}

#[test]
fn a_members_own_namespace_is_used_but_not_changed() {
    let s = Scenario::new("theirs-first");
    s.members[0].kubectl("create namespace theirs-first-2");
    let before = s.members[0].get_global("v1/namespaces", "theirs-first-2");
    s.hub.kubectl("create namespace theirs-first-2");
    eventually(true, || {
        s.hub
            .in_namespace("default")
            .kubectl("get events")
            .contains("member1: Namespace theirs-first-2 is the cluster's own")
    });
    s.hub.kubectl("delete namespace theirs-first-2 --wait=false");
    eventually(Value::Null, || s.members[1].get_global("v1/namespaces", "theirs-first-2"));
    assert_eq!(s.members[0].get_global("v1/namespaces", "theirs-first-2"), before);
}

#[test]
fn a_foreign_object_is_left_alone_until_a_policy_adopts_it() {
    let s = Scenario::new("foreign-object");
    let (adopted, spared) = (config_map("adopted", "ours"), config_map("spared", "ours"));
    s.members[0].apply(&[&config_map("adopted", "theirs"), &config_map("spared", "theirs")]);
    let before = ["adopted", "spared"].map(|name| s.members[0].get(CONFIG_MAPS, name));
    let all = policy("all", &[&adopted], on(&["member1", "member2"]));
    s.hub.apply(&[&adopted, &spared, &all]);
    eventually(true, || {
        let message = s.expect_condition("spared-configmap", "FullyApplied", "FullyAppliedFailed");
        message.contains("member1: ConfigMap foreign-object/spared already exists")
    });
    eventually(json!(["theirs", "ours", null]), || s.copies(CONFIG_MAPS, "spared", "/data/key"));

    s.hub.kubectl("delete configmap spared");
    eventually(2, || s.works().len());
    assert_eq!(["adopted", "spared"].map(|name| s.members[0].get(CONFIG_MAPS, name)), before);

    s.hub.apply(&[&with(&all, json!({"spec": {"conflictResolution": "Overwrite"}}))]);
    eventually(json!(["ours", "ours", null]), || s.copies(CONFIG_MAPS, "adopted", "/data/key"));
    assert_eq!(
        s.members[0].get(CONFIG_MAPS, "adopted")["metadata"]["uid"],
        before[0]["metadata"]["uid"]
    );
}

#[test]
fn an_object_that_appears_while_ours_is_on_its_way_is_not_taken_over() {
    let s = Scenario::new("lost-race");
    let held = s.fleet.member_proxies[0]
        .inject(Fault::Hold, Requests::mentioning("lost-race/configmaps/a").writes());
    s.hub.apply(&[
        &config_map("a", "ours"),
        &policy("all", &[&config_map("a", "")], on(&["member1"])),
    ]);
    eventually(true, || held.has_struck());
    s.members[0].apply(&[&config_map("a", "theirs")]);
    drop(held);

    eventually(true, || {
        s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedFailed")
            .contains("already exists")
    });
    assert_eq!(s.members[0].get(CONFIG_MAPS, "a")["data"]["key"], "theirs");
}

#[test]
fn a_manifest_dropped_from_a_hand_written_work_leaves_the_member() {
    let s = Scenario::new("hand-written");
    let space = s.hub.in_namespace("karmada-es-member1");
    let work = |names: &[&str]| {
        let placed = |name: &&str| {
            with(&config_map(name, "x"), json!({"metadata": {"namespace": s.namespace}}))
        };
        json!({"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": {"name": s.namespace},
            "spec": {"workload": {"manifests": names.iter().map(placed).collect::<Value>()}}})
    };
    let present = || ["a", "b"].map(|name| s.members[0].get(CONFIG_MAPS, name).is_object());
    space.apply(&[&work(&["a", "b"])]);
    eventually([true, true], present);
    space.apply(&[&work(&["b"])]);
    eventually([false, true], present);
    space.kubectl("delete work hand-written");
    assert_eq!(present(), [false, false]);
}

#[test]
fn suspension_holds_changes_and_preservation_keeps_the_copy() {
    let s = Scenario::new("held-back");
    let all = with(
        &policy("all", &[&config_map("a", "")], on(&["member1", "member2"])),
        json!({"spec": {"preserveResourcesOnDeletion": true}}),
    );
    s.hub.apply(&[&config_map("a", "1"), &all]);
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");

    let suspension = json!({"dispatchingOnClusters": {"clusterNames": ["member2"]}});
    s.hub.apply(&[&with(&all, json!({"spec": {"suspension": suspension}}))]);
    assert_contains(
        &s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedFailed"),
        "member2: the policy suspends",
    );
    s.hub.apply(&[&config_map("a", "2")]);
    eventually(json!(["2", "1", null]), || s.copies(CONFIG_MAPS, "a", "/data/key"));
    s.hub.apply(&[&all]);
    eventually(json!(["2", "2", null]), || s.copies(CONFIG_MAPS, "a", "/data/key"));

    s.hub.kubectl("delete configmap a");
    eventually(0, || s.works().len());
    assert_eq!(s.copies(CONFIG_MAPS, "a", "/data/key"), json!(["2", "2", null]));
    assert_eq!(
        s.copies(CONFIG_MAPS, "a", "/metadata/labels"),
        json!([released(), released(), null])
    );
}

//! We keep our own objects as they should be, and touch no others.

use serde_json::{Value, json};

use crate::harness::{Fault, Requests, Scenario, assert_contains, eventually, objects::*};

#[test]
fn an_edited_or_deleted_copy_is_restored_and_additions_are_kept() {
    let s = Scenario::new("restoring");
    let (web, member) = (deployment("web", 2), &s.members[0]);
    s.hub
        .apply(&[&web, &policy("web", &[&web], on(&["member1"]))]);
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
fn a_foreign_object_is_left_alone_until_a_policy_adopts_it() {
    let s = Scenario::new("foreign-object");
    let (adopted, spared) = (config_map("adopted", "ours"), config_map("spared", "ours"));
    s.members[0].apply(&[
        &config_map("adopted", "theirs"),
        &config_map("spared", "theirs"),
    ]);
    let before = ["adopted", "spared"].map(|name| s.members[0].get(CONFIG_MAPS, name));
    let all = policy("all", &[&adopted], on(&["member1", "member2"]));
    s.hub.apply(&[&adopted, &spared, &all]);
    eventually(true, || {
        let message = s.expect_condition("spared-configmap", "FullyApplied", "FullyAppliedFailed");
        message.contains("member1: ConfigMap foreign-object/spared already exists")
    });
    eventually(json!(["theirs", "ours", null]), || {
        s.copies(CONFIG_MAPS, "spared", "/data/key")
    });

    s.hub.kubectl("delete configmap spared");
    eventually(2, || s.works().len());
    assert_eq!(
        ["adopted", "spared"].map(|name| s.members[0].get(CONFIG_MAPS, name)),
        before
    );

    s.hub.apply(&[&with(
        &all,
        json!({"spec": {"conflictResolution": "Overwrite"}}),
    )]);
    eventually(json!(["ours", "ours", null]), || {
        s.copies(CONFIG_MAPS, "adopted", "/data/key")
    });
    assert_eq!(
        s.members[0].get(CONFIG_MAPS, "adopted")["metadata"]["uid"],
        before[0]["metadata"]["uid"]
    );
}

#[test]
fn an_object_that_appears_while_ours_is_on_its_way_is_not_taken_over() {
    let s = Scenario::new("lost-race");
    let held = s.fleet.member_proxies[0].inject(
        Fault::Hold,
        Requests::mentioning("lost-race/configmaps/a").writes(),
    );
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
            with(
                &config_map(name, "x"),
                json!({"metadata": {"namespace": s.namespace}}),
            )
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
    s.hub
        .apply(&[&with(&all, json!({"spec": {"suspension": suspension}}))]);
    assert_contains(
        &s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedFailed"),
        "member2: the policy suspends",
    );
    s.hub.apply(&[&config_map("a", "2")]);
    eventually(json!(["2", "1", null]), || {
        s.copies(CONFIG_MAPS, "a", "/data/key")
    });
    s.hub.apply(&[&all]);
    eventually(json!(["2", "2", null]), || {
        s.copies(CONFIG_MAPS, "a", "/data/key")
    });

    s.hub.kubectl("delete configmap a");
    eventually(0, || s.works().len());
    assert_eq!(
        s.copies(CONFIG_MAPS, "a", "/data/key"),
        json!(["2", "2", null])
    );
    assert_eq!(
        s.copies(CONFIG_MAPS, "a", "/metadata/labels"),
        json!([null, null, null])
    );
}

//! The work that a change brings grows with what it touches, and not with the fleet.

use serde_json::{Value, json};

use crate::harness::*;

fn labelled(name: &str) -> Value {
    with(&config_map(name, "x"), &json!({"metadata": {"labels": {"app": name}}}))
}

fn selectors(app: &str) -> Value {
    let among =
        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app, "other"]}]});
    json!([{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": among}])
}

fn overriding(app: &str) -> Value {
    let change = json!({"plaintext": [{"path": "/data/key", "operator": "replace", "value": "y"}]});
    let spec =
        json!({"resourceSelectors": selectors(app), "overrideRules": [{"overriders": change}]});
    object("OverridePolicy", app, &json!({"spec": spec}))
}

/// Beside this many ConfigMaps on `member1`.
fn beside(count: usize) -> Scenario {
    let mut s = Scenario::new();
    let all: Vec<Value> = (0..count).map(|index| labelled(&format!("app{index}"))).collect();
    s.apply(&[&policy_of_kinds("all", &[&all[0]], &duplicated(&["member1"]))]);
    s.apply(&Vec::from_iter(&all));
    s
}

#[test]
fn a_policy_that_selects_by_label_wakes_only_what_it_selects() {
    let urgent = policy("one", &duplicated(&["member2"]), &json!({}));
    let urgent = with(
        &urgent,
        &json!({"spec": {"resourceSelectors": selectors("app0"), "priority": 1, "preemption": "Always"}}),
    );
    for (policy, values) in
        [(urgent, json!([null, "x", null])), (overriding("app0"), json!(["y", null, null]))]
    {
        let [few, many] = [2, 60].map(|count| {
            let mut s = beside(count);
            let before = s.passes;
            s.apply(&[&policy]);
            assert_eq!(s.copies("ConfigMap", "app0", "/data/key"), values);
            s.passes - before
        });
        assert!(many < few + 10, "{few} and {many} passes for {policy}");
    }
}

#[test]
fn a_rollout_policy_wakes_only_what_it_selects() {
    let spec = json!({"resourceSelectors": selectors("app0"), "stages": [{"name": "all"}]});
    let [few, many] = [2, 60].map(|count| {
        let mut s = beside(count);
        let before = s.passes;
        s.apply(&[&object("RolloutPolicy", "one", &json!({"spec": spec}))]);
        assert_eq!(s.list::<Value>("StagedRollout").len(), 1);
        s.passes - before
    });
    assert!(many < few + 10, "{few} and {many} passes");
}

#[test]
fn an_edit_of_one_workload_brings_no_pass_over_what_it_shares_with_others() {
    let [alone, sharing] = [false, true].map(|follows| {
        let mut s = Scenario::new();
        let user =
            |name, replicas| mounting(name, replicas, &json!({"configMap": {"name": "shared"}}));
        let policy = policy_of_kinds("all", &[&user("a", 1)], &duplicated(&["member1"]));
        let policy = with(&policy, &json!({"spec": {"propagateDeps": follows}}));
        s.apply(&[&policy, &config_map("shared", "x"), &user("a", 1), &user("b", 1)]);
        assert_eq!(s.copies("ConfigMap", "shared", "/data/key")[0].is_null(), !follows);
        let before = s.passes;
        for seconds in 1..=20 {
            s.apply(&[&with(&user("a", 1), &json!({"spec": {"minReadySeconds": seconds}}))]);
        }
        s.passes - before
    });
    assert!(sharing < alone + 10, "{alone} and {sharing} passes");
}

#[test]
fn an_override_finds_a_copy_by_the_label_that_a_cluster_wide_one_gave_it() {
    let mut s = beside(2);
    let change = json!({"labelsOverrider": [{"operator": "replace", "value": {"app": "alias"}}]});
    let spec =
        json!({"resourceSelectors": selectors("app0"), "overrideRules": [{"overriders": change}]});
    let relabelling = object("OverridePolicy", "alias", &json!({"spec": spec}));
    s.apply(&[&with(
        &relabelling,
        &json!({"kind": "ClusterOverridePolicy", "metadata": {"namespace": null}}),
    )]);
    s.apply(&[&overriding("alias")]);
    assert_eq!(
        ["app0", "app1"].map(|it| s.copies("ConfigMap", it, "/data/key")[0].take()),
        ["y", "x"]
    );
    s.delete(&[&overriding("alias")]);
    assert_eq!(s.copies("ConfigMap", "app0", "/data/key")[0], "x");
}

//! Which policy governs a template, as policies come and go.

use serde_json::{Value, json};

use crate::harness::{Scenario, assert_contains, eventually, objects::*};

#[test]
fn the_best_policy_claims_and_the_next_takes_over_when_it_goes() {
    let s = Scenario::new("precedence");
    let template = with(&config_map("a", "x"), json!({"metadata": {"labels": {"tier": "web"}}}));
    let selecting = |name: &str, cluster: &str, selector: Value| {
        let mut policy = policy(name, &[&template], on(&[cluster]));
        let slot = &mut policy["spec"]["resourceSelectors"][0];
        *slot = with(slot, selector);
        policy
    };
    s.hub.apply(&[
        &with(
            &selecting("a-cluster-wide", "member3", json!({"namespace": s.namespace})),
            json!({"kind": "ClusterPropagationPolicy"}),
        ),
        &selecting("b-by-kind", "member2", json!({})),
        &selecting("c-by-kind", "member1", json!({})),
        &selecting(
            "d-by-label",
            "member3",
            json!({"labelSelector": {"matchLabels": {"tier": "web"}}}),
        ),
        &selecting("e-by-name", "member2", json!({"name": "a"})),
        &with(&selecting("f-urgent", "member1", json!({})), json!({"spec": {"priority": 1}})),
    ]);
    s.settle();
    s.hub.apply(&[&template]);

    let holder = |scope: &str| {
        s.hub.get(CONFIG_MAPS, "a")["metadata"]["annotations"][format!("{scope}.karmada.io/name")]
            .take()
    };
    let only_on =
        |index: usize| (0..3).map(|member| (member == index).then_some("x")).collect::<Value>();
    for (name, member) in
        [("f-urgent", 0), ("e-by-name", 1), ("d-by-label", 2), ("b-by-kind", 1), ("c-by-kind", 0)]
    {
        eventually(only_on(member), || s.copies(CONFIG_MAPS, "a", "/data/key"));
        assert_eq!(holder("propagationpolicy"), name);
        s.hub.kubectl(&format!("delete pp {name}"));
    }
    eventually(only_on(2), || s.copies(CONFIG_MAPS, "a", "/data/key"));
    assert_eq!(
        (holder("propagationpolicy"), holder("clusterpropagationpolicy")),
        (Value::Null, json!("a-cluster-wide"))
    );
}

#[test]
fn deleting_a_policy_deletes_no_copy() {
    let s = Scenario::new("policy-gone");
    let missing = json!({"apiVersion": "missing.example/v1", "kind": "NotInstalled"});
    let all = policy("all", &[&config_map("a", ""), &missing], on(&["member1"]));
    s.hub.apply(&[&config_map("a", "1"), &all]);
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");

    s.hub.kubectl("delete pp all --timeout=90s");
    assert_eq!(s.hub.get(CONFIG_MAPS, "a")["metadata"]["labels"], Value::Null);
    s.hub.apply(&[&config_map("a", "2")]);
    s.settle();
    assert_eq!(s.copies(CONFIG_MAPS, "a", "/data/key"), json!(["1", null, null]));

    s.hub.apply(&[&all]);
    eventually(json!(["2", null, null]), || s.copies(CONFIG_MAPS, "a", "/data/key"));
    assert_eq!(s.deletions(), [""; 0]);
}

#[test]
fn a_template_changes_hands_by_preemption_or_by_an_edited_selector() {
    let s = Scenario::new("changing-hands");
    let template = config_map("a", "1");
    let values = || s.copies(CONFIG_MAPS, "a", "/data/key");
    let rival =
        |spec: Value| with(&policy("rival", &[&template], on(&["member2"])), json!({"spec": spec}));
    s.hub.apply(&[&template, &policy("first", &[&template], on(&["member1"]))]);
    eventually(json!(["1", null, null]), values);
    s.hub.apply(&[&rival(json!({"priority": 1}))]);
    s.settle();
    assert_eq!(values(), json!(["1", null, null]));

    let by_name = |name| json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": s.namespace, "name": name}]);
    let preempting = |name| {
        rival(json!({"priority": 1, "preemption": "Always", "resourceSelectors": by_name(name)}))
    };
    s.hub.apply(&[&preempting("a")]);
    eventually(json!([null, "1", null]), values);
    s.hub.apply(&[&preempting("b")]);
    eventually(json!(["1", null, null]), values);
}

#[test]
fn a_lazy_policy_waits_for_each_templates_edit_through_a_restart() {
    let s = Scenario::alone("laziness");
    let example = include_str!("../../docs/examples/lazy.yaml");
    let secret = |value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"key": value}});
    let values = || {
        [(CONFIG_MAPS, "older"), (CONFIG_MAPS, "newer"), ("v1/secrets", "s")]
            .map(|(resource, name)| s.copies(resource, name, "/data/key"))
    };
    s.hub.apply(&[&config_map("older", "1")]);
    s.hub.try_kubectl("apply -f -", example).unwrap();
    s.hub.apply(&[&config_map("newer", "1"), &secret("MQ==")]);
    let at_first =
        [json!([null, null, null]), json!(["1", null, null]), json!(["MQ==", null, null])];
    eventually(at_first.clone(), values);
    assert_contains(
        &s.expect_condition("older-configmap", "FullyApplied", "FullyAppliedFailed"),
        "the policy is lazy",
    );

    s.hub.try_kubectl("apply -f -", &example.replace("member1", "member2")).unwrap();
    s.settle();
    s.fleet.kill_hub();
    s.hub.apply(&[&config_map("older", "2")]);
    s.fleet.start_hub(&[]);
    eventually(json!([null, "2", null]), || s.copies(CONFIG_MAPS, "older", "/data/key"));
    s.settle();
    assert_eq!(values()[1..], at_first[1..]);

    s.hub.apply(&[&config_map("newer", "2"), &secret("Mg==")]);
    eventually(
        [json!([null, "2", null]), json!([null, "2", null]), json!([null, "Mg==", null])],
        values,
    );
}

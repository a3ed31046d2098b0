//! Which policy governs a template, as policies come and go.

use serde_json::{Value, json};

use crate::harness::{Scenario, eventually, objects::*};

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

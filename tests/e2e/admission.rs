//! The API server's calls to our webhooks, as kubectl shows them.

use serde_json::json;

use crate::harness::{Scenario, assert_contains, objects::*};

#[test]
fn both_policy_kinds_are_defaulted_and_validated() {
    let s = Scenario::new("policy-admission");
    for (kind, prefix) in [
        ("PropagationPolicy", "propagationpolicy"),
        ("ClusterPropagationPolicy", "clusterpropagationpolicy"),
    ] {
        let divided = json!({"replicaScheduling": {"replicaSchedulingType": "Divided"}});
        let selector =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": s.namespace});
        let good = with(
            &policy(s.namespace, &[], divided),
            json!({"kind": kind, "spec": {"resourceSelectors": [selector]}}),
        );
        s.hub.apply(&[&good]);
        let stored: serde_json::Value = serde_json::from_str(
            &s.hub
                .kubectl(&format!("get {kind} {} -o json", s.namespace)),
        )
        .unwrap();
        assert_eq!(
            keys(&stored["metadata"]["labels"]),
            [format!("{prefix}.karmada.io/permanent-id")]
        );
        assert_eq!(
            stored["metadata"]["finalizers"].as_array().unwrap().len(),
            1
        );
        assert_eq!(
            stored["spec"]["placement"]["replicaScheduling"]["replicaDivisionPreference"],
            "Weighted"
        );

        let both = json!({"clusterAffinity": {}, "clusterAffinities": [{"affinityName": "a"}], "spreadConstraints": [{"minGroups": 3, "maxGroups": 1}]});
        let refusal = s
            .hub
            .try_apply(&[&with(&good, json!({"spec": {"placement": both}}))])
            .unwrap_err();
        assert_contains(&refusal, "spec.placement.spreadConstraints[0]");
    }
}

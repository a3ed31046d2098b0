//! Checks with no cluster.

use flotilla_admission::check;
use serde_json::{Value, json};

use crate::{clusters::cluster, crds_that_users_write, object, policy, with};

fn faults(manifest: &Value) -> Vec<String> {
    let faults = check(manifest).unwrap().faults;
    faults.iter().map(ToString::to_string).collect()
}

fn fields(manifest: &Value) -> Vec<String> {
    let faults = check(manifest).unwrap().faults;
    faults.iter().map(|fault| fault.path.to_string()).collect()
}

#[test]
fn the_schema_of_every_kind_is_enforced() {
    for crd in crds_that_users_write() {
        let manifest = with(&object(&crd.spec.names.kind, Value::Null), json!({"spce": {}}));
        assert_eq!(fields(&manifest)[0], "spce");
    }
}

#[test]
fn the_crds_use_no_keyword_that_is_not_enforced() {
    const ENFORCED: &str = "type required default enum minimum maximum minLength maxLength minItems \
        maxItems pattern x-kubernetes-int-or-string x-kubernetes-preserve-unknown-fields";
    // `anyOf` only repeats int-or-string, decoding checks formats, and only statuses have list maps.
    const HARMLESS: &str = "description anyOf format x-kubernetes-list-type x-kubernetes-map-type";
    fn walk(schema: &Value) {
        for (keyword, value) in schema.as_object().unwrap() {
            match keyword.as_str() {
                "properties" => (value.as_object().unwrap().iter())
                    .filter(|(name, _)| *name != "status")
                    .for_each(|(_, field)| walk(field)),
                "items" | "additionalProperties" => walk(value),
                other => assert!(
                    ENFORCED.split(' ').chain(HARMLESS.split(' ')).any(|known| known == other),
                    "{other}"
                ),
            }
        }
    }
    for crd in flotilla_api::crds() {
        walk(&json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    }
}

#[test]
fn every_breach_of_the_schema_is_listed() {
    let policy = policy(json!({
        "resourceSelectors": [{"kind": "Pod", "name": false}],
        "preemption": "always",
        "placement": {
            "clusterAffinities": [{"affinityName": ""}],
            "replicaScheduling": {"weightPreference": {"staticWeightList": [{"targetCluster": {}, "weight": 0}]}},
        },
    }));
    assert_eq!(
        faults(&policy),
        [
            r#"spec.placement.clusterAffinities[0].affinityName: Invalid value: "": must have a length of at least 1"#,
            "spec.placement.replicaScheduling.weightPreference.staticWeightList[0].weight: Invalid value: 0: must be at least 1",
            r#"spec.preemption: Unsupported value: "always": use one of Always, Never"#,
            "spec.resourceSelectors[0].apiVersion: Required value",
            "spec.resourceSelectors[0].name: Invalid value: must be of type string, not boolean; put it in quotes",
        ]
    );
    assert_eq!(fields(&cluster(json!({"region": "no spaces"}))), ["spec.region"]);
}

#[test]
fn a_quantity_is_an_integer_or_a_string() {
    let overall = json!({"pods": 4, "cpu": 0.5, "memory": "2GB", "requests.cpu": "500m"});
    assert_eq!(
        fields(&object("FederatedResourceQuota", json!({"overall": overall}))),
        ["spec.overall[cpu]", "spec.overall[memory]"]
    );
}

#[test]
fn unknown_fields_are_listed_beside_other_faults() {
    let policy = policy(
        json!({"placment": {}, "suspension": {"dispatching": true, "dispatchingOnClusters": {"clusterNames": ["a"]}}}),
    );
    let policy = with(&policy, json!({"metadata": {"lables": {}}}));
    assert_eq!(fields(&policy), ["metadata.lables", "spec.placment", "spec.suspension"]);
    assert!(faults(&policy)[1].ends_with(r#"unknown field; did you mean "placement"?"#));
}

#[test]
fn nulls_and_a_status_are_dropped_as_the_api_server_drops_them() {
    let mut manifest = cluster(json!({}));
    manifest["metadata"]["creationTimestamp"] = Value::Null;
    manifest["metadata"]["namespace"] = "Not Used".into();
    manifest["spec"]["taints"] = Value::Null;
    manifest["status"] = json!({"conditions": [{}]});
    assert_eq!(faults(&manifest), [""; 0]);
}

#[test]
fn names_follow_their_kinds_rule() {
    let named = |object: &Value, metadata| fields(&with(object, json!({"metadata": metadata})));
    let (policy, cluster) = (policy(json!({})), cluster(json!({})));
    assert_eq!(named(&policy, json!({"name": "a.b", "namespace": null})), [""; 0]);
    assert_eq!(named(&policy, json!({"name": null, "generateName": "a-"})), [""; 0]);
    assert_eq!(named(&policy, json!({"name": null})), ["metadata.name"]);
    assert_eq!(named(&cluster, json!({"name": "a.b"})), ["metadata.name"]);
    assert_eq!(named(&cluster, json!({"name": "a".repeat(49)})), ["metadata.name"]);
    assert_eq!(named(&cluster, json!({"labels": {"a": "b c"}})), ["metadata.labels"]);
}

#[test]
fn other_kinds_are_passed_over_but_a_mistyped_one_of_ours_is_caught() {
    let typed = |api_version, kind| json!({"apiVersion": api_version, "kind": kind});
    assert_eq!(check(&typed("apps/v1", "Deployment")), None);
    assert_eq!(check(&typed("cluster.x-k8s.io/v1beta1", "Cluster")), None);
    for (api_version, kind, field) in [
        ("policy.karmada.io/v1alpha1", "PropogationPolicy", "kind"),
        ("policy.karmada.io/v1", "PropagationPolicy", "apiVersion"),
        ("policy.karmda.io/v1alpha1", "PropagationPolicy", "apiVersion"),
    ] {
        let [fault] = &faults(&typed(api_version, kind))[..] else {
            panic!("{api_version} {kind}")
        };
        assert!(fault.starts_with(field), "{fault}");
        assert!(fault.ends_with(r#""PropagationPolicy" in "policy.karmada.io/v1alpha1"?"#));
    }
    assert_eq!(fields(&json!({"replicas": 3})), ["apiVersion", "kind"]);
}

//! What the types read and write.

#![cfg(test)]

use flotilla_api::{
    cluster::Cluster,
    policy::{ClusterPropagationPolicy, Placement, PropagationPolicy},
    work::{ClusterResourceBinding, ReplicaRequirements, ResourceBinding, TargetCluster, Work},
};
use kube::{Resource, core::DeserializeGuard};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// An instance of `schema` with every field set, and the `choice`th value of every enum.
fn example(schema: &Value, choice: usize) -> Value {
    if let Some(values) = schema["enum"].as_array() {
        return values[choice % values.len()].clone();
    }
    if let Some(fields) = schema["properties"].as_object() {
        return fields.iter().map(|(name, field)| (name.clone(), example(field, choice))).collect();
    }
    match schema["type"].as_str() {
        Some("object") => json!({"key": example(&schema["additionalProperties"], choice)}),
        Some("array") => json!([example(&schema["items"], choice)]),
        Some("integer") => json!(7),
        Some("boolean") => json!(choice == 0),
        _ if schema["format"] == "date-time" => json!("2026-01-02T03:04:05Z"),
        _ => json!("5"),
    }
}

fn assert_keeps_every_field<K>()
where
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
{
    let crds = flotilla_api::crds();
    let crd = crds.iter().find(|crd| crd.spec.names.kind == K::kind(&())).unwrap();
    let schema = json!(crd.spec.versions[0].schema);
    for choice in 0..4 {
        let mut object = example(&schema["openAPIV3Schema"], choice);
        object["apiVersion"] = json!(K::api_version(&()));
        object["kind"] = json!(K::kind(&()));
        object["metadata"] = json!({"name": "example"});
        // The guard, as in a watch, decodes through serde's buffering.
        let decoded: DeserializeGuard<K> = serde_json::from_str(&object.to_string()).unwrap();
        assert_eq!(json!(decoded.0.unwrap()), object);
    }
}

#[test]
fn every_field_that_a_crd_declares_is_kept() {
    assert_keeps_every_field::<Cluster>();
    assert_keeps_every_field::<PropagationPolicy>();
    assert_keeps_every_field::<ClusterPropagationPolicy>();
    assert_keeps_every_field::<ResourceBinding>();
    assert_keeps_every_field::<ClusterResourceBinding>();
    assert_keeps_every_field::<Work>();
}

#[test]
fn unset_fields_are_omitted() {
    let mut binding = ResourceBinding::default();
    binding
        .spec
        .clusters
        .push(TargetCluster { name: "member1".into(), ..TargetCluster::default() });
    assert_eq!(
        json!(binding),
        json!({
            "apiVersion": "work.karmada.io/v1alpha2",
            "kind": "ResourceBinding",
            "metadata": {},
            "spec": {
                "resource": {"apiVersion": "", "kind": "", "name": ""},
                "clusters": [{"name": "member1"}],
            },
        })
    );
}

#[test]
fn a_placement_prints_as_in_the_applied_placement_annotation() {
    let text = concat!(
        r#"{"clusterAffinity":{"clusterNames":["a"]},"replicaScheduling":{"#,
        r#""replicaSchedulingType":"Divided","replicaDivisionPreference":"Weighted","#,
        r#""weightPreference":{"staticWeightList":[{"targetCluster":{},"weight":2}]}}}"#,
    );
    let placement: Placement = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&placement).unwrap(), text);
}

#[test]
fn a_quantity_may_be_a_bare_integer() {
    let requirements: ReplicaRequirements =
        serde_json::from_str(r#"{"resourceRequest":{"cpu":2}}"#).unwrap();
    assert_eq!(requirements.resource_request["cpu"].0, "2");
}

#[test]
fn twins_are_served_at_their_own_paths() {
    assert_eq!(
        ResourceBinding::url_path(&(), Some("shop")),
        "/apis/work.karmada.io/v1alpha2/namespaces/shop/resourcebindings"
    );
    assert_eq!(
        ClusterResourceBinding::url_path(&(), None),
        "/apis/work.karmada.io/v1alpha2/clusterresourcebindings"
    );
}

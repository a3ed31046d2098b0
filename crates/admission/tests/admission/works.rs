//! The rules of Works and bindings.

use flotilla_api::keys::{DEPENDENCIES_ANNOTATION, WORK_ID_LABEL};
use serde_json::{Value, json};

use crate::{create, object, update, with};

fn work(manifest: &Value) -> Value {
    object("Work", json!({"workload": {"manifests": [manifest]}}))
}

#[test]
fn a_work_keeps_one_id_for_life() {
    let manifest = work(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}}));
    let stored = create(&manifest).accepted();
    assert!(stored["metadata"]["labels"][WORK_ID_LABEL].is_string());
    assert_eq!(stored["spec"], manifest["spec"]);
    // Restored from a backup, and replaced from the file that it was created from.
    assert_eq!(create(&stored).accepted(), stored);
    assert_eq!(update(&stored, &manifest).accepted(), stored);

    let other = with(&stored, json!({"metadata": {"labels": {WORK_ID_LABEL: "other"}}}));
    assert_eq!(update(&stored, &other).faults(), [format!("metadata.labels[{WORK_ID_LABEL}]")]);
}

#[test]
fn a_new_manifest_loses_what_its_cluster_assigned() {
    let clean = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"type": "ClusterIP"}});
    let assigned = json!({"metadata": {"uid": "1", "finalizers": ["a.b/c"]}, "spec": {"clusterIP": "10.0.0.7"}, "status": {}});
    let copied = work(&with(&clean, assigned));
    assert_eq!(create(&copied).accepted()["spec"], work(&clean)["spec"]);
    assert_eq!(update(&copied, &copied).accepted()["spec"], copied["spec"]);
}

#[test]
fn a_refused_manifest_is_never_quoted() {
    let secret = work(&json!({
        "kind": "Secret",
        "metadata": {"annotations": {"note": ["swordfish"]}},
        "stringData": {"password": "swordfish"},
    }));
    let outcome = create(&secret);
    let fields = ["apiVersion", "metadata.name", "metadata.annotations"];
    assert_eq!(outcome.faults(), fields.map(|field| format!("spec.workload.manifests[0].{field}")));
    assert!(!outcome.response.to_string().contains("swordfish"));

    let misplaced = object("Work", json!({"workload": {"manifests": "password: swordfish"}}));
    for work in [secret, misplaced] {
        let verdict = flotilla_admission::check(&work).unwrap();
        assert!(!verdict.faults.is_empty());
        assert!(!format!("{verdict:?}").contains("swordfish"));
    }
}

#[test]
fn a_binding_of_either_scope_gets_an_id_and_is_checked() {
    for kind in ["ResourceBinding", "ClusterResourceBinding"] {
        let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let stored = create(&object(kind, json!({"resource": resource}))).accepted();
        let label = format!("{}.karmada.io/permanent-id", kind.to_lowercase());
        assert!(stored["metadata"]["labels"][label].is_string());

        let change = json!({
            "metadata": {"annotations": {DEPENDENCIES_ANNOTATION: "{"}},
            "spec": {
                "components": [{"name": "a", "replicas": 1}, {"name": "a", "replicas": 1}],
                "clusters": [{"name": "member1", "replicas": -1}],
            },
        });
        assert_eq!(
            update(&stored, &with(&stored, change)).faults(),
            [
                &format!("metadata.annotations[{DEPENDENCIES_ANNOTATION}]"),
                "spec.components[1].name",
                "spec.clusters[0].replicas",
            ]
        );
    }
}

//! ServiceImports.

use flotilla_admission::check;
use serde_json::{Value, json};

use crate::{object, with};

fn faulty_fields(manifest: &Value) -> Vec<String> {
    check(manifest).unwrap().faults.iter().map(|fault| fault.path.to_string()).collect()
}

fn import(ports: &Value) -> Value {
    object("ServiceImport", json!({"type": "ClusterSetIP", "ports": ports}))
}

#[test]
fn an_import_must_make_a_valid_service() {
    let ports =
        json!([{"port": 0, "name": "a"}, {"port": 1}, {"port": 2, "name": "a", "protocol": "tcp"}]);
    assert_eq!(
        faulty_fields(&import(&ports)),
        [
            "spec.ports[0].port",
            "spec.ports[1].name",
            "spec.ports[2].name",
            "spec.ports[2].protocol"
        ]
    );
    assert_eq!(faulty_fields(&import(&json!([]))), ["spec.ports"]);
    let patched = |patch| faulty_fields(&with(&import(&json!([{"port": 80}])), patch));
    assert_eq!(patched(json!({"spec": {"type": "Headless", "ports": []}})), [""; 0]);
    assert_eq!(patched(json!({"metadata": {"name": "a".repeat(55)}})), [""; 0]);
    assert_eq!(patched(json!({"metadata": {"name": "a".repeat(56)}})), ["metadata.name"]);
    assert_eq!(patched(json!({"spec": {"ips": ["10.0.0.1", "10.0.0.2"]}})), ["spec.ips"]);
}

#[test]
fn the_other_kinds_of_their_group_are_not_taken_for_slips() {
    assert_eq!(check(&with(&import(&json!([])), json!({"kind": "ClusterProfile"}))), None);
}

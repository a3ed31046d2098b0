//! What may be deleted on a member, and what is left there instead. See `docs/deletion.md`.

mod causes;
mod claims;
mod holders;
mod sequences;
mod unjoining;

use serde_json::{Value, json};

use crate::harness::{Cluster, Scenario, eventually, objects::*, succeeds};

pub const CLAIMS: &str = "v1/persistentvolumeclaims";

fn flotilla(s: &Scenario, words: &str) -> std::process::Command {
    s.fleet.flotilla(&words.split(' ').collect::<Vec<_>>())
}

pub fn claim(name: &str) -> Value {
    let spec = json!({"storageClassName": "", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// A member's own volume, which waits for this claim.
pub fn volume_for(namespace: &str, claim: &str) -> Value {
    let name = format!("{namespace}-{claim}");
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
        "storageClassName": "", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "claimRef": {"namespace": namespace, "name": claim},
        "csi": {"driver": "example.com", "volumeHandle": name},
    }})
}

/// A Deployment of one replica that mounts a claim.
fn mounting(name: &str, claim: &str) -> Value {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    with(&deployment(name, 1), json!({"spec": {"template": {"spec": {"volumes": volumes}}}}))
}

/// Its pods keep their claims when it is scaled down, and Kubernetes deletes those with it.
fn stateful_set(replicas: i32) -> Value {
    with(
        &deployment("db", replicas),
        json!({"kind": "StatefulSet", "spec": {
            "podManagementPolicy": "Parallel",
            "volumeClaimTemplates": [claim("data")],
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Retain"},
        }}),
    )
}

/// A policy for Deployments, and what they need.
fn with_dependencies(placement: Value) -> Value {
    with(&policy("all", &[&deployment("", 0)], placement), json!({"spec": {"propagateDeps": true}}))
}

/// The object's UID, unless it is gone or going.
fn incarnation(cluster: &Cluster, resource: &str, name: &str) -> Value {
    let mut metadata = cluster.get(resource, name)["metadata"].take();
    if metadata["deletionTimestamp"].is_null() { metadata["uid"].take() } else { Value::Null }
}

/// Waits until a claim is bound, and gives its UID.
#[track_caller]
pub fn expect_bound(member: &Cluster, name: &str) -> Value {
    eventually("Bound", || member.get(CLAIMS, name)["status"]["phase"].take());
    incarnation(member, CLAIMS, name)
}

/// Waits until `flotilla leftovers` lists exactly these in a namespace, each as `CLUSTER KIND/NAME CAUSE`.
#[track_caller]
pub fn expect_leftovers(s: &Scenario, namespace: &str, expected: &[&str]) {
    eventually(expected.to_vec(), || {
        let listed = succeeds(&mut flotilla(s, &format!("leftovers -n {namespace} -o json")));
        let listed: Value = serde_json::from_str(&listed).unwrap();
        let line = |it: &Value| {
            let [cluster, kind, name, cause] =
                ["cluster", "kind", "name", "cause"].map(|key| it[key].as_str().unwrap());
            format!("{cluster} {kind}/{name} {cause}")
        };
        listed["leftovers"].as_array().unwrap().iter().map(line).collect::<Vec<_>>()
    });
}

fn owned_by(object: &Value, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]});
    with(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

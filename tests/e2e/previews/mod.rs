//! `flotilla explain`, `plan` and `snapshot`.

mod explain;

use serde_json::{Value, json};

/// "hunter2" in base64.
const PASSWORD: &str = "aHVudGVyMg==";

fn secret(name: &str, password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": password}})
}

/// An OverridePolicy that sets one field of each object of the same kind as `example`.
fn setting(name: &str, example: &Value, cluster: &str, path: &str, value: &str) -> Value {
    let overriders = json!({"plaintext": [{"operator": "add", "path": path, "value": value}]});
    json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": name}, "spec": {
        "resourceSelectors": [{"apiVersion": example["apiVersion"], "kind": example["kind"]}],
        "overrideRules": [{"targetCluster": {"clusterNames": [cluster]}, "overriders": overriders}],
    }})
}

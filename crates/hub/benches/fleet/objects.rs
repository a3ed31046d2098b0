//! The fleet: clusters in groups, and Deployments that are each divided over one group.

use flotilla_api::{capacity::CapacityReport, cluster::Cluster};
use flotilla_planner::{Policy, Template};
use serde_json::{Value, from_value, json};

pub const CLUSTERS: u32 = 1000;
/// So that a group has two or three clusters.
const GROUPS: u32 = 400;
const NAMESPACES: u32 = 500;

pub fn cluster(number: u32) -> Cluster {
    let deployments = json!([{"name": "deployments", "kind": "Deployment"}]);
    let labels = json!({"group": (number % GROUPS).to_string()});
    from_value(json!({
        "metadata": {"name": format!("member-{number:04}"), "labels": labels},
        "spec": {"syncMode": "Push"},
        "status": {"apiEnablements": [{"groupVersion": "apps/v1", "resources": deployments}]},
    }))
    .unwrap()
}

pub fn capacity() -> CapacityReport {
    let free = json!({"cpu": 16_000, "memory": 64_u64 << 30, "pods": 110});
    from_value(json!({"pools": [{"shapes": [{"count": 50, "free": free}]}]})).unwrap()
}

pub fn policy(number: u32) -> Policy {
    let metadata = metadata(number, "policy");
    let mut selector = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    // Every other one in each namespace.
    if (number / NAMESPACES).is_multiple_of(2) {
        selector["labelSelector"] = json!({"matchLabels": metadata["labels"]});
    } else {
        selector["name"] = metadata["name"].clone();
    }
    let group = json!({"matchLabels": {"group": (number % GROUPS).to_string()}});
    from_value(json!({"metadata": metadata, "spec": {
        "resourceSelectors": [selector],
        "placement": {
            "clusterAffinity": {"labelSelector": group},
            "replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}},
        },
    }}))
    .unwrap()
}

pub fn deployment(number: u32) -> Template {
    let metadata = metadata(number, "template");
    let labels = &metadata["labels"];
    let requests = json!({"cpu": "100m", "memory": "64Mi"});
    let container = json!({"name": "web", "image": "web:1", "resources": {"requests": requests}});
    let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {
        "replicas": 6,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
    }});
    Template::new(object, vec!["apps/v1".to_owned()]).unwrap()
}

fn metadata(number: u32, role: &str) -> Value {
    json!({
        "namespace": format!("team-{}", number % NAMESPACES),
        "name": format!("app-{number}"),
        "labels": {"app": format!("app-{number}")},
        "uid": format!("{role}-{number}"),
        "generation": 1,
    })
}

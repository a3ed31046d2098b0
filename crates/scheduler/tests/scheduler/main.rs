//! The scheduler through its public API.
#![cfg(test)]

mod explanations;
mod properties;
mod vectors;

use flotilla_api::cluster::Cluster;
use flotilla_api::work::ResourceBindingSpec;
use flotilla_scheduler::{Decision, Request, Scheduler};
use serde_json::{Value, from_value, json};

/// A cluster that serves Deployments and has `pods` free slots.
fn cluster(name: &str, region: &str, pods: u32) -> Cluster {
    from_value(json!({
        "metadata": {"name": name},
        "spec": {"syncMode": "Push", "region": region},
        "status": {
            "apiEnablements": [{
                "groupVersion": "apps/v1",
                "resources": [{"name": "deployments", "kind": "Deployment"}],
            }],
            "resourceSummary": {"allocatable": {"pods": pods.to_string()}},
        },
    }))
    .unwrap()
}

fn deployment(replicas: i32, placement: &Value) -> ResourceBindingSpec {
    from_value(json!({
        "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "replicas": replicas,
        "placement": placement,
    }))
    .unwrap()
}

fn request(spec: &ResourceBindingSpec) -> Request<'_> {
    Request { spec, status: None, affinity_term: None, keep_empty: false }
}

fn schedule(spec: &ResourceBindingSpec, clusters: &[Cluster]) -> Decision {
    Scheduler::default().schedule(&request(spec), &Vec::from_iter(clusters))
}

fn names(decision: Decision) -> Vec<String> {
    let targets = decision.outcome.unwrap();
    targets.into_iter().map(|target| target.name).collect()
}

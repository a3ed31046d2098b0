use flotilla_api::{capacity::WorkloadId, keys};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

fn decode<T: DeserializeOwned>(object: Value) -> Arc<T> {
    Arc::new(serde_json::from_value(object).unwrap())
}

fn node(name: &str, ready: &str, spec: &Value) -> Arc<Supply> {
    decode(
        json!({"metadata": {"name": name, "labels": {"host": name, "disk": "ssd"}}, "spec": spec,
        "status": {"allocatable": {"cpu": "16", "pods": "110"}, "conditions": [{"type": "Ready", "status": ready}]}}),
    )
}

fn pod(owner: &str, node: Option<&str>, cpu: &str) -> Arc<Demand> {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "controller": true});
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable",
        "lastTransitionTime": "2026-01-01T00:00:00Z"});
    decode(
        json!({"metadata": {"namespace": "n", "ownerReferences": [owner]}, "status": {"conditions": [refusal]},
        "spec": {"nodeName": node, "containers": [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]}}),
    )
}

fn id(name: &str) -> WorkloadId {
    WorkloadId::new("apps/v1", "StatefulSet", "n", name)
}

/// The Work of the template `name`, whose copy is called `copy`.
fn work(name: &str, copy: &str, pods: u32, health: &str) -> Holding {
    let applied = json!({"type": "Applied", "status": "True", "reason": "R", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let identifier = json!({"ordinal": 0, "group": "apps", "version": "v1", "kind": "StatefulSet",
        "resource": "", "namespace": "n", "name": copy});
    let work = decode(
        json!({"metadata": {"annotations": {keys::SHARE_ANNOTATION: format!("{}={pods}", id(name))}}, "spec": {},
        "status": {"conditions": [applied], "manifestStatuses": [{"identifier": identifier, "health": health}]}}),
    );
    Holding::of(&work).unwrap()
}

fn sources(nodes: Vec<Arc<Supply>>, pods: Vec<Arc<Demand>>, works: Vec<Holding>) -> Sources {
    Sources { nodes, pods, quotas: Vec::new(), works }
}

#[test]
fn only_ready_nodes_count_and_a_cordon_is_a_taint() {
    let nodes =
        vec![node("a", "True", &json!({"unschedulable": true})), node("b", "False", &json!({}))];
    let pods = vec![pod("db", Some("a"), "1"), pod("foreign", Some("a"), "2")];
    let sources = sources(nodes, pods, vec![work("db", "db", 1, "Unhealthy")]);
    assert_eq!(
        json!(report(&sources, None, MAX_BYTES).0.pools),
        json!([{
            "labels": {"disk": "ssd", "host": "a", "metadata.name": "a"},
            "taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}],
            "shapes": [{"count": 1, "free": {"cpu": 13000, "pods": 108}, "tenants": [0]}],
        }])
    );
}

#[test]
fn a_share_is_accounted_for_as_its_pods_reach_nodes_or_once_it_works() {
    let presence = |pods: &[Arc<Demand>], work| {
        let sources = sources(Vec::new(), pods.to_vec(), vec![work]);
        let workloads = report(&sources, None, MAX_BYTES).0.workloads;
        workloads.first().map(|one| (one.id == id("db"), one.pods, one.unschedulable))
    };
    let partly = [pod("renamed", Some("a"), "1"), pod("renamed", None, "1")];
    assert_eq!(presence(&[], work("db", "db", 5, "Unhealthy")), None);
    assert_eq!(presence(&partly, work("db", "renamed", 5, "Unhealthy")), Some((true, 1, 1)));
    assert_eq!(presence(&partly, work("db", "renamed", 5, "Healthy")), Some((true, 4, 1)));
    assert_eq!(presence(&[], work("db", "db", 5, "Healthy")), Some((true, 5, 0)));
}

#[test]
fn a_workload_in_a_rollout_is_as_small_as_its_smallest_running_pod() {
    let pods = vec![pod("db", Some("a"), "2"), pod("db", Some("a"), "1"), pod("db", None, "1m")];
    let sources = sources(Vec::new(), pods, vec![work("db", "db", 2, "Unhealthy")]);
    assert_eq!(
        json!(report(&sources, None, MAX_BYTES).0.workloads[0].requests),
        json!({"cpu": 1000})
    );
}

#[test]
fn a_workload_is_listed_until_its_last_pod_has_gone() {
    let nodes = vec![node("a", "True", &json!({}))];
    let mut sources =
        sources(nodes, vec![pod("db", Some("a"), "1")], vec![work("db", "db", 1, "Healthy")]);
    let (running, _) = report(&sources, None, MAX_BYTES);
    sources.works.clear();
    let (leaving, _) = report(&sources, Some(&running), MAX_BYTES);
    assert_eq!((leaving.workloads[0].pods, &leaving.pools), (0, &running.pools));
    sources.pods.clear();
    assert_eq!(report(&sources, Some(&leaving), MAX_BYTES).0.workloads, []);
}

#[test]
fn a_large_cluster_loses_detail_and_never_gains_room() {
    let names: Vec<_> = (0..1000).map(|index| format!("node-{index}")).collect();
    let sources = sources(
        names.iter().map(|name| node(name, "True", &json!({}))).collect(),
        (0..)
            .zip(&names)
            .map(|(index, name)| pod(name, Some(name), &format!("{index}m")))
            .collect(),
        names.iter().map(|name| work(name, name, 1, "Healthy")).collect(),
    );
    let free_cpu = |report: &CapacityReport| -> i64 {
        let shapes = report.pools.iter().flat_map(|pool| &pool.shapes);
        shapes.map(|shape| i64::from(shape.count) * shape.free["cpu"]).sum()
    };
    let (exact, _) = report(&sources, None, MAX_BYTES);
    assert_eq!(exact.omitted_labels, ["host", "metadata.name"]);
    assert_eq!((exact.pools.len(), free_cpu(&exact)), (1, 16_000_000 - 499_500));

    for (limit, truncated) in [(50_000, false), (5000, true)] {
        let (coarse, bytes) = report(&sources, None, limit);
        assert!(bytes <= limit && (1..free_cpu(&exact)).contains(&free_cpu(&coarse)));
        assert_eq!(coarse.truncated, truncated);
    }
}

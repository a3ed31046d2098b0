//! The worked examples of `docs/scheduling.md`.

use flotilla_api::cluster::Cluster;
use serde_json::{Value, from_value, json};

use crate::{cluster, deployment, dynamic, schedule_within, shares};

fn place(bounds: &str, replicas: i32, placement: &Value) -> String {
    let fleet = [("a", "eu", "1", 12), ("b", "eu", "1", 6), ("c", "us", "2", 2)];
    let clusters = fleet.map(|(name, region, rack, room)| -> Cluster {
        let mut cluster = cluster(name, region, room);
        cluster.metadata.labels = from_value(json!({"rack": rack})).unwrap();
        cluster
    });
    let mut binding = deployment(replicas, placement);
    binding.status = from_value(json!({"schedulerObservingAffinityName": "main"})).unwrap();
    shares(&schedule_within(bounds, &binding, &clusters))
}

#[test]
fn ten_replicas_by_each_strategy() {
    let rule = |name, weight| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    let weights = json!({"staticWeightList": [rule("a", 1), rule("b", 1), rule("c", 3)]});
    let mut overflowing = dynamic();
    overflowing["clusterAffinities"] = json!([{"affinityName": "main", "clusterNames": ["b"],
        "overflowAffinities": [{"affinityName": "spare", "clusterNames": ["a", "c"]}]}]);
    for (placement, expected) in [
        (json!({}), "a=10 b=10 c=10"),
        (json!({"replicaScheduling": {"weightPreference": weights}}), "a=2 b=2 c=6"),
        (dynamic(), "a=6 b=3 c=1"),
        (json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}), "a=10"),
        (overflowing, "a=3 b=6 c=1"),
    ] {
        assert_eq!(place("{}", 10, &placement), expected);
    }
}

#[test]
fn bounds() {
    let bounded =
        |replicas| place(r#"{"*": {"min": 1, "max": 5}, "c": {"min": 2}}"#, replicas, &dynamic());
    assert_eq!([10, 3, 16].map(bounded), ["a=4 b=4 c=2", "BoundsNotMet", "BoundsNotMet"]);
}

#[test]
fn spreading() {
    let two = json!({"spreadByField": "cluster", "maxGroups": 2});
    for (constraints, expected) in [
        (json!([two]), "a=1 b=1"),
        (json!([two, {"spreadByField": "region", "minGroups": 2}]), "a=1 c=1"),
        (json!([two, {"spreadByLabel": "rack", "minGroups": 2}]), "a=1 c=1"),
    ] {
        assert_eq!(place("{}", 1, &json!({"spreadConstraints": constraints})), expected);
    }
}

use serde_json::{Value, json};

use crate::{cluster, deployment, dynamic, placed, schedule_within, shares};

fn divide(bounds: &str, replicas: i32, placement: &Value, previous: &[(&str, i32)]) -> String {
    let clusters = [cluster("a", "eu", 90), cluster("b", "eu", 9), cluster("c", "eu", 1)];
    shares(&schedule_within(bounds, &placed(deployment(replicas, placement), previous), &clusters))
}

#[test]
fn static_weights_apply_between_the_bounds() {
    let rule = |name, weight| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    let list = [rule("a", 6), rule("b", 3), rule("c", 1)];
    let weights = json!({"replicaScheduling": {"weightPreference": {"staticWeightList": list}}});
    assert_eq!(divide("{}", 10, &weights, &[]), "a=6 b=3 c=1");
    assert_eq!(divide(r#"{"a": {"max": 2}}"#, 10, &weights, &[]), "a=2 b=6 c=2");
    assert_eq!(divide(r#"{"c": {"min": 4}}"#, 10, &weights, &[]), "a=4 b=2 c=4");
    assert_eq!(divide(r#"{"*": {"min": 1}}"#, 10, &weights, &[]), "a=6 b=3 c=1");
}

#[test]
fn a_minimum_is_kept_through_scaling_and_needs_room() {
    let one_each = r#"{"*": {"min": 1}}"#;
    assert_eq!(divide("{}", 4, &dynamic(), &[]), "a=4");
    assert_eq!(divide(one_each, 4, &dynamic(), &[("a", 4)]), "a=2 b=1 c=1");
    assert_eq!(divide(one_each, 3, &dynamic(), &[("a", 40), ("b", 1), ("c", 1)]), "a=1 b=1 c=1");
    assert_eq!(divide(r#"{"c": {"min": 2}}"#, 4, &dynamic(), &[]), "NotEnoughReplicas");
}

#[test]
fn aggregation_spills_over_at_a_maximum() {
    let packed = json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}});
    assert_eq!(divide(r#"{"*": {"max": 5}}"#, 8, &packed, &[("a", 8)]), "a=5 b=3");
}

#[test]
fn bounds_that_exclude_the_count_say_what_they_allow() {
    let failure = |bounds, replicas| {
        let clusters = [cluster("a", "eu", 90), cluster("b", "eu", 90)];
        schedule_within(bounds, &deployment(replicas, &dynamic()), &clusters).outcome.unwrap_err()
    };
    assert_eq!(
        failure(r#"{"*": {"max": 2}}"#, 5).to_string(),
        "the replica bounds of a, b allow no more than 4 in all, not 5; change the bounds or the replicas"
    );
    assert!(failure(r#"{"*": {"min": 2}}"#, 3).to_string().contains("no fewer than 4"));
    assert_eq!(divide(r#"{"*": {"min": 2}}"#, 0, &dynamic(), &[]), "a=0 b=0 c=0");
}

#[test]
fn spreading_takes_only_as_many_clusters_as_can_have_their_minimum() {
    let mut placement = dynamic();
    placement["spreadConstraints"] = json!([{"spreadByField": "cluster", "maxGroups": 3}]);
    assert_eq!(divide(r#"{"*": {"min": 2}}"#, 3, &placement, &[]), "a=3");
    assert_eq!(divide(r#"{"*": {"min": 2}}"#, 6, &placement, &[]), "a=4 b=2");
}

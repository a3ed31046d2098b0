use flotilla_api::rebalancer::WorkloadRebalancer;

use super::*;

fn later(minutes: i64) -> Timestamp {
    Timestamp::from_second(minutes * 60).unwrap()
}

/// Six replicas on `a`, which has since found nodes for only two.
fn stuck() -> Hub {
    let mut hub = Hub::with(&[("a", 8), ("b", 0)]);
    assert_eq!(hub.place(6, &dynamic(&[])), "a=6");
    hub.report("a", 0, &[("nginx", 2, 4)]);
    hub
}

#[test]
fn stuck_replicas_move_after_the_threshold_and_as_far_as_there_is_room() {
    let mut hub = stuck();
    hub.report("b", 3, &[]);
    hub.now = later(4);
    let policy = policy("p", &json!({"spec": {"placement": dynamic(&[])}}));
    assert_eq!(hub.plan(&template(&json!({})), Some(&policy)).placed.recheck_at, Some(later(5)));
    assert_eq!(hub.place(6, &dynamic(&[])), "a=6");
    hub.now = later(5);
    assert_eq!(hub.place(6, &dynamic(&[])), "a=3 b=3");
    hub.report("b", 9, &[("nginx", 3, 0)]);
    assert_eq!(hub.place(6, &dynamic(&[])), "a=2 b=4");
    assert_eq!(hub.notices[1], "Moved unschedulable replicas away from a (1).");
}

#[test]
fn replicas_that_no_cluster_can_run_do_not_go_back_and_forth() {
    let mut hub = stuck();
    hub.now = later(9);
    hub.report("a", 8, &[("nginx", 2, 4)]);
    hub.report("b", 8, &[]);
    assert_eq!(hub.place(6, &dynamic(&[])), "a=2 b=4");
    hub.report("a", 8, &[("nginx", 2, 0)]);
    hub.report("b", 8, &[("nginx", 1, 3)]);
    assert_eq!(hub.place(6, &dynamic(&[])), "a=2 b=4");
}

#[test]
fn running_replicas_are_not_traded_away_for_stuck_ones() {
    let one = merged(
        dynamic(&[]),
        &json!({"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": 1}]}),
    );
    let mut hub = Hub::with(&[("a", 8), ("b", 7)]);
    assert_eq!(hub.place(6, &one), "a=6");
    hub.now = later(9);
    hub.report("a", 0, &[("nginx", 5, 1)]);
    assert_eq!(hub.place(6, &one), "a=6");
    hub.report("a", 0, &[("nginx", 0, 6)]);
    assert_eq!(hub.place(6, &one), "b=6");
}

#[test]
fn a_stuck_rolling_update_moves_no_running_replica() {
    let mut hub = stuck();
    hub.now = later(9);
    hub.report("a", 0, &[("nginx", 6, 2)]);
    hub.report("b", 8, &[]);
    assert_eq!(hub.place(6, &dynamic(&[])), "a=6");
}

#[test]
fn a_rebalancer_divides_anew_even_within_the_second_of_the_last_placement() {
    let mut hub = Hub::with(&[("a", 8)]);
    hub.place(6, &dynamic(&[]));
    hub.clusters.push(cluster("b", 8));
    assert_eq!(hub.place(6, &dynamic(&[])), "a=6");

    let workload = |name| json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": name});
    let mut rebalancer: WorkloadRebalancer = serde_json::from_value(json!({
        "metadata": {"generation": 1, "creationTimestamp": "1970-01-01T00:00:00Z"},
        "spec": {"workloads": [workload("typo"), workload("nginx")], "ttlSecondsAfterFinished": 60}}))
    .unwrap();
    let stored = hub.bindings[0].clone();
    let find = |key: &TemplateKey| (key.name == "nginx").then(|| stored.clone());
    let todo = rebalance(&rebalancer, find, later(1)).unwrap();
    assert_eq!(
        json!(todo.status.observed_workloads),
        json!([
            {"workload": workload("nginx"), "result": "Successful"},
            {"workload": workload("typo"), "result": "Failed", "reason": "ReferencedBindingNotFound"},
        ])
    );
    Arc::make_mut(&mut hub.bindings[0]).spec.reschedule_triggered_at =
        Some(todo.triggers[0].1.clone());
    assert_eq!(hub.place(6, &dynamic(&[])), "a=3 b=3");

    rebalancer.status = Some(todo.status);
    assert_eq!(
        (rebalance(&rebalancer, find, later(1)), expiry(&rebalancer)),
        (None, Some(later(2)))
    );
    rebalancer.metadata.generation = Some(2);
    assert_eq!(rebalance(&rebalancer, find, later(1)).unwrap().triggers, []);
}

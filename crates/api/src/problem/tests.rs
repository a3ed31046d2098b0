use serde_json::json;

use super::*;

/// Each problem of a binding with these copies and false conditions, as `KIND SENTENCE`.
fn problems(copies: &Value, conditions: &[(&str, &str, &str)]) -> Vec<String> {
    let condition = |(type_, reason, message): &(&str, &str, &str)| {
        json!({"type": type_, "status": "False", "reason": reason, "message": message,
            "lastTransitionTime": "2026-01-01T00:00:00Z"})
    };
    let binding = json!({
        "metadata": {},
        "spec": {"resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
        "status": {"aggregatedStatus": copies, "conditions": conditions.iter().map(condition).collect::<Value>()},
    });
    let found = serde_json::from_value::<ResourceBinding>(binding).unwrap().problems();
    found.iter().map(|it| format!("{} {}", it.kind.name(), it.sentence())).collect()
}

fn copy(cluster: &str, health: &str) -> Value {
    json!({"clusterName": cluster, "applied": true, "health": health})
}

#[test]
fn a_well_workload_has_none() {
    assert_eq!(problems(&json!([copy("a", "Healthy")]), &[]), [""; 0]);
}

#[test]
fn a_cause_stands_for_its_unhealthy_copies() {
    let copies = json!([copy("a", "Unhealthy"), copy("b", "Unhealthy"), copy("c", "Unhealthy")]);
    let cause = (keys::RUNNING_CONDITION, "ImagePull", "ImagePull on a (2 pods), c (1 pod): No x");
    assert_eq!(
        problems(&copies, &[cause]),
        [
            "ImagePull On a, c (3 pods): No x.",
            "Unhealthy On b: Its copy is not healthy, and may still be starting."
        ]
    );
}

#[test]
fn conditions_are_taken_apart_by_cluster_and_consequences_left_out() {
    let refused = json!({"clusterName": "a", "appliedMessage": "cannot apply; x: y"});
    let copies = json!([refused, copy("b", "Unknown"), copy("c", "Unknown"), copy("d", "Unknown")]);
    let unapplied = "a: cannot apply; x: y; b: no answer yet; c: no answer yet; and 2 more";
    let conditions = [
        (keys::FULLY_APPLIED_CONDITION, "FullyAppliedFailed", unapplied),
        (
            keys::STATUS_CURRENT_CONDITION,
            "ClusterNotReady",
            "b: not Ready since noon; d: bad script",
        ),
        (keys::MOVED_CONDITION, "Throttled", "b: waiting; patiently\nc: waiting; patiently"),
    ];
    assert_eq!(
        problems(&copies, &conditions),
        [
            "NotApplied On a: Cannot apply; x: y.",
            "StatusUnreadable On d: bad script.",
            "ClusterDown On b: Not Ready since noon.",
            "Moving On b, c: Waiting; patiently.",
            "Pending On c: No answer yet.",
        ]
    );
}

#[test]
fn an_unplaced_workload_has_one_problem() {
    let conditions = [
        (keys::FULLY_APPLIED_CONDITION, "FullyAppliedFailed", "No cluster is chosen."),
        (keys::SCHEDULED_CONDITION, "NoClusterFit", "0 of 3 clusters fit: 3 are tainted."),
    ];
    assert_eq!(
        problems(&json!([]), &conditions),
        ["NotPlaced 0 of 3 clusters fit: 3 are tainted."]
    );
}

#[test]
fn kinds_are_in_order_of_severity_and_have_names_of_their_own() {
    assert!(ProblemKind::all().is_sorted_by(|a, b| a < b && a.severity() <= b.severity()));
    let names: std::collections::BTreeSet<_> = ProblemKind::all().map(ProblemKind::name).collect();
    assert_eq!(names.len(), ProblemKind::all().count());
}

//! Windows and policies, over passes that are 15 seconds apart.

use super::*;

fn policy(kind: &str, value: i32, period: i32) -> Value {
    json!({"type": kind, "value": value, "periodSeconds": period})
}

fn down_by(policies: &[Value], select: &str) -> Value {
    json!({"scaleDown": {"stabilizationWindowSeconds": 0, "selectPolicy": select, "policies": policies}})
}

#[test]
fn without_a_behavior_it_doubles_at_most_and_waits_five_minutes_to_shrink() {
    let mut bench = Bench::with_behavior(1, &Value::Null);
    assert_eq!([20; 4].map(|needed| bench.needing(needed)), [4, 8, 16, 20]);
    assert_eq!([2; 19].map(|needed| bench.needing(needed)), [20; 19]);
    assert_eq!(bench.conditions("reason")[0], "ScaleDownStabilized");
    assert_eq!(bench.needing(2), 2);
}

#[test]
fn a_window_takes_the_most_modest_of_its_wishes() {
    let window = json!({"stabilizationWindowSeconds": 40});
    let mut bench = Bench::with_behavior(5, &json!({"scaleUp": window, "scaleDown": window}));
    let counts = [10, 8, 10, 10, 10, 2, 4, 2, 2, 2].map(|needed| bench.needing(needed));
    assert_eq!(counts, [5, 5, 8, 8, 10, 10, 10, 4, 4, 2]);
}

#[test]
fn a_policy_limits_the_change_within_its_period() {
    let up = json!({"scaleUp": {"policies": [policy("Pods", 2, 30), policy("Percent", 50, 30)]}});
    let mut bench = Bench::with_behavior(2, &up);
    assert_eq!([50; 7].map(|needed| bench.needing(needed)), [4, 4, 6, 6, 9, 9, 14]);
    assert_eq!(bench.conditions("reason")[2], "ScaleUpLimit");

    let policies = [policy("Pods", 1, 15), policy("Percent", 25, 15)];
    for (select, counts) in [("Max", [7, 5, 3]), ("Min", [9, 8, 7]), ("Disabled", [10; 3])] {
        let mut bench = Bench::with_behavior(10, &down_by(&policies, select));
        assert_eq!([1; 3].map(|needed| bench.needing(needed)), counts);
        assert_eq!(bench.conditions("reason")[2], "ScaleDownLimit");
    }
}

#[test]
fn the_window_begins_anew_after_a_restart_or_a_silence() {
    let interruptions: [fn(&mut Bench); 3] = [
        Bench::restart,
        |bench| assert_eq!(bench.pass(&[using(&[0; 4]), silent(4)]), 8),
        |bench| assert_eq!(bench.pass(&[silent(8)]), 8),
    ];
    for interrupt in interruptions {
        let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 40}});
        let mut bench = Bench::with_behavior(8, &behavior);
        assert_eq!([1; 2].map(|needed| bench.needing(needed)), [8, 8]);
        interrupt(&mut bench);
        assert_eq!([1; 3].map(|needed| bench.needing(needed)), [8, 8, 1]);
    }
}

#[test]
fn a_restart_does_not_renew_a_policys_allowance() {
    let mut bench = Bench::with_behavior(8, &down_by(&[policy("Pods", 1, 45)], "Max"));
    assert_eq!(bench.needing(1), 7);
    bench.restart();
    assert_eq!([1; 3].map(|needed| bench.needing(needed)), [7, 7, 6]);
}

#[test]
fn the_bounds_hold_at_once_and_without_metrics() {
    let mut bench = Bench::with_behavior(200, &Value::Null);
    assert_eq!(bench.pass(&[silent(200)]), 100);
    assert_eq!(bench.needing(300), 100);
    assert_eq!(bench.conditions("reason")[2], "TooManyReplicas");
    (bench.replicas, bench.autoscaler.spec.min_replicas) = (1, Some(30));
    assert_eq!(bench.pass(&[silent(1)]), 30);
}

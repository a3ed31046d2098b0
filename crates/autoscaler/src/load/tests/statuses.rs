//! What an autoscaler reports, and how seldom.

use super::*;

#[test]
fn a_change_shows_as_a_native_autoscalers_does() {
    let mut bench = Bench::new(2);
    bench.pass(&[using(&[90, 110])]);
    let status = bench.status();
    assert_eq!([&status["currentReplicas"], &status["desiredReplicas"]], [2, 4]);
    assert_eq!(status["lastScaleTime"], json!(Time(bench.now)));
    let current = json!({"averageUtilization": 100, "averageValue": "100m"});
    let figure = json!({"type": "Resource", "resource": {"name": "cpu", "current": current}});
    assert_eq!(status["currentMetrics"], json!([figure]));
    assert_eq!(bench.conditions("type"), json!(["AbleToScale", "ScalingActive", "ScalingLimited"]));
    assert_eq!(bench.conditions("status"), json!(["True", "True", "False"]));
    let reasons = json!(["SucceededRescale", "ValidMetricFound", "DesiredWithinRange"]);
    assert_eq!(bench.conditions("reason"), reasons);
}

#[test]
fn wavering_figures_and_a_restart_write_nothing() {
    let mut bench = Bench::with_behavior(1, &Value::Null);
    for usage in [2, 0, 7, 1] {
        bench.pass(&[using(&[usage])]);
        bench.restart();
    }
    assert_eq!(bench.writes, 1);
    bench.pass(&[using(&[8])]);
    assert_eq!(bench.writes, 2);
}

#[test]
fn a_lasting_fault_is_told_once() {
    let mut bench = Bench::new(2);
    for _ in 0..3 {
        bench.pass(&[silent(2)]);
    }
    assert_eq!((bench.writes, bench.warnings), (1, vec!["FailedGetResourceMetric"]));
}

#[test]
fn a_target_at_zero_is_no_fault() {
    let bench = Bench::new(0);
    let mut pass = Pass::new(&bench.autoscaler, START);
    pass.pause();
    let Conclusion { status, warnings } = pass.conclude(None);
    assert_eq!(json!(status)["conditions"][1]["reason"], "ScalingDisabled");
    assert_eq!(warnings, []);
}

#[test]
fn replicas_that_cannot_be_placed_are_a_limit() {
    let mut bench = Bench::new(4);
    assert_eq!(bench.pass(&[using(&[100, 100])]), 4);
    assert_eq!(bench.conditions("reason")[2], "NotAllPlaced");
}

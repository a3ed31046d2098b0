//! FederatedHPAs on the figures of simulated pods.

use super::*;
use crate::harness::{Fault, Requests, assert_contains};

fn memory(percent: i32) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": percent});
    json!({"type": "Resource", "resource": {"name": "memory", "target": target}})
}

#[test]
fn load_scales_a_template_but_not_down_while_a_member_is_silent() {
    let s = Scenario::new("by-load");
    deploy(&s, 2);
    s.hub.apply(&[&with(&autoscaler(&[memory(50)]), json!({"spec": {"maxReplicas": 4}}))]);
    s.expect_replicas("web", json!([2, 2, null]));
    expect_running(&s, 4);
    expect_event(&s, "SuccessfulRescale");

    let metrics = Requests::mentioning("metrics.k8s.io/v1beta1/namespaces/by-load/");
    let silence = s.fleet.member_proxies[1].inject(Fault::Swallow, metrics);
    s.hub.apply(&[&autoscaler(&[memory(1000)])]);
    let status = expect_reason(&s, "ScalingLimited", "SilentCluster");
    assert_contains(&status.to_string(), "member2: metrics.k8s.io/v1beta1 failed");
    assert_eq!(status["currentMetrics"][0]["resource"]["current"]["averageUtilization"], 100);
    assert_eq!(replicas(&s), 4);

    drop(silence);
    let target = json!({"type": "AverageValue", "averageValue": "1Gi"});
    let source = json!({"name": "memory", "container": "app", "target": target});
    s.hub.apply(&[&autoscaler(&[
        json!({"type": "ContainerResource", "containerResource": source}),
    ])]);
    s.expect_replicas("web", json!([1, 1, null]));
    s.hub.kubectl("delete fhpa web");
}

#[test]
fn an_autoscaler_says_why_it_cannot_act() {
    let s = Scenario::new("cannot-scale");
    let mut generation = 8;
    let mut expect = |patch, type_, reason| {
        generation += 1;
        let edited = with(&autoscaler(&[]), json!({"spec": {"maxReplicas": generation}}));
        s.hub.apply(&[&with(&edited, json!({"spec": {"scaleTargetRef": patch}}))]);
        expect_reason(&s, type_, reason).to_string()
    };
    let said = expect(json!({"kind": "Deploiment"}), "AbleToScale", "FailedGetScaleTargetRef");
    assert_contains(&said, "no namespaced kind Deploiment");
    s.hub.apply(&[&deployment("web", 2), &config_map("web", "")]);
    let said = expect(json!({"name": "web?x"}), "AbleToScale", "FailedGetScaleTargetRef");
    assert_contains(&said, "there is no Deployment web?x");
    expect(json!({"apiVersion": "v1", "kind": "ConfigMap"}), "AbleToScale", "FailedGetScale");
    expect(json!({}), "AbleToScale", "FailedGetBinding");

    deploy(&s, 2);
    assert_contains(&expect(json!({}), "ScalingActive", "FailedGetResourceMetric"), "requests cpu");
    expect_event(&s, "FailedGetResourceMetric");
    s.hub.apply(&[&with(&autoscaler(&[]), json!({"metadata": {"name": "rival"}}))]);
    assert_contains(&expect(json!({}), "ScalingActive", "AmbiguousSelector"), "FederatedHPA rival");
    s.hub.kubectl("scale deployment/web --replicas=0");
    expect(json!({}), "ScalingActive", "ScalingDisabled");
    assert_eq!(replicas(&s), 0);
    s.hub.kubectl("delete fhpa --all");
}

#[test]
fn a_new_leader_neither_scales_down_in_haste_nor_writes() {
    let s = Scenario::apart("scaler-restart");
    deploy(&s, 4);
    s.hub.apply(&[&with(&autoscaler(&[memory(1000)]), json!({"spec": {"behavior": null}}))]);
    expect_reason(&s, "AbleToScale", "ScaleDownStabilized");
    s.settle();
    let before = s.fleet.writes(s.namespace);

    s.fleet.stop_hub();
    let metrics = Requests::mentioning("metrics.k8s.io/v1beta1/namespaces/scaler-restart/");
    let read = s.fleet.member_proxies[0].count(metrics);
    s.fleet.start_hub(&[]);
    eventually(true, || read.has_struck());
    s.settle();
    assert_eq!((replicas(&s), s.fleet.writes(s.namespace)), (json!(4), before));
    s.hub.kubectl("delete fhpa web");
}

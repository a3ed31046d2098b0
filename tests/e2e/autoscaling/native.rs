//! HorizontalPodAutoscalers that run on the members.

use super::*;

const LABEL: &str = "resourcetemplate.karmada.io/retain-replicas";

#[test]
fn the_members_own_the_count_for_as_long_as_they_have_an_autoscaler() {
    let s = Scenario::new("members-scale");
    let own = with(&deployment("own", 2), json!({"metadata": {"labels": {LABEL: "true"}}}));
    let native = |name: &str, least: i32| {
        let target = with(&web_target(), json!({"name": name}));
        json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name},
            "spec": {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": 9}})
    };
    let all = policy("all", &[&own, &native("", 1)], evenly_on(BOTH));
    s.hub.apply(&[&all, &deployment("web", 2), &own]);
    s.expect_replicas("web", json!([1, 1, null]));
    s.hub.apply(&[&native("web", 3), &native("own", 1)]);
    let label = |name| s.hub.get(DEPLOYMENTS, name)["metadata"]["labels"][LABEL].clone();
    eventually(json!(["true", "true", null]), || {
        s.copies(DEPLOYMENTS, "web", &format!("/metadata/labels/{}", LABEL.replace('/', "~1")))
    });
    expect_running(&s, 6);

    s.hub.kubectl("scale deployment/web --replicas=10");
    eventually(6, || replicas(&s));
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/spec/replicas"), json!([3, 3, null]));

    s.hub.kubectl("delete hpa --all");
    eventually(Value::Null, || label("web"));
    eventually(json!([null, null, null]), || {
        s.copies("autoscaling/v2/horizontalpodautoscalers", "web", "/kind")
    });
    s.hub.kubectl("scale deployment/web --replicas=2");
    s.expect_replicas("web", json!([1, 1, null]));
    assert_eq!(label("own"), "true");
}

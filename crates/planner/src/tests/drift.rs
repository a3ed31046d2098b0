use super::*;

fn asking(mode: &str, spec: &Value) -> Policy {
    policy("p", &json!({"metadata": {"annotations": {keys::DRIFT_ANNOTATION: mode}}, "spec": spec}))
}

fn mode_of(hub: &Hub, kind: &str) -> Option<String> {
    let work = hub.works.iter().find(|work| work.manifests()[0].to_value()["kind"] == kind);
    work.unwrap().metadata.annotation(keys::DRIFT_ANNOTATION).map(str::to_owned)
}

#[test]
fn the_mode_reaches_the_work_but_not_its_manifest_and_the_default_leaves_no_trace() {
    let (mut hub, web) = (Hub::with(&[("a", 8)]), template(&json!({})));
    let binding = hub.settle(&web, Some(&policy("p", &json!({}))));
    let works = hub.works.clone();
    hub.settle(&web, Some(&asking("report", &json!({}))));
    assert_eq!(mode_of(&hub, "Deployment").as_deref(), Some("report"));
    assert_eq!(hub.works[0].spec, works[0].spec);
    assert_eq!(hub.settle(&web, Some(&asking("correct", &json!({})))), binding);
    assert_eq!(hub.works, works);
}

#[test]
fn the_mode_reaches_a_held_work_and_outlives_its_policy() {
    let (mut hub, web) = (Hub::with(&[("a", 8)]), template(&json!({})));
    hub.settle(&web, Some(&policy("p", &json!({}))));
    hub.settle(&web, Some(&asking("report", &json!({"dependentOverrides": ["missing"]}))));
    assert_eq!(mode_of(&hub, "Deployment").as_deref(), Some("report"));
    hub.settle(&web, None);
    assert_eq!(mode_of(&hub, "Deployment").as_deref(), Some("report"));
}

#[test]
fn a_dependency_has_the_mode_that_its_users_agree_on() {
    let settings = template(&json!({"apiVersion": "v1", "kind": "ConfigMap", "spec": null,
        "metadata": {"name": "settings", "uid": "settings"}}));
    let mut hub = Hub::with(&[("a", 80)]);
    hub.templates = vec![settings.clone()];
    let mut after = |name: &str, mode: &str| {
        let pod = json!({"volumes": [{"name": "v", "configMap": {"name": "settings"}}]});
        let user =
            json!({"metadata": {"name": name, "uid": name}, "spec": {"template": {"spec": pod}}});
        hub.settle(&template(&user), Some(&asking(mode, &json!({"propagateDeps": true}))));
        hub.settle(&settings, None);
        mode_of(&hub, "ConfigMap")
    };
    assert_eq!(after("web", "report").as_deref(), Some("report"));
    assert_eq!(after("api", "prune"), None);
    assert_eq!(after("web", "prune").as_deref(), Some("prune"));
}

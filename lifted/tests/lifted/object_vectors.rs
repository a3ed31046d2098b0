use std::ops::ControlFlow;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use lifted::{deployments, pods, retain};
use serde_json::{Value, from_value, json};

fn collect_into<'a>(names: &mut Vec<&'a str>) -> impl FnMut(&'a str) -> ControlFlow<()> {
    |name| {
        names.push(name);
        ControlFlow::Continue(())
    }
}

#[test]
fn pod_references_match() {
    flotilla_vectors::check("pod_visitors.jsonl", |case| {
        let pod = case.input::<Pod>("pod").spec.unwrap_or_default();
        let (mut secrets, mut config_maps) = (Vec::new(), Vec::new());
        assert!(pods::visit_secret_names(&pod, collect_into(&mut secrets)).is_continue());
        assert!(pods::visit_config_map_names(&pod, collect_into(&mut config_maps)).is_continue());
        json!({"secrets": secrets, "configMaps": config_maps})
    });
}

#[test]
fn pods_from_templates_match() {
    flotilla_vectors::compare("pod_template.jsonl", |case| {
        let parent = from_value(case.input["parent"]["metadata"].clone()).unwrap();
        let mut pod =
            pods::from_template(&case.input("template"), &parent, case.input("controllerRef"));
        // Go writes `resources: {}` for a container that has none.
        let spec = pod.spec.as_mut().unwrap();
        for container in
            (spec.containers.iter_mut()).chain(spec.init_containers.iter_mut().flatten())
        {
            container.resources.get_or_insert_default();
        }
        (pod, from_value(case.expected["pod"].clone()).unwrap())
    });
}

#[test]
fn deployments_match() {
    flotilla_vectors::check("deployment.jsonl", |case| {
        if case.name.starts_with("equal-ignore-hash/") {
            return json!({"equal": deployments::equal_ignoring_hash(&case.input("a"), &case.input("b"))});
        }
        let sets: Option<Vec<ReplicaSet>> = case.input("replicaSets");
        let new = deployments::new_replica_set(&case.input("deployment"), sets.iter().flatten());
        json!({"newReplicaSet": new.map(|set| &set.metadata.name)})
    });
}

#[test]
fn retained_fields_match() {
    flotilla_vectors::compare("retain.jsonl", |case| {
        let mut desired: Value = case.input("desired");
        let retain = match desired["kind"].as_str() {
            Some("Service") => retain::service,
            _ => retain::service_account,
        };
        let actual = match retain(&mut desired, &case.input["observed"]) {
            Ok(()) => json!({"object": desired}),
            Err(_) => json!({"error": true}),
        };
        // A recorded `null` means absent.
        let mut expected = case.expected.clone();
        if let Some(Value::Object(fields)) = expected.get_mut("object") {
            fields.retain(|_, value| !value.is_null());
        }
        (actual, expected)
    });
}

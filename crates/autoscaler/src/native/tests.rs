use serde_json::from_value;

use super::*;

fn metadata(fields: Value) -> ObjectMeta {
    from_value(fields).unwrap()
}

fn marked() -> Value {
    mark(&ObjectMeta::default()).unwrap()["metadata"].take()
}

#[test]
fn a_label_that_is_there_is_left_as_it_is() {
    assert_eq!(marked()["labels"][RETAIN_REPLICAS_LABEL], "true");
    for value in ["true", "false"] {
        let own = metadata(json!({"labels": {RETAIN_REPLICAS_LABEL: value}}));
        assert_eq!([mark(&own), unmark(&own, "flotilla")], [None, None]);
    }
}

#[test]
fn the_label_goes_only_while_it_is_the_hubs_alone() {
    let removes_label = |edit: &dyn Fn(&mut Value)| {
        let mut template = marked();
        edit(&mut template);
        let patch = unmark(&metadata(template), "flotilla").unwrap();
        assert_eq!(patch["metadata"]["annotations"], json!({MARK_ANNOTATION: null}));
        patch["metadata"]["labels"] == json!({RETAIN_REPLICAS_LABEL: null})
    };
    let owned_by = |manager| {
        let labels = json!({format!("f:{RETAIN_REPLICAS_LABEL}"): {}});
        json!([{"manager": manager, "fieldsV1": {"f:metadata": {"f:labels": labels}}}])
    };
    let applied = json!({"metadata": {"labels": {RETAIN_REPLICAS_LABEL: "true"}}}).to_string();
    assert!(removes_label(&|it| it["managedFields"] = owned_by("flotilla")));
    assert!(!removes_label(&|it| it["managedFields"] = owned_by("helm")));
    assert!(!removes_label(
        &|it| it["annotations"][LAST_APPLIED_ANNOTATION] = applied.as_str().into()
    ));
    assert!(!removes_label(&|it| it["labels"][RETAIN_REPLICAS_LABEL] = "false".into()));
}

/// A template of 4, whose copies have been scaled to 3 and 5. One is in a rolling update.
fn synced(edit: impl Fn(&mut Value), down: &str) -> Option<i32> {
    let report = |cluster, count| {
        json!({"clusterName": cluster, "applied": true,
            "status": {"specReplicas": count, "replicas": 9, "resourceTemplateGeneration": 7}})
    };
    let mut binding = json!({
        "spec": {
            "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "u"},
            "replicas": 4,
            "placement": {"replicaScheduling": {"replicaSchedulingType": "Divided"}},
            "clusters": [{"name": "a", "replicas": 2}, {"name": "b", "replicas": 2}],
        },
        "status": {"aggregatedStatus": [report("a", 3), report("b", 5)]},
    });
    edit(&mut binding);
    let template = json!({"uid": "u", "generation": 7, "labels": {RETAIN_REPLICAS_LABEL: "true"}});
    let replicas = binding["spec"]["replicas"].as_i64();
    synced_replicas(&metadata(template), replicas, &from_value(binding).unwrap(), |name| {
        name != down
    })
}

#[test]
fn a_divided_template_takes_the_sum_of_what_its_copies_ask_for() {
    assert_eq!(synced(|_| {}, ""), Some(8));
    assert_eq!(synced(|it| it["spec"]["replicas"] = 8.into(), ""), None);
}

#[test]
fn nothing_is_synced_from_stale_or_incomplete_reports() {
    assert_eq!(synced(|_| {}, "b"), None);
    let task = json!([{"fromCluster": "c", "reason": "Drained", "producer": "test"}]);
    for (parent, field, value) in [
        ("/status/aggregatedStatus/1/status", "resourceTemplateGeneration", json!(6)),
        ("/status/aggregatedStatus/1", "status", Value::Null),
        ("/status/aggregatedStatus/1", "applied", Value::Null),
        ("/status/aggregatedStatus/1", "clusterName", json!("c")),
        ("/spec", "clusters", json!([{"name": "a", "replicas": 4}])),
        ("/spec", "gracefulEvictionTasks", task),
        ("/spec/resource", "uid", json!("earlier")),
        ("/spec/placement/replicaScheduling", "replicaSchedulingType", json!("Duplicated")),
    ] {
        let edit = |it: &mut Value| it.pointer_mut(parent).unwrap()[field] = value.clone();
        assert_eq!(synced(edit, ""), None, "{parent}/{field}");
    }
}

#[test]
fn copies_that_a_quota_holds_back_are_synced_from_all_the_same() {
    let held = |it: &mut Value| {
        it["status"]["conditions"] = json!([{"type": "Scheduled", "status": "False", "reason": QUOTA_EXCEEDED_REASON,
            "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
        let report = &mut it["status"]["aggregatedStatus"][0];
        (report["applied"], report["status"]["resourceTemplateGeneration"]) =
            (Value::Null, 6.into());
    };
    assert_eq!([synced(held, ""), synced(held, "a")], [Some(8), None]);
}

use super::*;

fn keys_of(map: &Value) -> String {
    map.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(",")
}

#[test]
fn a_work_has_karmadas_name_and_marks() {
    let mut hub = Hub::with(&[("member1", 8)]);
    let binding = hub.settle(&template(&json!({})), Some(&policy("p", &json!({}))));
    assert_eq!(binding.metadata.name(), "nginx-deployment");
    let work = &hub.works[0];
    assert_eq!(work.metadata.name(), "nginx-687f7fb96f");
    assert_eq!(work.metadata.namespace.as_deref(), Some("karmada-es-member1"));

    let metadata = work.manifests()[0].to_value()["metadata"].take();
    let annotations = &metadata["annotations"];
    assert_eq!(
        keys_of(&metadata["labels"]),
        "app,karmada.io/managed,propagationpolicy.karmada.io/permanent-id,\
         resourcebinding.karmada.io/permanent-id,work.karmada.io/permanent-id"
    );
    assert_eq!(annotations[keys::MANAGED_LABELS_ANNOTATION], keys_of(&metadata["labels"]));
    assert_eq!(annotations[keys::MANAGED_ANNOTATIONS_ANNOTATION], keys_of(annotations));
    assert_eq!(annotations[keys::TEMPLATE_GENERATION_ANNOTATION], "2");
    assert_eq!(annotations[keys::CONFLICT_RESOLUTION_ANNOTATION], "abort");
}

#[test]
fn kinds_of_one_name_in_two_groups_get_their_own_objects() {
    let mut hub = Hub::with(&[("a", 8)]);
    let policy = policy("p", &json!({}));
    let custom = template(&json!({"apiVersion": "example.io/v1", "metadata": {"uid": "other"}}));
    hub.settle(&template(&json!({})), Some(&policy));
    let second = hub.settle(&custom, Some(&policy));
    assert_eq!((hub.bindings.len(), hub.works.len()), (2, 2));
    assert_eq!(second.metadata.name(), names::with_group_suffix("nginx-deployment", "example.io"));

    // The plain names fall free, and the stored ones stay.
    hub.bindings.remove(0);
    hub.works.remove(0);
    let work = hub.works[0].clone();
    assert_eq!(hub.settle(&custom, Some(&policy)), second);
    assert_eq!(hub.works, [work]);
}

#[test]
fn a_work_left_by_an_earlier_binding_is_inherited_with_its_id() {
    let mut hub = Hub::with(&[("a", 8)]);
    let policy = policy("p", &json!({}));
    hub.settle(&template(&json!({})), Some(&policy));
    let id = hub.works[0].permanent_id().to_owned();
    hub.bindings.clear();
    hub.settle(&template(&json!({"metadata": {"uid": "reborn"}})), Some(&policy));
    assert_eq!(hub.works.iter().map(|work| work.permanent_id()).collect::<Vec<_>>(), [id]);
}

#[test]
fn a_new_template_version_alone_does_not_touch_the_binding() {
    let mut hub = Hub::with(&[("a", 8)]);
    let at = |version: &str| template(&json!({"metadata": {"resourceVersion": version}}));
    let policy = policy("p", &json!({}));
    assert_eq!(hub.settle(&at("1"), Some(&policy)), hub.settle(&at("2"), Some(&policy)));
}

#[test]
fn status_waits_for_slow_clusters_but_not_for_failed_ones() {
    let hub = Hub::with(&[("a", 8), ("b", 8)]);
    let template = template(&json!({}));
    let plan = hub.plan(&template, Some(&policy("p", &json!({}))));
    let snapshot = Snapshot {
        template: &template,
        binding: None,
        is_dormant: false,
        clusters: &[],
        stored: &hub,
    };
    let report = |deliveries: &[Delivery]| {
        hub.planner.report(
            &hub.interpreter,
            snapshot,
            &plan.placed.binding,
            &plan.placed,
            deliveries,
            Timestamp::UNIX_EPOCH,
        )
    };
    assert!(report(&[]).can_wait);

    let failed = report(&[Delivery {
        cluster: "b".into(),
        work: None,
        obstacle: Some(Obstacle::Fault("too large".into())),
    }]);
    assert!(!failed.can_wait);
    let applied =
        conditions::find(&failed.binding.conditions, keys::FULLY_APPLIED_CONDITION).unwrap();
    assert_eq!(applied.message, "b: too large; a: no answer yet");
}

#[test]
fn an_object_too_large_for_a_work_is_refused_and_its_last_copy_stays() {
    let mut hub = Hub::with(&[("a", 8)]);
    let policy = policy("p", &json!({}));
    let padded = |text: &str| template(&json!({"padding": text.repeat(300_000)}));
    hub.settle(&padded("x"), Some(&policy));
    let before = hub.works.clone();
    let binding = hub.settle(&padded("<"), Some(&policy));
    assert!(message(&binding, "FullyApplied").starts_with("a: the object is too large"));
    assert_eq!(hub.works, before);
}

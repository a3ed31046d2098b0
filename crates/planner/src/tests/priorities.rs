use super::*;

fn class(name: &str, value: i32, preemption: &str) -> Arc<PriorityClass> {
    let class = json!({"metadata": {"name": name}, "value": value, "preemptionPolicy": preemption});
    Arc::new(serde_json::from_value(class).unwrap())
}

fn urgent(class: &str, opt_in: &str) -> Policy {
    let priority = json!({"priorityClassSource": "KubePriorityClass", "priorityClassName": class});
    policy(
        "urgent",
        &json!({"metadata": {"annotations": {keys::PREEMPT_ANNOTATION: opt_in}},
            "spec": {"placement": dynamic(&["a"]), "schedulePriority": priority}}),
    )
}

/// A hub whose cluster `a` has one node of four CPUs, filled by the Deployment `batch`.
fn full(placement: &Value) -> (Hub, Template, Policy) {
    let mut hub = Hub::with(&[("a", 0), ("b", 0)]);
    hub.classes = vec![class("high", 9, "PreemptLowerPriority"), class("polite", 9, "Never")];
    let (batch, low) =
        (sized("batch", 4), policy("low", &json!({"spec": {"placement": placement}})));
    hub.report("a", 4, &[]);
    assert_eq!(shares(&hub.settle(&batch, Some(&low))), "a=4");
    hub.report("a", 0, &[("batch", 4, 0)]);
    (hub, batch, low)
}

#[test]
fn preemption_needs_both_the_class_and_the_policy_to_allow_it() {
    for policy in [urgent("high", "false"), urgent("polite", "true")] {
        let (mut hub, ..) = full(&dynamic(&[]));
        let binding = hub.settle(&sized("web", 2), Some(&policy));
        assert_eq!((shares(&binding).as_str(), binding.spec.priority()), ("", 9));
    }
}

#[test]
fn a_workload_with_volumes_is_no_victim() {
    let (mut hub, _, low) = full(&dynamic(&[]));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let batch = json!({"metadata": {"name": "batch", "uid": "batch"},
        "spec": {"replicas": 4, "template": {"spec": {"volumes": volumes}}}});
    hub.settle(&template(&batch), Some(&low));
    assert_eq!(shares(&hub.settle(&sized("web", 3), Some(&urgent("high", "true")))), "");
}

#[test]
fn a_victim_leaves_and_nobody_takes_the_room_that_is_held() {
    let (mut hub, batch, low) = full(&dynamic(&[]));
    let (web, high) = (sized("web", 3), urgent("high", "true"));
    assert_eq!(shares(&hub.settle(&web, Some(&high))), "a=3");
    assert_eq!(shares(&hub.settle(&batch, Some(&low))), "");
    assert_eq!(
        hub.notices,
        [
            "Evicting Deployment.apps default/batch from a to make room.",
            "Evicted from a to make room for Deployment.apps default/web.",
        ]
    );

    // Half of the victim's pods have gone.
    hub.report("a", 2, &[("batch", 2, 0)]);
    assert_eq!(shares(&hub.settle(&sized("other", 2), Some(&low))), "");
    hub.report("b", 4, &[]);
    assert_eq!(shares(&hub.settle(&batch, Some(&low))), "b=4");

    hub.report("a", 1, &[("web", 3, 0)]);
    assert_eq!(
        hub.settle(&web, Some(&high)).metadata.annotation(keys::PREEMPTING_ANNOTATION),
        None
    );
    assert_eq!(hub.settle(&batch, Some(&low)).spec.graceful_eviction_tasks, []);
}

#[test]
fn a_victim_takes_back_what_the_preemptor_leaves() {
    let (mut hub, batch, low) = full(&dynamic(&["a"]));
    let (web, high) = (sized("web", 1), urgent("high", "true"));
    hub.settle(&web, Some(&high));
    hub.settle(&batch, Some(&low));
    hub.report("a", 3, &[("web", 1, 0)]);
    hub.settle(&web, Some(&high));
    let partial = hub.settle(&batch, Some(&low));
    assert_eq!(shares(&partial), "a=3");
    assert!(!conditions::holds(partial.condition(keys::SCHEDULED_CONDITION).unwrap()));
}

#[test]
fn a_preemptor_whose_pods_never_land_lets_go_in_the_end() {
    let (mut hub, batch, low) = full(&dynamic(&["a"]));
    let (web, high) = (sized("web", 1), urgent("high", "true"));
    hub.settle(&web, Some(&high));
    let end = hub.plan(&web, Some(&high)).placed.recheck_at.unwrap();
    hub.now = end;
    hub.settle(&web, Some(&high));
    assert_eq!(shares(&hub.settle(&batch, Some(&low))), "", "however late, the victim goes first");
    hub.report("a", 4, &[]);
    hub.settle(&web, Some(&high));
    assert_eq!(shares(&hub.settle(&batch, Some(&low))), "a=3");
}

#[test]
fn nobody_is_evicted_for_a_workload_that_would_start_no_pods() {
    let (mut hub, ..) = full(&dynamic(&[]));
    let mut held = urgent("high", "true");
    held.spec.suspension.get_or_insert_default().dispatching = Some(true);
    assert_eq!(shares(&hub.settle(&sized("web", 1), Some(&held))), "");
    let paused = template(&json!({"spec": {"replicas": 1, "suspend": true}}));
    assert_eq!(shares(&hub.settle(&paused, Some(&urgent("high", "true")))), "");
}

#[test]
fn a_duplicated_victim_returns_only_when_there_is_room_for_it() {
    let (mut hub, batch, low) = full(&json!({"clusterAffinity": {"clusterNames": ["a"]}}));
    let (web, high) = (sized("web", 1), urgent("high", "true"));
    hub.settle(&web, Some(&high));
    hub.settle(&batch, Some(&low));
    hub.report("a", 3, &[("web", 1, 0)]);
    hub.settle(&web, Some(&high));
    let waiting = hub.settle(&batch, Some(&low));
    let message = &waiting.condition(keys::SCHEDULED_CONDITION).unwrap().message;
    assert!(message.contains("a: preempted by Deployment.apps default/web"), "{message}");

    hub.report("a", 4, &[("web", 1, 0)]);
    assert_eq!(shares(&hub.settle(&batch, Some(&low))), "a=4");
}

#[test]
fn a_missing_class_holds_back_only_a_workload_that_has_no_priority_yet() {
    let mut hub = Hub::with(&[("a", 8)]);
    let high = urgent("high", "false");
    let binding = hub.settle(&sized("web", 1), Some(&high));
    let message = &binding.condition(keys::SCHEDULED_CONDITION).unwrap().message;
    assert!(message.starts_with(r#"the PriorityClass "high" does not exist"#), "{message}");

    hub.classes = vec![class("high", 9, "Never")];
    hub.settle(&sized("web", 1), Some(&high));
    hub.classes.clear();
    let binding = hub.settle(&sized("web", 2), Some(&high));
    assert_eq!((shares(&binding).as_str(), binding.spec.priority()), ("a=2", 9));
}

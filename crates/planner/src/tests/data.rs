//! Workloads stay with their data, and a healthy copy waits for its replacement.

use flotilla_api::work::{
    ResourceHealth::{Healthy, Unhealthy},
    TargetCluster,
};
use proptest::prelude::*;

use super::{story::*, *};

fn mounting(replicas: i32) -> Template {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    template(&json!({"spec": {"replicas": replicas, "template": {"spec": {"volumes": volumes}}}}))
}

fn stateful(placement: &Value, patch: &Value) -> Story {
    Story::of(mounting(6), placement, patch)
}

#[track_caller]
fn assert_stays(story: &mut Story, second: i64, expected: &str) {
    assert_eq!(story.running_at(second), expected);
    assert_eq!(story.delay().as_deref(), Some("HoldsData"));
}

#[test]
fn no_drain_taint_or_failure_moves_a_workload_from_its_volumes() {
    let rules =
        failing_over(&json!({"application": {"decisionConditions": {"tolerationSeconds": 0}}}));
    let troubles: [fn(&mut Story); 4] = [
        |story| story.taint("a", keys::DRAIN_TAINT, keys::DRAIN_ALL),
        |story| story.taint("a", "maintenance", ""),
        |story| story.fail("a"),
        |story| story.report(&["a"], Unhealthy),
    ];
    for trouble in troubles {
        let mut story = stateful(&groups(&["a", "b"]), &rules);
        trouble(&mut story);
        assert_stays(&mut story, 2000, "a=6");

        story.policy.metadata.annotations =
            Some([(keys::MOVE_WITHOUT_DATA_ANNOTATION.into(), "true".into())].into());
        assert_eq!(story.running(), "a=6 b=6");
    }
}

#[test]
fn a_claim_that_is_known_to_be_unbound_holds_nothing() {
    let mut story = stateful(&groups(&["a", "b"]), &json!({"spec": {"propagateDeps": true}}));
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": null,
        "metadata": {"name": "data", "uid": "data"}});
    story.hub.settle(&template(&claim), None);
    story.fail("a");
    for (phase, expected) in [("Bound", "a=6"), ("Pending", "a=6 b=6")] {
        let work = story.hub.works.iter_mut().find(|work| work.is_dependency()).unwrap();
        *work = reported(work, &json!({"phase": phase}));
        assert_eq!(story.running_at(2000), expected);
    }
}

#[test]
fn a_failback_and_a_rebalance_wait_for_the_policys_leave() {
    let free = annotated(keys::MOVE_WITHOUT_DATA_ANNOTATION, "true");
    for asks_to_fail_back in [true, false] {
        let mut story = stateful(&groups(&["a", "b"]), &free);
        story.fail("a");
        story.running_at(2000);
        assert_eq!(story.healthy(&["b"]), "b=6");

        story.recover("a");
        let failback = (keys::FAILBACK_ANNOTATION.to_owned(), "1s".to_owned());
        story.policy.metadata.annotations = asks_to_fail_back.then(|| [failback].into());
        story.running();
        if !asks_to_fail_back {
            story.binding().spec.reschedule_triggered_at =
                serde_json::from_value(json!(at(2500).to_string())).unwrap();
        }
        for second in [3000, 4000] {
            assert_stays(&mut story, second, "b=6");
        }
        let annotations = story.policy.metadata.annotations.get_or_insert_default();
        annotations.insert(keys::MOVE_WITHOUT_DATA_ANNOTATION.into(), "true".into());
        assert_eq!(story.running(), "a=6 b=6");
    }
}

#[test]
fn a_new_cluster_gets_only_what_scaling_adds() {
    let mut story = stateful(&evenly(&["a", "b", "d"]), &json!({}));
    story.hub.clusters.push(cluster("d", 80));
    story.hub.set_ready("d", true);
    assert_eq!(
        (story.running().as_str(), story.delay().as_deref()),
        ("a=3 b=3", Some("HoldsData"))
    );
    for (replicas, expected) in [(7, "a=3 b=3 d=1"), (9, "a=3 b=3 d=3"), (3, "a=1 b=1 d=1")] {
        story.template = mounting(replicas);
        assert_eq!(story.running(), expected);
    }
}

#[test]
fn replicas_that_were_scaled_away_return_to_their_volumes() {
    for low in [0, 2] {
        let mut story = stateful(&evenly(&["a", "d"]), &json!({}));
        story.hub.clusters.push(cluster("d", 80));
        story.hub.set_ready("d", true);
        for (replicas, expected) in [(low, &*format!("a={low}")), (6, "a=6"), (8, "a=6 d=2")] {
            story.template = mounting(replicas);
            assert_eq!(story.running(), expected, "by way of {low}");
        }
        assert_eq!(story.binding().metadata.annotation(keys::EARLIER_SHARES_ANNOTATION), None);
    }
}

#[test]
fn an_edit_that_names_other_clusters_moves_it_and_a_new_toleration_does_not() {
    let mut story = stateful(&groups(&["b"]), &json!({}));
    story.replace(&groups(&["a", "b"]));
    assert_eq!(story.running(), "a=6 b=6");
    assert_eq!(story.healthy(&["a"]), "a=6");

    let mut story = Story::of(mounting(6), &groups(&["d", "b"]), &json!({}));
    story.hub.clusters.push(cluster("d", 80));
    story.replace(&tolerating(groups(&["d", "b"]), 60));
    assert_eq!(story.running(), "b=6");
}

#[test]
fn replicas_that_find_no_node_stay_with_their_volumes() {
    for (template, expected) in [(sized("nginx", 6), "a=4 b=2"), (mounting(6), "a=6")] {
        let mut hub = Hub::ready(&["a"]);
        let policy = policy("p", &json!({"spec": {"placement": dynamic(&[])}}));
        hub.settle(&template, Some(&policy));
        hub.clusters.push(cluster("b", 80));
        hub.report("a", 0, &[("nginx", 4, 2)]);
        hub.now = at(1000);
        assert_eq!(shares(&hub.store(&template, Some(&policy))), expected);
    }
}

#[test]
fn a_share_that_a_move_shrinks_keeps_the_claims_that_scaling_would_delete() {
    let set = |replicas: i32, generation: i64| {
        template(&json!({"kind": "StatefulSet", "metadata": {"generation": generation}, "spec": {
            "replicas": replicas,
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
        }}))
    };
    let mut hub = Hub::ready(&["a", "b"]);
    for cluster in &mut hub.clusters {
        let sets = json!({"groupVersion": "apps/v1", "resources": [{"name": "statefulsets", "kind": "StatefulSet"}]});
        cluster
            .status
            .as_mut()
            .unwrap()
            .api_enablements
            .insert(0, serde_json::from_value(sets).unwrap());
    }
    let mut on_a = |set: &Template, clusters: &[&str]| {
        hub.settle(set, Some(&policy("p", &json!({"spec": {"placement": evenly(clusters)}}))));
        let spec = hub.manifests("StatefulSet")["a"]["spec"].take();
        json!([spec["replicas"], spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"]])
    };
    assert_eq!(on_a(&set(6, 1), &["a"]), json!([6, "Delete"]));
    assert_eq!(on_a(&set(6, 1), &["a", "b"]), json!([3, "Retain"]));
    assert_eq!(on_a(&set(4, 2), &["a", "b"]), json!([2, "Delete"]));
}

#[test]
fn a_healthy_copy_waits_for_a_healthy_replacement_unless_the_policy_is_hasty() {
    let hasty = annotated(keys::ADD_BEFORE_REMOVE_ANNOTATION, "false");
    for (patch, health, expected) in
        [(json!({}), Healthy, "a=6 b=6"), (json!({}), Unhealthy, "b=6"), (hasty, Healthy, "b=6")]
    {
        let mut story = Story::new(&on(&["a"]), &patch);
        story.report(&["a"], health);
        story.replace(&on(&["b"]));
        assert_eq!(story.running(), expected);
        assert_eq!(story.healthy(&["b"]), "b=6");
    }
}

#[test]
fn a_move_in_two_edits_waits_too() {
    let mut story = Story::new(&on(&["a"]), &json!({}));
    story.replace(&on(&["a", "b"]));
    story.running();
    story.replace(&on(&["b"]));
    assert_eq!(story.running(), "a=6 b=6");
    assert_eq!(story.healthy(&["b"]), "b=6");
}

#[test]
fn a_binding_that_vanishes_is_succeeded_by_one_with_its_clusters() {
    let mut story = Story::of(mounting(6), &groups(&["d", "b"]), &json!({}));
    story.hub.clusters.push(cluster("d", 80));
    // As Karmada would have chosen it.
    let work = Arc::make_mut(&mut story.hub.works[0]);
    work.metadata
        .labels
        .as_mut()
        .unwrap()
        .insert(keys::RESOURCE_BINDING_ID_LABEL.into(), "random".into());
    story.hub.bindings.clear();
    assert_eq!(story.running(), "b=6");
    assert_eq!(binding_id(story.binding()), "random");

    story.hub.bindings.clear();
    assert_eq!(shares(&story.hub.settle(&story.template, None)), "b=6");
}

proptest! {
    #![proptest_config(flotilla_vectors::seeded(128))]

    #[test]
    fn without_an_edit_to_its_policy_no_share_with_data_feeds_another(
        placement in prop::sample::select(vec![evenly(&[]), dynamic(&[]), groups(&["a", "b", "c"])]),
        events in prop::collection::vec((0..5_u8, prop::sample::select(vec!["a", "b", "c"]), 1..9_i32), 1..8),
    ) {
        let rules = annotated(keys::FAILBACK_ANNOTATION, "1s");
        let mut story = stateful(&placement, &rules);
        for (second, (event, name, replicas)) in (2000..).step_by(1000).zip(events) {
            let before = story.binding().spec.clusters.clone();
            match event {
                0 => story.fail(name),
                1 => story.taint(name, keys::DRAIN_TAINT, keys::DRAIN_ALL),
                2 => story.recover(name),
                3 => story.template = mounting(replicas),
                _ => {
                    let time = serde_json::from_value(json!(at(second).to_string())).unwrap();
                    story.binding().spec.reschedule_triggered_at = time;
                }
            }
            story.running_at(second);
            let after = story.binding().spec.clusters.clone();
            let exceeds = |ones: &[TargetCluster], others: &[TargetCluster]| {
                let share = |name: &str| others.iter().find(|it| it.name == name).map_or(0, |it| it.replicas);
                ones.iter().any(|one| one.replicas > share(one.name.as_str()))
            };
            prop_assert!(!(exceeds(&before, &after) && exceeds(&after, &before)), "{before:?} to {after:?}");
        }
    }
}

use flotilla_api::work::ResourceHealth::{self, Healthy, Unhealthy};

use super::{story::*, *};

#[test]
fn a_toleration_runs_out_and_the_old_copy_outlasts_any_unhealthy_replacement() {
    let mut story = Story::new(&tolerating(evenly(&["a", "b"]), 60), &json!({}));
    story.fail("a");
    assert_eq!(story.running_at(1059), "a=3 b=3");
    assert_eq!((story.recheck(), story.delay().unwrap()), (Some(at(1060)), "Tolerated".into()));
    assert_eq!(story.running_at(1060), "a=3 b=6");
    assert_eq!(story.hub.notices, ["Leaving a: the cluster has the taint down:NoExecute."]);
    story.report(&["b"], Unhealthy);
    assert_eq!(story.running_at(99_999), "a=3 b=6");
    assert_eq!(
        message(story.binding(), keys::MOVED_CONDITION),
        "a: waiting until the copy on b is healthy"
    );
    assert_eq!((story.healthy(&["b"]), story.delay()), ("b=6".into(), None));
}

#[test]
fn health_that_was_reported_for_a_smaller_share_releases_nothing() {
    let mut story = Story::new(&evenly(&["a", "b"]), &json!({}));
    story.fail("a");
    // The hub crashes after it has written the binding.
    let binding = story.hub.plan(&story.template, Some(&story.policy)).placed.binding;
    story.hub.bindings = vec![Arc::new(binding)];
    assert_eq!(story.running(), "a=3 b=6");
}

#[test]
fn an_outage_marks_status_stale_and_removes_nothing_that_no_cluster_takes_over() {
    let mut story = Story::new(&on(&["a", "b"]), &json!({}));
    story.fail("a");
    assert_eq!(
        (story.running_at(99_999), story.delay().unwrap()),
        ("a=6 b=6".into(), "NotMovable".into())
    );
    let stale = message(story.binding(), keys::STATUS_CURRENT_CONDITION);
    assert!(stale.starts_with("a: not Ready since 1970-01-01T00:16:40Z"), "{stale}");
    let copies = &story.binding().status.as_ref().unwrap().aggregated_status;
    assert_eq!(
        [copies[0].health, copies[1].health],
        [Some(ResourceHealth::Unknown), Some(Healthy)]
    );

    story.hub.set_ready("a", true);
    let outage = json!({"key": keys::NOT_READY_TAINT, "effect": "NoSchedule"});
    story.hub.cluster("a").spec.taints.push(serde_json::from_value(outage).unwrap());
    assert_eq!(story.running_at(999_999), "a=6 b=6", "its taints have yet to catch up");
    story.hub.cluster("a").spec.taints.pop();
    assert_eq!(story.running(), "b=6", "a working cluster's taint is meant");
    assert!(story.binding().condition(keys::STATUS_CURRENT_CONDITION).is_none());
    story.recover("a");
    assert_eq!(story.running(), "a=6 b=6");
}

#[test]
fn a_workload_that_fits_nowhere_else_stays_even_if_it_is_purged_directly() {
    let rules = failing_over(&json!({"cluster": {"purgeMode": "Directly"}}));
    let mut story = Story::new(&dynamic(&["a", "b"]), &rules);
    story.hub.report("b", 2, &[("nginx", 3, 0)]);
    story.taint("a", "down", "");
    assert_eq!(
        (story.running(), story.delay().unwrap()),
        ("a=3 b=3".into(), "NoReplacement".into())
    );
}

#[test]
fn evictions_pause_while_most_of_the_fleet_is_down_and_then_wait_their_turn() {
    let mut story = Story::new(&groups(&["a", "c"]), &json!({}));
    story.hub.planner.eviction.recovery = Duration::from_secs(30);
    story.hub.now = at(990);
    story.fail("a");
    assert_eq!((story.running(), story.delay().unwrap()), ("a=6".into(), "Paused".into()));
    story.hub.now = at(1000);
    story.fail("b");
    assert_eq!((story.running(), story.delay().unwrap()), ("a=6".into(), "Paused".into()));
    story.recover("b");
    assert_eq!((story.running_at(1029), story.recheck()), ("a=6".into(), Some(at(1030))));
    story.hub.turn = at(1040);
    assert_eq!(
        (story.running_at(1030), story.delay().unwrap()),
        ("a=6".into(), "Throttled".into())
    );
    assert_eq!(story.recheck(), Some(at(1040)));
    assert_eq!(story.running_at(1040), "a=6 c=6");
}

#[test]
fn overlapping_evictions_each_keep_their_own_clock() {
    let mut story = Story::new(&evenly(&[]), &json!({}));
    for (now, cluster, grace) in [(1000, "a", 60), (1010, "b", 5)] {
        let task = json!({"fromCluster": cluster, "reason": "Manual", "producer": "user", "gracePeriodSeconds": grace});
        story.binding().spec.graceful_eviction_tasks.push(serde_json::from_value(task).unwrap());
        story.taint(cluster, "down", "");
        story.running_at(now);
    }
    assert_eq!((story.running_at(1014), story.recheck()), ("a=2 b=3 c=6".into(), Some(at(1015))));
    assert_eq!((story.running_at(1015), story.recheck()), ("a=2 c=6".into(), Some(at(1060))));
    assert_eq!(story.running_at(1060), "c=6");
}

#[test]
fn the_hubs_timeout_ends_a_wait_for_health() {
    let mut story = Story::new(&groups(&["a", "b"]), &json!({}));
    story.hub.planner.eviction.timeout = Some(Duration::from_secs(50));
    story.fail("a");
    assert_eq!([1000, 1049, 1050].map(|now| story.running_at(now)), ["a=6 b=6", "a=6 b=6", "b=6"]);
}

#[test]
fn a_recovered_cluster_is_used_again_only_when_it_is_needed_or_asked_for() {
    let mut story = Story::new(&groups(&["a", "b"]), &json!({}));
    story.fail("a");
    story.running();
    assert_eq!(story.healthy(&["b"]), "b=6");
    story.recover("a");
    assert_eq!(story.running_at(9000), "b=6");
    story.fail("b");
    assert_eq!(story.running(), "a=6 b=6");
    // The copy on `b` never went, and takes over again from a replacement that never worked.
    story.recover("b");
    story.fail("a");
    assert_eq!(story.running_at(9999), "b=6");

    let mut story = Story::new(&evenly(&["a", "b"]), &json!({}));
    story.fail("a");
    story.running();
    story.healthy(&["b"]);
    story.recover("a");
    assert_eq!(story.running_at(9000), "b=6");
    story.replace(&evenly(&["a", "b", "c"]));
    assert_eq!(story.running(), "a=2 b=6 c=2");
    assert_eq!(story.healthy(&["a", "c"]), "a=2 b=2 c=2");
    assert_eq!(story.binding().metadata.annotation(keys::ABSENT_FROM_ANNOTATION), None);
}

#[test]
fn a_toleration_that_has_run_out_lets_nothing_back_in() {
    let mut story = Story::new(&tolerating(on(&["a", "b"]), 5), &json!({}));
    story.taint("a", "down", "");
    assert_eq!([1005, 2000].map(|now| story.running_at(now)), ["b=6"; 2]);
}

#[test]
fn failback_waits_for_an_unbroken_spell_of_health_and_adds_before_it_removes() {
    for (placement, during, after) in
        [(evenly(&["a", "b"]), "a=3 b=6", "a=3 b=3"), (groups(&["a", "b"]), "a=6 b=6", "a=6")]
    {
        let mut story = Story::new(&placement, &annotated(keys::FAILBACK_ANNOTATION, "1m"));
        story.fail("a");
        story.running();
        story.healthy(&["b"]);
        story.recover("a");
        assert_eq!((story.running(), story.recheck()), ("b=6".into(), Some(at(1060))));
        story.hub.now = at(1050);
        story.hub.set_ready("a", false);
        story.hub.set_ready("a", true);
        assert_eq!(story.running_at(1109), "b=6");
        assert_eq!(story.running_at(1110), during);
        assert_eq!(story.hub.notices[1], "Returning to a.");
        assert_eq!((story.healthy(&["a"]), story.recheck()), (after.into(), None));
    }
}

#[test]
fn failback_also_brings_what_was_first_placed_during_the_outage() {
    let mut story = Story::new(&on(&["c"]), &annotated(keys::FAILBACK_ANNOTATION, "1m"));
    story.fail("a");
    story.replace(&groups(&["a", "b"]));
    assert_eq!(story.running(), "b=6 c=6");
    assert_eq!(story.healthy(&["b"]), "b=6");
    story.recover("a");
    assert_eq!([1000, 1060].map(|now| story.running_at(now)), ["b=6", "a=6 b=6"]);
}

#[test]
fn any_move_adds_before_it_removes_but_scaling_down_never_waits() {
    let careful = annotated(keys::ADD_BEFORE_REMOVE_ANNOTATION, "true");
    let mut story = Story::new(&evenly(&["a", "b"]), &careful);
    story.replace(&evenly(&[]));
    assert_eq!(story.running(), "a=3 b=3 c=2");
    story.replace(&evenly(&["a", "c"]));
    assert_eq!(story.running(), "a=3 b=3 c=3");
    story.report(&["a"], Healthy);
    assert_eq!(story.healthy(&["c"]), "a=3 c=3");
    story.template = template(&json!({"spec": {"replicas": 2}}));
    assert_eq!(story.running(), "a=1 c=1");

    let hasty = annotated(keys::ADD_BEFORE_REMOVE_ANNOTATION, "false");
    let mut story = Story::new(&evenly(&["a", "b"]), &hasty);
    story.replace(&evenly(&[]));
    assert_eq!(story.running(), "a=2 b=2 c=2");
}

#[test]
fn a_drain_moves_what_it_can_and_removes_the_rest_only_if_told_to() {
    let mut story = Story::new(&on(&["a", "b"]), &json!({}));
    story.taint("a", keys::DRAIN_TAINT, "");
    assert_eq!((story.running(), story.delay().unwrap()), ("a=6 b=6".into(), "NotMovable".into()));
    story.taint("a", keys::DRAIN_TAINT, keys::DRAIN_ALL);
    assert_eq!(story.running(), "b=6");

    for (adds_first, expected) in [("true", "a=3 b=6"), ("false", "b=6")] {
        let preference = annotated(keys::ADD_BEFORE_REMOVE_ANNOTATION, adds_first);
        let mut story = Story::new(&evenly(&["a", "b"]), &preference);
        story.taint("a", keys::DRAIN_TAINT, "");
        assert_eq!(story.running(), expected);
    }
}

#[test]
fn an_application_fails_over_after_an_unbroken_spell_of_ill_health() {
    let rules = json!({"application": {"decisionConditions": {"tolerationSeconds": 30}, "purgeMode": "Never"}});
    let mut story = Story::new(&groups(&["a", "b"]), &failing_over(&rules));
    for (now, health) in [(1000, Unhealthy), (1020, Healthy), (1025, Unhealthy), (1054, Unhealthy)]
    {
        story.report(&["a"], health);
        assert_eq!(story.running_at(now), "a=6");
    }
    assert_eq!(story.recheck(), Some(at(1055)));
    story.running_at(1055);
    assert_eq!(
        (story.healthy(&["b"]), story.delay().unwrap()),
        ("a=6 b=6".into(), "DeletionSuppressed".into())
    );
    story.binding().spec.graceful_eviction_tasks[0].suppress_deletion = Some(false);
    assert_eq!(story.running(), "b=6");
}

#[test]
fn a_direct_purge_goes_first_and_hands_its_state_on() {
    let rules = |path: &str| {
        let state = json!({"rules": [{"aliasLabelName": "job", "jsonPath": path}]});
        failing_over(&json!({"cluster": {"purgeMode": "Directly", "statePreservation": state}}))
    };
    let mut story = Story::new(&groups(&["a", "b"]), &rules("{.job.name}"));
    story.fail("a");
    assert_eq!((story.running(), story.delay().unwrap()), ("a=6".into(), "StateUnreadable".into()));

    let mut story = Story::new(&groups(&["a", "b"]), &rules("{.job.id}"));
    story.fail("a");
    let plan = story.hub.plan(&story.template, Some(&story.policy));
    assert_eq!((plan.obsolete.len(), &plan.works[0].desired), (1, &None));
    assert_eq!(plan.placed.recheck_at, Some(at(1600)));
    // The cluster never confirms the deletion.
    story.hub.bindings = vec![Arc::new(plan.placed.binding)];
    assert_eq!(story.running_at(1600), "b=6");
    assert_eq!(story.hub.manifests("Deployment")["b"]["metadata"]["labels"]["job"], "j1");
}

#[test]
fn nothing_is_purged_for_a_replacement_whose_dispatch_is_suspended() {
    let patch = json!({"spec": {"failover": {"cluster": {"purgeMode": "Directly"}},
        "suspension": {"dispatchingOnClusters": {"clusterNames": ["b"]}}}});
    let mut story = Story::new(&groups(&["a", "b"]), &patch);
    story.fail("a");
    assert_eq!((story.running(), story.delay().unwrap()), ("a=6".into(), "NoReplacement".into()));
}

#[test]
fn a_cluster_that_has_just_returned_has_time_to_lose_its_taint() {
    let mut story = Story::new(&on(&["a", "b"]), &json!({}));
    story.hub.planner.eviction.recovery = Duration::from_secs(30);
    story.fail("a");
    story.running_at(2000);
    story.hub.set_ready("a", true);
    assert_eq!([2029, 2030].map(|now| story.running_at(now)), ["a=6 b=6", "b=6"]);
}

#[test]
fn a_direct_failback_waits_while_dispatch_is_suspended() {
    let direct = failing_over(&json!({"cluster": {"purgeMode": "Directly"}}));
    let patch = merged(direct, &annotated(keys::FAILBACK_ANNOTATION, "1m"));
    let mut story = Story::new(&groups(&["a", "b"]), &patch);
    story.fail("a");
    story.hub.store(&story.template, Some(&story.policy));
    story.running();
    story.healthy(&["b"]);
    story.policy.spec.suspension = serde_json::from_value(json!({"dispatching": true})).unwrap();
    story.recover("a");
    assert_eq!([1000, 2000].map(|now| story.running_at(now)), ["b=6"; 2]);
    assert_eq!(shares(story.binding()), "b=6");
}

#[test]
fn a_cluster_that_would_have_got_a_copy_anyway_takes_none_over() {
    let mut story = Story::new(&on(&[]), &json!({}));
    story.taint("c", "down", "");
    story.running();
    story.taint("a", keys::DRAIN_TAINT, "");
    story.recover("c");
    story.running();
    assert_eq!(story.healthy(&["b", "c"]), "a=6 b=6 c=6");
}

#[test]
fn a_drain_leaves_a_last_copy_and_finished_work() {
    let fate = |story: &mut Story| {
        let cluster = story.hub.cluster("a").clone();
        moves::fate(story.binding(), &cluster, |_, _| None::<&Binding>)
    };
    let mut story = Story::new(&on(&["a"]), &json!({}));
    story.taint("a", keys::DRAIN_TAINT, keys::DRAIN_ALL);
    assert_eq!(story.running(), "a=6");
    assert_eq!(fate(&mut story), moves::Fate::Staying("no other cluster fits its placement"));

    let mut story = Story::new(&groups(&["a", "b"]), &json!({}));
    (story.hub.bindings, story.hub.works) = Default::default();
    story.template = template(&json!({"apiVersion": "batch/v1", "kind": "Job"}));
    story.running();
    story.report(&["a"], Healthy);
    let status = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    Arc::make_mut(&mut story.hub.works[0]).status.as_mut().unwrap().manifest_statuses[0].status =
        Some(flotilla_api::RawJson::new(&status));
    story.taint("a", keys::DRAIN_TAINT, "");
    story.running();
    assert_eq!(
        (story.hub.holders("Job"), fate(&mut story)),
        ("a".into(), moves::Fate::Staying("it has finished"))
    );
}

#[test]
fn a_change_to_whole_copies_adds_before_it_removes() {
    let careful = annotated(keys::ADD_BEFORE_REMOVE_ANNOTATION, "true");
    let mut story = Story::new(&evenly(&["a", "b"]), &careful);
    story.replace(&on(&["b"]));
    assert_eq!(story.running(), "a=3 b=6");
    assert_eq!(story.healthy(&["b"]), "b=6");
}

use proptest::prelude::*;

use super::*;

fn rolling_back(rules: Value) -> Value {
    merged(rules, &json!({"onFailure": "Rollback"}))
}

#[test]
fn a_bad_revision_stops_at_the_canary_and_no_other_manifest_changes() {
    let mut fleet =
        Fleet::new(&rolling_back(two_stages(&json!({"deadlineSeconds": 60}), &json!({}))));
    fleet.edit("1", &json!({"spec": {"replicas": 3}}));
    let others = |fleet: &Fleet| merged(fleet.hub.manifests("Deployment"), &json!({"a": null}));
    let before = others(&fleet);
    assert_eq!(fleet.edit("bad", &json!({"spec": {"replicas": 3}})), "bad 1 1");
    assert_eq!((fleet.wait(59), others(&fleet)), ("bad 1 1".into(), before.clone()));
    assert_eq!((fleet.wait(1), others(&fleet)), ("1 1 1".into(), before));
    assert_eq!(
        message(&fleet.hub.bindings[0], keys::ROLLED_OUT_CONDITION),
        "Revision 2 failed in stage canary: after 60 s on a, the copy is not healthy. Every cluster gets 1 again."
    );
    assert_eq!(fleet.ask(Command::Undo(None)), Err(Refusal::AlreadyUndone(1)));
    assert_eq!(fleet.ask(Command::Resume).unwrap(), "bad 1 1");
    assert_eq!((fleet.release("1"), fleet.status().phase), ("1 1 1".into(), Phase::Complete));
    assert_eq!((fleet.release("2"), fleet.status().revision), ("2 2 2".into(), 3));
}

#[test]
fn a_failed_rollout_keeps_the_cause_after_the_copy_has_gone_back() {
    let mut fleet =
        Fleet::new(&rolling_back(two_stages(&json!({"deadlineSeconds": 60}), &json!({}))));
    fleet.release("bad-name");
    assert_eq!(fleet.wait(60), "1 1 1");
    let told = &fleet.status().message;
    assert!(
        told.contains("on a, the copy is not healthy: the image is wrong (2 pods). "),
        "{told}"
    );
}

#[test]
fn a_stage_updates_only_so_many_at_once_and_a_halt_leaves_all_as_it_is() {
    let mut fleet = Fleet::new(&two_stages(&json!({}), &json!({"maxConcurrent": 1})));
    fleet.ill = vec!["b"];
    assert_eq!(fleet.release("2"), "2 2 1");
    assert_eq!((fleet.wait(600), fleet.status().phase), ("2 2 1".into(), Phase::Halted));
    fleet.ill.clear();
    assert_eq!(fleet.wait(600), "2 2 1");
    assert_eq!(fleet.ask(Command::Resume).unwrap(), "2 2 2");
}

#[test]
fn the_applied_gate_ignores_health_but_not_a_refusal() {
    let mut fleet = Fleet::new(&two_stages(&json!({"healthGate": "Applied"}), &json!({})));
    fleet.ill = vec!["a"];
    assert_eq!(fleet.release("2"), "2 2 2");
    fleet.hub.refusing = vec!["a"];
    assert_eq!(fleet.release("3"), "3 2 2");
}

#[test]
fn a_soak_starts_again_after_a_relapse_but_not_after_scaling() {
    let mut fleet = Fleet::new(&two_stages(&json!({"soakSeconds": 100}), &json!({})));
    fleet.release("2");
    fleet.ill = vec!["a"];
    fleet.wait(50);
    fleet.ill.clear();
    fleet.wait(0);
    assert_eq!(fleet.wait(99), "2 1 1");

    fleet.ill = vec!["a"];
    fleet.edit("2", &json!({"spec": {"replicas": 5}}));
    assert_eq!(fleet.values("web", "/spec/replicas"), "5 5 5");
    assert_eq!(fleet.wait(1), "2 1 1");
    fleet.ill.clear();
    assert_eq!((fleet.wait(0), fleet.status().revision), ("2 2 2".into(), 2));
}

#[test]
fn a_metric_must_be_within_its_bounds_for_the_whole_soak_and_no_answer_is_no_pass() {
    let gate = json!({"name": "errors", "query": "errors{cluster='${cluster}'}", "max": 1});
    let canary = json!({"soakSeconds": 100, "deadlineSeconds": 60, "metrics": [gate]});
    let faults = [
        (Ok(vec![2.0]), "is 2.0000, above 1"),
        (Ok(Vec::new()), "has no value"),
        (Err("refused".into()), "cannot be read: refused"),
    ];
    for (answer, complaint) in faults {
        let mut fleet = Fleet::new(&rolling_back(two_stages(&canary, &json!({}))));
        fleet.answer = Ok(vec![1.0]);
        fleet.release("2");
        assert_eq!(
            metrics::questions(&fleet.hub.rollouts[0], &fleet.hub)[0].query,
            "errors{cluster='a'}"
        );
        fleet.answer = answer;
        assert_eq!([fleet.wait(100), fleet.wait(60)], ["2 1 1", "1 1 1"]);
        assert!(fleet.status().message.contains(&format!("the metric errors {complaint}")));
        fleet.answer = Ok(vec![0.5]);
        fleet.ask(Command::Resume).unwrap();
        assert_eq!([fleet.wait(99), fleet.wait(1)], ["2 1 1", "2 2 2"]);
    }
}

#[test]
fn a_copy_that_keeps_relapsing_fails() {
    let mut fleet = Fleet::new(&two_stages(&json!({"soakSeconds": 100}), &json!({})));
    fleet.release("2");
    for _ in 0..3 {
        assert_eq!(fleet.status().phase, Phase::Progressing);
        for ill in [vec!["a"], vec![]] {
            fleet.ill = ill;
            fleet.wait(0);
            fleet.wait(10);
        }
    }
    assert_eq!(fleet.status().phase, Phase::Halted);
}

#[test]
fn an_approval_is_for_one_revision_and_a_newer_one_starts_from_the_first_stage() {
    let mut fleet = Fleet::new(&approved_after_canary());
    fleet.ill = vec!["a"];
    fleet.release("2");
    let early = |revision| Command::Approve { stage: Some("rest".into()), revision };
    assert_eq!(fleet.ask(early(None)).unwrap(), "2 1 1");
    fleet.release("3");
    fleet.ill.clear();
    assert_eq!((fleet.wait(0), fleet.status().phase), ("3 1 1".into(), Phase::AwaitingApproval));
    assert_eq!(fleet.ask(early(Some(2))), Err(Refusal::Superseded { asked: 2, latest: 3 }));
    assert_eq!(fleet.approve(), "3 3 3");
}

#[test]
fn a_canary_that_sickens_after_passing_stops_the_later_stages() {
    let mut fleet = Fleet::new(&rolling_back(approved_after_canary()));
    fleet.release("2");
    fleet.ill = vec!["a"];
    fleet.wait(0);
    assert_eq!(fleet.approve(), "2 1 1");
    assert_eq!(fleet.wait(600), "1 1 1");

    let mut fleet = Fleet::new(&approved_after_canary());
    fleet.release("2");
    fleet.ill = vec!["a"];
    fleet.wait(0);
    fleet.wait(600);
    fleet.ask(Command::Resume).unwrap();
    assert_eq!(fleet.approve(), "2 1 1", "trying again does not excuse the canary");
}

#[test]
fn a_workload_with_no_replicas_proves_nothing_and_misses_no_deadline() {
    let mut fleet = Fleet::new(&two_stages(&json!({}), &json!({})));
    fleet.edit("2", &json!({"spec": {"replicas": 0}}));
    assert_eq!((fleet.wait(6000), fleet.status().phase), ("2 1 1".into(), Phase::Progressing));
    fleet.ill = vec!["a"];
    fleet.release("2");
    fleet.ill.clear();
    assert_eq!(fleet.wait(0), "2 2 2");
}

#[test]
fn after_a_rollback_it_scales_by_what_the_stable_revision_requests() {
    let mut fleet = Fleet::new(&rolling_back(approved_after_canary()));
    fleet.policy = Some(policy("p", &json!({"spec": {"placement": dynamic(&["a", "b"])}})));
    let greedy = |replicas: i32| {
        let container =
            json!({"name": "app", "image": "bad", "resources": {"requests": {"cpu": "5000"}}});
        json!({"spec": {"replicas": replicas, "template": {"spec": {"containers": [container]}}}})
    };
    fleet.wait(0);
    fleet.edit("bad", &greedy(2));
    assert_eq!(fleet.wait(600), "1 1");
    fleet.edit("bad", &greedy(8));
    assert_eq!(fleet.values("web", "/spec/replicas"), "4 4");
}

#[test]
fn a_cluster_that_joins_gets_the_revision_of_its_stage() {
    let mut fleet = Fleet::new(&two_stages(&on(&["a", "d"]), &json!({"requiresApproval": true})));
    fleet.place_on(&["a", "b"]);
    assert_eq!(fleet.release("2"), "2 1");
    assert_eq!(fleet.place_on(&["a", "b", "c", "d"]), "2 1 1 2");
}

#[test]
fn a_canary_that_is_gone_or_down_vouches_for_nothing() {
    let mut fleet = Fleet::new(&two_stages(&json!({}), &json!({})));
    fleet.release("bad");
    assert_eq!((fleet.place_on(&["b", "c"]), fleet.status().phase), ("1 1".into(), Phase::Halted));

    fleet.place_on(&["a", "b", "c"]);
    fleet.set_ready(0, false);
    fleet.set_ready(2, false);
    fleet.release("2");
    assert_eq!((fleet.wait(6000), fleet.status().phase), ("1 1 1".into(), Phase::Progressing));
    fleet.set_ready(0, true);
    assert_eq!((fleet.wait(0), fleet.status().phase), ("2 2 2".into(), Phase::Complete));
}

#[test]
fn no_deadline_runs_while_paused_or_before_a_new_leader_has_looked() {
    let mut fleet = Fleet::new(&rolling_back(approved_after_canary()));
    fleet.release("bad");
    fleet.ask(Command::Pause).unwrap();
    assert_eq!(fleet.wait(6000), "bad 1 1");
    fleet.ask(Command::Resume).unwrap();
    fleet.informed_at = fleet.hub.now + SignedDuration::from_secs(700);
    assert_eq!([fleet.wait(699), fleet.wait(1)], ["bad 1 1", "1 1 1"]);
    fleet.ask(Command::Pause).unwrap();
    assert_eq!(fleet.release("2"), "1 1 1");
}

#[test]
fn undo_returns_only_to_revisions_that_passed_and_history_is_bounded() {
    let rules = merged(two_stages(&json!({}), &json!({})), &json!({"historyLimit": 3}));
    let mut fleet = Fleet::new(&rules);
    assert_eq!(fleet.ask(Command::Undo(None)), Err(Refusal::NoEarlier));
    for image in ["2", "3", "bad", "5"] {
        fleet.release(image);
    }
    assert_eq!(fleet.status().history.iter().map(|it| it.revision).collect::<Vec<_>>(), [2, 3, 5]);
    assert_eq!(fleet.ask(Command::Undo(Some(4))), Err(Refusal::NotCompleted(4)));
    assert_eq!(fleet.ask(Command::Undo(None)).unwrap(), "3 3 3");
    assert_eq!(fleet.edit("5", &json!({"spec": {"replicas": 4}})), "3 3 3");
    assert_eq!(fleet.values("web", "/spec/replicas"), "4 4 4");
    assert_eq!(fleet.ask(Command::Undo(Some(2))).unwrap(), "2 2 2");
    assert_eq!(fleet.ask(Command::Resume).unwrap(), "5 5 5");
}

#[test]
fn replacing_the_propagation_policy_skips_no_stage_and_dropping_the_stages_does() {
    let mut fleet = Fleet::new(&approved_after_canary());
    fleet.policy = None;
    assert_eq!(fleet.release("2"), "1 1 1");
    assert_eq!(fleet.place_on(&["a", "b", "c"]), "2 1 1");
    fleet.hub.rollout_policies.clear();
    assert_eq!((fleet.wait(0), fleet.hub.rollouts.len()), ("2 2 2".into(), 0));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn production_runs_only_what_was_approved_after_a_healthy_canary(
        rolls_back: bool,
        steps in prop::collection::vec((0..10, 0..4_usize), 1..16),
    ) {
        let rest = json!({"requiresApproval": true, "maxConcurrent": 1});
        let rules = two_stages(&json!({"soakSeconds": 5}), &rest);
        let mut fleet = Fleet::new(&if rolls_back { rolling_back(rules) } else { rules });
        let (mut image, mut approved) = ("1", vec!["1"]);
        for (action, choice) in steps {
            let command = match action {
                0 | 1 => {
                    image = ["1", "2", "3", "bad"][choice];
                    fleet.edit(image, &json!({"spec": {"replicas": choice + 1}}));
                    continue;
                }
                2 => {
                    fleet.place_on([&["a", "b"][..], &["a", "c", "d"], &["a", "b", "c"], &["a", "d"]][choice]);
                    continue;
                }
                3 => Command::Pause,
                4 => Command::Resume,
                5 => Command::Undo(None),
                _ => {
                    fleet.wait([1, 5, 5, 600][choice]);
                    Command::Approve { stage: None, revision: None }
                }
            };
            if fleet.ask(command).is_ok() && action > 5 {
                approved.push(image);
            }
            let images = fleet.wait(0);
            prop_assert!(!approved.contains(&"bad"));
            prop_assert!(images.split(' ').skip(1).all(|it| approved.contains(&it)), "{images}");
        }
        fleet.ask(Command::Resume).ok();
        fleet.release("last");
        fleet.wait(5);
        prop_assert!(fleet.approve().split(' ').all(|it| it == "last"));
    }
}

#[test]
fn leaving_a_stage_and_returning_does_not_stand_in_for_its_approval() {
    let mut fleet = Fleet::new(&rolling_back(approved_after_canary()));
    assert_eq!(fleet.release("2"), "2 1 1");
    fleet.place_on(&["a"]);
    assert_eq!(fleet.status().phase, Phase::Complete);
    fleet.release("bad");
    fleet.wait(600);
    fleet.release("2");
    assert_eq!(
        (fleet.place_on(&["a", "b", "c"]), fleet.status().phase),
        ("2 1 1".into(), Phase::AwaitingApproval)
    );
    assert_eq!((fleet.approve(), fleet.status().phase), ("2 2 2".into(), Phase::Complete));
}

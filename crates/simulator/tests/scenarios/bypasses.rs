//! Ways around a stage that must not exist.

use flotilla_planner::rollout::Command;
use flotilla_simulator::Flags;
use serde_json::{Value, json};

use crate::{harness::*, staging::*};

fn placed_on(clusters: &[&str]) -> Value {
    sending_to(&duplicated(clusters))
}

fn message(s: &Scenario) -> String {
    s.rollout()["message"].as_str().unwrap().to_owned()
}

#[test]
fn a_binding_that_is_deleted_by_hand_passes_no_stage() {
    rolled_out(&UNITS, &[&app("web", "1")], |s, _| {
        s.apply(&[&app("web", "2")]);
        for _ in 0..5 {
            s.delete(&[&s.get("ResourceBinding", "web-deployment")]);
            assert_eq!(s.images("web"), json!(["2", "1", "1"]));
            assert_eq!(s.phases(), ["AwaitingApproval"]);
        }
    });
}

#[test]
fn a_change_that_is_made_with_no_propagation_policy_is_staged_under_the_next() {
    rolled_out(&UNITS, &[&app("web", "1")], |s, _| {
        s.delete(&[&placed_on(&MEMBERS)]);
        s.apply(&[&app("web", "2")]);
        assert_ne!(message(s), "Revision 2 is rolled out.");
        s.apply(&[&placed_on(&MEMBERS)]);
        assert_eq!(s.images("web"), json!(["2", "1", "1"]));
    });
}

#[test]
fn a_release_waits_only_for_a_changed_template_that_has_no_policy() {
    let [front, back] = ["front", "back"].map(|it| policy_for(it, &duplicated(&MEMBERS)));
    rolled_out(&["Release"], &[&front, &back, &app("front", "1"), &app("back", "1")], |s, _| {
        s.delete(&[&placed_on(&MEMBERS), &back]);
        s.apply(&[&app("front", "2")]);
        s.approve_all();
        assert_eq!(s.phases(), ["Complete"]);

        s.apply(&[&app("front", "3"), &app("back", "3")]);
        s.approve_all();
        assert_contains(&message(s), "Deployment back has no propagation policy");
        assert_eq!(s.images("front"), json!(["3", "2", "2"]));
        s.ask(Command::Undo(None));
        assert_contains(&message(s), "Deployment back only once a propagation policy claims it");
    });
}

#[test]
fn a_template_that_is_created_again_with_no_policy_is_not_called_applied() {
    rolled_out(&["Release"], &[&app("web", "1")], |s, _| {
        s.delete(&[&placed_on(&MEMBERS)]);
        s.change(&flotilla_simulator::Change::Delete(app("web", "1")));
        s.apply(&[&app("web", "2")]);
        s.expect_condition("web-deployment", "FullyApplied", "FullyAppliedFailed");
        assert_eq!(s.images("web"), json!(["1", "1", "1"]));
    });
}

#[test]
fn a_cluster_that_joins_a_stage_with_no_approval_gets_the_last_approved_revision() {
    rolled_out(&UNITS, &[&app("web", "1")], |s, _| {
        s.apply(&[&placed_on(&["member1"])]);
        s.apply(&[&app("web", "2")]);
        assert_eq!(s.phases(), ["Complete"]);
        s.apply(&[&placed_on(&MEMBERS)]);
        assert_eq!(s.images("web"), json!(["2", "1", "1"]));
        assert_eq!(s.copies("Deployment", "web", "/metadata/generation")[1], 1);
    });
}

#[test]
fn a_release_with_no_replicas_passes_no_canary() {
    let idle = |image| with(&app("web", image), &json!({"spec": {"replicas": 0}}));
    rolled_out(&UNITS, &[&app("web", "1")], |s, _| {
        s.apply(&[&idle(BAD_IMAGE)]);
        s.approve_all();
        assert_contains(&message(s), "no replicas to judge it by");
        let untouched = s.copies("Deployment", "web", "/metadata/generation")[1].as_i64().unwrap();
        s.apply(&[&app("web", BAD_IMAGE)]);
        assert_eq!(s.copies("Deployment", "web", "/metadata/generation")[1], untouched + 1);
        assert_eq!(s.phases(), ["RolledBack"]);
        assert_eq!(s.images("web"), json!(["1", "1", "1"]));
    });
}

#[test]
fn an_edit_during_a_handover_passes_the_next_policys_stages() {
    for unit in UNITS {
        rolled_out(&["Release"], &[&app("a", "1"), &app("b", "1")], |s, _| {
            let next = with(&selecting_only("b"), &json!({"spec": {"unit": unit}}));
            s.apply(&[&renamed(&next, "next"), &selecting_only("a")]);
            s.apply(&[&app("b", "2")]);
            s.approve_all();
            assert_eq!(s.images("b"), json!(["2", "1", "1"]));
            s.approve_all();
            assert_eq!(s.images("b"), json!(["2", "2", "2"]));
        });
    }
}

/// Runs `check` once a release's policy has been seen, and has yet to take in what runs.
fn about_to_be_staged(objects: &[&Value], check: impl Fn(&mut Scenario)) {
    for seed in 0..4 {
        let mut s = Scenario::with(seed, Flags::default());
        s.apply(&[&placed_on(&MEMBERS)]);
        s.apply(objects);
        s.change(&flotilla_simulator::Change::Apply(careful("Release")));
        s.wait(std::time::Duration::from_secs(1)).unwrap();
        check(&mut s);
    }
}

fn labelling(cluster: &str, value: &str) -> Value {
    let overriders = json!({"labelsOverrider": [{"operator": "add", "value": {"mark": value}}]});
    let rule = json!({"targetCluster": {"clusterNames": [cluster]}, "overriders": overriders});
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    let spec = json!({"resourceSelectors": selectors, "overrideRules": [rule]});
    object("OverridePolicy", "mark", &json!({"spec": spec}))
}

#[test]
fn any_edit_that_comes_with_the_policy_is_staged() {
    let (web, mark) = (reading("web", "settings"), labelling("member2", "1"));
    about_to_be_staged(&[&mark, &config_map("settings", "1"), &web], |s| {
        let slow = with(&web, &json!({"spec": {"minReadySeconds": 9, "replicas": 2}}));
        s.apply(&[&config_map("settings", "2"), &slow]);
        let waits = |s: &Scenario| s.copies("Deployment", "web", "/spec/minReadySeconds");
        assert_eq!(
            [s.values("settings"), waits(s)],
            [json!(["2", "1", "1"]), json!([9, null, null])]
        );
        assert_eq!(s.replicas("web"), json!([2, 2, 2]));
        s.ask(Command::Undo(None));
        assert_eq!(
            [s.values("settings"), waits(s)],
            [json!(["1", "1", "1"]), json!([null, null, null])]
        );
    });
    about_to_be_staged(&[&mark, &app("web", "1")], |s| {
        s.apply(&[&labelling("member2", "2")]);
        let marks = |s: &Scenario| s.copies("Deployment", "web", "/metadata/labels/mark");
        assert_eq!(marks(s), json!([null, "1", null]));
        s.approve_all();
        assert_eq!(marks(s), json!([null, "2", null]));
    });
}

#[test]
fn a_cluster_that_is_being_left_passes_no_stage_meanwhile() {
    rolled_out(&UNITS, &[&app("web", "1")], |s, _| {
        s.apply(&[&sending_to(&divided(&["member2"]))]);
        s.apply(&[&app("web", BAD_IMAGE)]);

        for cluster in ["member1", "member2"] {
            s.change(&flotilla_simulator::Change::Apply(sending_to(&divided(&[cluster]))));
            s.wait(std::time::Duration::from_secs(1)).unwrap();
        }
        assert_eq!(s.images("web")[1], "1");
    });
}

#[test]
fn a_copy_that_was_leaving_stays_if_the_workload_returns_to_it() {
    for (unit, seed) in UNITS.into_iter().flat_map(|unit| (0..4).map(move |seed| (unit, seed))) {
        let mut s = Scenario::with(seed, Flags::default());
        s.apply(&[&careful(unit), &sending_to(&divided(&["member1"]))]);
        s.apply(&[&app("web", "1")]);
        s.apply(&[&sending_to(&divided(&["member2"]))]);
        s.apply(&[&sending_to(&divided(&["member1"]))]);
        assert_eq!((s.images("web"), s.deletions()), (json!(["1", null, null]), 0));
    }
}

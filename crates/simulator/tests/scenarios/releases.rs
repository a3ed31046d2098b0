//! Staged rollouts of whole releases.

use std::time::Duration;

use flotilla_planner::rollout::Command;
use flotilla_simulator::{Change, objects};
use serde_json::{Value, json};

use crate::{harness::*, staging::*};

#[test]
fn one_failing_service_keeps_the_whole_release_back() {
    rolled_out(&["Release"], &[&app("front", "1"), &app("checkout", "1")], |s, _| {
        s.apply(&[&app("front", "2"), &app("checkout", BAD_IMAGE), &app("extra", "2")]);
        assert_contains(
            s.rollout()["message"].as_str().unwrap(),
            "Deployment checkout is not healthy",
        );
        assert_eq!(s.phases(), ["RolledBack"]);
        assert_eq!(
            [s.images("front"), s.images("checkout")],
            [(); 2].map(|()| json!(["1", "1", "1"]))
        );
        assert_eq!(s.images("extra"), json!([null, null, null]));

        s.apply(&[&app("checkout", "3")]);
        assert_eq!(
            [s.images("front"), s.images("extra")],
            [json!(["2", "1", "1"]), json!(["2", null, null])]
        );
        s.approve_all();
        assert_eq!(
            [s.images("front"), s.images("extra")],
            [(); 2].map(|()| json!(["2", "2", "2"]))
        );
        s.assert_rolled_out("extra");
    });
}

#[test]
fn a_deleted_service_leaves_stage_by_stage_and_returns_with_an_undo() {
    let old = with(&reading("old", "settings"), &json!({"spec": {"replicas": 3}}));
    rolled_out(&["Release"], &[&app("front", "1"), &old, &config_map("settings", "1")], |s, _| {
        s.delete(&[&old, &config_map("settings", "1")]);
        s.restart();
        s.settle();
        assert_eq!(
            (s.replicas("old"), s.phases()),
            (json!([null, 3, 3]), vec!["AwaitingApproval".into()])
        );
        assert_eq!(s.values("settings")[1], "1");
        s.ask(Command::Undo(None));
        assert_eq!(
            [s.replicas("old"), s.values("settings")],
            [json!([3, 3, 3]), json!(["1", "1", "1"])]
        );
        s.ask(Command::Resume);
        s.approve_all();
        assert_eq!(
            [s.replicas("old"), s.values("settings")],
            [(); 2].map(|()| json!([null, null, null]))
        );
        assert_eq!(s.list::<Value>("ResourceBinding").len(), 1);
        s.ask(Command::Undo(None));
        assert_eq!(
            [s.replicas("old"), s.values("settings")],
            [json!([3, 3, 3]), json!(["1", "1", "1"])]
        );
    });
}

#[test]
fn changes_that_come_over_several_seconds_are_one_revision() {
    rolled_out(&["Release"], &[&app("a", "1"), &app("b", "1"), &app("c", "1")], |s, _| {
        for name in ["a", "b", "c"] {
            s.change(&Change::Apply(app(name, "2")));
            s.run_for(Duration::from_secs(3)).unwrap();
            assert_eq!(s.images("a"), json!(["1", "1", "1"]));
        }
        s.settle();
        assert_eq!((&s.rollout()["revision"], s.images("a")), (&json!(2), json!(["2", "1", "1"])));
    });
}

#[test]
fn scaling_and_failover_go_on_while_a_release_waits() {
    rolled_out(&["Release"], &[&deployment("web", 3)], |s, _| {
        s.apply(&[&sending_to(&divided(&MEMBERS))]);
        s.apply(&[&objects::deployment("web", 6, "2", &json!({}))]);
        assert_eq!(s.replicas("web"), json!([2, 2, 2]));
        s.set_up("member3", false);
        assert_eq!([&s.replicas("web")[1], &s.images("web")[1]], [&json!(3), &json!("app:1")]);
        assert_eq!(
            (&s.rollout()["revision"], s.phases()),
            (&json!(2), vec!["AwaitingApproval".into()])
        );
    });
}

#[test]
fn a_template_that_is_new_or_created_anew_needs_its_approval() {
    rolled_out(&UNITS, &[&app("web", "1")], |s, _| {
        s.change(&Change::Delete(app("web", "1")));
        s.apply(&[&app("web", "2"), &app("new", "2")]);
        assert_eq!(s.images("new"), json!(["2", null, null]));
        assert_eq!(s.images("web")[0], "2");
        assert_ne!(s.images("web")[1], "2");
        let progressing = s.get("Deployment", "new")["status"]["conditions"].to_string();
        assert_contains(&progressing, "needs approval for stage rest");
        s.approve_all();
        assert_eq!([s.images("web"), s.images("new")], [(); 2].map(|()| json!(["2", "2", "2"])));
    });
}

#[test]
fn deleting_the_policy_sends_no_revision_that_failed() {
    rolled_out(&UNITS, &[&app("web", "1")], |s, unit| {
        s.apply(&[&app("web", BAD_IMAGE)]);
        s.delete(&[&careful(unit)]);
        s.restart();
        s.apply(&[&with(&app("web", BAD_IMAGE), &json!({"spec": {"replicas": 4}}))]);
        assert_eq!(
            [s.images("web"), s.replicas("web")],
            [json!(["1", "1", "1"]), json!([4, 4, 4])]
        );
        s.apply(&[&app("web", "3")]);
        assert_eq!((s.images("web"), s.phases().len()), (json!(["3", "3", "3"]), 0));
    });
}

#[test]
fn a_pruned_dependency_stays_where_a_revision_needs_it() {
    rolled_out(&UNITS, &[&config_map("first", "1"), &reading("web", "first")], |s, _| {
        s.apply(&[&config_map("second", "2"), &reading("web", "second")]);
        s.delete(&[&config_map("first", "1")]);
        assert_eq!(s.values("first")[1], "1");
        s.approve_all();
        assert_eq!(
            [s.values("first"), s.values("second")],
            [json!([null, null, null]), json!(["2", "2", "2"])]
        );
        s.ask(Command::Undo(None));
        assert_eq!(s.values("first"), json!(["1", "1", "1"]));
    });
}

#[test]
fn a_changed_config_map_restarts_its_readers_stage_by_stage_unless_the_policy_opts_out() {
    rolled_out(
        &UNITS,
        &[&config_map("settings", "1"), &reading("web", "settings"), &app("other", "1")],
        |s, unit| {
            let restarted = |s: &Scenario, name| s.copies("Deployment", name, RESTARTED);
            let before = restarted(s, "web");
            s.apply(&[&config_map("settings", "2")]);
            let during = restarted(s, "web");
            assert_eq!([0, 1, 2].map(|at| during[at] != before[at]), [true, false, false]);
            s.approve_all();
            let after = json!([during[0], during[0], during[0]]);
            assert_eq!(
                [&restarted(s, "web"), &restarted(s, "other")],
                [&after, &json!([null, null, null])]
            );

            s.apply(&[&with(
                &config_map("settings", "2"),
                &json!({"metadata": {"labels": {"chart": "2"}}}),
            )]);
            s.apply(&[&with(&careful(unit), &json!({"spec": {"restartOnConfigChange": false}}))]);
            s.apply(&[&config_map("settings", "3")]);
            s.approve_all();
            s.delete(&[&careful(unit)]);
            assert_eq!(
                [restarted(s, "web"), s.values("settings")],
                [after, json!(["3", "3", "3"])]
            );
        },
    );
}

#[test]
fn a_workload_with_no_replicas_holds_up_nobody() {
    rolled_out(
        &UNITS,
        &[
            &config_map("settings", "1"),
            &reading("web", "settings"),
            &reading("retired", "settings"),
        ],
        |s, _| {
            s.apply(&[&with(&reading("retired", "settings"), &json!({"spec": {"replicas": 0}}))]);
            s.apply(&[&config_map("settings", "2")]);
            s.approve_all();
            assert_eq!(s.values("settings"), json!(["2", "2", "2"]));
            s.assert_rolled_out("web");
        },
    );
}

#[test]
fn with_no_cluster_in_the_canary_the_next_stage_needs_approval() {
    rolled_out(&UNITS, &[&app("web", "1")], |s, unit| {
        let mut trusting = careful(unit);
        trusting["spec"]["stages"][1]["requiresApproval"] = false.into();
        s.apply(&[&trusting, &sending_to(&duplicated(&MEMBERS[1..]))]);
        s.apply(&[&app("web", "2")]);
        assert_eq!(s.images("web"), json!([null, "1", "1"]));
        assert_contains(s.rollout()["message"].as_str().unwrap(), "no earlier stage has a cluster");
        s.approve_all();
        assert_eq!(s.images("web"), json!([null, "2", "2"]));
    });
}

#[test]
fn a_change_of_unit_writes_to_no_member_and_skips_no_stage() {
    rolled_out(&UNITS, &[&app("a", "1"), &app("b", "1")], |s, unit| {
        let other = if unit == "Release" { "Template" } else { "Release" };
        s.apply(&[&app("a", "2")]);
        s.apply(&[&careful(other)]);
        assert_eq!(s.images("a"), json!(["2", "1", "1"]));
        s.approve_all();
        assert_eq!(s.list::<Value>("StagedRollout").len(), if other == "Release" { 1 } else { 2 });
        assert_eq!(s.copies("Deployment", "b", "/metadata/generation"), json!([1, 1, 1]));
        s.apply(&[&app("a", "3")]);
        assert_eq!(s.images("a"), json!(["3", "2", "2"]));
    });
}

#[test]
fn dropping_the_label_that_a_policy_selects_by_is_a_staged_change() {
    let labelled = with(&app("web", "1"), &json!({"metadata": {"labels": {"staged": "yes"}}}));
    rolled_out(&UNITS, &[&labelled], |s, unit| {
        let mut narrow = careful(unit);
        narrow["spec"]["resourceSelectors"][0]["labelSelector"] =
            json!({"matchLabels": {"staged": "yes"}});
        s.apply(&[&narrow]);
        s.apply(&[&with(&app("web", "2"), &json!({"metadata": {"labels": {"staged": "no"}}}))]);
        assert_eq!(s.images("web"), json!(["2", "1", "1"]));
        s.approve_all();
        s.apply(&[&app("web", "3")]);
        assert_eq!(s.images("web"), json!(["3", "3", "3"]));
    });
}

#[test]
fn an_object_that_leaves_a_release_and_returns_is_never_deleted() {
    for is_approved in [false, true] {
        rolled_out(&["Release"], &[&app("a", "1"), &app("b", "1")], |s, _| {
            let uids = s.copies("Deployment", "b", "/metadata/uid");
            s.apply(&[&selecting_only("a")]);
            assert_contains(
                s.rollout()["history"][1]["change"].as_str().unwrap(),
                "no longer staged: Deployment",
            );
            if is_approved {
                s.approve_all();
            }
            s.apply(&[&careful("Release")]);
            assert_eq!(s.copies("Deployment", "b", "/metadata/uid"), uids);
            s.apply(&[&app("b", "2")]);
            assert_eq!(s.images("b"), json!(["2", "1", "1"]));
            s.ask(Command::Undo(None));
            assert_eq!(s.copies("Deployment", "b", "/metadata/uid"), uids);
        });
    }
}

#[test]
fn a_new_object_that_is_no_longer_selected_still_waits_for_the_approval() {
    rolled_out(&["Release"], &[&app("a", "1")], |s, _| {
        s.apply(&[&app("a", "2"), &app("b", "2")]);
        s.apply(&[&selecting_only("a")]);
        assert_eq!(s.images("b"), json!(["2", null, null]));
        s.approve_all();
        assert_eq!(s.images("b"), json!(["2", "2", "2"]));
    });
}

#[test]
fn a_policy_that_replaces_another_finishes_its_release() {
    rolled_out(
        &["Release"],
        &[&reading("a", "settings"), &app("old", "1"), &config_map("settings", "1")],
        |s, _| {
            s.apply(&[&config_map("settings", "2"), &app("new", "1")]);
            s.delete(&[&app("old", "1")]);
            let production = |s: &Scenario| {
                [s.values("settings"), s.images("old"), s.images("new")].map(|it| it[1].clone())
            };
            let before = [json!("1"), json!("1"), Value::Null];
            s.apply(&[&renamed(&careful("Release"), "another")]);
            assert_eq!(production(s), before);
            s.delete(&[&careful("Release")]);
            s.apply(&[&config_map("settings", "3"), &app("newer", "1")]);
            assert_eq!((production(s), s.values("settings")[0].take()), (before, json!("3")));
            s.approve_all();
            assert_eq!(production(s), [json!("3"), Value::Null, json!("1")]);
            assert_eq!(s.rollout()["policy"], "another");
            s.apply(&[&config_map("settings", "4")]);
            assert_eq!(s.values("settings"), json!(["4", "3", "3"]));
        },
    );
}

#[test]
fn many_users_of_a_large_config_map_store_it_once() {
    let large = |last: &str| config_map("settings", &("x".repeat(500_000) + last));
    let mut s = Scenario::new();
    s.apply(&[&careful("Template"), &sending_to(&duplicated(&MEMBERS[..1])), &large("1")]);
    let users: Vec<_> = (0..5).map(|it| reading(&format!("web{it}"), "settings")).collect();
    s.apply(&users.iter().collect::<Vec<_>>());
    let stored = |s: &Scenario| json!(s.list::<Value>("Secret")).to_string().len();
    let before = stored(&s);
    s.apply(&[&large("2")]);
    assert!((500_000..800_000).contains(&(stored(&s) - before)), "{before} {}", stored(&s));
    s.delete(&users.iter().collect::<Vec<_>>());
    s.wait(Duration::from_hours(1)).unwrap();
    assert_eq!(stored(&s), 2);
}

//! Lost writes, crashes and silent members.

mod seeded;

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Fault, Requests, Scenario, eventually, objects::*};

/// The writes that take a ConfigMap to three members and name it: the claim, the binding, three
/// Works and their statuses.
const WRITES_TO_DELIVER: usize = 8;

#[track_caller]
fn expect_delivered(s: &Scenario, name: &str) {
    s.expect_condition(&format!("{name}-configmap"), "FullyApplied", "FullyAppliedSuccess");
    assert_eq!(s.copies(CONFIG_MAPS, name, "/data/key"), json!(["x", "x", "x"]));
}

#[test]
fn any_one_write_may_fail_or_go_unanswered() {
    let s = Scenario::new("lossy-writes");
    s.hub.apply(&[&policy("all", &[&config_map("", "")], on(&[]))]);
    let faults = [Fault::Fail(500), Fault::Fail(429), Fault::DropRequest, Fault::DropResponse];
    let mut cases = Vec::new();
    for (index, fault) in faults.into_iter().enumerate() {
        let on_hub = (1..=WRITES_TO_DELIVER).map(|nth| (&s.fleet.hub_proxy, nth));
        for (proxy, nth) in on_hub.chain([(&s.fleet.member_proxies[1], 1)]) {
            let name = format!("lossy-{index}-{:02}", cases.len());
            let injected = proxy.inject(fault, Requests::mentioning(&name).writes().nth(nth));
            cases.push((config_map(&name, "x"), name, injected));
        }
    }
    s.hub.apply(&cases.iter().map(|(object, ..)| object).collect::<Vec<_>>());
    for (_, name, injected) in &cases {
        expect_delivered(&s, name);
        assert!(injected.has_struck(), "{name}");
    }
    assert_eq!((s.works().len(), s.deletions().len()), (3 * cases.len(), 0));

    // Deleting takes the binding, three Works, and the finalizer of each of the four.
    let lose_nth = |(index, (_, name, _)): (usize, &(Value, String, _))| {
        s.fleet
            .hub_proxy
            .inject(faults[index % 4], Requests::mentioning(name).writes().nth(index / 4 % 8 + 1))
    };
    let _faults: Vec<_> = cases.iter().enumerate().map(lose_nth).collect();
    s.hub.kubectl("delete configmaps --all --wait=false");
    eventually(0, || s.works().len());
    eventually(json!([]), || s.hub.get(BINDINGS, "")["items"].take());
    for (_, name, _) in &cases {
        assert_eq!(s.copies(CONFIG_MAPS, name, "/data"), json!([null, null, null]));
    }
}

#[test]
fn the_hub_may_crash_during_any_write() {
    let s = Scenario::apart("crashing-hub");
    s.hub.apply(&[&policy("all", &[&config_map("", "")], on(&[]))]);
    let names: Vec<String> = (1..=WRITES_TO_DELIVER).map(|nth| format!("crash-{nth}")).collect();
    let intercept = |(nth, name): (usize, &String)| {
        s.fleet.hub_proxy.inject(Fault::Hold, Requests::mentioning(name).writes().nth(nth))
    };
    let held: Vec<_> = (1..).zip(&names).map(intercept).collect();
    for name in &names {
        s.hub.apply(&[&config_map(name, "x")]);
    }
    eventually(true, || held.iter().all(|write| write.has_struck()));

    // The dead hub's writes land while its successor works.
    s.fleet.start_hub(&[]);
    drop(held);
    for name in &names {
        expect_delivered(&s, name);
    }
    assert_eq!((s.works().len(), s.deletions().len()), (3 * names.len(), 0));
}

#[test]
fn a_member_that_hangs_holds_up_no_other() {
    let s = Scenario::apart("hung-member");
    s.hub.apply(&[&policy("all", &[&config_map("", "")], on(&[]))]);
    let hang = s.fleet.member_proxies[2].inject(Fault::Hold, Requests::mentioning(s.namespace));
    // More than any queue has workers.
    let names: Vec<String> = (0..20).map(|index| format!("hung-{index}")).collect();
    let objects: Vec<Value> = names.iter().map(|name| config_map(name, "x")).collect();
    s.hub.apply(&objects.iter().collect::<Vec<_>>());
    for name in &names {
        eventually(json!(["x", "x", null]), || s.copies(CONFIG_MAPS, name, "/data/key"));
    }
    eventually("member3: no answer yet", || {
        s.expect_condition("hung-0-configmap", "FullyApplied", "FullyAppliedFailed")
    });

    s.hub.kubectl("delete configmap hung-0");
    eventually(json!([null, null, null]), || s.copies(CONFIG_MAPS, "hung-0", "/data/key"));
    drop(hang);
    for name in &names[1..] {
        expect_delivered(&s, name);
    }
    eventually(3 * 19, || s.works().len());
    assert_eq!(s.copies(CONFIG_MAPS, "hung-0", "/data/key"), json!([null, null, null]));
}

#[test]
fn moving_away_from_a_slow_member_orphans_nothing() {
    let s = Scenario::new("slow-member");
    let object = config_map("a", "x");
    let create = Requests::mentioning("slow-member/configmaps/a").writes().nth(1);
    let slow = s.fleet.member_proxies[0].inject(Fault::Delay(Duration::from_secs(2)), create);
    s.hub.apply(&[&object, &policy("a", &[&object], on(&["member1"]))]);
    eventually(true, || slow.has_struck());
    s.hub.apply(&[&policy("a", &[&object], on(&["member2"]))]);
    eventually(1, || s.deletions().len());
    eventually(json!([null, "x", null]), || s.copies(CONFIG_MAPS, "a", "/data/key"));
}

#[test]
fn a_dead_hubs_create_that_lands_after_the_move_is_not_orphaned() {
    let s = Scenario::apart("late-create");
    let (object, proxy) = (config_map("a", "x"), &s.fleet.member_proxies[0]);
    let path = "late-create/configmaps/a";
    let held = proxy.inject(Fault::Hold, Requests::mentioning(path).writes().nth(1));
    s.hub.apply(&[&object, &policy("a", &[&object], on(&["member1"]))]);
    eventually(true, || held.has_struck());
    // The hub admits edits to policies, so the move comes just before the crash.
    s.hub.apply(&[&policy("a", &[&object], on(&["member2"]))]);
    eventually(json!([null, "x", null]), || s.copies(CONFIG_MAPS, "a", "/data/key"));
    eventually(true, || s.works()[0]["metadata"]["deletionTimestamp"].is_string());
    s.fleet.start_hub(&[]);
    s.settle();

    drop(held);
    let history = ["PATCH", "DELETE"].map(|verb| format!("{verb} /api/v1/namespaces/{path}"));
    eventually(history, || proxy.writes(path));
    eventually(1, || s.works().len());
    assert_eq!(s.copies(CONFIG_MAPS, "a", "/data/key"), json!([null, "x", null]));
}

#[test]
fn a_kind_that_a_member_will_not_list_holds_up_no_other() {
    let s = Scenario::apart("unwatchable");
    let proxy = &s.fleet.member_proxies[0];
    let refusal = proxy.inject(Fault::Fail(403), Requests::mentioning("GET /api/v1/podtemplates"));
    // More than the member has workers.
    let mut objects: Vec<Value> = (0..18)
        .map(|index| {
            json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": format!("t{index}")},
                "template": deployment("web", 1)["spec"]["template"]})
        })
        .collect();
    objects.push(policy("all", &[&objects[0], &config_map("", "")], on(&["member1"])));
    s.hub.apply(&objects.iter().collect::<Vec<_>>());
    eventually(true, || {
        s.expect_condition("t9-podtemplate", "FullyApplied", "FullyAppliedFailed")
            .contains("member1: cannot watch PodTemplate")
    });
    for value in ["1", "2"] {
        s.hub.apply(&[&config_map("a", value)]);
        eventually(json!([value, null, null]), || s.copies(CONFIG_MAPS, "a", "/data/key"));
    }
    assert_eq!(proxy.writes("unwatchable/podtemplates"), [""; 0]);

    drop(refusal);
    eventually(18, || proxy.writes("unwatchable/podtemplates").len());
}

#[test]
fn a_deletion_that_a_member_refuses_shows_on_the_work_and_finishes_later() {
    let s = Scenario::new("refused-delete");
    s.hub.apply(&[&config_map("a", "x"), &policy("all", &[&config_map("", "")], on(&[]))]);
    expect_delivered(&s, "a");
    let refusal = s.fleet.member_proxies[0]
        .inject(Fault::Fail(403), Requests::mentioning(s.namespace).writes());
    s.hub.kubectl("delete configmap a");
    eventually(json!(["cannot delete ConfigMap refused-delete/a: injected fault"]), || {
        s.works().iter().map(|work| condition(work, "Applied")["message"].take()).collect::<Value>()
    });
    drop(refusal);
    eventually(0, || s.works().len());
    assert_eq!(s.copies(CONFIG_MAPS, "a", "/data"), json!([null, null, null]));
}

#[test]
fn changes_made_while_the_hub_is_down_arrive_and_a_blind_hub_deletes_nothing() {
    let s = Scenario::apart("while-down");
    let (web, settings) = (deployment("web", 6), config_map("kept", "x"));
    s.hub.apply(&[
        &web,
        &settings,
        &config_map("doomed", "x"),
        &policy("all", &[&web, &settings], divided_on(&[])),
    ]);
    s.expect_replicas("web", json!([2, 2, 2]));
    expect_delivered(&s, "kept");
    expect_delivered(&s, "doomed");

    s.fleet.kill_hub();
    s.hub.kubectl("scale deployment/web --replicas=3");
    s.hub.kubectl("delete configmap doomed");
    let blind =
        s.fleet.hub_proxy.inject(Fault::Fail(503), Requests::mentioning("GET /api/v1/configmaps"));
    s.fleet.start_hub(&[]);
    s.expect_replicas("web", json!([1, 1, 1]));
    s.settle();
    assert!(blind.has_struck());
    drop(blind);

    eventually(json!([null, null, null]), || s.copies(CONFIG_MAPS, "doomed", "/data/key"));
    s.settle();
    assert!(s.deletions().iter().all(|line| line.ends_with("/doomed")), "{:?}", s.deletions());
}

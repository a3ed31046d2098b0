//! Changes that would remove many objects at once.

use serde_json::{Value, json};

use crate::harness::{Scenario, assert_contains, eventually, fails, objects::*, succeeds};

fn uids(s: &Scenario, member: usize) -> Vec<Value> {
    let list = s.members[member].get(CONFIG_MAPS, "");
    let all = list["items"].as_array().unwrap().iter().filter(|it| it["data"]["key"].is_string());
    all.map(|it| it["metadata"]["uid"].clone()).collect()
}

fn held(s: &Scenario) -> usize {
    let list = s.hub.get(BINDINGS, "");
    let all = list["items"].as_array().unwrap().iter();
    all.filter(|binding| condition(binding, "Scheduled")["reason"] == "RemovalsHeld").count()
}

fn create(s: &Scenario, count: usize) {
    for index in 0..count {
        s.hub.try_server_side_apply(CONFIG_MAPS, &config_map(&format!("c{index}"), "1")).unwrap();
    }
}

fn sending_to(clusters: &[&str]) -> Value {
    policy("all", &[&config_map("", "")], on(clusters))
}

#[test]
fn an_edit_that_would_remove_a_hundred_objects_waits_and_a_revert_cancels_it() {
    let s = Scenario::apart("hundred-held");
    let (both, one) = (sending_to(&["member1", "member2"]), sending_to(&["member1"]));
    s.hub.apply(&[&both]);
    create(&s, 100);
    eventually(100, || uids(&s, 1).len());
    s.settle();
    let before = uids(&s, 1);

    let (status, preview) = crate::previews::plan(&s, &[&one], &["--brief"]);
    assert_eq!(status, 1);
    assert_contains(&preview, "would hold this change: it removes 100 live objects");
    s.hub.apply(&[&one]);
    eventually(100, || held(&s));
    assert_contains(&succeeds(&mut s.fleet.flotilla(&["status"])), "brake holds 100 removals");
    assert_eq!(s.fleet.metric("flotilla_held_removals").unwrap(), "100");
    s.hub.apply(&[&both]);
    eventually(0, || held(&s));
    assert_contains(&succeeds(&mut s.fleet.flotilla(&["approve"])), "holds nothing");

    s.hub.apply(&[&one]);
    eventually(100, || held(&s));
    s.fleet.start_hub(&[]);
    let listed = succeeds(&mut s.fleet.flotilla(&["approve", "--dry-run"]));
    assert_contains(&listed, "ConfigMap hundred-held/c7 from member2: held");
    s.settle();
    assert_eq!((uids(&s, 1), s.deletions()), (before, vec![]));

    assert_contains(&succeeds(&mut s.fleet.flotilla(&["approve"])), "100 of 100 approved.");
    eventually((100, 0), || (uids(&s, 0).len(), uids(&s, 1).len()));
    // Deleting templates is never held.
    s.hub.kubectl("delete --raw /api/v1/namespaces/hundred-held/configmaps");
    eventually(0, || uids(&s, 0).len());
}

#[test]
fn a_cluster_with_many_copies_leaves_only_once_that_is_approved() {
    let s = Scenario::apart("departure-held");
    s.fleet.start_hub(&["--deletion-brake=2"]);
    s.hub.apply(&[&sending_to(&["member1", "member3"])]);
    create(&s, 3);
    eventually(3, || uids(&s, 2).len());
    s.settle();

    let refusal = fails(&mut s.fleet.flotilla(&["unjoin", "member3"]));
    assert_contains(&refusal, "run `flotilla approve --cluster member3`");
    s.settle();
    assert_eq!(uids(&s, 2).len(), 3);
    succeeds(&mut s.fleet.flotilla(&["approve", "--cluster", "member3"]));
    eventually(Value::Null, || s.hub.get_global(CLUSTERS, "member3"));
    assert_eq!(uids(&s, 2), [json!(null); 0]);
    s.hub.kubectl("delete pp all");
    succeeds(&mut s.fleet.join("member3", 2));
}

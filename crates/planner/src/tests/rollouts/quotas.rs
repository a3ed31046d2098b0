//! `web` has two replicas of one CPU on each of three clusters, which fills its quota.

use super::*;
use crate::tests::quotas::limited;

const CPU: &str = "/spec/template/spec/containers/0/resources/requests/cpu";

fn pods(replicas: i32, cpu: &str, image: &str) -> Value {
    let container = json!({"name": "app", "image": image, "resources": {"requests": {"cpu": cpu}}});
    json!({"spec": {"replicas": replicas, "template": {"spec": {"containers": [container]}}}})
}

fn full(rules: &Value) -> Fleet {
    let mut fleet = Fleet::new(&two_stages(&json!({}), &json!({})));
    fleet.edit("1", &pods(2, "1", "1"));
    let staging = Arc::make_mut(&mut fleet.hub.rollout_policies[0]);
    staging.spec.stages = serde_json::from_value(rules["stages"].clone()).unwrap();
    fleet.hub.quotas = limited(6).quotas;
    fleet
}

fn is_refused(fleet: &Fleet) -> bool {
    let scheduled = fleet.hub.bindings[0].condition(keys::SCHEDULED_CONDITION).unwrap();
    scheduled.reason == keys::QUOTA_EXCEEDED_REASON
}

#[test]
fn a_refused_edit_becomes_no_revision_and_misses_no_deadline() {
    let mut fleet = full(&two_stages(&json!({"deadlineSeconds": 10}), &json!({})));
    fleet.edit("2", &pods(2, "2", "2"));
    assert_eq!((fleet.wait(60), fleet.status().phase), ("1 1 1".into(), Phase::Complete));
    assert!(is_refused(&fleet));
    fleet.hub.quotas = limited(12).quotas;
    assert_eq!((fleet.wait(0), is_refused(&fleet)), ("2 2 2".into(), false));
}

#[test]
fn nor_does_one_that_follows_a_failure() {
    let mut fleet = full(&two_stages(&json!({"deadlineSeconds": 10}), &json!({})));
    fleet.edit("bad", &pods(2, "1", "bad"));
    fleet.wait(60);
    assert_eq!(fleet.status().phase, Phase::Halted);
    assert_eq!(fleet.edit("2", &pods(2, "2", "2")), "bad 1 1");
    assert!(is_refused(&fleet));
    assert_eq!(fleet.edit("2", &pods(2, "1", "2")), "2 2 2");
}

#[test]
fn smaller_pods_make_room_only_once_every_cluster_has_them() {
    let mut fleet = full(&approved_after_canary());
    let replicas = |fleet: &Fleet| fleet.values("web", "/spec/replicas");
    fleet.edit("2", &pods(20, "100m", "2"));
    assert_eq!((replicas(&fleet), fleet.values("web", CPU)), ("2 2 2".into(), "1 1 1".into()));

    assert_eq!(fleet.edit("2", &pods(2, "100m", "2")), "2 1 1");
    fleet.edit("2", &pods(20, "100m", "2"));
    assert_eq!((replicas(&fleet), is_refused(&fleet)), ("2 2 2".into(), true));
    fleet.approve();
    assert_eq!((fleet.wait(0), replicas(&fleet)), ("2 2 2".into(), "20 20 20".into()));
}

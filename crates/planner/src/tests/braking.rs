use jiff::SignedDuration;

use super::*;
use crate::brake::{Brake, BrakeRules, Removal, Ruling, count, held_by_departure, held_clusters};

fn braking() -> Hub {
    Hub { is_braking: true, ..Hub::with(&[("a", 80), ("b", 80), ("c", 80)]) }
}

/// Each of its followers has this many users.
fn removal(cluster: &str, followers: std::ops::Range<usize>, users: usize) -> Removal {
    let followers = followers.map(|index| (sized(&index.to_string(), 1).key, users));
    Removal { cluster: cluster.into(), followers: followers.collect() }
}

fn held(hub: &Hub) -> String {
    held_clusters(&hub.bindings[0].metadata).join(" ")
}

#[test]
fn a_held_workload_scales_by_its_old_rules_and_a_revert_moves_nothing() {
    let mut hub = braking();
    assert_eq!(hub.place(6, &dynamic(&["a", "b"])), "a=3 b=3");
    assert_eq!((hub.place(6, &dynamic(&["c"])), held(&hub)), ("a=3 b=3".into(), "a b".into()));
    assert!(message(&hub.bindings[0], "Scheduled").contains("keeps it on a, b"));
    assert_eq!(hub.place(8, &dynamic(&["c"])), "a=4 b=4");
    assert_eq!(
        (hub.place(8, &dynamic(&["a", "b"])), held(&hub)),
        ("a=4 b=4".into(), String::new())
    );
    assert_eq!(hub.holders("Deployment"), "a b");
}

#[test]
fn an_approval_covers_only_its_clusters_and_is_spent() {
    let mut hub = braking();
    let approve = |hub: &mut Hub, clusters: &str| {
        let binding = Arc::make_mut(&mut hub.bindings[0]);
        binding::annotate(binding, keys::APPROVED_REMOVALS_ANNOTATION, Some(clusters.into()));
    };
    hub.place(1, &on(&["a", "b", "c"]));
    hub.place(1, &on(&["a", "b"]));
    approve(&mut hub, "c");
    assert_eq!(hub.place(1, &on(&["a", "b"])), "a=1 b=1");
    hub.place(1, &on(&["a", "b", "c"]));
    assert_eq!(hub.place(1, &on(&["a", "b"])), "a=1 b=1 c=1");

    approve(&mut hub, "c");
    hub.store(
        &template(&json!({})),
        Some(&policy("p", &json!({"spec": {"placement": on(&["a"])}}))),
    );
    assert_eq!(hub.holders("Deployment"), "a b c");
}

#[test]
fn a_change_to_a_cluster_is_held_and_scaling_down_is_not() {
    let mut hub = braking();
    for cluster in &mut hub.clusters {
        cluster.metadata.labels = Some([("tier".into(), "web".into())].into());
    }
    let labelled = json!({"clusterAffinity": {"labelSelector": {"matchLabels": {"tier": "web"}}}});
    let placement = merged(dynamic(&[]), &labelled);
    assert_eq!(hub.place(3, &placement), "a=1 b=1 c=1");
    let labels = hub.clusters[2].metadata.labels.take();
    assert_eq!((hub.place(3, &placement), held(&hub)), ("a=1 b=1 c=1".into(), "c".into()));
    hub.clusters[2].metadata.labels = labels;
    assert_eq!((hub.place(1, &placement).split(' ').count(), held(&hub)), (1, String::new()));
}

#[test]
fn a_drain_is_not_held_and_takes_no_held_removal_with_it() {
    let mut hub = braking();
    hub.now += SignedDuration::from_hours(1);
    hub.place(3, &dynamic(&["a", "b", "c"]));
    hub.place(3, &dynamic(&["a", "b"]));
    let taint = json!({"key": keys::DRAIN_TAINT, "effect": "NoExecute", "timeAdded": "1970-01-01T00:00:00Z"});
    hub.clusters[0].spec.taints = vec![serde_json::from_value(taint).unwrap()];
    hub.place(3, &dynamic(&["a", "b"]));
    let binding = &hub.bindings[0];
    assert_eq!(crate::dependencies::destinations(binding), ["b", "c"]);
    assert_eq!(binding.spec.graceful_eviction_tasks[0].from_cluster, "a");
    assert_eq!(held(&hub), "c");
}

#[test]
fn only_objects_that_would_really_go_are_counted() {
    let mut hub = Hub::with(&[("a", 80), ("b", 80), ("c", 80)]);
    hub.refusing = vec!["c"];
    let pod = json!({"volumes": [{"name": "v", "configMap": {"name": "settings"}}]});
    let web = template(&json!({"spec": {"template": {"spec": pod}}}));
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "uid": "s"}});
    hub.templates = vec![template(&settings)];
    let to = |clusters: &[&str], preserves: bool| {
        let spec = json!({"propagateDeps": true, "placement": on(clusters), "preserveResourcesOnDeletion": preserves});
        policy("p", &json!({"spec": spec}))
    };
    for _ in 0..2 {
        hub.store(&web, Some(&to(&[], false)));
        hub.store(&template(&settings), None);
    }
    let removals = |policy| hub.plan(&web, Some(&policy)).placed.removals;
    let followers = vec![(template(&settings).key, 1)];
    assert_eq!(removals(to(&["a"], false)), [Removal { cluster: "b".into(), followers }]);
    assert_eq!(removals(to(&["a"], true)), []);

    let rules = BrakeRules { limit: Some(1), ..BrakeRules::default() };
    let works: Vec<_> = hub.works.iter().filter(|work| cluster_of(work) == "a").cloned().collect();
    assert_eq!(held_by_departure(rules, &hub.clusters[0], &works), Some(2));
    assert_eq!(held_by_departure(rules, &hub.clusters[0], &works[..1]), None);
}

#[test]
fn removals_add_up_within_the_window_and_a_hold_outlasts_it() {
    let mut brake = Brake::new(BrakeRules::default());
    let at = |second| Timestamp::from_second(second).unwrap();
    let mut ruling = |name: &str, cluster: &str, objects: usize, second: i64| {
        let (key, removals) = (sized(name, 1).key, [removal(cluster, 1..objects, 1)]);
        brake.ask(&key, &removals[..objects.min(1)], false, at(second));
        brake.rule(at(second));
        brake.ask(&key, &removals[..objects.min(1)], false, at(second))
    };
    assert_eq!(ruling("one", "a", 30, 0), Ruling::Allowed);
    assert_eq!(ruling("two", "a", 20, 10), Ruling::Allowed);
    assert_eq!(ruling("two", "b", 49, 20), Ruling::Held);
    assert_eq!(ruling("straggler", "a", 2, 75), Ruling::Held);
    assert_eq!(ruling("two", "b", 49, 500), Ruling::Held);
    assert_eq!(ruling("later", "a", 50, 500), Ruling::Allowed);
    assert_eq!(ruling("two", "b", 0, 600), Ruling::Allowed);
    assert_eq!(ruling("two", "b", 1, 600), Ruling::Allowed);
}

#[test]
fn a_change_is_judged_whole_and_a_restart_releases_nothing() {
    let (now, removals) = (Timestamp::UNIX_EPOCH, [removal("a", 0..0, 1)]);
    let keys: Vec<_> = (0..51).map(|index| sized(&index.to_string(), 1).key).collect();
    let mut brake = Brake::new(BrakeRules::default());
    assert!(keys.iter().all(|key| brake.ask(key, &removals, false, now) == Ruling::Pending));
    assert_eq!(brake.rule(now).len(), 51);
    assert!(keys.iter().all(|key| brake.ask(key, &removals, false, now) == Ruling::Held));
    assert_eq!(Brake::default().ask(&keys[0], &removals, true, now), Ruling::Held);
    let mut off = Brake::new(BrakeRules { limit: None, ..BrakeRules::default() });
    assert_eq!(off.ask(&keys[0], &removals, true, now), Ruling::Allowed);
}

#[test]
fn a_shared_dependency_counts_once_when_its_last_user_leaves() {
    let [one, other] = ["a", "b"].map(|cluster| removal(cluster, 0..3, 2));
    assert_eq!([count([&one]), count([&one, &other]), count([&one, &one])], [1, 2, 5]);
}

#[test]
fn a_failover_releases_nothing_that_a_change_to_a_cluster_has_held() {
    let mut hub = braking();
    hub.now += SignedDuration::from_hours(1);
    let tier = || Some([("tier".into(), "web".into())].into());
    (hub.clusters[0].metadata.labels, hub.clusters[1].metadata.labels) = (tier(), tier());
    let placement = json!({"clusterAffinity": {"labelSelector": {"matchLabels": {"tier": "web"}}}});
    hub.place(1, &placement);
    hub.clusters[2].metadata.labels = hub.clusters[1].metadata.labels.take();
    let taint = json!({"key": "oops", "effect": "NoExecute", "timeAdded": "1970-01-01T00:00:00Z"});
    hub.clusters[0].spec.taints = vec![serde_json::from_value(taint).unwrap()];
    assert_eq!((hub.place(1, &placement), held(&hub)), ("b=1 c=1".into(), "b".into()));
}

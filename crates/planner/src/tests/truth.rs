//! What a binding must not call applied or placed.

use flotilla_api::work::ResourceHealth::Unknown;
use flotilla_interpreter::{Rules, Scale};

use super::{story::Story, *};

fn is_applied(binding: &Binding) -> bool {
    binding.condition(keys::FULLY_APPLIED_CONDITION).is_some_and(conditions::holds)
}

#[test]
fn a_template_without_a_policy_is_applied_only_until_it_changes() {
    let mut hub = Hub::ready(&["a", "b"]);
    hub.place(6, &evenly(&[]));
    for (edit, expected) in [
        (json!({"metadata": {"generation": 3}}), true),
        (json!({"metadata": {"labels": {"tier": "web"}}}), false),
        (json!({"spec": {"replicas": 7}}), false),
        (json!({}), true),
    ] {
        assert_eq!(is_applied(&hub.settle(&template(&edit), None)), expected, "{edit}");
    }
}

#[test]
fn divided_replicas_are_not_planned_once_their_kind_is_no_longer_understood() {
    let (mut hub, mut rules) = (Hub::ready(&["a", "b"]), Rules::default());
    rules.add_scale("example.io/v1", "Deployment", Scale::new(".spec.replicas", None));
    hub.interpreter = Interpreter::new(rules);
    let template = template(&json!({"apiVersion": "example.io/v1"}));
    let placing = |placement| policy("p", &json!({"spec": {"placement": placement}}));
    let binding = hub.settle(&template, Some(&placing(evenly(&[]))));

    let clusters = Vec::from_iter(&hub.clusters);
    let snapshot = Snapshot {
        template: &template,
        binding: Some(&binding),
        is_dormant: false,
        clusters: &clusters,
        stored: &hub,
    };
    let draft =
        |placement| hub.planner.draft(&Interpreter::default(), snapshot, &placing(placement));
    assert!(matches!(draft(evenly(&[])), Err(Error::ReplicasUnknown)));
    assert!(draft(on(&[])).is_ok());
    assert!(!stalled(&binding, "", hub.now).aggregated_status[0].is_ready());
}

#[test]
fn a_placement_that_no_longer_meets_its_spread_stays_and_says_so() {
    let constraints = json!([{"spreadByField": "cluster", "maxGroups": 2}, {"spreadByField": "zone", "minGroups": 2}]);
    let placement = merged(evenly(&[]), &json!({"spreadConstraints": constraints}));
    let mut hub = Hub::ready(&["a", "b"]);
    let mut zoned = |zones: [&str; 2]| {
        for (cluster, zone) in hub.clusters.iter_mut().zip(zones) {
            cluster.spec.zones = vec![zone.to_owned()];
        }
        let shares = hub.place(4, &placement);
        (shares, hub.bindings[0].condition(keys::MOVED_CONDITION).map(|it| it.reason.clone()))
    };
    assert_eq!(zoned(["1", "1"]), (String::new(), None));
    assert_eq!(zoned(["1", "2"]), ("a=2 b=2".into(), None));
    assert_eq!(zoned(["1", "1"]), ("a=2 b=2".into(), Some("AwaitingRebalance".into())));
}

#[test]
fn a_kind_whose_status_nobody_writes_can_still_be_moved() {
    let mut story = Story::new(&evenly(&["a", "b"]), &json!({}));
    story.taint("a", "out", "");
    assert_eq!(story.running(), "a=3 b=6");
    story.report(&["a", "b"], Unknown);
    assert_eq!(story.running(), "a=3 b=6");
    for work in &mut story.hub.works {
        Arc::make_mut(work).status.as_mut().unwrap().manifest_statuses[0].status = None;
    }
    assert_eq!(story.running(), "b=6");
}

#[test]
fn a_binding_shows_only_the_counts_of_a_kind_that_viewers_may_not_read() {
    let status = json!({"readyReplicas": 6, "password": "swordfish"});
    let shown = ["apps/v1", "example.io/v1"].map(|version| {
        let (mut hub, web) = (Hub::ready(&["a"]), template(&json!({"apiVersion": version})));
        let policy = policy("p", &json!({"spec": {"placement": on(&[])}}));
        hub.settle(&web, Some(&policy));
        hub.works[0] = reported(&hub.works[0], &status);
        json!(hub.settle(&web, Some(&policy)).status)["aggregatedStatus"][0]["status"].take()
    });
    assert_eq!(shown, [status, json!({"readyReplicas": 6})]);
}

#[test]
fn a_cause_shows_on_the_binding_while_its_cluster_can_vouch_for_it() {
    let mut hub = Hub::ready(&["a", "b"]);
    hub.place(4, &evenly(&[]));
    let well = hub.bindings[0].clone();
    let cause = Cause::new(CauseKind::ImagePull, 2, "the image is wrong");
    for work in hub.works.iter_mut().map(Arc::make_mut) {
        Cause::record(Some(&cause), &mut work.status.as_mut().unwrap().conditions, None, hub.now);
    }
    hub.place(4, &evenly(&[]));
    let (ill, status) = (&hub.bindings[0], hub.bindings[0].status.as_ref().unwrap());
    assert_eq!(ill.problems()[0].sentence(), "On a, b (4 pods): The image is wrong.");
    assert_eq!(Cause::news(&well, status), [("a", cause.clone())]);
    assert_eq!(Cause::news(ill, status), []);
    assert_eq!(Cause::news(&well, &stalled(ill, "", hub.now)), []);

    hub.set_ready("a", false);
    hub.place(4, &evenly(&[]));
    assert_eq!(Cause::by_cluster(&hub.bindings[0]), [("b", cause)]);
}

use super::*;

fn counts(hub: &Hub) -> Value {
    let copies = hub.manifests("Deployment");
    ["a", "b", "c"].iter().map(|name| copies[name]["spec"]["replicas"].clone()).collect()
}

#[test]
fn the_last_copy_stays_until_a_new_cluster_has_one() {
    let mut hub = Hub::with(&[("a", 8), ("b", 8)]);
    hub.place(2, &on(&["a"]));
    let suspended = json!({"spec": {"placement": on(&["b"]), "suspension": {"dispatching": true}}});
    let binding =
        hub.settle(&template(&json!({"spec": {"replicas": 2}})), Some(&policy("p", &suspended)));
    assert_eq!(message(&binding, keys::MOVED_CONDITION), "a: waiting until b can take over");
    hub.refusing = vec!["b"];
    hub.place(2, &on(&["b"]));
    assert_eq!(hub.holders("Deployment"), "a b");
    hub.refusing.clear();
    hub.place(2, &on(&["b"]));
    assert_eq!(hub.holders("Deployment"), "b");
}

#[test]
fn a_cluster_that_refuses_its_whole_copy_does_not_pin_the_others() {
    let mut hub = Hub { refusing: vec!["c"], ..Hub::with(&[("a", 8), ("b", 8), ("c", 8)]) };
    hub.place(2, &on(&[]));
    hub.place(2, &on(&["b", "c"]));
    assert_eq!(hub.holders("Deployment"), "b c");
}

#[test]
fn a_share_that_is_kept_still_follows_edits_and_scaling_down() {
    let mut hub = Hub { refusing: vec!["b"], ..Hub::with(&[("a", 8), ("b", 8)]) };
    let evenly = |clusters| {
        merged(dynamic(clusters), &json!({"replicaScheduling": {"weightPreference": null}}))
    };
    hub.place(6, &evenly(&["a"]));
    assert_eq!(hub.place(6, &evenly(&[])), "a=3 b=3");
    assert_eq!(counts(&hub), json!([6, 3, null]));
    let edited = template(&json!({"spec": {"replicas": 2, "paused": true}}));
    hub.settle(&edited, Some(&policy("p", &json!({"spec": {"placement": evenly(&[])}}))));
    assert_eq!(counts(&hub), json!([2, 1, null]));
    assert_eq!(hub.manifests("Deployment")["a"]["spec"]["paused"], true);
    hub.place(0, &evenly(&[]));
    assert_eq!(counts(&hub), json!([0, 0, null]));
}

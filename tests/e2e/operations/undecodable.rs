//! Stored objects that the hub cannot decode.

use serde_json::{Value, json};

use crate::harness::{Scenario, assert_contains, eventually, objects::*};

fn only(name: &str, clusters: &[&str]) -> Value {
    let mut policy = policy(name, &[&config_map("", "")], on(clusters));
    policy["spec"]["resourceSelectors"][0]["name"] = name.into();
    policy
}

#[test]
fn an_undecodable_object_holds_up_only_what_it_bears_on_and_deletes_nothing() {
    let s = Scenario::alone("undecodable");
    let mut user = deployment("user", 0);
    user["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "v", "configMap": {"name": "needed"}}]);
    // Whichever template seems to have lost its policy would move to this one's cluster.
    let fallback = with(
        &only("by-policy", &["member2"]),
        json!({"metadata": {"name": "fallback"}, "spec": {"priority": -1}}),
    );
    s.hub.apply(&[
        &only("by-policy", &["member1"]),
        &only("by-work", &["member1"]),
        &only("by-cluster", &["member2", "member3"]),
        &only("spared", &["member1"]),
        &with(
            &policy("user", &[&user], on(&["member1"])),
            json!({"spec": {"propagateDeps": true}}),
        ),
        &user,
    ]);
    let names = ["by-policy", "by-work", "by-cluster", "needed", "spared"];
    let set_all = |value| s.hub.apply(&names.map(|name| config_map(name, value)).each_ref());
    let values = || names.map(|name| s.copies(CONFIG_MAPS, name, "/data/key"));
    let expected = |held: &str, spared: &str| {
        let first = |value| json!([value, null, null]);
        [first(held), first(held), json!([null, held, held]), first(held), first(spared)]
    };
    set_all("old");
    eventually(expected("old", "old"), values);
    s.hub.apply(&[&fallback]);

    let works = s.works();
    let work = works.iter().find(|work| work["spec"].to_string().contains("by-work")).unwrap();
    let space = s.hub.in_namespace("karmada-es-member1");
    let mark = |change: &str| {
        s.hub
            .kubectl(&format!("annotate pp/by-policy rb/user-deployment cluster/member3 {change}"));
        space.kubectl(&format!(
            "annotate work/{} {change}",
            work["metadata"]["name"].as_str().unwrap()
        ));
    };
    let garbling = s.fleet.hub_proxy.rewrite(r#""garbled":"yes""#, r#""garbled":[]"#);
    mark("garbled=yes");
    // A new process has no last known state to go by.
    s.fleet.start_hub(&[]);
    for kind in ["PropagationPolicy", "ResourceBinding", "Work", "Cluster"] {
        let series = format!("flotilla_undecodable_objects{{kind=\"{kind}\"}}");
        assert_eq!(s.fleet.metric(&series).as_deref(), Some("1"), "{kind}");
    }
    set_all("new");
    eventually(expected("old", "new"), values);
    eventually(true, || {
        let events = s.hub.kubectl("get events --field-selector involvedObject.name=by-cluster");
        events.contains("cannot decode the Cluster member3")
    });
    s.settle();
    assert_eq!(values(), expected("old", "new"));
    assert_contains(
        &s.fleet.hub_log(),
        "cannot decode the PropagationPolicy undecodable/by-policy",
    );

    mark("garbled-");
    eventually(expected("new", "new"), values);
    drop(garbling);
    assert_eq!(s.deletions(), [""; 0]);
}

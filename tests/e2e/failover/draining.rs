use serde_json::json;

use super::*;
use crate::harness::{self, Fault, Proxy, Requests, assert_contains, fails, succeeds};

#[test]
fn a_drain_never_lowers_the_ready_count_and_names_what_stays() {
    let s = tainting("drained");
    let flotilla = |words: &str| s.fleet.flotilla(&words.split(' ').collect::<Vec<_>>());
    let both = ["member1", "member2"];
    let needy = json!({"envFrom": [{"configMapRef": {"name": "settings"}}]});
    s.hub.apply(&[
        &with(&policy_for("web", evenly_on(&both)), json!({"spec": {"propagateDeps": true}})),
        &policy_for("cache", on(&both)),
        &config_map("settings", "1"),
        &with_container(&deployment("web", 4), needy),
        &deployment("cache", 1),
    ]);
    expect_ready(&s, "web", json!([2, 2, null]));
    expect_ready(&s, "cache", json!([1, 1, null]));

    let writes = Requests::mentioning("namespaces/drained/deployments").writes();
    let slow = s.fleet.member_proxies[1].inject(Fault::Hold, writes);
    assert_contains(
        &fails(&mut flotilla("drain member1 --timeout 1ms")),
        "the hub goes on draining",
    );
    expect_delay(&s, "web", "AwaitingReplacement");
    let counter = Proxy::another(&s.hub, "drain");
    let reads = counter.count(Requests::mentioning("v1alpha2/resourcebindings"));
    let following = ["drain", "member1", "--timeout=5s", "--kubeconfig", &counter.kubeconfig];
    assert_contains(
        &fails(&mut harness::flotilla(&following)),
        "Deployment.apps drained/web: waiting until the copy on member2 is healthy",
    );
    assert!((1..=4).contains(&reads.count()), "{} lists and watches", reads.count());
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/status/readyReplicas"), json!([2, 2, null]));
    s.expect_status(DEPLOYMENTS, "web", json!({"readyReplicas": 4}));
    drop(slow);
    let told = succeeds(&mut flotilla("drain member1"));
    assert_contains(&told, "drained/cache stays: no other cluster would take it over");
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/status/readyReplicas"), json!([null, 4, null]));
    assert_eq!(s.copies(CONFIG_MAPS, "settings", "/data/key"), json!([null, "1", null]));

    succeeds(&mut flotilla("drain member1 --all"));
    assert_eq!(s.copies(DEPLOYMENTS, "cache", "/spec/replicas"), json!([null, 1, null]));
    let advice = succeeds(&mut flotilla("uncordon member1"));
    assert_contains(&advice, "takes workloads again");
    let manifest = advice.split("EOF\n").nth(1).unwrap().replace("NAMESPACE", s.namespace);
    s.hub.try_kubectl("create --dry-run=server -f -", &manifest.replace("NAME", "web")).unwrap();
    expect_ready(&s, "cache", json!([1, 1, null]));
    expect_ready(&s, "web", json!([null, 4, null]));

    succeeds(&mut flotilla("cordon member3"));
    succeeds(&mut flotilla("taint clusters member2 disk=slow:NoSchedule"));
    s.hub.apply(&[&policy_for("new", on(&[])), &deployment("new", 0)]);
    s.expect_health("new-deployment", &["Healthy"]);
    for (words, cause) in [
        ("taint member2 disk=fast:NoSchedule", "add --overwrite"),
        ("taint member2 other-", "has no taint other"),
        ("taint member2 disk:Never", "invalid taint"),
        ("cordon member9", "no cluster named member9"),
        ("drain ../x", "cannot name a cluster"),
    ] {
        assert_contains(&fails(&mut flotilla(words)), cause);
    }
    succeeds(&mut flotilla("taint member2 disk=fast:NoSchedule --overwrite"));
    succeeds(&mut flotilla("taint member2 disk-"));
    succeeds(&mut flotilla("uncordon member3"));
    s.expect_replicas("new", json!([0, 0, 0]));
}

#[test]
fn a_change_of_weights_can_add_before_it_removes() {
    let s = Scenario::new("adding-first");
    let careful = |clusters: &[&str], value: &str| {
        let annotations = json!({"flotilla.dev/add-before-remove": value});
        with(
            &policy_for("web", evenly_on(clusters)),
            json!({"metadata": {"annotations": annotations}}),
        )
    };
    let refusal = s.hub.try_apply(&[&careful(&[], "yes")]).unwrap_err();
    assert_contains(&refusal, r#"must be "true" or "false""#);
    s.hub.apply(&[&broken_on(&["member3"]), &careful(&["member1", "member2"], "true")]);
    s.hub.apply(&[&deployment("web", 6)]);
    expect_ready(&s, "web", json!([3, 3, null]));

    s.hub.apply(&[&careful(&[], "true")]);
    s.expect_replicas("web", json!([3, 3, 2]));
    expect_delay(&s, "web", "AwaitingReplacement");
    s.settle();
    s.expect_status(DEPLOYMENTS, "web", json!({"readyReplicas": 6}));
    s.hub.kubectl("delete overridepolicy broken");
    expect_ready(&s, "web", json!([2, 2, 2]));
}

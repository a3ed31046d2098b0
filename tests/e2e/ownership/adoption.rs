//! `conflictResolution: Overwrite` takes an object over where it runs.

use std::{fs, process::Command};

use flotilla_local::Programs;
use serde_json::{Value, json};

use crate::harness::{
    Cluster, Fault, RUNTIME, Requests, Scenario, eventually, objects::*, succeeds,
};

const CONTAINER: &str = "/spec/template/spec/containers/0";

fn adopting(example: &Value) -> Value {
    let all = policy("all", &[example], on(&["member1"]));
    with(&all, json!({"spec": {"conflictResolution": "Overwrite"}}))
}

/// What a restart would change, once the Deployment's controller has seen its latest spec.
pub fn running(member: &Cluster, name: &str) -> Value {
    let mut copy = Value::Null;
    eventually(true, || {
        copy = member.get(DEPLOYMENTS, name);
        let status = &copy["status"];
        status["observedGeneration"] == copy["metadata"]["generation"]
            && ["replicas", "updatedReplicas"]
                .iter()
                .all(|it| status[it] == copy["spec"]["replicas"])
    });
    let uids = |resource| -> Value {
        let list = member.get(resource, "");
        (list["items"].as_array().unwrap().iter().map(|item| &item["metadata"]))
            .filter(|it| it["labels"]["app"] == name && it["deletionTimestamp"].is_null())
            .map(|it| it["uid"].clone())
            .collect()
    };
    json!([copy["metadata"]["uid"], copy["spec"], uids("apps/v1/replicasets"), uids("v1/pods")])
}

#[test]
fn no_pod_restarts_and_later_removals_work_whoever_made_the_object() {
    let s = Scenario::new("handing-over");
    let member = &s.members[0];
    let makers = [
        ("applied", "apply"),
        ("created", "create"),
        ("server-side", "apply --server-side"),
        ("helm3", "create --field-manager=helm"),
        ("homemade", "create --field-manager=our-own-tool"),
        ("untracked", "create"),
    ];
    let full = |name| {
        let extras = json!({"env": [{"name": "A", "value": "1"}], "ports": [{"containerPort": 80}],
            "readinessProbe": {"httpGet": {"port": 80}}});
        let labels = json!({"metadata": {"labels": {"tier": "front"}}});
        with(&with_container(&deployment(name, 1), extras), labels)
    };
    for (name, verb) in makers {
        member.try_kubectl(&format!("{verb} -f -"), &full(name).to_string()).unwrap();
    }
    member.kubectl("rollout restart deployment applied helm3");
    member.kubectl(
        r#"patch deployment untracked --type=merge -p {"metadata":{"managedFields":[{}]}}"#,
    );
    let names = makers.map(|(name, _)| name);
    let before = names.map(|name| running(member, name));

    s.hub.apply(&[&adopting(&full("any"))]);
    s.hub.apply(&names.map(full).each_ref());
    for name in names {
        s.expect_condition(&format!("{name}-deployment"), "FullyApplied", "FullyAppliedSuccess");
    }
    assert_eq!(names.map(|name| running(member, name)), before);

    s.hub.apply(&names.map(|name| deployment(name, 1)).each_ref());
    for name in names {
        let bare = s.hub.get(DEPLOYMENTS, name).pointer(CONTAINER).cloned();
        assert_eq!(bare.as_ref().unwrap()["env"], Value::Null);
        eventually((name, bare, Value::Null), || {
            let copy = member.get(DEPLOYMENTS, name);
            (name, copy.pointer(CONTAINER).cloned(), copy["metadata"]["labels"]["tier"].clone())
        });
    }
    let restarted = member.get(DEPLOYMENTS, "applied");
    let annotations = &restarted["spec"]["template"]["metadata"]["annotations"];
    assert_eq!(keys(annotations), ["kubectl.kubernetes.io/restartedAt"]);
    assert!(restarted["metadata"]["annotations"]["deployment.kubernetes.io/revision"].is_string());
}

#[test]
fn a_helm_release_is_adopted_by_the_documented_policy() {
    let s = Scenario::new("helm-adoption");
    let (member, chart) = (&s.members[0], tempfile::tempdir().unwrap());
    let nginx = with_container(&deployment("nginx", 2), json!({"args": ["--debug"]}));
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: nginx, version: 1.0.0}")
        .unwrap();
    fs::write(chart.path().join("templates/nginx.yaml"), nginx.to_string()).unwrap();
    let mut helm = Command::new(RUNTIME.block_on(Programs::helm()).unwrap());
    helm.args(["install", "nginx", "--kubeconfig", &member.kubeconfig, "--namespace", s.namespace]);
    succeeds(helm.arg(chart.path()).env_clear().env("HOME", chart.path()));
    let before = running(member, "nginx");

    s.hub.try_kubectl("apply -f -", include_str!("../../../docs/examples/adoption.yaml")).unwrap();
    s.hub.apply(&[&nginx]);
    s.expect_condition("nginx-deployment", "FullyApplied", "FullyAppliedSuccess");
    assert_eq!(running(member, "nginx"), before);
    s.hub.apply(&[&deployment("nginx", 2)]);
    eventually(None, || {
        member.get(DEPLOYMENTS, "nginx").pointer(&format!("{CONTAINER}/args")).cloned()
    });
}

#[test]
fn the_old_manifest_gives_way_and_what_others_added_stays() {
    let s = Scenario::new("giving-way");
    let old = json!({"data": {"stale": "x"}, "metadata": {"labels": {"own": "x"}}});
    s.members[0].apply(&[&with(&config_map("a", "theirs"), old)]);
    s.members[0].kubectl(r#"patch configmap a -p {"data":{"added":"x"}}"#);
    s.hub.apply(&[&config_map("a", "ours"), &adopting(&config_map("a", ""))]);
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");
    let copy = s.members[0].get(CONFIG_MAPS, "a");
    assert_eq!(copy["data"], json!({"key": "ours", "added": "x"}));
    assert_eq!(copy["metadata"]["labels"]["own"], "x");
}

#[test]
fn a_crash_at_either_write_of_an_adoption_is_harmless() {
    let s = Scenario::alone("crashed-adoption");
    s.hub.apply(&[&adopting(&config_map("", ""))]);
    for (name, nth) in [("first", 1), ("second", 2)] {
        let full = with(&config_map(name, "x"), json!({"data": {"extra": "x"}}));
        s.members[0].apply(&[&full]);
        let writes = Requests::mentioning(&format!("crashed-adoption/configmaps/{name}")).writes();
        let held = s.fleet.member_proxies[0].inject(Fault::Hold, writes.nth(nth));
        s.hub.apply(&[&full]);
        eventually(true, || held.has_struck());
        let version = || s.members[0].get(CONFIG_MAPS, name)["metadata"]["resourceVersion"].take();
        let before = version();
        s.fleet.kill_hub();
        drop(held);
        eventually(true, || version() != before);

        s.fleet.start_hub(&[]);
        s.expect_condition(&format!("{name}-configmap"), "FullyApplied", "FullyAppliedSuccess");
        s.hub.apply(&[&config_map(name, "x")]);
        eventually(json!({"key": "x"}), || s.members[0].get(CONFIG_MAPS, name)["data"].take());
    }
}

#[test]
fn an_adoption_that_the_member_refuses_is_reported_and_changes_no_value() {
    let s = Scenario::new("refused-adoption");
    let fixed = with(&config_map("a", "theirs"), json!({"immutable": true}));
    s.members[0].apply(&[&fixed]);
    s.hub.apply(&[&config_map("a", "ours"), &adopting(&fixed)]);
    eventually(true, || {
        s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedFailed")
            .contains("immutable")
    });
    let after_first = s.members[0].get(CONFIG_MAPS, "a");
    s.hub.apply(&[&config_map("a", "second-attempt")]);
    eventually(false, || s.fleet.member_proxies[0].writes("second-attempt").is_empty());
    assert_eq!(s.members[0].get(CONFIG_MAPS, "a"), after_first);
    s.hub.kubectl("delete configmap a");
    eventually(0, || s.works().len());
    assert_eq!(s.members[0].get(CONFIG_MAPS, "a")["data"]["key"], "theirs");
}

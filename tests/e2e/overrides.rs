//! Override policies reach live copies.

use serde_json::{Value, json};

use crate::harness::{Scenario, assert_contains, eventually, objects::*};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// An OverridePolicy that sets one field of every template on these clusters.
fn setting(name: &str, clusters: &[&str], path: &str, value: &str) -> Value {
    let overriders = json!({"plaintext": [{"operator": "add", "path": path, "value": value}]});
    json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": name},
        "spec": {"overrideRules": [{"targetCluster": {"clusterNames": clusters}, "overriders": overriders}]}})
}

#[test]
fn an_override_is_created_edited_broken_and_deleted_under_a_running_workload() {
    let s = Scenario::new("overriding");
    let images = || s.copies(DEPLOYMENTS, "nginx", IMAGE);
    s.hub.try_kubectl("apply -f -", include_str!("../../docs/examples/weighted.yaml")).unwrap();
    eventually(json!(["nginx:1.27", "nginx:1.27", null]), images);
    s.hub.try_kubectl("apply -f -", include_str!("../../docs/examples/overrides.yaml")).unwrap();
    eventually(json!(["nginx:1.27", "mirror.example/nginx:1.27", null]), images);
    assert_eq!(
        s.copies(DEPLOYMENTS, "nginx", "/metadata/labels/tier"),
        json!([null, "edge", null])
    );
    let record = &s.works()[1]["metadata"]["annotations"]["policy.karmada.io/applied-overrides"];
    assert_contains(record.as_str().unwrap(), r#""policyName":"nginx""#);

    s.hub.apply(&[&setting("broken", &["member2"], "/spec/ports/0", "x")]);
    eventually(true, || {
        s.expect_condition("nginx-deployment", "FullyApplied", "FullyAppliedFailed").contains(
            "member2: OverridePolicy overriding/broken, spec.overrideRules[0], at /spec/ports/0",
        )
    });
    s.hub.kubectl("set image deployment/nginx nginx=nginx:1.28");
    eventually(json!(["nginx:1.28", "mirror.example/nginx:1.27", null]), images);
    s.hub.apply(&[&setting("broken", &["member1"], IMAGE, "mended:1")]);
    eventually(json!(["mended:1", "mirror.example/nginx:1.28", null]), images);

    s.hub.kubectl("delete overridepolicies --all");
    eventually(json!(["nginx:1.28", "nginx:1.28", null]), images);
    assert_eq!(s.copies(DEPLOYMENTS, "nginx", "/metadata/labels/tier"), json!([null, null, null]));
    s.hub.kubectl("rollout status deployment/nginx --timeout=90s");
    assert_eq!(s.deletions(), [""; 0]);
    s.hub.kubectl("delete deployment nginx");
}

#[test]
fn dependent_overrides_hold_dispatch_and_values_come_from_the_cluster() {
    let s = Scenario::new("awaited-override");
    let example = include_str!("../../docs/examples/cluster-values.yaml");
    let (overriding, rest) = example.split_once("---\n").unwrap();
    s.hub.try_kubectl("apply -f -", rest).unwrap();
    assert_contains(
        &s.expect_condition("settings-configmap", "FullyApplied", "FullyAppliedFailed"),
        "dependentOverrides exist: settings",
    );
    assert_eq!(s.works(), [Value::Null; 0]);
    s.hub.try_kubectl("apply -f -", overriding).unwrap();
    s.expect_condition("settings-configmap", "FullyApplied", "FullyAppliedSuccess");
    let files = s.copies(CONFIG_MAPS, "settings", "/data/app.yaml");
    assert_contains(files[0].as_str().unwrap(), "db.member1.example");
    assert_contains(files[1].as_str().unwrap(), "db.member2.example");
}

#[test]
fn status_and_clean_up_follow_a_copy_that_is_renamed_or_moved() {
    let s = Scenario::new("renaming");
    let (member, web) = (&s.members[0], deployment("web", 1));
    let elsewhere = member.in_namespace("renaming-2");
    let copies = || {
        [
            member.get(DEPLOYMENTS, "web"),
            member.get(DEPLOYMENTS, "www"),
            elsewhere.get(DEPLOYMENTS, "web"),
        ]
        .map(|copy| copy.is_object())
    };
    s.hub.kubectl("create namespace renaming-2");
    s.hub.apply(&[&web, &policy("web", &[&web], on(&["member1"]))]);
    eventually([true, false, false], copies);

    assert_contains(&s.hub.apply(&[&setting("o", &[], "/metadata/name", "www")]), "Warning");
    eventually([false, true, false], copies);
    s.hub.kubectl("scale deployment/web --replicas=2");
    eventually(2, || s.hub.get(DEPLOYMENTS, "web")["status"]["readyReplicas"].take());

    let moving = setting("o", &[], "/metadata/namespace", "renaming-2");
    assert_contains(&s.hub.apply(&[&moving]), "Warning");
    eventually(true, || {
        s.expect_condition("web-deployment", "FullyApplied", "FullyAppliedFailed")
            .contains("accept-copies-from")
    });
    s.hub.kubectl("annotate namespace renaming-2 flotilla.dev/accept-copies-from=renaming");
    eventually([false, false, true], copies);
    s.hub.kubectl("rollout status deployment/web --timeout=90s");

    s.hub.kubectl("delete overridepolicy o");
    eventually([true, false, false], copies);
    s.hub.apply(&[&moving]);
    eventually([false, false, true], copies);
    s.hub.kubectl("delete deployment web");
    eventually([false; 3], copies);
}

#[test]
fn a_cluster_wide_override_reaches_a_namespace_that_follows_by_itself() {
    let s = Scenario::new("painted");
    let selectors = json!([{"apiVersion": "v1", "kind": "Namespace", "name": s.namespace}]);
    s.hub.apply(&[&with(
        &setting(s.namespace, &["member2"], "/metadata/labels/colour", "red"),
        json!({"kind": "ClusterOverridePolicy", "spec": {"resourceSelectors": selectors}}),
    )]);
    let colour = |index: usize| {
        s.members[index].get_global("v1/namespaces", s.namespace)["metadata"]["labels"]["colour"]
            .take()
    };
    eventually("red", || colour(1));
    assert_eq!(colour(0), Value::Null);
    s.hub.kubectl("delete clusteroverridepolicy painted");
    eventually(Value::Null, || colour(1));
}

#[test]
fn commands_and_arguments_are_overridden_and_a_refused_rename_keeps_the_old_copy() {
    let s = Scenario::new("reworded");
    let web =
        with_container(&deployment("web", 0), json!({"command": ["serve"], "args": ["-a", "-b"]}));
    let overriders = json!({"plaintext": null,
        "commandOverrider": [{"containerName": "app", "operator": "add", "value": ["fast"]}],
        "argsOverrider": [{"containerName": "app", "operator": "remove", "value": ["-a"]}]});
    let mut rewording = setting("words", &[], "", "");
    let rule = &mut rewording["spec"]["overrideRules"][0];
    *rule = with(rule, json!({"overriders": overriders}));
    s.hub.apply(&[&web, &policy("web", &[&web], on(&["member1"])), &rewording]);
    let words = || {
        let copy = s.members[0].get(DEPLOYMENTS, "web");
        ["command", "args"].map(|it| copy["spec"]["template"]["spec"]["containers"][0][it].clone())
    };
    eventually([json!(["serve", "fast"]), json!(["-b"])], words);

    s.members[0].apply(&[&deployment("taken", 0)]);
    s.hub.apply(&[&setting("name", &[], "/metadata/name", "taken")]);
    eventually(true, || {
        s.expect_condition("web-deployment", "FullyApplied", "FullyAppliedFailed").contains("taken")
    });
    s.settle();
    assert_eq!((words()[1].clone(), s.deletions()), (json!(["-b"]), vec![]));
    s.hub.kubectl("delete overridepolicy name");
}

use serde_json::{Value, json};

use super::{IMAGE, PASSWORD, explain, secret, setting};
use crate::harness::{
    Scenario, assert_contains, eventually, fails, flotilla, objects::*, succeeds,
};

/// A kubeconfig whose user has the role `view` in the scenario's namespace, which is its default.
fn viewer(s: &Scenario) -> tempfile::NamedTempFile {
    s.hub.kubectl("create rolebinding viewer --clusterrole=view --user=viewer");
    let mut config: Value =
        serde_json::from_str(&s.hub.kubectl("config view --raw --minify --flatten -o json"))
            .unwrap();
    config["users"][0]["user"]["as"] = "viewer".into();
    config["contexts"][0]["context"]["namespace"] = s.namespace.into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

#[test]
fn a_placed_workload_is_explained_as_far_as_its_reader_may_see() {
    let s = Scenario::new("why-placed");
    let uses = json!({"envFrom": [{"secretRef": {"name": "login"}}, {"configMapRef": {"name": "absent", "optional": true}}]});
    let (web, login) = (with_container(&deployment("web", 2), uses), secret("login", "swordfish"));
    let winner = with(
        &policy_for("web", evenly_on(&["member1", "member2"])),
        json!({"spec": {"propagateDeps": true}}),
    );
    s.hub.apply(&[
        &winner,
        &policy("wide", &[&web], on(&[])),
        &setting("mirror", &web, "member2", IMAGE, "mirror/app:1"),
        &setting("local", &login, "member1", "/data/password", PASSWORD),
        &login,
    ]);
    // The first policy to be seen would keep it.
    eventually(true, || explain(&s, "secret/login").contains("no policy claims it"));
    s.hub.apply(&[&web]);
    s.expect_health("web-deployment", &["Healthy", "Healthy"]);
    s.expect_condition("login-secret", "FullyApplied", "FullyAppliedSuccess");

    let text = explain(&s, "deploy/web");
    for part in [
        "PropagationPolicy why-placed/web claims it: divided equally",
        "PropagationPolicy why-placed/wide does not: its selector is wider",
        "member1   1       1       applied, healthy   chosen",
        "rejected by ClusterAffinity",
        r#"member2: OverridePolicy why-placed/mirror: add /spec/template/spec/containers/0/image: "mirror/app:1""#,
        "Secret why-placed/login: applied on each of its clusters",
        "Create ConfigMap why-placed/absent on the hub",
    ] {
        assert_contains(&text, part);
    }
    assert!(!text.contains('\u{1b}') && !text.contains("Notes"), "{text}");
    assert_eq!(explain(&s, "Deployments.v1.apps/web"), text);

    let json = succeeds(&mut s.fleet.flotilla(&[
        "explain",
        "secret",
        "login",
        "-n",
        s.namespace,
        "-ojson",
    ]));
    assert!(!json.contains(PASSWORD) && !json.contains("swordfish"), "{json}");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["requiredBy"][0]["object"]["name"], "web");
    assert_eq!(json["clusters"][0]["overrides"][0]["changes"], json!(["add /data/password"]));

    let viewer = viewer(&s);
    let as_viewer =
        |object| flotilla(&["explain", object, "--kubeconfig", viewer.path().to_str().unwrap()]);
    eventually(true, || as_viewer("deploy/web").output().unwrap().status.success());
    let text = succeeds(&mut as_viewer("deploy/web"));
    for part in [
        "why-placed/web claims it",
        "applied, healthy",
        "You may not read Works",
        "login: you may not read it",
    ] {
        assert_contains(&text, part);
    }
    assert_contains(&fails(&mut as_viewer("secret/login")), "forbidden");
    s.hub.kubectl("delete deployment web");
}

#[test]
fn an_object_that_is_nowhere_or_refused_is_told_what_to_do() {
    let s = Scenario::new("why-not");
    let settings = config_map("settings", "a");
    let mut nowhere = policy(
        "maps",
        &[&settings],
        json!({"clusterAffinity": {"labelSelector": {"matchLabels": {"on": "mars"}}}}),
    );
    nowhere["spec"]["resourceSelectors"][0]["labelSelector"] =
        json!({"matchLabels": {"send": "yes"}});
    s.hub.apply(&[&settings, &nowhere]);
    assert_contains(
        &explain(&s, "cm/settings"),
        "why-not/maps does not: its labelSelector does not match",
    );

    s.hub.kubectl("label configmap settings send=yes");
    s.expect_condition("settings-configmap", "Scheduled", "NoClusterFit");
    assert_contains(&explain(&s, "cm/settings"), "To use member1, member2, member3, ");

    s.members[0].apply(&[&settings]);
    s.hub.apply(&[&with(
        &nowhere,
        json!({"spec": {"placement": {"clusterAffinity": {"labelSelector": null}}}}),
    )]);
    eventually(true, || explain(&s, "cm/settings").contains("Correct the error on member1."));
    s.hub.kubectl("delete configmap settings");
    assert_contains(&explain(&s, "ns/why-not"), "every cluster gets it");

    for (object, cause) in
        [("cm/none", "the hub has no ConfigMap default/none"), ("gizmo/a", r#"no kind "gizmo""#)]
    {
        assert_contains(&fails(&mut s.fleet.flotilla(&["explain", object])), cause);
    }
}

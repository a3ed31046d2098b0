use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{PASSWORD, Snapshot, outcome, plan, secret, setting};
use crate::harness::{Scenario, assert_contains, eventually, flotilla, objects::*};

#[test]
fn the_input_is_merged_and_judged_as_kubectl_apply_would_and_nothing_is_written() {
    let s = Scenario::new("planning");
    let container = json!({"resources": {"requests": {"cpu": 0.01}}, "ports": [{"containerPort": 80}], "args": [], "tty": false});
    let web = with(
        &with_container(&deployment("web", 0), container),
        json!({"spec": {"replicas": null, "minReadySeconds": 1}}),
    );
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}});
    let spread = policy("all", &[&web, &service], evenly_on(&["member1", "member2"]));
    s.hub.apply(&[&spread, &web, &service]);
    s.hub.kubectl("scale deployment/web --replicas=4");
    s.expect_replicas("web", json!([2, 2, null]));
    s.settle();
    let (snapshot, stored) = (Snapshot::take(&s), s.hub.kubectl("get deploy,pp,svc -o json"));

    let edited = with(&web, json!({"spec": {"minReadySeconds": null}}));
    for run in
        [&plan as &dyn Fn(&Scenario, &[&Value], &[&str]) -> (i32, String), &|s, objects, flags| {
            snapshot.plan(s, objects, flags)
        }]
    {
        let (status, text) = run(&s, &[&spread, &web, &service], &[]);
        assert!(status == 0 && text.ends_with("No changes.\n"), "{text}");
        let (status, text) = run(&s, &[&edited], &[]);
        let changed: Vec<&str> = text
            .lines()
            .filter(|line| line.trim_start().starts_with(['+', '-']) && !line.starts_with("     "))
            .collect();
        assert_eq!((status, changed), (1, vec!["    -  minReadySeconds: 1"]), "{text}");
        assert_contains(&text, "On member1, member2:");
        let (status, text) = run(&s, &[&with(&spread, json!({"spec": {"priorty": 1}}))], &[]);
        assert!(status == 2 && text.contains("<stdin>:1") && text.contains("priorty"), "{text}");
    }
    let (_, text) = plan(&s, &[], &["--without-cluster", "member2", "--brief"]);
    assert_contains(
        &text,
        "Deployment planning/web\n  CLUSTER   COPY     REPLICAS\n  member1   update   2 -> 4\n  member2   remove   2 -> 0\n",
    );
    assert_contains(
        &plan(&s, &[], &["--without-cluster", "mars"]).1,
        "it has member1, member2, member3",
    );
    assert_contains(
        &plan(&s, &[&with(&web, json!({"spec": {"replicas": -1}}))], &[]).1,
        "spec.replicas: Invalid value",
    );
    assert_contains(
        &plan(&s, &[&with(&spread, json!({"spec": {"placement": on(&["member9"])}}))], &[]).1,
        "warning: ",
    );
    assert_eq!(s.hub.kubectl("get deploy,pp,svc -o json"), stored);
    s.hub.kubectl("delete deployment web");
}

#[test]
fn a_namespace_and_a_kind_may_come_with_their_objects() {
    let s = Scenario::new("all-at-once");
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"size": {"type": "integer", "default": 7}}}}});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "drafts.planned.example"},
        "spec": {"group": "planned.example", "scope": "Namespaced", "names": {"kind": "Draft", "plural": "drafts"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]}});
    let draft = json!({"apiVersion": "planned.example/v1", "kind": "Draft", "metadata": {"name": "first"}, "spec": {}});
    let (space, web) = (
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "unborn"}}),
        deployment("web", 1),
    );
    let all = [
        &space,
        &definition,
        &cluster_policy("drafts", &definition),
        &policy("all", &[&draft, &web], on(&["member3"])),
        &draft,
        &web,
    ];

    let (status, text) = outcome(&mut s.fleet.flotilla(&["plan", "-n", "unborn"]), &all);
    assert_eq!(status, 1, "{text}");
    for part in [
        "+  size: 7",
        "+  progressDeadlineSeconds: 600",
        "4 objects affected. Copies on 3 clusters: 8 to create",
    ] {
        assert_contains(&text, part);
    }
    assert_eq!(s.hub.get_global("v1/namespaces", "unborn"), Value::Null);

    s.hub.apply(&[&definition]);
    s.hub.kubectl("wait crd/drafts.planned.example --for=condition=Established");
    let coloured = with(&draft, json!({"spec": {"colour": "red"}}));
    eventually(true, || plan(&s, &[&definition, &coloured], &[]).1.contains("unknown field"));
    let mut wider = definition.clone();
    let schema = &mut wider["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["spec"]["properties"]["colour"] = json!({"type": "string"});
    let (status, text) = plan(&s, &[&wider, &coloured], &[]);
    assert_eq!(status, 1, "{text}");
    assert_contains(&text, "it was not checked against the new one");
}

#[test]
fn secret_values_show_as_changed_and_never_as_themselves() {
    let s = Scenario::new("discreet");
    let (login, rotated) = (secret("login", "swordfish"), secret("login", "marlin99"));
    let local = setting("local", &login, "member1", "/data/extra", PASSWORD);
    let staged = json!({"apiVersion": "flotilla.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": "slow"},
        "spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": "Secret"}], "stages": [{"name": "all"}]}});
    s.hub.apply(&[&staged, &policy("all", &[&login], on(&["member1"])), &local, &login]);
    eventually(json!([PASSWORD, null, null]), || s.copies(SECRETS, "login", "/data/extra"));
    s.settle();
    let snapshot = Snapshot::take(&s);
    let file = snapshot.path("fleet.json");
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let mut said = std::fs::read_to_string(&file).unwrap();
    assert!(!said.contains("\"tls.key\""), "the hub's own Secrets are in the snapshot");

    let other = setting("local", &login, "member1", "/data/extra", "bWFybGluOTk=");
    let unknown = with(&rotated, json!({"stringDate": {"password": "marlin99"}}));
    let mistyped = with(&rotated, json!({"data": {"password": "marlin99!"}}));
    for (objects, expected) in
        [(&[&login, &local][..], 0), (&[&rotated], 1), (&[&other], 1), (&[&mistyped], 2)]
    {
        for (status, text) in [plan(&s, objects, &[]), snapshot.plan(&s, objects, &["-ojson"])] {
            assert!(
                status == expected && text.contains("*** (after)") == (expected == 1),
                "{text}"
            );
            said += &text;
        }
    }
    said += &plan(&s, &[&unknown], &[]).1;
    said += &snapshot.plan(&s, &[&unknown], &[]).1;
    let (status, keyless) =
        outcome(&mut flotilla(&["plan", "-n", s.namespace, "--snapshot", &file]), &[&login]);
    assert!(status == 1 && keyless.contains("counts as changed"), "{keyless}");
    for value in ["swordfish", "c3dvcmRmaXNo", "marlin99", "bWFybGluOTk", PASSWORD] {
        assert!(!said.contains(value), "{value}");
    }
}

//! `flotilla promote` lifts a member's object into the hub.

use std::process::Command;

use serde_json::{Value, json};

use super::adoption::running;
use crate::harness::{
    Fault, Requests, Scenario, assert_contains, eventually, fails, objects::*, succeeds,
};

const POLICIES: &str = "policy.karmada.io/v1alpha1/propagationpolicies";

fn promote(s: &Scenario, namespace: &str, words: &str) -> Command {
    let mut command = s.fleet.flotilla(&["promote", "--cluster", "member1", "-n", namespace]);
    command.args(words.split(' '));
    command
}

#[test]
fn a_running_workload_is_lifted_with_its_dependencies_and_not_restarted() {
    let (s, namespace) = (Scenario::new("lifting"), "lifting-2");
    let (hub, member) = (s.hub.in_namespace(namespace), s.members[0].in_namespace(namespace));
    member.kubectl("create namespace lifting-2");
    member.kubectl("create secret generic keys --from-literal=key=hunter2");
    let sources = json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "keys"}},
        {"configMapRef": {"name": "absent", "optional": true}}]);
    let web = with_container(&deployment("web", 2), json!({"envFrom": sources}));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let web = with(&web, json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "volumeName": "lifted-disk", "resources": {"requests": {"storage": "1Gi"}}}});
    // Reserved, or another test's waiting claim may take it.
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "lifted-disk"},
        "spec": {"claimRef": {"namespace": namespace, "name": "data"}, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}});
    member.apply(&[&config_map("settings", "x"), &volume, &claim, &web]);
    eventually("Bound", || {
        member.get("v1/persistentvolumeclaims", "data")["status"]["phase"].take()
    });
    let claim = || {
        let claim = member.get("v1/persistentvolumeclaims", "data");
        json!([claim["metadata"]["uid"], claim["spec"]])
    };
    let claim_before = claim();
    member.kubectl("rollout restart deployment web");
    let before = running(&member, "web");

    let preview = succeeds(&mut promote(&s, namespace, "deploy/web --dependencies --dry-run"));
    assert_eq!(
        preview.lines().collect::<Vec<_>>(),
        [
            "ConfigMap lifting-2/absent is left out: the member has none.",
            "Namespace lifting-2 would be created.",
            "ConfigMap lifting-2/settings would be created.",
            "PersistentVolumeClaim lifting-2/data would be created.",
            "Secret lifting-2/keys would be created.",
            "PropagationPolicy.policy.karmada.io lifting-2/web-deployment would be created.",
            "Deployment.apps lifting-2/web would be created.",
        ]
    );
    assert_eq!(hub.get_global("v1/namespaces", namespace), Value::Null);

    succeeds(&mut promote(&s, namespace, "deploy web --dependencies"));
    assert_eq!(member.get(DEPLOYMENTS, "web")["metadata"]["labels"]["karmada.io/managed"], "true");
    assert_eq!(running(&member, "web"), before);
    assert_eq!(hub.get(POLICIES, "web-deployment")["spec"]["propagateDeps"], true);
    for (resource, name) in [(CONFIG_MAPS, "settings"), ("v1/secrets", "keys")] {
        assert_eq!(hub.get(resource, name)["data"], member.get(resource, name)["data"]);
    }
    for (resource, name) in
        [(CONFIG_MAPS, "settings"), ("v1/secrets", "keys"), ("v1/persistentvolumeclaims", "data")]
    {
        assert_eq!(member.get(resource, name)["metadata"]["labels"]["karmada.io/managed"], "true");
    }
    assert_eq!(claim(), claim_before);
    let again = succeeds(&mut promote(&s, namespace, "Deployment.v1.apps web --dependencies"));
    assert!(!again.contains("created"), "{again}");

    // The user's own file now goes to the hub, and what it drops is the member's again.
    hub.apply(&[&deployment("web", 2)]);
    eventually(None, || {
        member.get(DEPLOYMENTS, "web").pointer("/spec/template/spec/containers/0/envFrom").cloned()
    });
    eventually(released(), || member.get(CONFIG_MAPS, "settings")["metadata"]["labels"].take());
}

#[test]
fn other_kinds_keep_what_the_member_gave_them() {
    let s = Scenario::new("other-promotions");
    let member = &s.members[0];
    member.kubectl("create service nodeport web --tcp=80");
    member.kubectl("run alone --image=app:1");
    let claims = json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
    let stateful = json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": claims}});
    member.apply(&[&with(&deployment("db", 1), stateful)]);
    eventually("Running", || member.get("v1/pods", "alone")["status"]["phase"].take());
    member.kubectl("create job once --image=app:1");
    member.kubectl("create clusterrole other-promotions:reader --verb=get --resource=pods");
    let state = || {
        let role = member
            .get_global("rbac.authorization.k8s.io/v1/clusterroles", "other-promotions:reader");
        [
            member.get("v1/services", "web"),
            member.get("batch/v1/jobs", "once"),
            member.get("v1/pods", "alone"),
            member.get("apps/v1/statefulsets", "db"),
            role,
        ]
        .map(|it| json!([it["metadata"]["uid"], it["spec"], it["rules"]]))
    };
    let before = state();
    for words in
        ["svc web", "jobs.batch once", "po alone", "sts db", "clusterrole other-promotions:reader"]
    {
        let mut command = promote(&s, s.namespace, words);
        succeeds(command.args(["--cluster-kubeconfig", &member.kubeconfig]));
    }
    assert_eq!(state(), before);
}

#[test]
fn an_interrupted_promotion_is_finished_by_running_it_again() {
    let s = Scenario::alone("resumed-promotion");
    s.members[0].apply(&[&config_map("a", "x")]);
    s.fleet.kill_hub();
    // The hub's webhooks are down with it, so the policy cannot be stored.
    assert_contains(
        &fails(&mut promote(&s, s.namespace, "cm a")),
        "cannot create PropagationPolicy",
    );
    assert_eq!(s.hub.get(CONFIG_MAPS, "a"), Value::Null);
    s.fleet.start_hub(&[]);

    let writes = Requests::mentioning("resumed-promotion/configmaps/a").writes();
    let outage = s.fleet.member_proxies[0].inject(Fault::Fail(503), writes);
    assert_contains(&fails(&mut promote(&s, s.namespace, "cm a --timeout 1s")), "has not adopted");
    s.hub.kubectl("delete configmap a");
    assert_contains(
        &fails(&mut promote(&s, s.namespace, "cm a --timeout 1s")),
        "a-configmap is on the hub already",
    );
    drop(outage);
    assert_contains(&succeeds(&mut promote(&s, s.namespace, "cm a")), "The hub now manages it");
}

#[test]
fn a_promotion_that_would_do_harm_is_refused_before_any_write() {
    let s = Scenario::new("unpromotable");
    let member = &s.members[0];
    let selecting = |name: &str, spec: Value| {
        let selectors = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": name}]);
        let policy = with(&policy(name, &[], on(&["member1"])), json!({"spec": spec}));
        with(&policy, json!({"spec": {"resourceSelectors": selectors}}))
    };
    let edit = json!({"plaintext": [{"path": "/data/key", "operator": "replace", "value": "y"}]});
    let overriding = with(
        &selecting(
            "overridden",
            json!({"placement": null, "overrideRules": [{"overriders": edit}]}),
        ),
        json!({"kind": "OverridePolicy"}),
    );
    let names = ["taken", "outranked", "overridden", "free", "held"];
    member.apply(&names.map(|name| config_map(name, "x")).each_ref());
    let needy = json!({"envFrom": [{"configMapRef": {"name": "free"}}, {"configMapRef": {"name": "taken"}}]});
    member.apply(&[&with_container(&deployment("web", 0), needy)]);
    for name in ["outranked", "overridden"] {
        let needy = json!({"envFrom": [{"configMapRef": {"name": name}}]});
        member.apply(&[&with_container(&deployment(name, 0), needy)]);
    }
    s.hub.apply(&[
        &config_map("taken", "hunter2"),
        &config_map("managed", "x"),
        &selecting("managed", json!({"priority": -1})),
        &selecting("outranked", json!({"priority": 1})),
        &overriding,
        &config_map("held", "x"),
        &selecting("held", json!({"priority": -1})),
    ]);
    s.expect_condition("held-configmap", "FullyApplied", "FullyAppliedFailed");
    s.expect_condition("managed-configmap", "FullyApplied", "FullyAppliedSuccess");
    let mut replica_set = String::new();
    eventually(false, || {
        replica_set =
            member.kubectl("get replicasets -l app=web -o jsonpath={.items[*].metadata.name}");
        replica_set.is_empty()
    });
    let contents = || s.hub.kubectl("get configmaps,deployments,propagationpolicies -o name");
    let before = contents();

    let elsewhere = format!("cm free --cluster-kubeconfig {}", s.members[1].kubeconfig);
    for (words, cause) in [
        ("cm taken", "a different ConfigMap unpromotable/taken: they differ at /data/key"),
        ("deploy web --dependencies", "a different ConfigMap unpromotable/taken"),
        ("cm managed", "already managed"),
        ("cm outranked", "PropagationPolicy unpromotable/outranked would claim"),
        ("cm overridden", "the running ConfigMap unpromotable/overridden at /data/key"),
        ("deploy outranked --dependencies", "would claim ConfigMap unpromotable/outranked"),
        ("deploy overridden --dependencies", "the running ConfigMap unpromotable/overridden"),
        ("cm held", "PropagationPolicy unpromotable/held would claim"),
        ("cm free --policy-name managed", "choose another name"),
        ("cm free --policy-name Bad_Name", "cannot create PropagationPolicy"),
        ("cm absent", "member1 has no ConfigMap unpromotable/absent"),
        ("cm a/b", "cannot be the name"),
        ("cm.apps free", "no kind \"cm.apps\""),
        ("ns kube-system", "cannot be propagated"),
        (&format!("rs {replica_set}"), "controlled by Deployment web"),
        (&elsewhere, "member1 is another cluster"),
    ] {
        let told = fails(&mut promote(&s, s.namespace, words));
        assert_contains(&told, cause);
        assert!(!told.contains("hunter2"));
    }
    assert_eq!(contents(), before);
}

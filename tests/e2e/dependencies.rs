//! What a workload refers to follows it.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{
    Fault, Requests, Scenario, assert_contains, eventually, objects::*, succeeds,
};

const CLAIMS: &str = "v1/persistentvolumeclaims";

fn following(clusters: &[&str], spec: Value) -> Value {
    let policy = policy("web", &[&deployment("", 0)], on(clusters));
    with(&policy, json!({"spec": with(&json!({"propagateDeps": true}), spec)}))
}

fn using(name: &str, config: &str) -> Value {
    with_container(&deployment(name, 0), json!({"envFrom": [{"configMapRef": {"name": config}}]}))
}

/// The numbers of the members that have an object, as `12`.
fn holders(s: &Scenario, resource: &str, name: &str) -> String {
    let members = "123".chars().zip(&s.members);
    members.filter(|(_, member)| member.get(resource, name).is_object()).map(|(n, _)| n).collect()
}

#[test]
fn dependencies_arrive_first_and_leave_last_on_each_member_apart() {
    let s = Scenario::new("first-and-last");
    let hold =
        |text| s.fleet.member_proxies[1].inject(Fault::Hold, Requests::mentioning(text).writes());
    let slow = hold("first-and-last/secrets");
    s.hub.try_kubectl("apply -f -", include_str!("../../docs/examples/dependencies.yaml")).unwrap();
    eventually(true, || {
        s.expect_condition("web-deployment", "FullyApplied", "FullyAppliedFailed")
            == "member2: waiting for its dependency Secret first-and-last/web"
    });
    assert_eq!(holders(&s, DEPLOYMENTS, "web"), "1");
    drop(slow);
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    let writes = s.fleet.member_proxies[0].writes("namespaces/first-and-last/");
    assert!(writes.len() == 4 && writes[3].contains("deployments"), "{writes:#?}");
    assert_eq!(s.hub.get(CONFIG_MAPS, "web")["metadata"]["labels"], Value::Null);

    let everywhere =
        || [CONFIG_MAPS, "v1/secrets", "v1/serviceaccounts"].map(|it| holders(&s, it, "web"));
    let slow = hold("first-and-last/deployments");
    s.hub.apply(&[&following(&["member1", "member3"], json!({}))]);
    eventually("123", || holders(&s, DEPLOYMENTS, "web"));
    assert_eq!(everywhere(), ["123"; 3]);
    s.hub.kubectl("delete deployment web");
    eventually(["2"; 3], everywhere);
    drop(slow);
    eventually([""; 3], everywhere);
    eventually(json!([]), || s.hub.get(BINDINGS, "")["items"].take());
}

#[test]
fn a_dependency_is_created_late_shared_overridden_and_claimed() {
    let s = Scenario::new("shared-needs");
    let values = || s.copies(CONFIG_MAPS, "settings", "/data/key");
    s.hub.apply(&[
        &following(&["member1"], json!({})),
        &using("a", "settings"),
        &using("b", "settings"),
    ]);
    eventually("1", || holders(&s, DEPLOYMENTS, "b"));
    s.hub.apply(&[&config_map("settings", "1")]);
    eventually(json!(["1", null, null]), values);
    s.hub.apply(&[&policy("own", &[&config_map("", "")], on(&["member3"]))]);
    eventually(json!(["1", null, "1"]), values);

    let edit =
        json!({"plaintext": [{"operator": "replace", "path": "/data/key", "value": "local"}]});
    s.hub.apply(&[&with(&policy("o", &[&config_map("", "")], Value::Null), json!({"kind": "OverridePolicy",
        "spec": {"placement": null, "overrideRules": [{"targetCluster": {"clusterNames": ["member1"]}, "overriders": edit}]}}))]);
    eventually(json!(["local", null, "1"]), values);

    s.hub.kubectl("delete deployment a");
    eventually(Some(1), || {
        s.hub.get(BINDINGS, "settings-configmap")["spec"]["requiredBy"].as_array().map(Vec::len)
    });
    assert_eq!(values(), json!(["local", null, "1"]));
    s.hub.apply(&[&deployment("b", 0)]);
    eventually(json!([null, null, "1"]), values);
}

#[test]
fn dependencies_go_through_their_users_life_cycle() {
    let s = Scenario::new("needy-life");
    let value = |name: &str| s.members[0].get(CONFIG_MAPS, name)["data"]["key"].take();
    s.members[0].apply(&[&config_map("old", "foreign")]);
    s.hub.apply(&[&config_map("old", "1"), &config_map("new", "1"), &using("web", "old")]);
    s.hub.apply(&[&following(&["member1"], json!({}))]);
    // The refusal of its dependency holds the workload only for a while.
    eventually("1", || holders(&s, DEPLOYMENTS, "web"));
    assert_eq!(value("old"), "foreign");
    s.hub.apply(&[&following(&["member1"], json!({"conflictResolution": "Overwrite"}))]);
    eventually("1", || value("old"));

    s.hub.apply(&[&following(&["member1"], json!({"suspension": {"dispatching": true}}))]);
    eventually(true, || s.works().iter().any(|work| work["spec"]["suspendDispatching"] == true));
    s.hub.apply(&[&using("web", "new")]);
    eventually("1", || value("new"));
    s.settle();
    assert_eq!(value("old"), "1", "the member still runs the manifest that needs it");
    s.hub.apply(&[&following(&["member1"], json!({"preserveResourcesOnDeletion": false}))]);
    let labels = |name: &str| s.members[0].get(CONFIG_MAPS, name)["metadata"]["labels"].take();
    eventually(released(), || labels("old"));

    s.hub.apply(&[&following(&["member1"], json!({"preserveResourcesOnDeletion": true}))]);
    eventually(true, || {
        s.works().iter().all(|work| work["spec"]["preserveResourcesOnDeletion"] == true)
    });
    s.hub.kubectl("delete pp web");
    s.hub.apply(&[&config_map("new", "2")]);
    eventually("2", || value("new"));
    s.hub.kubectl("delete deployment web");
    eventually(0, || s.works().len());
    assert_eq!(value("new"), "2");
    assert_eq!(labels("new"), released());
}

#[test]
fn a_claim_whose_status_keeps_changing_is_created_once() {
    let s = Scenario::new("bound-claim");
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": "local", "resources": {"requests": {"storage": "1Gi"}}}});
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let web =
        with(&deployment("web", 0), json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    s.members[0].apply(&[&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": s.namespace},
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": "local", "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}})]);
    s.hub.apply(&[&claim, &web, &following(&["member1"], json!({}))]);
    eventually("1", || holders(&s, DEPLOYMENTS, "web"));

    eventually("Bound", || s.hub.get(CLAIMS, "data")["status"]["phase"].take());
    for size in 2..12 {
        let patch = json!({"status": {"allocatedResources": {"storage": format!("{size}Gi")}}});
        s.members[0]
            .kubectl(&format!("patch pvc data --type=merge --subresource=status -p {patch}"));
    }
    s.settle();
    assert_eq!(s.hub.get(CLAIMS, "data")["status"]["phase"], "Bound");
    let writes = s.fleet.member_proxies[0].writes("bound-claim/persistentvolumeclaims");
    assert_eq!(writes.len(), 1, "{writes:#?}");
}

#[test]
fn neither_restarts_nor_a_failing_script_remove_a_dependency() {
    let s = Scenario::apart("scripted-needs");
    let customize = |body: &str| {
        let script = format!("function GetDependencies(object) {body} end");
        s.hub.apply(&[&json!({"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
            "metadata": {"name": s.namespace}, "spec": {"target": {"apiVersion": "apps/v1", "kind": "Deployment"},
            "customizations": {"dependencyInterpretation": {"luaScript": script}}}})]);
    };
    let sound = "return {{apiVersion = 'v1', kind = 'Service', namespace = object.metadata.namespace, name = object.metadata.name}}";
    customize(sound);
    let mut objects = vec![following(&["member1"], json!({}))];
    for name in (0..50).map(|index| format!("web-{index}")) {
        objects.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"clusterIP": "None"}}));
        objects.push(deployment(&name, 0));
    }
    s.hub.apply(&Vec::from_iter(&objects));
    let uids = |resource: &str| -> Vec<Value> {
        let list = s.members[0].get(resource, "");
        list["items"].as_array().unwrap().iter().map(|it| it["metadata"]["uid"].clone()).collect()
    };
    eventually((50, 50), || (uids("v1/services").len(), uids(DEPLOYMENTS).len()));
    let before = uids("v1/services");

    let list = Requests::mentioning(
        "GET /apis/config.karmada.io/v1alpha1/resourceinterpretercustomizations",
    );
    let delay = s.fleet.hub_proxy.inject(Fault::Delay(Duration::from_secs(5)), list);
    for _ in 0..10 {
        s.fleet.start_hub(&[]);
    }
    assert!(delay.has_struck());
    drop(delay);
    s.settle();

    customize("error('out of order')");
    assert_contains(
        &s.expect_condition("web-7-deployment", "FullyApplied", "PlanFailed"),
        "out of order",
    );
    s.hub.apply(&[&deployment("late", 0)]);
    eventually(true, || {
        s.hub
            .kubectl("get events --field-selector involvedObject.name=late")
            .contains("out of order")
    });
    s.settle();
    assert_eq!((s.deletions(), uids("v1/services")), (Vec::new(), before));

    customize(sound);
    s.expect_condition("web-7-deployment", "FullyApplied", "FullyAppliedSuccess");
    s.hub.kubectl("delete deployments --all --wait=false");
    eventually(0, || uids("v1/services").len());
    s.hub.kubectl("delete resourceinterpretercustomization scripted-needs");
}

#[test]
fn an_ingress_keeps_its_certificate_through_edits_to_its_policy() {
    let s = Scenario::new("certified");
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"},
        "spec": {"defaultBackend": backend, "tls": [{"secretName": "tls"}]}});
    let send = |clusters: &[&str], spec: Value| {
        s.hub.apply(&[&with(&policy("web", &[&ingress], on(clusters)), json!({"spec": spec}))]);
    };
    s.hub.kubectl("create secret generic tls --from-literal=tls.crt=x");
    s.hub.apply(&[&ingress]);
    send(&["member1", "member2"], json!({"propagateDeps": true}));
    eventually("12", || holders(&s, INGRESSES, "web"));
    assert_eq!(holders(&s, SECRETS, "tls"), "12");
    eventually(true, || {
        let status = succeeds(&mut s.fleet.flotilla(&["status", "-n", s.namespace]));
        status.lines().any(|line| {
            line.contains("Secret/tls") && line.ends_with("2/2 copies   member1, member2")
        })
    });

    // One edit ends `propagateDeps`, asks to preserve, and drops a cluster.
    send(&["member1"], json!({"preserveResourcesOnDeletion": true}));
    eventually(2, || s.works().len());
    assert_eq!([holders(&s, INGRESSES, "web"), holders(&s, SECRETS, "tls")], ["12"; 2]);
    assert_eq!(s.deletions(), [""; 0]);
}

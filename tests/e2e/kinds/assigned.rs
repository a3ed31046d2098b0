//! Kinds to whose copies a member adds something of its own.

use serde_json::{Value, json};

use crate::harness::{Scenario, assert_contains, eventually, objects::*};

const ACCOUNTS: &str = "v1/serviceaccounts";
const CLAIMS: &str = "v1/persistentvolumeclaims";
const PODS: &str = "v1/pods";
const VOLUMES: &str = "v1/persistentvolumes";

#[test]
fn addresses_and_volumes_are_each_members_own_and_reach_the_template() {
    let s = Scenario::new("own-addresses");
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
        "spec": {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": [{"port": 80}]}});
    let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"},
        "spec": {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}});
    let storage =
        json!({"spec": {"storageClassName": s.namespace, "accessModes": ["ReadWriteOnce"]}});
    let claim = with(
        &storage,
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"resources": {"requests": {"storage": "1Gi"}}}}),
    );
    let volume = with(
        &storage,
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": s.namespace},
        "spec": {"capacity": {"storage": "1Gi"}, "csi": {"driver": "disks.example.com", "volumeHandle": "a"}}}),
    );
    let both = on(&["member1", "member2"]);
    s.hub.apply(&[
        &volume,
        &with(&cluster_policy(s.namespace, &volume), json!({"spec": {"placement": both}})),
    ]);
    let phase = || s.hub.get_global(VOLUMES, s.namespace)["status"]["phase"].take();
    eventually("Available", phase);
    s.hub.apply(&[&service, &ingress, &claim, &policy("all", &[&service, &ingress, &claim], both)]);
    s.expect_status(CLAIMS, "data", json!({"phase": "Bound"}));
    s.expect_health("data-persistentvolumeclaim", &["Healthy"; 2]);
    eventually("Bound", phase);

    let at = |hosts: &[&str]| {
        let entries: Value = hosts.iter().map(|host| json!({"hostname": host})).collect();
        json!({"loadBalancer": {"ingress": entries}})
    };
    for (resource, kind) in [(SERVICES, "service"), (INGRESSES, "ingress")] {
        let (object, binding) = (format!("{kind}/web"), format!("web-{kind}"));
        s.expect_health(&binding, &["Unhealthy"; 2]);
        s.members[1].report(&object, &at(&["b.example"]));
        s.expect_health(&binding, &["Unhealthy", "Healthy"]);
        s.members[0].report(&object, &at(&["a.example"]));
        s.expect_status(resource, "web", at(&["a.example", "b.example"]));
    }

    let member = &s.members[0];
    let copies = || {
        [
            member.get(SERVICES, "web"),
            member.get(CLAIMS, "data"),
            member.get_global(VOLUMES, s.namespace),
        ]
    };
    let before = copies().map(|mut copy| (copy["spec"].take(), json!("edited")));
    s.hub.kubectl("annotate service/web pvc/data pv/own-addresses note=edited");
    eventually(before, || {
        copies()
            .map(|mut copy| (copy["spec"].take(), copy["metadata"]["annotations"]["note"].take()))
    });
    s.settle();
    for object in [
        "own-addresses/services/web",
        "own-addresses/persistentvolumeclaims/data",
        "persistentvolumes/own-addresses",
    ] {
        assert_eq!(s.fleet.member_proxies[0].writes(object).len(), 2, "{object}");
    }
    s.assert_no_drift();
}

#[test]
fn a_members_tokens_are_its_own_and_are_not_fought_over() {
    let s = Scenario::new("own-tokens");
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"},
        "secrets": [{"name": "pull"}]});
    let selecting = |object: &Value| {
        let name = object["metadata"]["name"].as_str().unwrap();
        with(&cluster_policy(name, object), json!({"kind": "PropagationPolicy"}))
    };
    s.hub.apply(&[&account, &selecting(&account)]);
    s.expect_condition("robot-serviceaccount", "FullyApplied", "FullyAppliedSuccess");
    let member = &s.members[0];
    let append = json!([{"op": "add", "path": "/secrets/-", "value": {"name": "robot-token-x"}}]);
    member.kubectl(&format!("patch serviceaccount/robot --type=json -p {append}"));

    let token = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
        "metadata": {"name": "token", "annotations": {"kubernetes.io/service-account.name": "robot"}}});
    s.hub.apply(&[&token, &selecting(&token)]);
    let tokens =
        || [&s.hub, member].map(|cluster| cluster.get(SECRETS, "token")["data"]["token"].take());
    eventually(true, || tokens().iter().all(Value::is_string));
    let issued = tokens();
    assert_ne!(issued[0], issued[1]);

    s.hub.kubectl("annotate serviceaccount/robot secret/token note=edited");
    for (resource, name) in [(ACCOUNTS, "robot"), (SECRETS, "token")] {
        eventually("edited", || {
            member.get(resource, name)["metadata"]["annotations"]["note"].take()
        });
    }
    s.settle();
    assert_eq!(tokens(), issued);
    assert_eq!(
        member.get(ACCOUNTS, "robot")["secrets"],
        json!([{"name": "pull"}, {"name": "robot-token-x"}])
    );
    assert_eq!(s.fleet.member_proxies[0].writes("own-tokens/serviceaccounts/robot").len(), 2);
    assert_eq!(s.fleet.member_proxies[0].writes(issued[0].as_str().unwrap()), [""; 0]);
    s.assert_no_drift();
}

#[test]
fn a_pod_keeps_what_admission_added_and_reports_status_while_an_edit_is_refused() {
    let s = Scenario::new("admitted-pod");
    let (member, proxy) = (&s.members[0], &s.fleet.member_proxies[0]);
    member.apply(&[&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "cpu"},
        "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "10m"}}]}})]);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "solo"},
        "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    let rehearse = || member.try_kubectl("create --dry-run=server -o yaml -f -", &pod.to_string());
    eventually(true, || rehearse().unwrap().contains("cpu: 10m"));
    s.hub.apply(&[&pod, &policy("all", &[&pod], on(&["member1"]))]);
    s.hub.kubectl("wait --for=condition=Ready pod/solo --timeout=90s");

    s.hub.kubectl("set image pod/solo app=app:2");
    eventually(json!(["app:2", "10m"]), || {
        let container = &member.get(PODS, "solo")["spec"]["containers"][0];
        json!([container["image"], container["resources"]["requests"]["cpu"]])
    });
    s.settle();
    assert_eq!(proxy.writes("admitted-pod/pods").len(), 2);

    // A Pod's deadline may only be shortened.
    member.kubectl(r#"patch pod/solo -p {"spec":{"activeDeadlineSeconds":1000}}"#);
    s.hub.kubectl(r#"patch pod/solo -p {"spec":{"activeDeadlineSeconds":2000}}"#);
    eventually(true, || s.hub.kubectl("get events").contains("member1: cannot apply Pod"));
    s.expect_health("solo-pod", &["Healthy"]);
    member.report("pod/solo", &json!({"phase": "Failed"}));
    s.expect_status(PODS, "solo", json!({"phase": "Failed"}));
    s.expect_health("solo-pod", &["Unhealthy"]);
    let cause = s.expect_condition("solo-pod", "FullyApplied", "FullyAppliedFailed");
    assert_contains(&cause, "activeDeadlineSeconds");
    // Only a retry that backs off leaves a pause this long.
    s.settle();
    assert_eq!(s.deletions(), [""; 0]);
    s.hub.kubectl("delete pod solo");
}

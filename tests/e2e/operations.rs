//! Running the hub: installation, identity, endpoints and the cost in writes.

mod availability;
mod events;
mod plane;
mod rebuilt;
mod restore;
mod undecodable;
mod uninstall;

use flotilla_runtime::tls::Identity;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::harness::{
    Requests, Scenario, assert_contains, eventually, fails, flotilla, objects::*, succeeds,
};

const CERTIFICATE: &str = "flotilla-serving-certificate";

#[test]
fn delivery_to_three_members_costs_ten_hub_writes() {
    let s = Scenario::new("write-count");
    let web = deployment("web", 2);
    s.settle();
    let before = s.fleet.hub_proxy.writes(s.namespace).len();
    // A kind with no controller on the members, so that only delivery is counted.
    let template = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "web"}, "template": web["spec"]["template"]});
    s.hub.apply(&[&policy("web", &[&template], on(&[])), &template]);
    s.expect_condition("web-podtemplate", "FullyApplied", "FullyAppliedSuccess");
    s.settle();
    let writes = s.fleet.hub_proxy.writes(s.namespace).split_off(before);
    let statuses = writes.iter().filter(|it| it.contains("web-podtemplate/status")).count();
    // A second if the members are slow enough for the binding's status to stop waiting.
    assert!(writes.len() - statuses == 9 && (1..=2).contains(&statuses), "{writes:#?}");
    assert_eq!(s.fleet.member_proxies[0].writes("write-count/podtemplates").len(), 1);
}

#[test]
fn a_restart_writes_nothing() {
    let s = Scenario::last("quiet-restart");
    let web = deployment("web", 3);
    s.hub.apply(&[&web, &policy("web", &[&web], divided_on(&[]))]);
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    // A lasting failure that only an Event shows.
    s.members[0].kubectl("create quota taken --hard=pods=100");
    s.hub.apply(&[
        &json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "FederatedResourceQuota",
        "metadata": {"name": "taken"}, "spec": {"overall": {"services": "1"},
            "staticAssignments": [{"clusterName": "member1", "hard": {"services": "1"}}]}}),
    ]);
    eventually(true, || s.hub.kubectl("get events").contains("member1: ResourceQuota"));
    s.settle();

    let before = s.fleet.writes("");
    let last_look = s.fleet.member_proxies[2].count(Requests::mentioning("GET /api/v1/pods"));
    s.fleet.start_hub(&[]);
    eventually(true, || last_look.has_struck());
    eventually(true, || {
        let metrics = s.fleet.fetch("/metrics").unwrap();
        metrics
            .lines()
            .filter(|line| line.starts_with("flotilla_queue_depth"))
            .all(|line| line.ends_with(" 0"))
    });
    s.settle();
    let mut new = s.fleet.writes("");
    for line in &before {
        new.remove(new.iter().position(|other| other == line).unwrap());
    }
    assert_eq!(new, [""; 0]);
}

#[test]
fn repeating_init_changes_nothing() {
    let s = Scenario::alone("init-again");
    let versions = || {
        let kinds = "crds,clusterroles,mutatingwebhookconfigurations,validatingwebhookconfigurations,secrets,serviceaccounts";
        s.hub
            .in_namespace("flotilla-system")
            .kubectl(&format!("get {kinds} -o jsonpath={{..metadata.resourceVersion}}"))
    };
    let before = versions();
    succeeds(&mut s.fleet.flotilla(&["init", "--url", &format!("https://{}", s.fleet.address)]));
    assert_eq!(versions(), before);
}

#[test]
fn the_hub_acts_as_its_own_account_and_serves_its_endpoints() {
    let s = Scenario::new("own-account");
    let rule = json!({"apiGroups": ["work.karmada.io"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["resourcebindings"]});
    let guard = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy",
    "metadata": {"name": s.namespace}, "spec": {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": s.namespace}}},
        "validations": [{"expression": "request.userInfo.username == 'system:serviceaccount:flotilla-system:flotilla-hub'"}],
    }});
    s.hub.apply(&[&guard, &json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": s.namespace}, "spec": {"policyName": s.namespace, "validationActions": ["Deny"]}})]);
    let by_hand = json!({"apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": {"name": "b"},
        "spec": {"resource": {"apiVersion": "v1", "kind": "ConfigMap", "name": "b"}}});
    eventually(true, || {
        s.hub.try_kubectl("create --dry-run=server -f -", &by_hand.to_string()).is_err()
    });
    s.hub.apply(&[&config_map("a", "x"), &policy("all", &[&config_map("a", "")], on(&[]))]);
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");

    // So its own token serves as well as an administrator's kubeconfig.
    let account = "system:serviceaccount:flotilla-system:flotilla-hub";
    s.hub
        .in_namespace("flotilla-system")
        .kubectl(&format!("auth can-i impersonate serviceaccounts/flotilla-hub --as={account}"));

    s.hub.kubectl("create rolebinding viewer --clusterrole=view --user=viewer");
    eventually(true, || s.hub.try_kubectl("get rb --as=viewer", "").is_ok());
    assert!(!s.hub.kubectl("get clusterrole view -o yaml").contains("- works"));

    assert_eq!(s.fleet.fetch("/healthz").unwrap(), "ok\n");
    assert_contains(
        &s.fleet.fetch("/metrics").unwrap(),
        "flotilla_reconciles_total{controller=\"member/member1\"}",
    );
}

#[test]
fn an_ageing_certificate_is_renewed_with_no_restart() {
    let s = Scenario::alone("renewal");
    let system = s.hub.in_namespace("flotilla-system");
    let entry = |key: &str| {
        let bytes: ByteString =
            serde_json::from_value(system.get("v1/secrets", CERTIFICATE)["data"][key].take())
                .unwrap();
        String::from_utf8(bytes.0).unwrap()
    };
    let store = |identity: &Identity| {
        let bytes = |text: &str| ByteString(text.into());
        let data = json!({"data": {"tls.crt": bytes(&identity.certificate), "tls.key": bytes(&identity.key)}});
        system.kubectl(&format!("patch secret {CERTIFICATE} -p {data}"));
    };
    let authority = Identity { certificate: entry("ca.crt"), key: entry("ca.key") };
    let (now, day) = (Timestamp::now(), SignedDuration::from_hours(24));

    // One that lacked the proxy's name would be renewed for that.
    let issue = |host, from, lifetime| {
        authority.issue(&[host, "flotilla-proxy.flotilla-system.svc"], from, lifetime).unwrap()
    };

    // Shows that the running hub presents whatever the Secret holds.
    store(&issue("wrong.example", now, 300 * day));
    eventually(None, || s.fleet.fetch("/healthz"));

    let expired = issue("127.0.0.1", now - 2 * day, day);
    store(&expired);
    eventually(true, || s.fleet.fetch("/healthz").is_some());
    assert_ne!(entry("tls.crt"), expired.certificate);
    s.hub.apply(&[&policy("admitted", &[&config_map("", "")], Value::Null)]);
}

#[test]
fn commands_aimed_at_the_wrong_place_say_so() {
    let s = Scenario::new("wrong-place");
    let not_a_hub = s.members[0].kubeconfig.as_str();
    assert_contains(
        &fails(&mut flotilla(&["init", "--url=https://127.0.0.1:1", "--kubeconfig", not_a_hub])),
        "this cluster has nodes",
    );
    let commands: [&[&str]; 4] = [
        &["status"],
        &["hub", "--listen=127.0.0.1:0"],
        &["join", "a", "--cluster-kubeconfig", not_a_hub],
        &["unjoin", "a"],
    ];
    for words in commands {
        assert_contains(
            &fails(flotilla(words).args(["--kubeconfig", not_a_hub])),
            "run `flotilla init` first",
        );
    }
    assert_contains(
        &fails(&mut flotilla(&["status", "--kubeconfig=missing.yaml"])),
        "missing.yaml",
    );
    assert_contains(
        &fails(&mut s.fleet.flotilla(&["hub", "--listen", &s.fleet.address])),
        "cannot serve on",
    );
}

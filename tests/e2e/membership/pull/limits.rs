//! What member3's agent is refused, tried with its own credentials.

use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::json;

use crate::harness::{Cluster, Scenario, assert_contains, eventually, objects::*};

const REQUESTS: &str = "certificates.k8s.io/v1/certificatesigningrequests";

pub fn an_agent_reaches_only_its_own(s: &Scenario, agent: &Cluster) {
    let listed = agent.kubectl("get works -o name");
    let work = listed.lines().next().unwrap();
    let to_push = json!({"spec": {"syncMode": "Push", "secretRef": {"namespace": "karmada-cluster", "name": "member1"}}});
    for words in [
        "get works --namespace=karmada-es-member1",
        "get works --all-namespaces",
        "get secret member1 --namespace=karmada-cluster",
        "get endpointreports --namespace=karmada-es-member1",
        "get secrets",
        "get resourcebindings --namespace=pulled",
        "get clusters",
        "get cluster member1",
        "get clustercapacity member1",
        "delete cluster member3 --dry-run=server",
        "label cluster member3 tier=gold",
        &format!("patch cluster member3 --type=merge -p {to_push}"),
        r#"patch cluster member1 --subresource=status --type=merge -p {"status":{}}"#,
        &format!("delete {work} --dry-run=server"),
        &format!("label {work} tier=gold"),
        &format!(r#"patch {work} --type=merge -p {{"spec":{{"suspendDispatching":true}}}}"#),
    ] {
        assert_contains(&agent.try_kubectl(words, "").expect_err(words), "Forbidden");
    }
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "member1"}});
    for verb in ["create", "apply --server-side"] {
        let words = format!("{verb} --validate=false --namespace=karmada-cluster -f -");
        assert_contains(&agent.try_kubectl(&words, &lease.to_string()).unwrap_err(), "Forbidden");
    }

    // The status subresource takes the request, and ignores all of it but the status.
    let sneaked = with(&to_push, json!({"metadata": {"labels": {"tier": "gold"}}}));
    agent.kubectl(&format!("patch cluster member3 --subresource=status --type=merge -p {sneaked}"));
    let cluster = s.hub.get_global(CLUSTERS, "member3");
    assert_eq!(cluster["spec"]["syncMode"], "Pull");
    assert!(cluster["metadata"]["labels"]["tier"].is_null());
}

pub fn an_agent_gets_no_other_identity(s: &Scenario, agent: &Cluster) {
    let cluster = s.hub.get_global(CLUSTERS, "member3");
    let own = cluster["metadata"]["annotations"]["flotilla.dev/agent"].as_str().unwrap();
    for (name, user, group, denial) in [
        ("neighbour", &*own.replace("member3", "member1"), "system:karmada:agents", "only its own"),
        ("promotion", own, "system:nodes", "and no more"),
    ] {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name = DistinguishedName::new();
        parameters.distinguished_name.push(DnType::OrganizationName, group);
        parameters.distinguished_name.push(DnType::CommonName, user);
        let pem = parameters.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem();
        let request = json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest",
            "metadata": {"name": name}, "spec": {"signerName": "kubernetes.io/kube-apiserver-client",
                "usages": ["client auth"], "request": ByteString(pem.unwrap().into())}});
        agent.try_kubectl("create --validate=false -f -", &request.to_string()).unwrap();

        let stored = || s.hub.get_global(REQUESTS, name);
        eventually("True", || condition(&stored(), "Denied")["status"].take());
        assert_contains(condition(&stored(), "Denied")["message"].as_str().unwrap(), denial);
        assert!(stored()["status"]["certificate"].is_null());
    }
}

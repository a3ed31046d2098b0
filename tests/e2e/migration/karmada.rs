//! What a stopped Karmada leaves on its API servers.
//!
//! `stored.json` is what Karmada 1.19 stored for a divided Deployment with an override and a
//! dependency, less its messages. The second member stands in for its aggregated API servers.

use flotilla_local::Fleet;
use serde_json::{Value, json};

use crate::harness::{Cluster, Proxy, eventually, objects::*};

pub const MEMBERS: [&str; 2] = ["member1", "member2"];
pub const WEBHOOKS: &str = "admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
pub const REGISTRIES: &str = "search.karmada.io/v1alpha1/resourceregistries";
const NOWHERE: &str = "https://127.0.0.1:1";

/// Gives the way to its Cluster API, which must outlive the test.
pub fn install(fleet: &Fleet, hub: &Cluster, members: &[Cluster; 2]) -> Proxy {
    let cluster_api = define_kinds(hub, &members[1]);
    hub.kubectl("create namespace karmada-cluster");
    for (name, member) in MEMBERS.iter().zip(members) {
        join(name, member, hub);
    }
    let mut text = include_str!("stored.json").to_owned();
    let count = |text: &str| text.parse::<Value>().unwrap().as_array().unwrap().len();
    for index in 0..count(&text) {
        let Value::Array(entry) = text.parse::<Value>().unwrap()[index].take() else { panic!() };
        let (cluster, resource) = (entry[0].as_str().unwrap(), entry[1].as_str().unwrap());
        let uid = Cluster::open(fleet.dir(), cluster).restore(resource, &entry[2]);
        text = text.replace(entry[2]["metadata"]["uid"].as_str().unwrap(), &uid);
    }
    hub.kubectl(
        r#"patch -n shop propagationpolicy web --type=merge -p {"spec":{"preemption":"Always"}}"#,
    );
    let rule = json!({"apiGroups": ["policy.karmada.io"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]});
    let webhook = json!({"name": "propagationpolicy.karmada.io", "clientConfig": {"url": NOWHERE},
        "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "validating-config"}, "webhooks": [webhook]});
    hub.restore(WEBHOOKS, &configuration);
    cluster_api
}

fn define_kinds(hub: &Cluster, stand_in: &Cluster) -> Proxy {
    for mut definition in flotilla_api::crds().into_iter().map(|it| json!(it)) {
        let spec = &mut definition["spec"];
        if spec["names"]["kind"] == "ResourceBinding" {
            let old = with(&spec["versions"][0], json!({"name": "v1alpha1", "storage": false}));
            spec["versions"].as_array_mut().unwrap().push(old);
            spec["conversion"] = json!({"strategy": "Webhook",
                "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": NOWHERE}}});
        }
        match spec["group"].as_str().unwrap() {
            "cluster.karmada.io" | "search.karmada.io" => {
                stand_in.restore(DEFINITIONS, &definition)
            }
            "policy.karmada.io" | "work.karmada.io" => hub.restore(DEFINITIONS, &definition),
            _ => continue,
        };
    }
    // The hub's API server passes its callers' names on, and no credentials.
    stand_in.kubectl(
        "create clusterrole clusters --verb=* --resource=*.cluster.karmada.io,*.search.karmada.io",
    );
    for role in ["clusters", "system:discovery"] {
        let subject = "--user=system:anonymous";
        stand_in.kubectl(&format!(
            "create clusterrolebinding to-{role} --clusterrole={role} {subject}"
        ));
    }
    let proxy = Proxy::with_token(stand_in, "aggregated", "unused");
    let server = &server_of(&proxy.kubeconfig)["server"];
    let port: u16 = server.as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap();
    hub.kubectl("create service externalname aggregated --external-name=localhost");
    for (group, plural) in
        [("cluster.karmada.io", "clusters"), ("search.karmada.io", "resourceregistries")]
    {
        let spec = json!({"group": group, "version": "v1alpha1", "insecureSkipTLSVerify": true,
            "groupPriorityMinimum": 2000, "versionPriority": 10,
            "service": {"namespace": "default", "name": "aggregated", "port": port}});
        let api = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
            "metadata": {"name": format!("v1alpha1.{group}")}, "spec": spec});
        hub.restore("apiregistration.k8s.io/v1/apiservices", &api);
        eventually(true, || hub.try_kubectl(&format!("get {plural}"), "").is_ok());
    }
    let registry = json!({"apiVersion": "search.karmada.io/v1alpha1", "kind": "ResourceRegistry", "metadata": {"name": "pods"},
        "spec": {"targetCluster": {}, "resourceSelectors": [{"apiVersion": "v1", "kind": "Pod"}]}});
    hub.restore(REGISTRIES, &registry);
    proxy
}

fn join(name: &str, member: &Cluster, hub: &Cluster) {
    member.kubectl("create serviceaccount karmada");
    member.kubectl("create clusterrolebinding karmada --clusterrole=cluster-admin --serviceaccount=default:karmada");
    let (token, server) = (member.kubectl("create token karmada"), server_of(&member.kubeconfig));
    let serving = |version, plural, kind| json!({"groupVersion": version, "resources": [{"name": plural, "kind": kind}]});
    let ready = json!({"type": "Ready", "status": "True", "reason": "ClusterReady", "message": "",
        "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let cluster = json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": name, "finalizers": ["karmada.io/cluster-controller"]},
        "spec": {"syncMode": "Push", "apiEndpoint": server["server"],
            "secretRef": {"namespace": "karmada-cluster", "name": name}},
        "status": {"conditions": [ready], "apiEnablements": [
            serving("apps/v1", "deployments", "Deployment"), serving("v1", "configmaps", "ConfigMap")]}});
    let owner = json!({"apiVersion": cluster["apiVersion"], "kind": "Cluster", "name": name,
        "uid": hub.restore(CLUSTERS, &cluster), "controller": true});
    let secret = json!({"apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": "karmada-cluster", "name": name, "ownerReferences": [owner]},
        "stringData": {"token": token.trim()}, "data": {"caBundle": server["certificate-authority-data"]}});
    hub.restore(SECRETS, &secret);
}

fn server_of(kubeconfig: &str) -> Value {
    let mut file: Value = std::fs::read_to_string(kubeconfig).unwrap().parse().unwrap();
    file["clusters"][0]["cluster"].take()
}

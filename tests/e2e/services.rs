//! Services whose endpoints are on other clusters.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    harness::{
        Cluster, Fault, Requests, Scenario, assert_contains, eventually, objects::*, succeeds,
    },
    previews::plan,
};

pub const SHARING: &str = include_str!("../../docs/examples/multi-cluster-service.yaml");
const EXPORTING: &str = include_str!("../../docs/examples/service-export.yaml");
const SHARED_SERVICES: &str = "networking.karmada.io/v1alpha1/multiclusterservices";
const SHARED_INGRESSES: &str = "networking.karmada.io/v1alpha1/multiclusteringresses";

/// Runs this many pods of nginx on each of member1 and member2.
fn run_nginx(s: &Scenario, replicas: i32) {
    s.hub.apply(&[
        &deployment("nginx", replicas),
        &policy_for("nginx", on(&["member1", "member2"])),
    ]);
}

/// A Service's ready addresses on one cluster, each as `PROVIDER ADDRESS`. Its own have no provider.
fn endpoints(cluster: &Cluster, service: &str) -> BTreeSet<String> {
    let slices = cluster.get("discovery.k8s.io/v1/endpointslices", "")["items"].take();
    let mut found = BTreeSet::new();
    for slice in slices.as_array().unwrap() {
        let metadata = &slice["metadata"];
        if metadata["labels"]["kubernetes.io/service-name"] == service {
            let from =
                metadata["annotations"]["endpointslice.karmada.io/provision-cluster"].as_str();
            let all = slice["endpoints"].as_array().into_iter().flatten();
            let ready = all.filter(|endpoint| endpoint["conditions"]["ready"] == true);
            found.extend(
                ready.map(|it| format!("{} {}", from.unwrap_or_default(), it["addresses"])),
            );
        }
    }
    found
}

/// Waits until a consumer has exactly the providers' own addresses of nginx, which are this many.
#[track_caller]
pub fn expect_endpoints(
    s: &Scenario,
    consumer: usize,
    service: &str,
    providers: &[usize],
    count: usize,
) {
    let offered = |index: &usize| {
        let own =
            endpoints(&s.members[*index], "nginx").into_iter().filter(|it| it.starts_with(' '));
        own.map(|address| format!("member{}{address}", index + 1)).collect::<Vec<_>>()
    };
    eventually(None, || {
        let expected: BTreeSet<String> = providers.iter().flat_map(offered).collect();
        let mut got = endpoints(&s.members[consumer], service);
        got.retain(|endpoint| !endpoint.starts_with(' '));
        (got != expected || got.len() != count).then_some((got, expected))
    });
}

#[track_caller]
fn expect_verdict(s: &Scenario, type_: &str, status: &str, part: &str) {
    eventually(None, || {
        let found = condition(&s.hub.get(SHARED_SERVICES, "nginx"), type_);
        (found["status"] != status || !found["message"].to_string().contains(part)).then_some(found)
    });
}

fn reports(s: &Scenario) -> usize {
    let all = s.hub.get_global("flotilla.dev/v1alpha1/endpointreports", "")["items"].take();
    all.as_array().unwrap().iter().filter(|it| it["spec"]["namespace"] == s.namespace).count()
}

#[test]
fn a_multi_cluster_service_carries_its_service_and_endpoints_to_consumers() {
    let s = Scenario::new("shared-service");
    run_nginx(&s, 1);
    let (service, shared) = SHARING.split_once("---").unwrap();
    assert!(!s.hub.try_kubectl("apply -f -", shared).unwrap().contains("Warning"));
    expect_verdict(&s, "ServiceApplied", "False", "the hub has no Service nginx");
    s.hub.try_kubectl("apply -f -", service).unwrap();
    expect_endpoints(&s, 2, "nginx", &[0, 1], 2);
    expect_endpoints(&s, 0, "nginx", &[], 0);
    expect_verdict(&s, "ServiceApplied", "True", "");
    expect_verdict(&s, "EndpointSliceDispatched", "True", "");
    let explained = succeeds(&mut s.fleet.flotilla(&["explain", "svc/nginx", "-n", s.namespace]));
    assert_contains(&explained, "MultiClusterService shared-service/nginx");
    let explained = succeeds(&mut s.fleet.flotilla(&["explain", "mcs/nginx", "-n", s.namespace]));
    assert_contains(&explained, "needs no policy");
    s.hub.kubectl("scale deployment nginx --replicas=2");
    expect_endpoints(&s, 2, "nginx", &[0, 1], 4);
    s.assert_no_drift();

    // Each provides for the other, and nothing that it got travels on.
    let both = json!([{"name": "member1"}, {"name": "member2"}]);
    let mutual = json!({"apiVersion": "networking.karmada.io/v1alpha1", "kind": "MultiClusterService",
        "metadata": {"name": "nginx"},
        "spec": {"types": ["CrossCluster"], "providerClusters": both, "consumerClusters": both}});
    let (_, preview) = plan(&s, &[&mutual], &["-o", "json"]);
    assert_eq!(
        serde_json::from_str::<Value>(&preview).unwrap()["removals"][0]["cluster"],
        "member3"
    );
    s.hub.apply(&[&mutual]);
    expect_endpoints(&s, 0, "nginx", &[1], 2);
    expect_endpoints(&s, 1, "nginx", &[0], 2);
    expect_endpoints(&s, 2, "nginx", &[], 0);
    eventually(Value::Null, || s.members[2].get(SERVICES, "nginx"));

    s.hub.kubectl("delete multiclusterservice nginx");
    expect_endpoints(&s, 0, "nginx", &[], 0);
    eventually((0, Value::Null), || {
        (reports(&s), s.hub.get(SERVICES, "nginx")["metadata"]["labels"].take())
    });
    assert_eq!(s.copies(SERVICES, "nginx", "/metadata/name"), json!(["nginx", "nginx", null]));
}

#[test]
fn an_import_gets_a_derived_service_with_the_exported_endpoints() {
    let s = Scenario::new("exported-service");
    run_nginx(&s, 1);
    s.hub.kubectl("create service clusterip derived-nginx --tcp=1");
    s.hub.try_kubectl("apply -f -", EXPORTING).unwrap();
    eventually(true, || s.hub.kubectl("get events").contains("was not made by Flotilla"));
    assert_eq!(s.hub.get(SERVICES, "derived-nginx")["spec"]["ports"][0]["port"], 1);
    s.hub.kubectl("delete service derived-nginx");
    let ports = || s.copies(SERVICES, "derived-nginx", "/spec/ports/0/port");
    eventually(json!([null, null, 80]), ports);
    expect_endpoints(&s, 2, "derived-nginx", &[0, 1], 2);
    s.hub.kubectl("scale deployment nginx --replicas=2");
    s.hub.kubectl(r#"patch serviceimport nginx --type=merge -p {"spec":{"ports":[{"port":81}]}}"#);
    expect_endpoints(&s, 2, "derived-nginx", &[0, 1], 4);
    eventually(json!([null, null, 81]), ports);

    s.hub.kubectl("delete serviceexport nginx");
    expect_endpoints(&s, 2, "derived-nginx", &[], 0);
    s.hub.kubectl("delete serviceimport nginx");
    eventually(json!([null, null, null]), ports);
    eventually((0, Value::Null), || (reports(&s), s.hub.get(SERVICES, "derived-nginx")));
}

#[test]
fn endpoints_outlast_a_restart_but_not_their_cluster() {
    let s = Scenario::apart("failed-provider");
    run_nginx(&s, 1);
    let backend = json!({"service": {"name": "nginx", "port": {"number": 80}}});
    let is_down =
        json!({"conditionType": "Ready", "operator": "NotEqual", "conditionStatus": "True"});
    s.hub.apply(&[
        &json!({"apiVersion": "networking.karmada.io/v1alpha1", "kind": "MultiClusterIngress",
            "metadata": {"name": "front"}, "spec": {"defaultBackend": backend}}),
        &json!({"apiVersion": "remedy.karmada.io/v1alpha1", "kind": "Remedy", "metadata": {"name": s.namespace},
            "spec": {"decisionMatches": [{"clusterConditionMatch": is_down}], "actions": ["TrafficControl"]}}),
    ]);
    let balancer = json!({"ingress": [{"hostname": "front.example"}]});
    s.hub.report("multiclusteringress/front", &json!({"loadBalancer": balancer}));
    s.hub.try_kubectl("apply -f -", SHARING).unwrap();
    expect_endpoints(&s, 2, "nginx", &[0, 1], 2);
    let locations = json!([{"name": "nginx", "clusters": ["member1", "member2", "member3"]}]);
    let expect_blocked = |blocked: Value| {
        let status = json!({"loadBalancer": balancer, "serviceLocations": locations, "trafficBlockClusters": blocked});
        s.expect_status(SHARED_INGRESSES, "front", status);
    };
    expect_blocked(Value::Null);
    s.settle();

    // The new hub hears nothing from a provider for a while.
    let written = s.fleet.writes(s.namespace).len();
    let silence = s.fleet.member_proxies[0]
        .inject(Fault::DropRequest, Requests::mentioning("endpointslices"));
    s.fleet.start_hub(&["--cluster-probe-period=500ms", "--cluster-failure-threshold=1s"]);
    eventually(true, || silence.has_struck());
    s.settle();
    assert_eq!(s.fleet.writes(s.namespace)[written..], [""; 0]);
    drop(silence);

    let outage = s.fleet.member_proxies[0].inject(Fault::DropRequest, Requests::all());
    expect_endpoints(&s, 2, "nginx", &[1], 1);
    expect_verdict(&s, "EndpointSliceDispatched", "True", "of member1 are withdrawn");
    expect_blocked(json!(["member1"]));
    drop(outage);
    expect_endpoints(&s, 2, "nginx", &[0, 1], 2);
    expect_blocked(Value::Null);
    s.hub.kubectl("delete remedy/failed-provider multiclusterservice/nginx");
}

//! Long names and many clusters, on a desk and on a phone. No hub runs: the test stores what one would.

use flotilla_api::names::{HUB_LEASE, HUB_NAMESPACE};
use flotilla_local::Fleet;
use serde_json::{Value, json};

use super::{Dashboard, assert_no_raw_text};
use crate::harness::{
    Cluster, RUNTIME, Scenario, Tether, browser::Browser, eventually, objects::*,
};

const NAMESPACE: &str = "payments-reconciliation-and-settlement-production-europe-west";
const STEM: &str =
    "checkout-recommendation-feature-store-materialisation-worker-for-the-european-storefronts";
const OUTAGE_BEGAN: &str = "2026-01-01T20:30:00Z";

/// Whatever is wider than its place, or lies beyond the window's edge.
const CUT_OFF: &str = "[...document.querySelectorAll('html, #scroller, dialog, :is(main, dialog) :is(a, th, td, li, .chip, .badge)')]
    .filter(it => it.checkVisibility())
    .filter(it => it.getBoundingClientRect().left < 0 || it.getBoundingClientRect().right > innerWidth
        || it.clientWidth > 0 && it.scrollWidth > it.clientWidth)
    .map(it => it.outerHTML.slice(0, 200))";

fn stored_condition(type_: &str, holds: bool, reason: &str, message: &str) -> Value {
    json!({"type": type_, "status": if holds { "True" } else { "False" }, "reason": reason,
        "message": message, "lastTransitionTime": OUTAGE_BEGAN})
}

fn cluster_name(index: usize) -> String {
    format!("production-europe-west-{index:03}")
}

fn add_cluster(hub: &Cluster, index: usize, is_ready: bool) {
    let ready = stored_condition("Ready", is_ready, "Probed", "The API server does not answer.");
    let room = |cpu, memory, pods| json!({"cpu": cpu, "memory": memory, "pods": pods});
    let status = json!({"conditions": [ready], "kubernetesVersion": "v1.34.3", "nodeSummary": {"totalNum": 9, "readyNum": 9},
        "resourceSummary": {"allocatable": room("72", "288Gi", "990"), "allocated": room("40", "90Gi", "120")}});
    hub.restore(
        CLUSTERS,
        &json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": cluster_name(index)}, "spec": {"syncMode": "Pull"}, "status": status}),
    );
}

fn add_workload(hub: &Cluster, name: &str, clusters: std::ops::Range<usize>, conditions: &[Value]) {
    hub.try_server_side_apply(
        DEPLOYMENTS,
        &with(&deployment("app", 2), json!({"metadata": {"name": name}})),
    )
    .unwrap();
    let uid = hub.get(DEPLOYMENTS, name)["metadata"]["uid"].take();
    let each =
        |make: fn(String) -> Value| clusters.clone().map(cluster_name).map(make).collect::<Value>();
    let template = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": NAMESPACE, "name": name, "uid": uid});
    hub.restore(BINDINGS, &json!({"apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding",
        "metadata": {"namespace": NAMESPACE, "name": format!("{name}-deployment")},
        "spec": {"resource": template, "replicas": 2, "clusters": each(|name| json!({"name": name, "replicas": 2}))},
        "status": {"conditions": conditions,
            "aggregatedStatus": each(|name| json!({"clusterName": name, "applied": true, "health": "Healthy"}))}}));
}

fn prepare(hub: &Cluster) {
    for definition in flotilla_api::crds() {
        hub.restore(DEFINITIONS, &json!(definition));
    }
    hub.kubectl("wait --for=condition=Established crd --all");
    for namespace in [NAMESPACE, HUB_NAMESPACE] {
        hub.kubectl(&format!("create namespace {namespace}"));
    }
    let held = json!({"holderIdentity": "hub", "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", jiff::Timestamp::now())});
    hub.restore(
        "coordination.k8s.io/v1/leases",
        &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"namespace": HUB_NAMESPACE, "name": HUB_LEASE}, "spec": held}),
    );
}

/// Checks the page at both widths, and ends at the greater.
#[track_caller]
fn expect_to_fit(browser: &Browser, picture: &str) {
    for (width, height) in [(390, 1800), (1280, 900)] {
        browser.resize(width, height);
        browser.photograph(&format!("{picture}-{width}"));
        assert_eq!(browser.evaluate(CUT_OFF), json!([]), "at {width} px");
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn long_names_and_a_hundred_clusters_fit_a_desk_and_a_phone() {
    let _turn = Scenario::place();
    let dir = tempfile::Builder::new().prefix("flotilla-dashboard-").tempdir().unwrap().keep();
    let _cleanup = Tether::fleet(&dir);
    let _fleet = RUNTIME.block_on(Fleet::start_bare(dir.clone(), 1)).unwrap();
    let hub = Cluster::open(&dir, "hub").in_namespace(NAMESPACE);
    prepare(&hub);
    let names = [format!("{STEM}-blue"), format!("{STEM}-green"), "w".repeat(240)];
    for (index, name) in names.iter().enumerate() {
        add_cluster(&hub, index, true);
        add_workload(&hub, name, 0..3, &[]);
    }

    let (dashboard, browser) = (Dashboard::start(&hub.kubeconfig, &[]), Browser::start());
    browser.live_in("Asia/Tokyo");
    browser.open(&dashboard.url);
    eventually(names.clone(), || browser.texts("#rows a"));
    expect_to_fit(&browser, "long-names");
    browser.expect_in_sight("#columns th", &cluster_name(2));
    browser.resize(390, 1800);
    browser.expect_in_sight("#rows .chip", &format!("{} ✓ 2/2", cluster_name(2)));

    for index in 3..100 {
        add_cluster(&hub, index, index != 77);
    }
    let outage = format!(
        "{}: not Ready since {OUTAGE_BEGAN}, so what it last reported may be out of date",
        cluster_name(77)
    );
    let pull = format!(
        "ImagePull on {} (2 pods): The image registry.example.com/{STEM}:1 cannot be pulled",
        cluster_name(93)
    );
    let stale = stored_condition("flotilla.dev/StatusCurrent", false, "ClusterNotReady", &outage);
    add_workload(
        &hub,
        "agent",
        0..100,
        &[stored_condition("flotilla.dev/Running", false, "ImagePull", &pull), stale.clone()],
    );
    add_workload(&hub, "billing", 76..78, &[stale]);
    browser.expect("#cluster-count", "1 not ready · 99 ready");
    browser.expect("#states", "All 5 Failing 1 Not ready 2");
    expect_to_fit(&browser, "hundred-clusters");
    browser.expect_in_sight("#attention li", "1 cluster not ready 2 workloads");
    browser.expect_in_sight("#clusters li", &format!("{} Not ready", cluster_name(77)));
    browser.expect_in_sight("#rows .chip", &format!("{} ✕", cluster_name(93)));
    browser.expect_in_sight("#rows .chip", &format!("{} ?", cluster_name(77)));
    browser.expect("#rows tr", "and 96 more, all ready");
    browser.expect("#rows .cause", "Not Ready since 2 Jan 2026, 05:30:00");

    browser.click("#fold a", "Show all 100");
    eventually(100, || browser.texts("#clusters li").len());
    browser.click("#clusters a", &cluster_name(50));
    eventually(["agent"], || browser.texts("#rows a"));
    browser.expect("#rows .chip", &cluster_name(50));

    for (picture, name) in [("long-panel", &*names[0]), ("hundred-panel", "agent")] {
        browser.open(&format!("http://{}/?open={NAMESPACE}/{name}-deployment", dashboard.address));
        browser.expect("#explanation tr", &cluster_name(2));
        assert_no_raw_text(&browser);
        expect_to_fit(&browser, picture);
    }
    assert_eq!(browser.errors(), json!([]));
}

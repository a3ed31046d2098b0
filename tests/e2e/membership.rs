//! Clusters: joining, leaving, and what the hub knows of them.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::harness::{
    Fault, RUNTIME, Requests, Scenario, assert_contains, eventually, fails, objects::*, succeeds,
};

#[test]
fn a_cluster_reports_its_version_apis_and_resources() {
    let s = Scenario::new("cluster-status");
    let cluster = s.hub.get_global(CLUSTERS, "member1");
    let (spec, status) = (&cluster["spec"], &cluster["status"]);
    assert_eq!(cluster["metadata"]["finalizers"], json!(["karmada.io/cluster-controller"]));
    assert_eq!(
        spec["id"],
        s.members[0].get_global("v1/namespaces", "kube-system")["metadata"]["uid"]
    );
    assert_eq!(spec["secretRef"], json!({"namespace": "karmada-cluster", "name": "member1"}));
    assert_eq!(spec["resourceModels"].as_array().unwrap().len(), 9);
    assert_eq!(condition(&cluster, "Ready")["reason"], "ClusterReady");
    assert_eq!(condition(&cluster, "CompleteAPIEnablements")["status"], "True");
    assert_eq!(status["nodeSummary"], json!({"readyNum": 2, "totalNum": 2}));
    assert_eq!(status["resourceSummary"]["allocatable"]["cpu"], "32");
    let apps = status["apiEnablements"]
        .as_array()
        .unwrap()
        .iter()
        .find(|api| api["groupVersion"] == "apps/v1");
    assert_eq!(apps.unwrap()["resources"][2], json!({"name": "deployments", "kind": "Deployment"}));
    assert_contains(&s.hub.kubectl("get clusters"), status["kubernetesVersion"].as_str().unwrap());
}

#[test]
fn an_outage_taints_the_cluster_and_deletes_nothing() {
    let s = Scenario::alone("cut-off");
    s.fleet.start_hub(&["--cluster-failure-threshold=1s"]);
    s.hub.apply(&[
        &config_map("a", "1"),
        &policy("all", &[&config_map("", "")], on(&["member1", "member2"])),
    ]);
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");
    let uids = s.copies(CONFIG_MAPS, "a", "/metadata/uid");
    let taint = || s.hub.get_global(CLUSTERS, "member1")["spec"]["taints"][0]["key"].clone();

    let outage = s.fleet.member_proxies[0].inject(Fault::DropRequest, Requests::all());
    eventually("cluster.karmada.io/not-ready", taint);
    assert_contains(
        &succeeds(&mut s.fleet.flotilla(&["status"])),
        "member1 is not Ready: cannot reach",
    );
    s.hub.apply(&[&config_map("a", "2"), &config_map("b", "2")]);
    eventually(true, || {
        s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedFailed")
            .starts_with("member1: cannot")
    });
    eventually(json!([null, "2", null]), || s.copies(CONFIG_MAPS, "b", "/data/key"));

    drop(outage);
    eventually(Value::Null, taint);
    for name in ["a", "b"] {
        eventually(json!(["2", "2", null]), || s.copies(CONFIG_MAPS, name, "/data/key"));
    }
    assert_eq!((s.copies(CONFIG_MAPS, "a", "/metadata/uid"), s.deletions()), (uids, vec![]));
}

#[test]
fn a_cluster_leaves_with_its_own_objects_and_joins_a_hub_that_is_still_starting() {
    let s = Scenario::alone("leaving");
    let (web, member) = (deployment("web", 3), &s.members[2]);
    s.hub.apply(&[&web, &policy("web", &[&web], divided_on(&[]))]);
    s.expect_replicas("web", json!([1, 1, 1]));
    member.apply(&[&config_map("local", "x")]);

    assert_contains(
        &fails(&mut s.fleet.flotilla(&[
            "unjoin",
            "member3",
            "--cluster-kubeconfig",
            &s.members[0].kubeconfig,
        ])),
        "another cluster",
    );
    succeeds(&mut s.fleet.flotilla(&[
        "unjoin",
        "member3",
        "--cluster-kubeconfig",
        &member.kubeconfig,
    ]));
    assert_eq!(
        (member.get(DEPLOYMENTS, "web"), member.get(CONFIG_MAPS, "local")["data"]["key"].take()),
        (Value::Null, json!("x"))
    );
    eventually(3, || {
        s.copies(DEPLOYMENTS, "web", "/spec/replicas")
            .as_array()
            .unwrap()
            .iter()
            .filter_map(Value::as_i64)
            .sum::<i64>()
    });
    assert!(
        !member
            .kubectl("get clusterroles,clusterrolebindings,serviceaccounts,secrets -A")
            .contains("karmada-member3")
    );
    assert!(!s.hub.kubectl("get clusters,namespaces,secrets -A").contains("member3"));

    s.fleet.kill_hub();
    let mut join = s.fleet.join("member3", 2).stdout(Stdio::null()).spawn().unwrap();
    eventually(true, || {
        s.hub.in_namespace("karmada-cluster").get("v1/secrets", "member3").is_object()
    });
    s.fleet.start_hub(&[]);
    assert!(join.wait().unwrap().success());
    s.hub.apply(&[&policy("web", &[&web], on(&[]))]);
    s.expect_replicas("web", json!([3, 3, 3]));
    s.hub.kubectl("label namespace leaving follows=again");
    eventually("again", || {
        member.get_global("v1/namespaces", s.namespace)["metadata"]["labels"]["follows"].clone()
    });
}

#[test]
fn a_cluster_that_is_gone_for_good_can_still_be_removed() {
    let s = Scenario::alone("gone-for-good");
    s.fleet.start_hub(&["--cluster-failure-threshold=1s"]);
    let web = deployment("web", 2);
    s.hub.apply(&[&web, &policy("web", &[&web], on(&["member3"]))]);
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    let uids = s.copies(DEPLOYMENTS, "web", "/metadata/uid");

    let outage = s.fleet.member_proxies[2].inject(Fault::DropRequest, Requests::all());
    assert_contains(
        &succeeds(&mut s.fleet.flotilla(&["unjoin", "member3"])),
        "its copies are still on it",
    );
    eventually(Value::Null, || s.hub.get(DEPLOYMENTS, "web")["status"]["readyReplicas"].clone());

    // Should it return after all, its copies are recognised.
    drop(outage);
    succeeds(&mut s.fleet.join("member3", 2));
    eventually(2, || s.hub.get(DEPLOYMENTS, "web")["status"]["readyReplicas"].clone());
    assert_eq!(s.copies(DEPLOYMENTS, "web", "/metadata/uid"), uids);
}

#[test]
fn a_member_is_reached_through_its_proxy_url() {
    let s = Scenario::alone("tunnelled");
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = s.hub.get_global(CLUSTERS, "member1")["spec"]["apiEndpoint"]
        .as_str()
        .unwrap()
        .replace("https://", "");
    let tunnels = Arc::new(AtomicUsize::new(0));
    let opened = tunnels.clone();
    RUNTIME.spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n")
                && client.read_buf(&mut request).await.is_ok_and(|read| read > 0)
            {}
            let mut upstream = TcpStream::connect(&server).await.unwrap();
            opened.fetch_add(1, Ordering::SeqCst);
            tokio::spawn(async move {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                tokio::io::copy_bidirectional(&mut client, &mut upstream).await
            });
        }
    });

    let set_proxy = |url: Value| {
        s.hub.kubectl(&format!(
            "patch cluster member1 --type=merge -p {}",
            json!({"spec": {"proxyURL": url}})
        ))
    };
    set_proxy(url.into());
    eventually(true, || tunnels.load(Ordering::SeqCst) > 0);
    s.hub.apply(&[&config_map("a", "x"), &policy("all", &[&config_map("", "")], on(&["member1"]))]);
    s.expect_condition("a-configmap", "FullyApplied", "FullyAppliedSuccess");
    set_proxy(Value::Null);
}

#[test]
fn one_name_is_one_cluster() {
    let s = Scenario::new("one-name");
    assert_contains(
        &fails(&mut s.fleet.flotilla(&["join", "self", "--cluster-kubeconfig", &s.hub.kubeconfig])),
        "the hub itself",
    );
    assert_contains(&fails(&mut s.fleet.join("alias", 0)), "already joined as member1");
    assert_contains(&fails(&mut s.fleet.join("member1", 1)), "another cluster");
    assert_contains(&fails(&mut s.fleet.join(&"n".repeat(49), 0)), "at most 48");
    assert_contains(
        &fails(&mut s.fleet.flotilla(&["unjoin", "nobody"])),
        "no cluster named nobody",
    );
    let before = s.hub.get_global(CLUSTERS, "member1")["metadata"]["generation"].take();
    succeeds(&mut s.fleet.join("member1", 0));
    assert_eq!(s.hub.get_global(CLUSTERS, "member1")["metadata"]["generation"], before);
}

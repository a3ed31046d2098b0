//! A tenant's tools against real containers, on a push member and on a pull member behind two hubs.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::json;
use tokio::{io::copy_bidirectional, task::JoinSet};

use super::{as_ann, clusters_of, command, employ_ann, names, through};
use crate::{
    harness::{
        Cluster, RUNTIME, Tether, assert_contains, containers::Rig, eventually, fails, flotilla,
        objects::*, succeeds,
    },
    proxy::Streaming,
};

#[test]
#[ignore = "needs root and containerd"]
fn a_tenant_reaches_pods_on_a_push_and_a_pull_member() {
    let rig = Rig::start();
    let hub = Cluster::open(&rig.dir, "hub");
    let fleet = hub.with_kubeconfig(rig.dir.join("fleet.kubeconfig").to_str().unwrap().to_owned());
    let (ann, _agent) = (as_ann(&through(&hub, "--fleet")), start_agent(&rig, &hub));
    employ_ann(&hub);
    assert_contains(&ann.kubectl("get pods"), "member2 is a pull member with no tunnel");
    hub.kubectl("annotate cluster member2 flotilla.dev/tunnel=true");
    eventually(6, || names(&ann, "pods").len());
    assert_contains(
        &fleet
            .try_kubectl("get --raw /apis/proxy.flotilla.dev/v1alpha1/tunnels/member2/proxy", "")
            .unwrap_err(),
        "only the agent of member2",
    );

    for (member, cluster) in rig.members.iter().zip(["member1", "member2"]) {
        let pod = names(&ann, &format!("pods -l flotilla.dev/cluster={cluster}")).remove(0);
        assert_contains(&ann.kubectl(&format!("logs {pod}")), "response:200");
        assert_contains(
            &ann.try_kubectl(&format!("exec {pod} -- true"), "").unwrap_err(),
            "pods/exec",
        );
        member.kubectl("create rolebinding ann --clusterrole=edit --user=ann");
        opens_sessions(&ann, &pod);
        ann.kubectl(&format!("delete pod {pod} --timeout=60s"));
    }
    assert_contains(&ann.kubectl("logs deploy/web"), "using pod/web-");
    let ours = succeeds(&mut command(&ann, "exec deploy/web --cluster member2 -- hostname"));
    assert_contains(&ours, "@member2");
    autoscales_by_the_pull_members_load(&hub);
    every_hub_gets_a_tunnel(&rig, &hub, &ann);

    let pod = names(&ann, "pods -l flotilla.dev/cluster=member2").remove(0);
    let mut logs = Streaming::start(ann.command(&format!("logs -f {pod}")));
    logs.line().unwrap();
    let mut watches =
        [ann.command("get pods --watch"), command(&ann, "get pods --watch")].map(Streaming::start);
    for watch in &mut watches {
        assert_contains(&watch.line().unwrap(), "CLUSTER");
    }
    let other = names(&ann, "pods -l flotilla.dev/cluster=member1").remove(0);
    hub.kubectl("annotate cluster member2 flotilla.dev/tunnel-");
    while logs.line().is_some() {}
    eventually(false, || clusters_of(&names(&ann, "pods")).contains(&"member2"));
    let unsure =
        fails(&mut command(&ann, &format!("exec {} -- true", other.trim_end_matches("@member1"))));
    assert_contains(&unsure, "choose one with --cluster");

    rig.members[1]
        .kubectl(&format!("delete pod {} --wait=false", pod.trim_end_matches("@member2")));
    hub.kubectl("annotate cluster member2 flotilla.dev/tunnel=true");
    for watch in &mut watches {
        std::iter::from_fn(|| watch.line())
            .find(|it| it.contains("member2") && it.contains("Pending"))
            .unwrap();
    }
}

/// Moves `member2` to pull mode.
fn start_agent(rig: &Rig, hub: &Cluster) -> Tether {
    hub.apply(&[&json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": "member2", "annotations": {"flotilla.dev/agent": ""}}, "spec": {"syncMode": "Pull"}})]);
    let mut invite =
        flotilla(&["token", "create", "--cluster-name=member2", "--print-register-command"]);
    let printed = succeeds(invite.args(["--kubeconfig", &hub.kubeconfig])).replace('\'', "");
    let (words, member) =
        (printed.lines().next().unwrap().split(' ').skip(1), &rig.members[1].kubeconfig);
    succeeds(flotilla(&words.collect::<Vec<_>>()).args(["--kubeconfig", member]));
    // So that nothing but the tunnel can reach it.
    rig.members[1].kubectl("delete clusterrolebinding karmada-controller-manager:karmada-member2");
    Tether::process(
        &["agent", "--kubeconfig", member, "--cluster-probe-period=1s"],
        &rig.dir.join("logs/agent.log"),
    )
}

fn opens_sessions(ann: &Cluster, pod: &str) {
    let name = format!("{}\n", pod.split_once('@').unwrap().0);
    eventually(Ok::<_, String>(name.clone()), || {
        ann.try_kubectl(&format!("exec {pod} -- hostname"), "")
    });
    assert_eq!(succeeds(&mut command(ann, &format!("exec {} -- hostname", name.trim()))), name);
    assert_contains(&succeeds(&mut command(ann, &format!("logs {pod} --tail 1"))), "response:200");
    for websockets in ["true", "false"] {
        let mut forward = ann.command(&format!("port-forward --address=127.0.0.1 {pod} :8080"));
        forward.env("KUBECTL_PORT_FORWARD_WEBSOCKETS", websockets);
        let mut forwarder = Streaming::start(forward);
        let mut socket =
            TcpStream::connect(forwarder.line().unwrap().split(' ').nth(2).unwrap()).unwrap();
        socket.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        assert!(answer.ends_with(&name), "{answer}");
    }
}

/// No replica is removed while any cluster gives no metrics.
fn autoscales_by_the_pull_members_load(hub: &Cluster) {
    let metric = json!({"type": "Resource", "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "1Gi"}}});
    hub.apply(&[&json!({"apiVersion": "autoscaling.karmada.io/v1alpha1", "kind": "FederatedHPA", "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "minReplicas": 3, "maxReplicas": 6,
            "metrics": [metric], "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}}})]);
    eventually(3, || hub.get(DEPLOYMENTS, "web")["spec"]["replicas"].take());
    hub.kubectl("delete fhpa web");
}

/// The API server keeps to the connection that it has, and the agent's new ones go to each hub in turn.
fn every_hub_gets_a_tunnel(rig: &Rig, hub: &Cluster, ann: &Cluster) {
    let api = "v1alpha1.proxy.flotilla.dev";
    let first =
        hub.get_global("apiregistration.k8s.io/v1/apiservices", api)["spec"]["service"]["port"]
            .take();
    let second =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let _standby = Tether::process(
        &["hub", "--kubeconfig", &hub.kubeconfig, "--listen", &second],
        &rig.dir.join("logs/second.log"),
    );
    eventually(true, || TcpStream::connect(&second).is_ok());
    let route = |port: serde_json::Value| {
        hub.kubectl(&format!(
            "patch apiservice {api} -p {}",
            json!({"spec": {"service": {"port": port}}})
        ))
    };
    let (port, _balancer) = balance([second, format!("127.0.0.1:{first}")]);
    route(port.into());
    let requests = || {
        hub.get_global("cluster.karmada.io/v1alpha1/clusters", "member2")["metadata"]["annotations"]
            ["flotilla.dev/tunnel-request"]
            .take()
    };
    let before = requests();
    // Each session is a new connection, so some reach the second hub.
    eventually(true, || {
        let pod = names(ann, "pods -l flotilla.dev/cluster=member2").pop();
        pod.is_some_and(|it| ann.try_kubectl(&format!("exec {it} -- true"), "").is_ok())
            && requests() != before
    });
    let pod =
        names(ann, "pods -l flotilla.dev/cluster=member2 --field-selector=status.phase=Running")
            .remove(0);
    for _ in 0..4 {
        ann.kubectl(&format!("exec {pod} -- true"));
    }
    route(first);
    eventually(true, || ann.try_kubectl(&format!("exec {pod} -- true"), "").is_ok());
}

fn balance(servers: [String; 2]) -> (u16, JoinSet<()>) {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (port, mut task) = (listener.local_addr().unwrap().port(), JoinSet::new());
    let accept = async move {
        for server in servers.into_iter().cycle() {
            let (mut client, _) = listener.accept().await.unwrap();
            tokio::spawn(async move {
                copy_bidirectional(&mut client, &mut tokio::net::TcpStream::connect(server).await?)
                    .await
            });
        }
    };
    task.spawn_on(accept, RUNTIME.handle());
    (port, task)
}

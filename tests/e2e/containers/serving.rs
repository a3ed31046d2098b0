use std::{
    io::{BufRead, BufReader, Lines, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use flotilla_runtime::connect;
use kube::config::AuthInfo;
use serde_json::json;

use crate::harness::{
    RUNTIME, assert_contains,
    containers::{IDLE, Rig, container, pod},
    eventually,
};

/// A kubectl that keeps running, and its output.
fn stream(rig: &Rig, words: &str) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut kubectl = Command::new(rig.dir.join("bin/kubectl"));
    kubectl
        .args(["--kubeconfig", &rig.member().kubeconfig])
        .arg("--cache-dir")
        .arg(rig.dir.join("run/kubectl"));
    kubectl.args(words.split(' ')).env("KUBERC", "off").env("NO_PROXY", "127.0.0.1");
    let mut child = kubectl.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines)
}

#[test]
#[ignore = "needs root and containerd"]
fn logs_are_followed_until_the_container_ends() {
    let rig = Rig::share();
    let script = "echo first; until [ -e /tmp/go ]; do sleep 0.1; done; echo second; printf last";
    rig.run(&pod(
        "talker",
        &container("app", script, json!({})),
        json!({"restartPolicy": "Never"}),
    ));
    let (mut follower, mut lines) = stream(&rig, "logs -f talker");
    assert_eq!(lines.next().unwrap().unwrap(), "first");
    // The container may end before the session does.
    let _ = rig.member().try_kubectl("exec talker -- touch /tmp/go", "");
    assert_eq!(lines.map(Result::unwrap).collect::<Vec<_>>(), ["second", "last"]);
    assert!(follower.wait().unwrap().success());
    assert_eq!(rig.member().kubectl("logs talker --tail=2 --limit-bytes=3"), "sec");

    // A status that names another pod's container opens nothing.
    let neighbour = pod("overheard", &container("app", IDLE, json!({})), json!({}));
    rig.run(&neighbour);
    let status = |name| rig.member().get("v1/pods", name)["status"].take();
    eventually("Succeeded", || status("talker")["phase"].take());
    let mut forged = status("talker")["containerStatuses"].take();
    forged[0]["containerID"] = status("overheard")["containerStatuses"][0]["containerID"].take();
    rig.member().report("pod/talker", &json!({"containerStatuses": forged}));
    eventually(true, || {
        rig.member().try_kubectl("logs talker", "").is_err_and(|it| it.contains("has been removed"))
    });
}

#[test]
#[ignore = "needs root and containerd"]
fn exec_and_port_forward_go_through_the_api_server() {
    let rig = Rig::share();
    let app = container(
        "app",
        "echo hello > /tmp/index.html; exec httpd -f -h /tmp",
        json!({"readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1}}),
    );
    rig.run(&pod("visited", &app, json!({})));
    let output =
        rig.member().try_kubectl("exec -i visited -- sh", "echo out; echo err >&2; exit 7");
    assert_eq!(output.unwrap_err(), "out\nerr\ncommand terminated with exit code 7\n");
    assert_eq!(rig.member().kubectl("exec visited -- echo a&b=$(c)"), "a&b=$(c)\n");

    let (mut forwarder, mut lines) = stream(&rig, "port-forward --address=127.0.0.1 visited :80");
    let announcement = lines.next().unwrap().unwrap();
    let mut socket = TcpStream::connect(announcement.split(' ').nth(2).unwrap()).unwrap();
    let mut answer = String::new();
    socket
        .write_all(b"GET / HTTP/1.0\r\n\r\n")
        .and_then(|()| socket.read_to_string(&mut answer))
        .unwrap();
    forwarder.kill().and_then(|()| forwarder.wait()).unwrap();
    assert!(answer.ends_with("\r\n\r\nhello\n"), "{answer}");
}

#[test]
#[ignore = "needs root and containerd"]
fn the_node_serves_only_callers_whom_the_cluster_knows_and_allows() {
    let rig = Rig::share();
    rig.run(&pod("measured", &container("app", IDLE, json!({})), json!({})));
    let node = rig.member().get_global("v1/nodes", "member1-node-1");
    let port = &node["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"];
    let config =
        |file: &str| RUNTIME.block_on(connect::config(Some(Path::new(file)), None)).unwrap();
    let get = |auth_info: &AuthInfo, path: &str| {
        let mut config = config(&rig.member().kubeconfig);
        (config.cluster_url, config.auth_info) =
            (format!("https://127.0.0.1:{port}").parse().unwrap(), auth_info.clone());
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        let answer = RUNTIME
            .block_on(async { connect::client(config).unwrap().request_text(request).await });
        answer.map_err(
            |error| if let kube::Error::Api(status) = error { Some(status.code) } else { None },
        )
    };
    let bearer = |token: &str| AuthInfo {
        token: Some(token.trim().to_owned().into()),
        ..AuthInfo::default()
    };
    let (metrics, logs, exec) = (
        "/metrics/resource",
        "/containerLogs/default/measured/app",
        "/exec/default/measured/app?command=id&output=1",
    );
    for path in [metrics, logs, exec] {
        assert_eq!(get(&AuthInfo::default(), path), Err(Some(401)));
    }
    assert_eq!(get(&bearer("made-up"), metrics), Err(Some(401)));
    // Another cluster's administrator does not get past the handshake.
    assert_eq!(get(&config(&rig.members[1].kubeconfig).auth_info, metrics), Err(None));

    rig.member().kubectl("create serviceaccount scraper");
    let scraper = bearer(&rig.member().kubectl("create token scraper"));
    assert_eq!(get(&scraper, metrics), Err(Some(403)));
    rig.member()
        .kubectl("create clusterrole scraper --verb=get --resource=nodes/metrics,nodes/proxy");
    rig.member().kubectl(
        "create clusterrolebinding scraper --clusterrole=scraper --serviceaccount=default:scraper",
    );
    eventually(true, || get(&scraper, logs).is_ok());
    assert_eq!(get(&scraper, exec), Err(Some(403)));

    let page = get(&scraper, metrics).unwrap();
    assert_contains(&page, "\nresource_scrape_error 0 ");
    for series in [
        "node_cpu_usage_seconds_total",
        "node_memory_working_set_bytes",
        r#"pod_memory_working_set_bytes{namespace="default",pod="measured"}"#,
        r#"container_cpu_usage_seconds_total{container="app",namespace="default",pod="measured"}"#,
    ] {
        let sample = page.lines().find_map(|line| line.strip_prefix(series)).expect(series);
        let numbers: Vec<f64> =
            sample.split_whitespace().map(|word| word.parse().unwrap()).collect();
        assert!(numbers.len() == 2 && numbers[0] > 0.0, "{series}{sample}");
    }
}

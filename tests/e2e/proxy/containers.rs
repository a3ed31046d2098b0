//! Logs and sessions of real containers, through the proxy that `flotilla up` turns on.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
};

use serde_json::json;

use super::{Streaming, command, through};
use crate::harness::{
    Cluster, FLOTILLA, RUNTIME, assert_contains,
    containers::{IDLE, Rig, container, pod},
    fails, run, succeeds,
};

#[test]
#[ignore = "needs root and containerd"]
fn logs_are_followed_through_the_hub() {
    let rig = Rig::share();
    let hub = Cluster::open(&rig.dir, "hub");
    let script = "echo first; until [ -e /tmp/go ]; do sleep 0.1; done; echo last";
    let app = container("app", script, json!({}));
    rig.run(&pod("relayed-logs", &app, json!({"restartPolicy": "Never"})));
    let mut followers = [
        through(&hub, "member1").command("logs -f relayed-logs"),
        command(&hub, "logs -f relayed-logs --cluster=member1"),
    ]
    .map(Streaming::start);
    assert_eq!(followers.each_mut().map(|it| it.line().unwrap()), ["first"; 2]);
    // The container may end before the session does.
    let _ = rig.member().try_kubectl("exec relayed-logs -- touch /tmp/go", "");
    for follower in &mut followers {
        assert_eq!([follower.line(), follower.line()], [Some("last".to_owned()), None]);
        assert!(follower.0.wait().unwrap().success());
    }
    for (tail, lines) in [(1, "last\n"), (-1, "first\nlast\n")] {
        let words = format!("logs pod/relayed-logs --tail {tail} --cluster=member1");
        assert_eq!(succeeds(&mut command(&hub, &words)), lines);
    }
    assert_eq!(
        fails(&mut command(&hub, "logs relayed-logs --cluster=member2")),
        "error: member2: pods \"relayed-logs\" not found\n"
    );
}

#[test]
#[ignore = "needs root and containerd"]
fn kubectl_opens_sessions_through_the_hub_by_either_protocol() {
    let rig = Rig::share();
    let member = through(&Cluster::open(&rig.dir, "hub"), "member1");
    let ready = json!({"readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1}});
    let app = container("app", "echo hello > /tmp/index.html; exec httpd -f -h /tmp", ready);
    rig.run(&pod("relayed-web", &app, json!({})));
    for (websockets, opening) in [("true", r#"verb="GET""#), ("false", r#"verb="POST""#)] {
        let kubectl = |words| {
            let mut kubectl = member.command(words);
            kubectl.env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets);
            kubectl.env("KUBECTL_PORT_FORWARD_WEBSOCKETS", websockets);
            kubectl
        };
        let script = "echo out; exit 7";
        let output = run(&mut kubectl("exec -v=6 -i relayed-web -- sh"), script).unwrap_err();
        assert!(output.starts_with("out\n") && output.ends_with("exit code 7\n"), "{output}");
        // kubectl falls back to SPDY in silence.
        let openings: Vec<_> = output.lines().filter(|line| line.contains("/exec?")).collect();
        assert!(matches!(openings[..], [line] if line.contains(opening)), "{output}");

        let mut forwarder =
            Streaming::start(kubectl("port-forward --address=127.0.0.1 relayed-web :80"));
        let mut socket =
            TcpStream::connect(forwarder.line().unwrap().split(' ').nth(2).unwrap()).unwrap();
        socket.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        assert!(answer.ends_with("\r\n\r\nhello\n"), "{answer}");
    }
}

#[test]
#[ignore = "needs root and containerd"]
fn exec_carries_input_output_a_terminal_and_the_exit_status() {
    let rig = Rig::share();
    let hub = Cluster::open(&rig.dir, "hub");
    rig.run(&pod("relayed-shell", &container("app", IDLE, json!({})), json!({})));
    let exec =
        |words: &str| command(&hub, &format!("exec relayed-shell --cluster=member1 {words}"));

    let output = exec("-- sh -c").arg("echo 'a&b=$(c)'; echo err >&2; exit 7").output().unwrap();
    assert_eq!((&*output.stdout, &*output.stderr), (&b"a&b=$(c)\n"[..], &b"err\n"[..]));
    assert_eq!(output.status.code(), Some(7));
    assert_contains(&fails(&mut exec("-- /absent")), "/absent");

    // Every byte value, and far more of them than the buffers on the way hold.
    let (bytes, mut file) =
        ((0..=255).collect::<Vec<u8>>().repeat(32 << 10), tempfile::NamedTempFile::new().unwrap());
    file.write_all(&bytes).unwrap();
    let echoed = exec("-i -- cat").stdin(file.reopen().unwrap()).output().unwrap();
    assert!(echoed.status.success() && echoed.stdout == bytes, "{} bytes", echoed.stdout.len());

    let session = r#"stty rows 31 cols 97; before=$(stty -g)
        "$FLOTILLA" exec -it relayed-shell --cluster=member1 -- sh -c 'until [ "$(stty size 2>&1)" = "31 97" ] || [ $((n+=1)) = 600 ]; do sleep 0.1; done; stty size'
        [ "$(stty -g)" = "$before" ] && echo restored"#;
    let mut terminal = Command::new("script");
    terminal.args(["--quiet", "--command", session, "/dev/null"]).stdin(Stdio::piped());
    terminal.envs([("FLOTILLA", FLOTILLA), ("KUBECONFIG", &hub.kubeconfig), ("SHELL", "/bin/sh")]);
    let mut terminal = Streaming::start(terminal);
    assert_eq!([terminal.line().unwrap(), terminal.line().unwrap()], ["31 97", "restored"]);
}

/// Needs no container, but the shared fleets' logging proxies carry no upgrade.
#[test]
#[ignore = "needs root and containerd"]
fn a_watch_opens_over_a_websocket() {
    let rig = Rig::share();
    let request =
        http::Request::get(flotilla_proxy::cluster_path("member2") + "/api/v1/nodes?watch=1")
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("origin", "http://localhost")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==")
            .body(Vec::new().into());
    let answer = RUNTIME.block_on(Cluster::open(&rig.dir, "hub").client().send(request.unwrap()));
    assert_eq!(answer.unwrap().status(), 101);
}

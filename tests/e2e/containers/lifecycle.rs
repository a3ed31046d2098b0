use std::fs;

use serde_json::json;

use crate::harness::{
    assert_contains,
    containers::{IDLE, Rig, container, pod},
    eventually,
    objects::{condition, with},
    succeeds,
};

#[test]
#[ignore = "needs root and containerd"]
fn a_failing_liveness_probe_restarts_its_container() {
    let rig = Rig::share();
    let probe = json!({"exec": {"command": ["test", "!", "-e", "/tmp/sick"]}, "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 2});
    rig.run(&pod("ailing", &container("app", IDLE, json!({"livenessProbe": probe})), json!({})));
    let first = rig.container("ailing", "/containerID");
    rig.shell("ailing", "touch /tmp/sick");
    eventually(1, || rig.container("ailing", "/restartCount"));
    rig.expect_ready("ailing", "True");
    assert_eq!(rig.container("ailing", "/lastState/terminated/containerID"), first);
    eventually(true, || {
        rig.member()
            .get("v1/events", "")
            .to_string()
            .contains("The liveness probe of app failed: exit code 1")
    });
}

#[test]
#[ignore = "needs root and containerd"]
fn readiness_waits_for_the_startup_probe_and_follows_its_own() {
    let rig = Rig::share();
    let probes = json!({
        "startupProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1, "failureThreshold": 999},
        "readinessProbe": {"httpGet": {"port": 80, "path": "/ready"}, "periodSeconds": 1, "failureThreshold": 1},
    });
    let script =
        "touch /tmp/ready; until [ -e /tmp/go ]; do sleep 0.2; done; exec httpd -f -h /tmp";
    rig.create(&pod("probed", &container("app", script, probes), json!({})));
    eventually("Running", || rig.field("probed", "/status/phase"));
    assert_eq!(["/started", "/ready"].map(|field| rig.container("probed", field)), [false, false]);
    rig.shell("probed", "touch /tmp/go");
    rig.expect_ready("probed", "True");
    rig.shell("probed", "rm /tmp/ready");
    rig.expect_ready("probed", "False");
    assert_eq!(
        [rig.container("probed", "/started"), rig.container("probed", "/restartCount")],
        [json!(true), json!(0)]
    );
}

#[test]
#[ignore = "needs root and containerd"]
fn a_crashing_container_backs_off_and_keeps_its_last_words() {
    let rig = Rig::share();
    let app = container(
        "app",
        "echo out of cheese; exit 3",
        json!({"terminationMessagePolicy": "FallbackToLogsOnError"}),
    );
    rig.create(&pod("crashing", &app, json!({})));
    eventually("CrashLoopBackOff", || rig.container("crashing", "/state/waiting/reason"));
    eventually(json!([3, "out of cheese\n"]), || {
        let last = rig.container("crashing", "/lastState/terminated");
        json!([last["exitCode"], last["message"]])
    });
    assert_eq!(rig.member().kubectl("logs crashing --previous"), "out of cheese\n");
    eventually(true, || rig.container("crashing", "/restartCount").as_u64() >= Some(2));
    rig.member().kubectl("delete pod crashing --timeout=90s");
}

#[test]
#[ignore = "needs root and containerd"]
fn init_containers_hooks_and_sidecars_start_and_stop_in_order() {
    let rig = Rig::share();
    let diary = rig.scratch.path().join("diary");
    let mount = json!({"volumeMounts": [{"name": "diary", "mountPath": "/diary"}]});
    let note = |words: &str| format!("echo {words} >> /diary");
    let lasting = |name: &str| {
        format!(
            "trap '{}; exit' TERM; {}; touch /up; sleep 9999 & wait",
            note(&format!("{name} stops")),
            note(name)
        )
    };
    let once_up = |script: String| json!({"exec": {"command": ["sh", "-c", format!("until [ -e /up ]; do sleep 0.1; done; {script}")]}});
    let startup = with(&once_up("true".into()), json!({"timeoutSeconds": 60}));
    let sidecar = container(
        "side",
        &lasting("sidecar"),
        with(&mount, json!({"restartPolicy": "Always", "startupProbe": startup})),
    );
    let hooks = json!({"lifecycle": {"postStart": once_up(note("postStart")), "preStop": once_up(note("preStop"))}});
    rig.run(&pod(
        "ordered",
        &container("app", &lasting("app"), with(&mount, hooks)),
        json!({
            "initContainers": [sidecar, container("init", &note("init"), mount)],
            "volumes": [{"name": "diary", "hostPath": {"path": diary, "type": "FileOrCreate"}}],
        }),
    ));
    rig.member().kubectl("delete pod ordered --timeout=90s");
    assert_eq!(
        fs::read_to_string(diary).unwrap().replace('\n', ", "),
        "sidecar, init, app, postStart, preStop, app stops, sidecar stops, "
    );
}

#[test]
#[ignore = "needs root and containerd"]
fn a_pod_that_completes_stops_its_sidecar_and_keeps_its_log() {
    let rig = Rig::share();
    let app = container("app", "echo done; printf 42 > /dev/termination-log", json!({}));
    let sidecar = container("side", IDLE, json!({"restartPolicy": "Always"}));
    rig.create(&pod("batch", &app, json!({"restartPolicy": "Never", "initContainers": [sidecar], "terminationGracePeriodSeconds": 2})));
    eventually("Succeeded", || rig.field("batch", "/status/phase"));
    assert_eq!(rig.container("batch", "/state/terminated/message"), "42");
    assert_eq!(rig.member().kubectl("logs batch -c app"), "done\n");
}

#[test]
#[ignore = "needs root and containerd"]
fn a_pod_past_its_deadline_is_killed_if_it_ignores_the_signal() {
    let rig = Rig::share();
    rig.run(&pod(
        "stubborn",
        &container("app", "sleep 9999", json!({})),
        json!({"terminationGracePeriodSeconds": 1}),
    ));
    rig.member().kubectl(r#"patch pod stubborn -p {"spec":{"activeDeadlineSeconds":1}}"#);
    assert_eq!(rig.expect_failure("stubborn")[0], "DeadlineExceeded");
    assert_eq!(rig.container("stubborn", "/state/terminated/exitCode"), 137);
}

#[test]
#[ignore = "needs root and containerd"]
fn a_dead_sandbox_is_replaced() {
    let rig = Rig::share();
    let spec = json!({"shareProcessNamespace": true});
    rig.run(&pod("uprooted", &container("app", IDLE, json!({})), spec));
    let uid = rig.field("uprooted", "/metadata/uid");
    let cgroup = rig.cgroup(
        "memory",
        "member1-node-1",
        &format!("/kubepods/besteffort/pod{}", uid.as_str().unwrap()),
    );
    succeeds(
        std::process::Command::new("sh")
            .args(["-c", r#"kill -9 $(cat "$1"/*/cgroup.procs) || true"#, "sh"])
            .arg(cgroup),
    );
    eventually(true, || rig.container("uprooted", "/restartCount") != 0);
    rig.expect_ready("uprooted", "True");
    let address = rig.field("uprooted", "/status/podIP");
    assert_contains(&rig.shell("uprooted", "ip address show eth0"), address.as_str().unwrap());
}

#[test]
#[ignore = "needs root and containerd"]
fn the_host_s_network_and_ports_are_shared_out() {
    let rig = Rig::share();
    let server = |port: u16, ports| {
        let probe = json!({"tcpSocket": {"port": port}, "periodSeconds": 1});
        container(
            "app",
            &format!("echo {port} > /tmp/index.html; exec httpd -f -p {port} -h /tmp"),
            json!({"ports": [ports], "readinessProbe": probe}),
        )
    };
    rig.run(&pod(
        "on-host",
        &server(8001, json!({"containerPort": 8001})),
        json!({"hostNetwork": true}),
    ));
    assert_eq!(
        ["/status/podIP", "/status/hostIP"].map(|field| rig.field("on-host", field)),
        ["127.0.0.1"; 2]
    );
    rig.run(&pod("mapped", &server(80, json!({"containerPort": 80, "hostPort": 8002})), json!({})));
    for (address, answer) in [("127.0.0.1:8001", "8001\n"), ("10.222.0.1:8002", "80\n")] {
        assert_eq!(
            succeeds(
                &mut rig.beside_containerd(&["busybox", "wget", "-Y", "off", "-qO-", address])
            ),
            answer
        );
    }
    rig.create(&pod(
        "clashing",
        &server(80, json!({"containerPort": 80, "hostPort": 8001})),
        json!({}),
    ));
    assert_eq!(rig.expect_failure("clashing")[0], "NodePorts");
}

#[test]
#[ignore = "needs root and containerd"]
fn edits_that_the_node_cannot_carry_out_are_reported_and_harm_nothing() {
    let rig = Rig::share();
    rig.run(&pod(
        "edited",
        &container("app", IDLE, json!({"resources": {"requests": {"cpu": "10m"}}})),
        json!({}),
    ));
    let patch = |subresource: &str, spec| {
        let words = format!("patch pod edited --subresource={subresource} --patch-file=/dev/stdin");
        rig.member().try_kubectl(&words, &json!({"spec": spec}).to_string()).unwrap();
    };
    patch(
        "resize",
        json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "20m"}}}]}),
    );
    eventually("Infeasible", || {
        condition(&rig.member().get("v1/pods", "edited"), "PodResizePending")["reason"].take()
    });
    rig.member().kubectl("debug edited --image=localhost/busybox:1 --profile=general");
    eventually("UnsupportedFeature", || {
        rig.field("edited", "/status/ephemeralContainerStatuses/0/state/waiting/reason")
    });
    assert_eq!(rig.container("edited", "/resources/requests/cpu"), "10m");
    assert_eq!(rig.container("edited", "/restartCount"), 0);
}

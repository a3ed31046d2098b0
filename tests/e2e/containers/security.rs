use serde_json::json;

use crate::harness::{
    assert_contains,
    containers::{IDLE, IMPORTED_IMAGE, Rig, container, pod},
    eventually,
};

#[test]
#[ignore = "needs root and containerd"]
fn a_security_context_reaches_the_kernel() {
    let rig = Rig::share();
    let own = json!({
        "runAsUser": 1000, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]},
    });
    let app = container(
        "app",
        IDLE,
        json!({"securityContext": own, "volumeMounts": [{"name": "work", "mountPath": "/work"}]}),
    );
    rig.run(&pod(
        "confined",
        &app,
        json!({
            "volumes": [{"name": "work", "emptyDir": {}}],
            "securityContext": {
                "runAsUser": 1, "runAsGroup": 2000, "fsGroup": 3000, "supplementalGroups": [4000],
                "seccompProfile": {"type": "RuntimeDefault"},
                "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "77"}],
            },
        }),
    ));
    let seen = rig.shell(
        "confined",
        "id; cat /proc/1/status /proc/sys/net/ipv4/ip_unprivileged_port_start
        touch /tmp/a /work/a 2>&1; stat -c 'file %g' /work/a
        stat -Lc 'token %a %u %g' /var/run/secrets/kubernetes.io/serviceaccount/token
        grep -o ' /proc/sys proc ro' /proc/mounts; echo keys $(wc -c < /proc/keys)",
    );
    for part in [
        "uid=1000 gid=2000",
        "3000,4000",
        "CapBnd:\t0000000000000400",
        "NoNewPrivs:\t1",
        "Seccomp:\t2",
        "\n77\n",
        "/tmp/a: Read-only file system",
        "file 3000",
        "token 640 1000 3000",
        "/proc/sys proc ro",
        "keys 0",
    ] {
        assert_contains(&seen, part);
    }
}

#[test]
#[ignore = "needs root and containerd"]
fn run_as_non_root_goes_by_the_image_s_user() {
    let rig = Rig::share();
    let spec = json!({"restartPolicy": "Never", "securityContext": {"runAsNonRoot": true}});
    rig.create(&pod("rooted", &container("app", "id -u", json!({})), spec.clone()));
    rig.create(&pod(
        "unrooted",
        &container("app", "id -u", json!({"image": IMPORTED_IMAGE})),
        spec,
    ));
    eventually("CreateContainerConfigError", || rig.container("rooted", "/state/waiting/reason"));
    eventually("Succeeded", || rig.field("unrooted", "/status/phase"));
    assert_eq!(rig.member().kubectl("logs unrooted"), "1234\n");
}

#[test]
#[ignore = "needs root and containerd"]
fn a_pod_that_the_node_cannot_honour_fails_with_the_cause() {
    let rig = Rig::share();
    for (name, spec, reason, cause) in [
        (
            "selinux",
            json!({"securityContext": {"seLinuxOptions": {"level": "s0"}}}),
            "UnsupportedFeature",
            "seLinuxOptions",
        ),
        (
            "nfs",
            json!({"volumes": [{"name": "a", "nfs": {"server": "localhost", "path": "/"}}]}),
            "UnsupportedFeature",
            "nfs (volume a)",
        ),
        (
            "sysctl",
            json!({"securityContext": {"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}}),
            "SysctlForbidden",
            "kernel.msgmax",
        ),
        ("misplaced", json!({"nodeSelector": {"a": "b"}}), "NodeAffinity", "node selector"),
    ] {
        rig.create(&pod(name, &container("app", IDLE, json!({})), spec));
        let [given, message] = rig.expect_failure(name);
        assert_eq!(given, reason);
        assert_contains(message.as_str().unwrap(), cause);
    }
}

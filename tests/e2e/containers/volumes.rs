use std::fs;

use serde_json::json;

use crate::harness::{
    assert_contains,
    containers::{IDLE, Rig, container, pod},
    eventually,
    objects::{config_map, with},
};

#[test]
#[ignore = "needs root and containerd"]
fn settings_reach_a_container_as_variables_and_as_files_that_follow_updates() {
    let rig = Rig::share();
    let secret = |value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": value}});
    let labels =
        json!({"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]});
    let volumes = json!([
        {"name": "map", "configMap": {"name": "settings"}},
        {"name": "secret", "secret": {"secretName": "login", "items": [{"key": "password", "path": "deep/word", "mode": 0o400}]}},
        {"name": "self", "downwardAPI": labels},
        {"name": "ram", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
    ]);
    let mut mounts = ["map", "secret", "self", "ram"]
        .map(|name| json!({"name": name, "mountPath": format!("/{name}")}))
        .to_vec();
    mounts.push(json!({"name": "map", "mountPath": "/map/nested/pinned", "subPath": "key"}));
    let app = container(
        "app",
        IDLE,
        json!({
            "volumeMounts": mounts,
            "envFrom": [{"configMapRef": {"name": "settings"}, "prefix": "MAP_"}],
            "env": [
                {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}},
                {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            ],
        }),
    );
    let aliases = json!([{"ip": "127.0.0.9", "hostnames": ["friend"]}]);
    rig.create(&with(
        &pod("configured", &app, json!({"volumes": volumes, "hostAliases": aliases})),
        json!({"metadata": {"labels": {"v": "1"}}}),
    ));
    let waiting = || rig.container("configured", "/state/waiting/message");
    eventually("cannot set up the volume map: the ConfigMap settings does not exist", waiting);
    rig.member().apply(&[&config_map("settings", "one"), &secret("open")]);
    rig.expect_ready("configured", "True");

    let files = || {
        rig.shell(
            "configured",
            "echo $(cat /map/key) $(cat /secret/deep/word) $(cat /self/labels) $(cat /map/nested/pinned)",
        )
    };
    assert_eq!(files(), "one open v=\"1\" one\n");
    let address = rig.field("configured", "/status/podIP").as_str().unwrap().to_owned();
    let seen = rig.shell("configured", "echo $MAP_key $WORD $IP $KUBERNETES_SERVICE_PORT; cat /proc/mounts /etc/hosts; stat -Lc 'mode %a' /secret/deep/word");
    for part in [
        &format!("one open {address} 443"),
        &format!("{address}\tconfigured"),
        "127.0.0.9\tfriend",
        "/secret tmpfs ro",
        "size=1024k",
        "mode 400",
    ] {
        assert_contains(&seen, part);
    }

    rig.member().apply(&[&config_map("settings", "two"), &secret("sesame")]);
    rig.member().kubectl("label pod configured v=2 --overwrite");
    eventually("two sesame v=\"2\" one\n", files);

    let token = rig.shell("configured", "cat /var/run/secrets/kubernetes.io/serviceaccount/token");
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
    let user = rig
        .member()
        .try_kubectl("create -f - -o jsonpath={.status.user}", &review.to_string())
        .unwrap();
    assert_contains(&user, r#"pod-name":["configured"]"#);
}

#[test]
#[ignore = "needs root and containerd"]
fn deleting_a_pod_removes_its_files_and_none_of_the_host_s() {
    let rig = Rig::share();
    let data = rig.scratch.path().join("data");
    let mounts = json!([{"name": "host", "mountPath": "/host", "subPathExpr": "by/$(WHO)"}, {"name": "own", "mountPath": "/own"}]);
    let app = container(
        "app",
        IDLE,
        json!({"volumeMounts": mounts, "env": [{"name": "WHO", "value": "me"}]}),
    );
    let init = container("init", "echo kept > /own/note", json!({"volumeMounts": [mounts[1]]}));
    let volumes = json!([{"name": "host", "hostPath": {"path": data, "type": "DirectoryOrCreate"}}, {"name": "own", "emptyDir": {}}]);
    rig.run(&pod("tenant", &app, json!({"initContainers": [init], "volumes": volumes})));
    rig.shell("tenant", "cp /own/note /host/");

    let (node, uid) =
        (rig.dir.join("containers/member1-node-1"), rig.field("tenant", "/metadata/uid"));
    let uid = uid.as_str().unwrap();
    let traces = [
        node.join("pods").join(uid),
        node.join(format!("logs/default_tenant_{uid}")),
        rig.cgroup("pids", "member1-node-1", &format!("/kubepods/besteffort/pod{uid}")),
    ];
    let exist = || traces.each_ref().map(|path| path.exists());
    assert_eq!(exist(), [true; 3]);
    rig.member().kubectl("delete pod tenant --force");
    eventually([false; 3], exist);
    assert_eq!(fs::read_to_string(data.join("by/me/note")).unwrap(), "kept\n");
}

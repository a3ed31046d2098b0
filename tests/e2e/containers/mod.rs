//! The node agent on a real containerd, in a fleet from `flotilla up --runtime cri`.
//!
//! These tests need root and the packages that `.ci/run` installs, so they run only with
//! `--include-ignored`. Whichever ends last checks that the fleet has left nothing on the machine.

mod autoscaling;
mod causes;
mod claims;
mod devices;
mod images;
mod lifecycle;
mod pinning;
mod resources;
mod security;
mod serving;
mod volumes;

use serde_json::Value;

use crate::harness::{assert_contains, containers::Rig, fails, flotilla};

#[test]
#[ignore = "needs root and containerd"]
fn a_deployment_on_the_hub_becomes_http_servers_on_two_members() {
    let rig = Rig::share();
    assert_contains(&rig.greeting, "6/6     member1 4/4, member2 2/2");
    assert!(!rig.greeting.contains("simulated"), "{}", rig.greeting);
    let servers = rig.members.each_ref().map(|member| {
        let pods: Vec<Value> =
            serde_json::from_value(member.get("v1/pods", "")["items"].take()).unwrap();
        pods.into_iter().filter(|pod| pod["metadata"]["labels"]["app"] == "web").collect::<Vec<_>>()
    });
    assert_eq!(servers.each_ref().map(Vec::len), [4, 2]);

    let text = |pod: &Value, pointer| pod.pointer(pointer).unwrap().as_str().unwrap().to_owned();
    let all = || servers.iter().flatten();
    let requests: Vec<_> =
        all().map(|pod| format!("wget -qO- {}:8080", text(pod, "/status/podIP"))).collect();
    let answers = rig.shell(&text(&servers[0][0], "/metadata/name"), &requests.join("\n"));
    assert_eq!(
        answers.lines().collect::<Vec<_>>(),
        all().map(|pod| text(pod, "/metadata/name")).collect::<Vec<_>>()
    );
}

#[test]
fn up_names_every_missing_program_and_makes_nothing() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("fleet");
    let complaint =
        fails(flotilla(&["up", "--runtime=cri", "--dir"]).arg(&dir).env("PATH", parent.path()));
    for missing in ["containerd (package containerd)", "runc", "iptables", "busybox-static"] {
        assert_contains(&complaint, missing);
    }
    assert!(!dir.exists());
}

#[test]
fn flags_that_belong_to_the_other_runtime_are_refused() {
    for (words, complaint) in [
        ("up --image-archive=a.tar", "--image-archive needs --runtime cri"),
        ("up --resource=example.com/gpu=1", "must begin with a member"),
        ("node --runtime=simulated --name=n --resource=cpu=1", "example.com/gpu=4"),
        ("node --runtime=cri --cri-endpoint=s --reserved-cpus=3-1", "such as 0-3"),
        ("node --runtime=cri", "--cri-endpoint"),
        ("node --runtime=cri --cri-endpoint=s --nodes=2", "cannot be used with"),
        ("node --runtime=simulated --name=n --kube-reserved=cpu=1", "needs --runtime cri"),
    ] {
        assert_contains(&fails(&mut flotilla(&words.split(' ').collect::<Vec<_>>())), complaint);
    }
}

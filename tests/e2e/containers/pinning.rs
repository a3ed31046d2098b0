//! Exclusive CPUs and pinned memory. Several sockets are tested on a fake sysfs, in the node crate.

use flotilla_node::real::IdSet;
use serde_json::{Value, json};

use crate::harness::{
    assert_contains,
    containers::{IDLE, Rig, container, pod},
    eventually,
    plugins::Monitor,
};

const FLAGS: [&str; 4] = [
    "--cpu-manager-policy=static",
    "--reserved-cpus=0",
    "--memory-manager-policy=Static",
    "--topology-manager-policy=single-numa-node",
];

fn limited(name: &str, limits: &Value) -> Value {
    let app = container("app", IDLE, json!({"resources": {"limits": limits}}));
    pod(name, &app, json!({"nodeName": "pinning-node"}))
}

#[test]
#[ignore = "needs root, containerd and two CPUs"]
fn a_pinned_container_has_its_cpu_to_itself_until_it_goes() {
    let rig = Rig::share();
    let agent = rig.start_agent("pinning-node", &FLAGS);
    let cpus = |pod: &str| -> IdSet {
        rig.shell(pod, "grep Cpus_allowed_list /proc/1/status | cut -f2").parse().unwrap()
    };
    rig.run(&limited("early-sharer", &json!({"memory": "64Mi"})));
    let all = cpus("early-sharer");

    rig.run(&limited("pinned", &json!({"cpu": "1", "memory": "64Mi"})));
    let own = cpus("pinned");
    assert!(own.len() == 1 && !own.contains(&0), "{own}");
    assert_eq!(cpus("early-sharer"), &all - &own);
    let limit = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes || true";
    assert_contains(&rig.shell("early-sharer", limit), "67108864");

    drop(agent);
    let _agent = rig.start_agent("pinning-node", &FLAGS);
    rig.run(&limited("late-sharer", &json!({})));
    assert_eq!([cpus("late-sharer"), cpus("pinned")], [&all - &own, own.clone()]);
    let monitor = Monitor::of(&rig.kubelet_dir("pinning-node"));
    let held = monitor.get("default", "pinned").unwrap().containers.remove(0);
    assert_eq!(held.cpu_ids, [i64::from(*own.first().unwrap())]);
    assert_eq!((held.memory[0].memory_type.as_str(), held.memory[0].size), ("memory", 64 << 20));
    assert_eq!(monitor.allocatable().cpu_ids.len(), all.len() - 1);

    rig.member().kubectl("delete pod pinned");
    eventually([all.clone(), all], || [cpus("early-sharer"), cpus("late-sharer")]);
}

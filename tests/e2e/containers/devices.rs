//! Device plugins.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use crate::harness::{
    Cluster, assert_contains,
    containers::{IDLE, Rig, container, pod},
    eventually,
    objects::*,
    plugins::{CriTap, DevicePlugin, Entrance, Monitor},
};

const GPU: &str = "example.com/gpu";
/// The variable, the device's numbers, and something from the mount.
const REPORT: &str = "echo $GPU $(stat -c %t:%T /dev/gpu) /opt/gpu/device-* > /out/$HOSTNAME";

#[test]
#[ignore = "needs root and containerd"]
fn replicas_land_where_the_gpus_are_and_never_share_one_even_across_a_crash() {
    let rig = Rig::share();
    let (dir, tap) = (rig.kubelet_dir("gpu-node"), CriTap::start(&rig, "gpu-node"));
    let agent = rig.start_agent("gpu-node", &[&tap.flag]);
    let plugin = DevicePlugin::start(&dir, GPU, Entrance::KubeletSocket);
    eventually(json!(["3", "3"]), || rig.offered("gpu-node", GPU));

    let hub = Cluster::open(&rig.dir, "hub").in_namespace("gpus");
    let members = rig.members.each_ref().map(|member| member.in_namespace("gpus"));
    let out = tempfile::tempdir().unwrap();
    let fields = json!({"resources": {"limits": {GPU: "1"}}, "volumeMounts": [{"name": "out", "mountPath": "/out"}]});
    let spec = json!({"containers": [container("app", &format!("{REPORT}; {IDLE}"), fields)],
        "volumes": [{"name": "out", "hostPath": {"path": out.path()}}]});
    let trainer = with(&deployment("trainer", 2), json!({"spec": {"template": {"spec": spec}}}));
    hub.kubectl("create namespace gpus");
    hub.apply(&[&trainer, &policy_for("trainer", divided_on(&[]))]);
    // By what it saw, each pod.
    let reports = || -> BTreeMap<String, String> {
        let files = fs::read_dir(out.path()).unwrap().map(Result::unwrap);
        let read = |file: fs::DirEntry| {
            (fs::read_to_string(file.path()).unwrap(), file.file_name().into_string().unwrap())
        };
        files.map(read).collect()
    };
    let [full, null, zero] =
        ["full 1:7", "null 1:3", "zero 1:5"].map(|it| format!("{it} /opt/gpu/device-plugins\n"));
    eventually([null.clone(), zero.clone()], || reports().into_keys().collect::<Vec<_>>());
    eventually(2, || hub.get(DEPLOYMENTS, "trainer")["status"]["readyReplicas"].take());
    assert!(members[1].get(DEPLOYMENTS, "trainer").is_null());
    let first = reports().remove(&zero).unwrap();
    let status = || members[0].get("v1/pods", &first)["status"]["containerStatuses"][0].take();
    let id = status()["containerID"].take();

    drop(agent);
    hub.kubectl("scale deployment trainer --replicas=3");
    let _agent = rig.start_agent("gpu-node", &[&tap.flag]);
    eventually([full, null, zero], || reports().into_keys().collect::<Vec<_>>());
    assert_eq!(status()["containerID"], id);
    assert_eq!(
        plugin.calls.starting_with("allocate"),
        ["allocate zero", "allocate null", "allocate full"]
    );
    assert_eq!(plugin.calls.starting_with("start").len(), 3);
    assert_eq!(tap.count_cdi_device("example.com/gpu=full"), 1);

    let monitor = Monitor::of(&dir);
    let held = monitor
        .list()
        .into_iter()
        .map(|it| (it.containers[0].devices[0].device_ids[0].clone(), it.name));
    let seen = reports().into_iter().map(|(report, pod)| (report[..4].to_owned(), pod));
    assert_eq!(held.collect::<BTreeMap<_, _>>(), seen.collect());

    plugin.report_unhealthy("zero");
    eventually(json!(["3", "2"]), || rig.offered("gpu-node", GPU));
    let health =
        json!([{"name": GPU, "resources": [{"resourceID": "zero", "health": "Unhealthy"}]}]);
    eventually(health, || status()["allocatedResourcesStatus"].take());
    assert_eq!(monitor.allocatable().devices.len(), 2);
    let events = || members[0].kubectl(&format!("events --for=pod/{first}"));
    eventually(true, || events().contains("DeviceUnhealthy"));

    // A device that is given back is given again, unless it is unhealthy.
    let second = reports().into_values().nth(1).unwrap();
    members[0].kubectl(&format!("delete pod {first} {second} --wait=false"));
    eventually(["allocate null"], || plugin.calls.starting_with("allocate").split_off(3));

    drop(plugin);
    eventually(json!(["0", "0"]), || rig.offered("gpu-node", GPU));
    hub.kubectl("delete deployment trainer");
    eventually(json!([]), || members[0].get("v1/pods", "")["items"].take());
}

#[test]
#[ignore = "needs root and containerd"]
fn a_found_plugin_s_devices_are_offered_until_the_machine_is_rebuilt() {
    const FPGA: &str = "example.com/fpga";
    let rig = Rig::share();
    let plugin = DevicePlugin::start(&rig.kubelet_dir("fpga-node"), FPGA, Entrance::Watcher);
    let agent = rig.start_agent("fpga-node", &[]);
    eventually(json!(["3", "3"]), || rig.offered("fpga-node", FPGA));
    eventually(["registered true "], || plugin.calls.starting_with("registered"));

    rig.member().kubectl("delete node fpga-node");
    drop(agent);
    let agent = rig.start_agent("fpga-node", &[]);
    eventually(json!(["3", "3"]), || rig.offered("fpga-node", FPGA));
    let added = json!({"capacity": {"example.com/dongle": "1"}});
    rig.member().report("node/fpga-node", &added);

    drop((agent, plugin));
    let checkpoint = rig.dir.join("containers/fpga-node/hardware.json");
    fs::write(&checkpoint, fs::read_to_string(&checkpoint).unwrap().replace("zero", "hero"))
        .unwrap();
    rig.start_agent("fpga-node", &[]).expect_failure();
    let log = fs::read_to_string(rig.dir.join("logs/fpga-node.log")).unwrap();
    assert_contains(&log, &format!("{} is damaged", checkpoint.display()));

    fs::remove_file(&checkpoint).unwrap();
    // It had started on the old machine.
    let app = container("app", IDLE, json!({"resources": {"limits": {FPGA: "1"}}}));
    rig.create(&pod("fpga-user", &app, json!({"nodeName": "fpga-node"})));
    let status = json!({"phase": "Running", "startTime": "2020-01-01T00:00:00Z"});
    rig.member().report("pod/fpga-user", &status);
    let _agent = rig.start_agent("fpga-node", &[]);
    eventually(json!(["0", "0"]), || rig.offered("fpga-node", FPGA));
    assert_eq!(rig.expect_failure("fpga-user")[0], "UnexpectedAdmissionError");
    eventually(Value::from(["1", "1"]), || rig.offered("fpga-node", "example.com/dongle"));
}

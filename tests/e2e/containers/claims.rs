//! Dynamic resource allocation.

use flotilla_kubelet_api::dra;
use serde_json::{Value, json};

use crate::harness::{
    containers::{IDLE, Rig, container, pod},
    eventually,
    objects::with,
    plugins::{CriTap, Driver, Monitor},
};

const VERSION: &str = "resource.k8s.io/v1";

/// A driver's one device on a node, its class, and the claim `name` for it.
fn offer(rig: &Rig, node: &str, driver: &str, name: &str) {
    let object = |kind, name, spec| json!({"apiVersion": VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let pool = json!({"name": "pool", "generation": 1, "resourceSliceCount": 1});
    let slice =
        json!({"driver": driver, "nodeName": node, "pool": pool, "devices": [{"name": "nic0"}]});
    let class =
        json!({"selectors": [{"cel": {"expression": format!("device.driver == '{driver}'")}}]});
    let claim =
        json!({"devices": {"requests": [{"name": "nic", "exactly": {"deviceClassName": driver}}]}});
    rig.member().apply(&[
        &object("ResourceSlice", driver, slice),
        &object("DeviceClass", driver, class),
        &object("ResourceClaim", name, claim.clone()),
        &object("ResourceClaimTemplate", name, json!({"spec": claim})),
    ]);
}

fn has_slice(rig: &Rig, driver: &str) -> bool {
    rig.member().get_global(&format!("{VERSION}/resourceslices"), driver).is_object()
}

/// A pod for the scheduler to place.
fn user(name: &str, script: &str, source: &Value) -> Value {
    let app = container("app", script, json!({"resources": {"claims": [{"name": "link"}]}}));
    let claims = [with(source, json!({"name": "link"}))];
    pod(name, &app, json!({"nodeName": null, "restartPolicy": "Never", "resourceClaims": claims}))
}

#[test]
#[ignore = "needs root and containerd"]
fn a_claim_is_prepared_for_its_first_pod_and_holds_its_last_until_it_is_unprepared() {
    let rig = Rig::share();
    let (dir, tap) = (rig.kubelet_dir("nic-node"), CriTap::start(&rig, "nic-node"));
    let agent = rig.start_agent("nic-node", &[&tap.flag]);
    offer(&rig, "nic-node", "net.example.com", "shared");
    let shared = json!({"resourceClaimName": "shared"});
    rig.create(&user("first-user", IDLE, &shared));
    let events = |pod: &str| rig.member().kubectl(&format!("events --for=pod/{pod}"));
    eventually(true, || {
        // The agent withdraws an absent driver's slice after a while, which may be before the scheduler acts.
        if !has_slice(&rig, "net.example.com") {
            offer(&rig, "nic-node", "net.example.com", "shared");
        }
        events("first-user").contains("FailedPrepareDynamicResources")
    });
    assert!(rig.container("first-user", "/containerID").is_null());

    let driver = Driver::start(&dir, "net.example.com", &dra::V1);
    rig.expect_ready("first-user", "True");
    rig.run(&user("last-user", IDLE, &shared));
    assert_eq!(driver.calls.starting_with("prepare"), ["prepare default/shared"]);
    assert_eq!(tap.count_cdi_device("example.com/nic=shared"), 2);
    let held = Monitor::of(&dir).get("default", "last-user").unwrap();
    let claim = &held.containers[0].dynamic_resources[0];
    let device = &claim.claim_resources[0];
    assert_eq!(
        [&claim.claim_name, &device.driver_name, &device.device_name, &device.cdi_devices[0].name],
        ["shared", "net.example.com", "nic0", "example.com/nic=shared"]
    );

    drop(agent);
    let _agent = rig.start_agent("nic-node", &[&tap.flag]);
    rig.member().kubectl("delete pod first-user");
    assert_eq!(driver.calls.starting_with("unprepare"), [""; 0]);

    driver.set_stuck(true);
    rig.member().kubectl("delete pod last-user --wait=false");
    eventually(true, || driver.calls.starting_with("refuse").len() > 1);
    rig.expect_ready("last-user", "False");
    assert_eq!(rig.field("last-user", "/status/phase"), "Running");
    driver.set_stuck(false);
    eventually(Value::Null, || rig.field("last-user", "/kind"));
    assert_eq!(driver.calls.starting_with("unprepare"), ["unprepare default/shared"]);
}

#[test]
#[ignore = "needs root and containerd"]
fn a_finished_pod_gives_its_own_claim_back_and_only_an_absent_driver_loses_its_slices() {
    let rig = Rig::share();
    let driver = Driver::start(&rig.kubelet_dir("old-node"), "old.example.com", &dra::V1BETA1);
    // First, since the agent looks for such slices only once after its start.
    offer(&rig, "old-node", "absent.example.com", "never");
    let _agent = rig.start_agent("old-node", &[]);
    eventually(["registered true "], || driver.calls.starting_with("registered"));
    offer(&rig, "old-node", "old.example.com", "own");

    rig.create(&user("brief-user", "true", &json!({"resourceClaimTemplateName": "own"})));
    eventually("Succeeded", || rig.field("brief-user", "/status/phase"));
    let name = rig.field("brief-user", "/status/resourceClaimStatuses/0/resourceClaimName");
    assert_eq!(
        driver.calls.starting_with("unprepare"),
        [format!("unprepare default/{}", name.as_str().unwrap())]
    );

    eventually(false, || has_slice(&rig, "absent.example.com"));
    assert!(has_slice(&rig, "old.example.com"));
}

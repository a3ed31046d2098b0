//! The steps of `docs/backup.md`.

use serde_json::json;

use super::plane::{ControlPlane, etcdctl, sending};
use crate::harness::{
    Fault, Requests, Scenario, Tether, assert_contains, eventually, objects::*, succeeds,
};

#[test]
fn a_restored_hub_changes_nothing_unasked() {
    let s = Scenario::new("restored");
    let folder = tempfile::Builder::new().prefix("flotilla-e2e-").tempdir().unwrap();
    let (dir, snapshot) = (folder.path().join("hub"), folder.path().join("snapshot.db"));
    let _cleanup = Tether::fleet(&dir);
    let east = &s.fleet.member_proxies[2];
    let refuse = |name: &str| {
        let line = format!("DELETE /api/v1/namespaces/{}/configmaps/{name}", s.namespace);
        east.inject(Fault::Fail(500), Requests::mentioning(&line))
    };
    let names = ["changed", "grown", "newer", "regretted", "doomed", "gone"];
    let copies =
        |pointer: &str| json!(names.map(|name| s.copies(CONFIG_MAPS, name, pointer)[2].take()));

    let plane = ControlPlane::start(&dir, s.namespace);
    plane.flotilla(&["init", "--url", &format!("https://{}", plane.address)]);
    let process = plane.run_hub(&["--on-no-fit=remove"]);
    plane.flotilla(&["join", "east", "--cluster-kubeconfig", &east.kubeconfig]);
    plane.hub.kubectl(&format!("create namespace {}", s.namespace));
    for name in names.into_iter().filter(|name| *name != "newer") {
        plane.hub.apply(&[&config_map(name, "old"), &sending(name, "east")]);
    }
    plane.hub.kubectl("wait --for=condition=FullyApplied resourcebindings --all");
    eventually(json!(["old", "old", null, "old", "old", "old"]), || copies("/data/key"));

    // The snapshot catches two deletions under way. One of them is taken back later.
    let (regretted, doomed) = (refuse("regretted"), refuse("doomed"));
    plane.hub.apply(&[&sending("regretted", "nowhere"), &sending("doomed", "nowhere")]);
    eventually(2, || plane.deletions().len());
    plane.save(&snapshot);
    drop(regretted);
    let grown = with(&config_map("grown", "old"), json!({"data": {"added": "since"}}));
    plane.hub.apply(&[&grown]);
    for name in ["changed", "newer", "regretted"] {
        plane.hub.apply(&[&config_map(name, "new"), &sending(name, "east")]);
    }
    plane.hub.kubectl("delete configmap gone");
    let latest = json!(["new", "old", "new", "new", "old", null]);
    eventually(latest.clone(), || copies("/data/key"));
    let record =
        || s.members[2].in_namespace("kube-system").get(CONFIG_MAPS, "flotilla-removed-works-east");
    eventually(2, || record()["data"]["works"].as_str().unwrap_or_default().split(' ').count());
    let uids = copies("/metadata/uid");

    drop((process, plane, doomed));
    std::fs::remove_dir_all(dir.join("etcd")).unwrap();
    succeeds(
        etcdctl().args(["snapshot", "restore", "--data-dir"]).args([dir.join("etcd"), snapshot]),
    );
    let plane = ControlPlane::start(&dir, s.namespace);
    let process = plane.run_hub(&["--on-no-fit=remove", "--hold-deletions"]);
    eventually(vec![true], || {
        let says_why =
            |work: &serde_json::Value| work["status"].to_string().contains("--hold-deletions");
        plane.deletions().iter().map(says_why).collect::<Vec<_>>()
    });
    assert_contains(&process.log(), "deletions on members wait");
    assert_eq!(copies("/data/key"), latest);

    // With no flag, only the deletion that the hub had begun and the member had not yet seen goes ahead.
    drop(process);
    let _process = plane.run_hub(&["--on-no-fit=remove"]);
    eventually(0, || plane.deletions().len());
    let held = || plane.flotilla(&["approve", "--dry-run"]);
    eventually(true, || held().contains("3 held"));
    assert_contains(&plane.flotilla(&["status"]), "flotilla approve");
    let is_listed =
        |name: &str| plane.flotilla(&["leftovers"]).contains(&format!("ConfigMap/{name}"));
    eventually([true; 2], || ["newer", "regretted"].map(is_listed));
    assert_eq!(copies("/data/key"), json!(["new", "old", "new", "new", null, null]));
    assert_eq!(copies("/data/added")[1], "since");

    // A template that is brought up to date needs no approval. One that the hub never had needs a policy's leave.
    for name in ["changed", "newer", "regretted"] {
        plane.hub.apply(&[&config_map(name, "new"), &sending(name, "east")]);
    }
    let applied = || condition(&plane.hub.get(BINDINGS, "newer-configmap"), "FullyApplied");
    eventually(true, || applied()["message"].as_str().is_some_and(|it| it.contains("Overwrite")));
    plane.hub.apply(&[&with(
        &sending("newer", "east"),
        json!({"spec": {"conflictResolution": "Overwrite"}}),
    )]);
    eventually([false; 2], || ["newer", "regretted"].map(is_listed));
    eventually(true, || held().contains("2 held"));

    assert_contains(&plane.flotilla(&["approve"]), "2 of 2 approved");
    eventually(json!(["new", "old", "new", "new", null, "old"]), || copies("/data/key"));
    eventually(json!(null), || copies("/data/added")[1].take());
    assert_eq!(copies("/metadata/uid").as_array().unwrap()[..4], uids.as_array().unwrap()[..4]);

    plane.flotilla(&["unjoin", "east", "--cluster-kubeconfig", &east.kubeconfig]);
    assert_eq!(record(), json!(null));
}

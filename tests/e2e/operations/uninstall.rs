//! A second hub comes to a member, and is removed again.

use serde_json::{Value, json};

use super::plane::{ControlPlane, sending};
use crate::harness::{Scenario, Tether, assert_contains, eventually, objects::*};

#[test]
fn a_second_hub_needs_a_name_of_its_own_and_its_uninstall_leaves_every_copy() {
    let s = Scenario::new("uninstalled");
    let folder = tempfile::Builder::new().prefix("flotilla-e2e-").tempdir().unwrap();
    let _cleanup = Tether::fleet(folder.path());
    let plane = ControlPlane::start(folder.path(), s.namespace);
    let (member, url) = (&s.members[2], format!("https://{}", plane.address));
    let as_member = |verb, name| {
        plane.try_flotilla(&[
            verb,
            name,
            "--cluster-kubeconfig",
            &s.fleet.member_proxies[2].kubeconfig,
        ])
    };
    let account = |name| member.in_namespace("karmada-cluster").get("v1/serviceaccounts", name);
    plane.flotilla(&["init", "--url", &url]);
    let process = plane.run_hub(&[]);

    assert_contains(
        &as_member("join", "member3").unwrap_err(),
        "another hub knows this cluster as member3",
    );
    assert_contains(&as_member("unjoin", "member3").unwrap_err(), "no cluster named member3");
    assert!(account("karmada-member3").is_object());

    as_member("join", "west").unwrap();
    plane.hub.kubectl(&format!("create namespace {}", s.namespace));
    let by_hand =
        with(&config_map("by-hand", "1"), json!({"metadata": {"namespace": s.namespace}}));
    let work = json!({"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": {"name": "by-hand"},
        "spec": {"workload": {"manifests": [by_hand]}}});
    plane.hub.in_namespace("karmada-es-west").apply(&[&work]);
    plane.hub.apply(&[&config_map("placed", "1"), &sending("placed", "west")]);
    let uids = || {
        ["by-hand", "placed"].map(|name| member.get(CONFIG_MAPS, name)["metadata"]["uid"].take())
    };
    eventually(true, || uids().iter().all(Value::is_string));
    let before = uids();

    assert_contains(&plane.flotilla(&["uninstall", "--dry-run"]), "PropagationPolicy   1");
    assert_contains(&plane.try_flotilla(&["uninstall"]).unwrap_err(), "nothing was changed");
    // The hub still runs.
    plane.flotilla(&["uninstall", "--yes"]);
    plane.flotilla(&["uninstall", "--yes"]);
    let left = plane.hub.kubectl(
        "get crds,validatingwebhookconfigurations,mutatingwebhookconfigurations,clusterroles,clusterrolebindings,secrets,serviceaccounts,roles -A -o name",
    );
    assert!(
        !left.contains("flotilla") && !left.contains("karmada") && !left.contains("west"),
        "{left}"
    );
    assert_eq!((uids(), s.deletions()), (before.clone(), vec![]));
    drop(process);
    as_member("unjoin", "west").unwrap();
    assert_eq!(account("karmada-west"), Value::Null);

    // The template is still there, so a new hub takes its copy up again.
    eventually(Value::Null, || plane.hub.get_global("v1/namespaces", "karmada-es-west"));
    plane.flotilla(&["init", "--url", &url]);
    let _process = plane.run_hub(&[]);
    as_member("join", "west").unwrap();
    plane.hub.apply(&[&config_map("placed", "2"), &sending("placed", "west")]);
    eventually("2", || member.get(CONFIG_MAPS, "placed")["data"]["key"].take());
    assert_eq!(uids(), before);
    as_member("unjoin", "west").unwrap();
}

//! The steps of `docs/backup.md`, on a hub with an etcd of its own. It borrows member3 as `east`.

use std::{path::Path, process::Command};

use flotilla_local::{Fleet, Options, Programs};
use serde_json::{Value, json};

use crate::harness::{
    Cluster, FLOTILLA, Fault, Hub, RUNTIME, Requests, Scenario, Tether, assert_contains,
    eventually, flotilla, objects::*, succeeds,
};

const WORKS: &str = "work.karmada.io/v1alpha1/works";

/// A hub's etcd and Kubernetes, which stop when it is dropped.
struct ControlPlane {
    fleet: Fleet,
    hub: Cluster,
    address: String,
}

impl ControlPlane {
    fn start(dir: &Path, namespace: &str) -> Self {
        let options = Options {
            dir: dir.to_owned(),
            members: Some(0),
            nodes: Some(0),
            flotilla_exe: FLOTILLA.into(),
        };
        let fleet = RUNTIME.block_on(Fleet::start(options)).unwrap();
        let address = format!("127.0.0.1:{}", fleet.port("flotilla-hub").unwrap());
        Self { fleet, hub: Cluster::open(dir, "hub").in_namespace(namespace), address }
    }

    fn flotilla(&self, words: &[&str]) {
        succeeds(flotilla(words).args(["--kubeconfig", &self.hub.kubeconfig]));
    }

    fn run_hub(&self, flags: &[&str]) -> Hub {
        let log = self.fleet.log("flotilla-hub");
        let hub = Hub::spawn(&self.hub, &self.hub.kubeconfig, &self.address, log, flags);
        eventually(Some("1".to_owned()), || hub.metric("flotilla_caches_synced"));
        hub
    }

    fn save(&self, snapshot: &Path) {
        let mut save = etcdctl();
        save.arg(format!("--endpoints=https://127.0.0.1:{}", self.fleet.port("etcd").unwrap()));
        for (flag, file) in
            [("--cacert", "ca.crt"), ("--cert", "client.crt"), ("--key", "client.key")]
        {
            save.arg(flag).arg(self.fleet.dir().join("pki/etcd").join(file));
        }
        succeeds(save.args(["snapshot", "save"]).arg(snapshot));
    }

    /// The Works that are being deleted.
    fn deletions(&self) -> Vec<Value> {
        let works = self.hub.in_namespace("karmada-es-east").get(WORKS, "")["items"].take();
        let is_deleting = |work: &&Value| work["metadata"]["deletionTimestamp"].is_string();
        works.as_array().unwrap().iter().filter(is_deleting).cloned().collect()
    }
}

fn etcdctl() -> Command {
    let mut command = Command::new(RUNTIME.block_on(Programs::etcdctl()).unwrap());
    command.env("NO_PROXY", "127.0.0.1");
    command
}

fn sending(name: &str, cluster: &str) -> Value {
    let mut policy = policy(name, &[&config_map("", "")], on(&[cluster]));
    policy["spec"]["resourceSelectors"][0]["name"] = name.into();
    policy
}

#[test]
fn restoring_an_old_snapshot_deletes_nothing_unasked() {
    let s = Scenario::new("restored");
    let folder = tempfile::Builder::new().prefix("flotilla-e2e-").tempdir().unwrap();
    let (dir, snapshot) = (folder.path().join("hub"), folder.path().join("snapshot.db"));
    let _cleanup = Tether::fleet(&dir);
    let east = &s.fleet.member_proxies[2];
    let refuse = |name: &str| {
        let line = format!("DELETE /api/v1/namespaces/{}/configmaps/{name}", s.namespace);
        east.inject(Fault::Fail(500), Requests::mentioning(&line))
    };
    let names = ["changed", "newer", "regretted", "doomed"];
    let copies = |pointer: &str| names.map(|name| s.copies(CONFIG_MAPS, name, pointer)[2].take());

    let plane = ControlPlane::start(&dir, s.namespace);
    plane.flotilla(&["init", "--url", &format!("https://{}", plane.address)]);
    let process = plane.run_hub(&["--on-no-fit=remove"]);
    plane.flotilla(&["join", "east", "--cluster-kubeconfig", &east.kubeconfig]);
    plane.hub.kubectl(&format!("create namespace {}", s.namespace));
    for name in ["changed", "regretted", "doomed"] {
        plane.hub.apply(&[&config_map(name, "old"), &sending(name, "east")]);
    }
    eventually(json!(["old", null, "old", "old"]), || json!(copies("/data/key")));

    // The snapshot catches two deletions under way. One of them is taken back later.
    let (regretted, doomed) = (refuse("regretted"), refuse("doomed"));
    plane.hub.apply(&[&sending("regretted", "nowhere"), &sending("doomed", "nowhere")]);
    eventually(2, || plane.deletions().len());
    plane.save(&snapshot);
    drop(regretted);
    let desired = |plane: &ControlPlane| {
        for name in ["changed", "newer", "regretted"] {
            plane.hub.apply(&[&config_map(name, "new"), &sending(name, "east")]);
        }
    };
    desired(&plane);
    eventually(json!(["new", "new", "new", "old"]), || json!(copies("/data/key")));
    let uids = copies("/metadata/uid");

    drop((process, plane, doomed));
    std::fs::remove_dir_all(dir.join("etcd")).unwrap();
    succeeds(
        etcdctl().args(["snapshot", "restore", "--data-dir"]).args([dir.join("etcd"), snapshot]),
    );
    let plane = ControlPlane::start(&dir, s.namespace);
    let process = plane.run_hub(&["--on-no-fit=remove", "--hold-deletions"]);
    eventually(json!(["old", "new", "new", "old"]), || json!(copies("/data/key")));
    eventually(vec![true; 2], || {
        let says_why = |work: &Value| work["status"].to_string().contains("--hold-deletions");
        plane.deletions().iter().map(says_why).collect::<Vec<_>>()
    });

    // The restored hub has never heard of this template, and a new one does not own its copy.
    desired(&plane);
    let applied = || condition(&plane.hub.get(BINDINGS, "newer-configmap"), "FullyApplied");
    eventually(true, || applied()["message"].as_str().is_some_and(|it| it.contains("Overwrite")));
    plane.hub.apply(&[&with(
        &sending("newer", "east"),
        json!({"spec": {"conflictResolution": "Overwrite"}}),
    )]);
    eventually("True", || applied()["status"].take());

    let works = plane.deletions();
    let mut names_of_works = works.iter().map(|work| work["metadata"]["name"].as_str().unwrap());
    let regretted = names_of_works.find(|name| name.starts_with("regretted")).unwrap();
    let space = plane.hub.in_namespace("karmada-es-east");
    space.kubectl(&format!(
        r#"patch work {regretted} --type=merge -p {{"metadata":{{"finalizers":null}}}}"#
    ));
    let binding = || plane.hub.get(BINDINGS, "regretted-configmap");
    eventually("True", || condition(&binding(), "FullyApplied")["status"].take());
    assert_eq!(copies("/metadata/uid"), uids);
    assert_contains(&process.log(), "deletions on members wait");

    drop(process);
    let _process = plane.run_hub(&["--on-no-fit=remove"]);
    eventually(0, || plane.deletions().len());
    assert_eq!(json!(copies("/data/key")), json!(["new", "new", "new", null]));
    assert_eq!(copies("/metadata/uid")[..3], uids[..3]);
    plane.flotilla(&["unjoin", "east", "--cluster-kubeconfig", &east.kubeconfig]);
}

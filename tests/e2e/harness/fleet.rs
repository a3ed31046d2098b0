//! The fleet that the tests share. It is federated with `init`, `hub` and `join`, as users federate
//! clusters that they already have.

use std::{path::PathBuf, sync::LazyLock};

use flotilla_local::Options;
use parking_lot::Mutex;

use super::{
    Cluster, RUNTIME, Tether, eventually, flotilla, process::FLOTILLA, proxy::Proxy, succeeds,
};

pub const MEMBERS: [&str; 3] = ["member1", "member2", "member3"];

pub static FLEET: LazyLock<Fleet> = LazyLock::new(Fleet::start);

pub struct Fleet {
    pub(super) hub: Cluster,
    pub(super) members: [Cluster; 3],
    pub hub_proxy: Proxy,
    pub member_proxies: [Proxy; 3],
    /// Where `flotilla hub` listens.
    pub address: String,
    log: PathBuf,
    /// The running hub, and its extra flags.
    process: Mutex<Option<(Tether, Vec<String>)>>,
    _clusters: (flotilla_local::Fleet, Tether),
}

impl Fleet {
    fn start() -> Self {
        let dir = tempfile::Builder::new().prefix("flotilla-e2e-").tempdir().unwrap().keep();
        let cleanup = Tether::fleet(&dir);
        let options = Options {
            dir: dir.clone(),
            members: Some(3),
            nodes: Some(2),
            flotilla_exe: FLOTILLA.into(),
        };
        let clusters = RUNTIME.block_on(flotilla_local::Fleet::start(options)).unwrap();
        let (hub, members) =
            (Cluster::open(&dir, "hub"), MEMBERS.map(|name| Cluster::open(&dir, name)));
        let fleet = Self {
            hub_proxy: Proxy::start(&hub),
            member_proxies: members.each_ref().map(Proxy::start),
            hub,
            members,
            address: format!("127.0.0.1:{}", clusters.port("flotilla-hub").unwrap()),
            log: clusters.log("flotilla-hub"),
            process: Mutex::default(),
            _clusters: (clusters, cleanup),
        };
        succeeds(&mut fleet.flotilla(&["init", "--url", &format!("https://{}", fleet.address)]));
        fleet.start_hub(&[]);
        for (index, name) in MEMBERS.iter().enumerate() {
            succeeds(&mut fleet.join(name, index));
        }
        for name in MEMBERS {
            let cluster = || fleet.hub.get_global(super::objects::CLUSTERS, name);
            eventually(2, || cluster()["status"]["nodeSummary"]["readyNum"].take());
        }
        fleet
    }

    /// A `flotilla` command against the hub.
    pub fn flotilla(&self, words: &[&str]) -> std::process::Command {
        let mut command = flotilla(words);
        command.args(["--kubeconfig", &self.hub.kubeconfig]);
        command
    }

    /// The command that joins the member at `index` as `name`.
    pub fn join(&self, name: &str, index: usize) -> std::process::Command {
        self.flotilla(&[
            "join",
            name,
            "--cluster-kubeconfig",
            &self.member_proxies[index].kubeconfig,
        ])
    }

    /// Kills the hub, as a crash would.
    pub fn kill_hub(&self) {
        self.process.lock().take();
    }

    /// Starts the hub in place of any that runs, and waits until it is ready.
    pub fn start_hub(&self, flags: &[&str]) {
        self.kill_hub();
        let mut words =
            vec!["hub", "--kubeconfig", &self.hub_proxy.kubeconfig, "--listen", &self.address];
        if !flags.iter().any(|flag| flag.starts_with("--cluster-success-threshold")) {
            words.push("--cluster-success-threshold=1ms");
        }
        words.extend(["--cluster-probe-period", "2s"].iter().chain(flags));
        let flags = flags.iter().map(ToString::to_string).collect();
        *self.process.lock() = Some((Tether::process(&words, &self.log), flags));
        eventually(Some("ok\n".to_owned()), || self.fetch("/readyz"));
    }

    /// Undoes what a test did to the hub's process.
    pub(super) fn restore_hub(&self) {
        if self.process.lock().as_ref().is_none_or(|(_, flags)| !flags.is_empty()) {
            self.start_hub(&[]);
        }
    }

    /// A page of the hub's own, unless it fails.
    pub fn fetch(&self, path: &str) -> Option<String> {
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        RUNTIME.block_on(self.connect().request_text(request)).ok()
    }

    /// A new client for `flotilla hub` itself, which trusts what the API server trusts.
    pub fn connect(&self) -> kube::Client {
        let webhooks = self.hub.get_global(
            "admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
            "flotilla",
        );
        let file = serde_json::json!({"current-context": "hub", "contexts": [{"name": "hub", "context": {"cluster": "hub"}}],
            "clusters": [{"name": "hub", "cluster": {
                "server": format!("https://{}", self.address),
                "certificate-authority-data": webhooks["webhooks"][0]["clientConfig"]["caBundle"],
            }}],
        });
        RUNTIME.block_on(async {
            let options = kube::config::KubeConfigOptions::default();
            let config = kube::Config::from_custom_kubeconfig(
                serde_json::from_value(file).unwrap(),
                &options,
            )
            .await;
            flotilla_runtime::connect::client(config.unwrap()).unwrap()
        })
    }

    pub fn hub_log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// The hub's writes that mention `text`, on every cluster.
    pub fn writes(&self, text: &str) -> Vec<String> {
        self.member_proxies
            .iter()
            .chain([&self.hub_proxy])
            .flat_map(|proxy| proxy.writes(text))
            .collect()
    }
}

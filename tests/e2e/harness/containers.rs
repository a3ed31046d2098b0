//! A fleet that runs real containers. The tests that need it share it, and the last one stops it.

use std::{
    fs::{self, File},
    net::TcpListener,
    os::fd::AsFd,
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use rustix::thread::move_into_link_name_space;
use serde_json::{Value, json};

use super::{
    Cluster, Scenario, Tether, eventually, flotilla,
    objects::{condition, with},
    process::FLOTILLA,
    succeeds,
};

/// An image from `--image-archive`, whose user is 1234.
pub const IMPORTED_IMAGE: &str = "localhost/imported:1";
/// Runs until it is told to stop.
pub const IDLE: &str = "trap exit TERM; sleep 99999 & wait";
/// Takes 100 MB, and ends as that does. It pauses on either side, since containerd hears of a kill
/// for memory apart from the exit, and misses it in a container that is gone at once.
pub const GREEDY: &str =
    "sleep 1; dd if=/dev/zero of=/dev/null bs=100M count=1; code=$?; sleep 1; exit $code";

const DOCKER_ARCHIVE: &str = r#"set -e; cd "$1"; mkdir -p image/bin
cp "$(command -v busybox)" image/bin/sh; tar -C image -cf layer.tar bin
printf '{"architecture": "amd64", "os": "linux", "config": {"User": "1234"},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' "$(sha256sum layer.tar | cut -c-64)" > config.json
printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$2" > manifest.json
tar -cf archive.tar manifest.json config.json layer.tar"#;

pub struct Rig {
    pub dir: PathBuf,
    /// What `flotilla up --demo` printed.
    pub greeting: String,
    /// Pods go to the first unless a test says otherwise.
    pub members: [Cluster; 2],
    /// For files that tests share with pods.
    pub scratch: tempfile::TempDir,
    /// The name of the parent of all the fleet's cgroups.
    pub cgroup: String,
    /// Its process ID.
    pub containerd: String,
    host_before: Vec<String>,
    _cleanup: Tether,
    _turn: Box<dyn Send + Sync>,
}

/// One more node of the first member, with flags of its own. Dropping it kills its agent.
pub struct Agent(Child);

impl Rig {
    pub fn share() -> Arc<Self> {
        static SHARED: Mutex<Weak<Rig>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let rig = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *shared = Arc::downgrade(&rig);
        rig
    }

    /// For a test that changes the fleet itself.
    pub fn start() -> Self {
        let turn = Box::new(Scenario::pause_others());
        let dir = tempfile::Builder::new().prefix("flotilla cri ").tempdir().unwrap().keep();
        let (cleanup, scratch, host_before) =
            (Tether::fleet(&dir), tempfile::tempdir().unwrap(), host());
        succeeds(
            Command::new("sh")
                .args(["-c", DOCKER_ARCHIVE, "sh"])
                .arg(scratch.path())
                .arg(IMPORTED_IMAGE),
        );
        let mut up = flotilla(&["up", "--runtime=cri", "--members=2", "--demo", "--detach"]);
        let greeting = succeeds(
            up.arg("--dir")
                .arg(&dir)
                .arg("--image-archive")
                .arg(scratch.path().join("archive.tar")),
        );
        let record = |name: &str| fs::read_to_string(dir.join("run").join(name)).unwrap();
        Self {
            members: ["member1", "member2"].map(|name| Cluster::open(&dir, name)),
            cgroup: record("cgroup"),
            containerd: record("containerd.json").parse::<Value>().unwrap()["pid"].to_string(),
            dir,
            greeting,
            scratch,
            host_before,
            _cleanup: cleanup,
            _turn: turn,
        }
    }

    pub fn member(&self) -> &Cluster {
        &self.members[0]
    }

    /// Applies a pod, and waits until it is ready.
    #[track_caller]
    pub fn run(&self, pod: &Value) {
        self.create(pod);
        self.expect_ready(pod["metadata"]["name"].as_str().unwrap(), "True");
    }

    #[track_caller]
    pub fn create(&self, pod: &Value) {
        self.member().try_server_side_apply("v1/pods", pod).unwrap();
    }

    /// A field of a pod, by JSON pointer. Null if either is missing.
    pub fn field(&self, pod: &str, pointer: &str) -> Value {
        self.member().get("v1/pods", pod).pointer(pointer).cloned().unwrap_or_default()
    }

    /// A field of the status of a pod's first container.
    pub fn container(&self, pod: &str, pointer: &str) -> Value {
        self.field(pod, &format!("/status/containerStatuses/0{pointer}"))
    }

    #[track_caller]
    pub fn expect_ready(&self, pod: &str, status: &str) {
        eventually(Ok::<(), String>(()), || {
            let pod = self.member().get("v1/pods", pod);
            if condition(&pod, "Ready")["status"] == status {
                Ok(())
            } else {
                Err(pod["status"].to_string())
            }
        });
    }

    /// Waits until the pod has failed, and gives its reason and message.
    #[track_caller]
    pub fn expect_failure(&self, pod: &str) -> [Value; 2] {
        eventually("Failed", || self.field(pod, "/status/phase"));
        ["/status/reason", "/status/message"].map(|pointer| self.field(pod, pointer))
    }

    /// Runs a script in the pod, through `kubectl exec`.
    #[track_caller]
    pub fn shell(&self, pod: &str, script: &str) -> String {
        self.member().try_kubectl(&format!("exec -q -i {pod} -- sh"), script).unwrap()
    }

    /// A cgroup of one of the fleet's nodes, in the hierarchy of a controller.
    pub fn cgroup(&self, controller: &str, node: &str, path: &str) -> PathBuf {
        let hierarchy = if is_cgroup_v2() { "" } else { controller };
        format!("/sys/fs/cgroup/{hierarchy}/{}/{node}{path}", self.cgroup).into()
    }

    /// A listener on the loopback of containerd's network.
    pub fn listen_beside_containerd(&self) -> TcpListener {
        let namespace = File::open(format!("/proc/{}/ns/net", self.containerd)).unwrap();
        let enter_and_bind = move || {
            move_into_link_name_space(namespace.as_fd(), None).unwrap();
            TcpListener::bind("127.0.0.1:0").unwrap()
        };
        std::thread::spawn(enter_and_bind).join().unwrap()
    }

    /// A command in containerd's network.
    pub fn beside_containerd(&self, words: &[&str]) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &self.containerd]).args(words);
        command
    }

    /// Where a node's plugins and monitors find it.
    pub fn kubelet_dir(&self, node: &str) -> PathBuf {
        self.dir.join("containers").join(node).join("kubelet")
    }

    /// An extended resource's capacity and allocatable on a node of the first member.
    pub fn offered(&self, node: &str, resource: &str) -> Value {
        let status = &self.member().get_global("v1/nodes", node)["status"];
        json!([status["capacity"][resource], status["allocatable"][resource]])
    }

    pub fn start_agent(&self, node: &str, flags: &[&str]) -> Agent {
        let (dir, pki) = (self.dir.join("containers").join(node), self.dir.join("pki/member1"));
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.dir.join(format!("logs/{node}.log")));
        let mut agent = Command::new("nsenter");
        agent.args([
            "--mount",
            "--target",
            &self.containerd,
            FLOTILLA,
            "node",
            "--runtime=cri",
            "--name",
            node,
        ]);
        agent.args(["--kubeconfig", &self.member().kubeconfig, "--port=0", "--resolv-conf="]);
        if !flags.iter().any(|flag| flag.starts_with("--cri-endpoint")) {
            agent.arg("--cri-endpoint=unix:///run/flotilla/containerd.sock");
        }
        agent.arg(format!("--cri-network-namespace=/proc/{}/ns/net", self.containerd));
        // Inside the fleet's cgroup, so that it ends with the fleet even if we are killed.
        agent.arg(format!("--agent-cgroup=/{}/{node}/agent", self.cgroup));
        agent.arg(format!("--cgroup-root=/{}/{node}", self.cgroup));
        for (flag, path) in [
            ("--pod-logs-dir", dir.join("logs")),
            ("--kubelet-dir", self.kubelet_dir(node)),
            ("--root-dir", dir),
            ("--client-ca-file", pki.join("ca.crt")),
            ("--tls-cert-file", pki.join("server.crt")),
            ("--tls-private-key-file", pki.join("server.key")),
        ] {
            agent.arg(flag).arg(path);
        }
        Agent(agent.args(flags).stderr(log.unwrap()).spawn().unwrap())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        succeeds(flotilla(&["down", "--purge", "--dir"]).arg(&self.dir));
        assert!(!self.dir.join("containers").exists());
        assert_eq!(host(), self.host_before);
        let hierarchies =
            fs::read_dir("/sys/fs/cgroup").unwrap().map(|entry| entry.unwrap().path());
        let left: Vec<_> = hierarchies
            .filter(|dir| dir.ends_with(&self.cgroup) || dir.join(&self.cgroup).exists())
            .collect();
        assert!(left.is_empty(), "{left:?}");
    }
}

impl Agent {
    /// Waits until it has ended by itself, with an error.
    #[track_caller]
    pub fn expect_failure(mut self) {
        eventually(Some(false), || self.0.try_wait().unwrap().map(|status| status.success()));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn is_cgroup_v2() -> bool {
    Path::new("/sys/fs/cgroup/cgroup.controllers").exists()
}

/// The machine's mounts and network devices, and the folders that containerd is wont to make.
fn host() -> Vec<String> {
    let lines =
        |file| fs::read_to_string(file).unwrap().lines().map(str::to_owned).collect::<Vec<_>>();
    let devices = lines("/proc/self/net/dev")
        .into_iter()
        .filter_map(|line| Some(line.split_once(':')?.0.to_owned()));
    let folders =
        ["/run/containerd", "/run/flotilla", "/run/netns", "/var/lib/cni", "/opt/containerd"];
    let folders = folders.into_iter().filter(|dir| Path::new(dir).exists()).map(str::to_owned);
    lines("/proc/self/mounts").into_iter().chain(devices).chain(folders).collect()
}

/// A busybox container that runs a script, changed by a merge patch.
pub fn container(name: &str, script: &str, patch: Value) -> Value {
    with(
        &json!({"name": name, "image": "localhost/busybox:1", "command": ["/bin/sh", "-c", script]}),
        patch,
    )
}

/// A pod of one container on the first member's own node, whose spec is changed by a merge patch.
pub fn pod(name: &str, container: &Value, patch: Value) -> Value {
    let spec = with(&json!({"nodeName": "member1-node-1", "containers": [container]}), patch);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

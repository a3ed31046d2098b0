//! A device plugin, a DRA driver and a monitor, on real sockets in a node's kubelet folder.
//!
//! They know nothing of our agent, and work with a kubelet too.

mod device;
mod driver;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use device::{DevicePlugin, Entrance};
pub use driver::Driver;
use flotilla_kubelet_api::{
    Peer, Routes,
    pod_resources::{self, Allocatable, PodResources},
    registration::{self, PluginInfo, RegistrationStatus},
    socket,
};
use futures::future::ok;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use super::{DEADLINE, RUNTIME, containers::Rig};

const POLL: Duration = Duration::from_millis(50);

/// What a plugin has been asked or told, a line each.
#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<Vec<String>>>);

impl Calls {
    fn note(&self, line: String) {
        self.0.lock().push(line);
    }

    pub fn starting_with(&self, word: &str) -> Vec<String> {
        self.0.lock().iter().filter(|line| line.starts_with(word)).cloned().collect()
    }
}

/// Serves `routes` and the plugin's introduction, where the kubelet watches.
async fn await_discovery(kubelet_dir: PathBuf, info: PluginInfo, routes: Routes, calls: Calls) {
    let path = kubelet_dir.join(registration::FOLDER).join(info.name.replace('/', "-") + ".sock");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let routes = routes.unary(&registration::GET_INFO, move |()| ok(info.clone())).unary(
        &registration::NOTIFY_STATUS,
        move |status: RegistrationStatus| {
            calls.note(format!("registered {} {}", status.plugin_registered, status.error));
            ok(())
        },
    );
    routes.serve(socket::listen(&path).unwrap()).await;
}

/// A client of the pod resources API.
pub struct Monitor(Peer);

impl Monitor {
    pub fn of(kubelet_dir: &Path) -> Self {
        let _entered = RUNTIME.enter();
        Self(Peer::at(&kubelet_dir.join(pod_resources::SOCKET)))
    }

    pub fn list(&self) -> Vec<PodResources> {
        RUNTIME.block_on(self.0.call(&pod_resources::LIST, (), DEADLINE)).unwrap().pods
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<PodResources> {
        let request =
            pod_resources::GetRequest { pod_name: name.into(), pod_namespace: namespace.into() };
        RUNTIME.block_on(self.0.call(&pod_resources::GET, request, DEADLINE)).ok()?.pod
    }

    pub fn allocatable(&self) -> Allocatable {
        RUNTIME.block_on(self.0.call(&pod_resources::GET_ALLOCATABLE, (), DEADLINE)).unwrap()
    }
}

/// Stands before containerd, which ignores CDI names, and keeps what it is sent.
pub struct CriTap {
    /// The agent's flag for it.
    pub flag: String,
    sent: Arc<Mutex<Vec<u8>>>,
    _task: AbortOnDropHandle<()>,
}

impl CriTap {
    pub fn start(rig: &Rig, name: &str) -> Self {
        let path = rig.scratch.path().join(format!("{name}.sock"));
        let containerd = format!("/proc/{}/root/run/flotilla/containerd.sock", rig.containerd);
        let listener = RUNTIME.block_on(async { socket::listen(&path) }).unwrap();
        let sent = Arc::<Mutex<Vec<u8>>>::default();
        let kept = sent.clone();
        let task = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = socket::connect(containerd.as_ref()).await.unwrap();
                let ((mut requests, mut to_client), (mut answers, mut to_server)) =
                    (client.into_split(), server.into_split());
                tokio::spawn(async move { tokio::io::copy(&mut answers, &mut to_client).await });
                let kept = kept.clone();
                tokio::spawn(async move {
                    let mut chunk = Vec::with_capacity(1 << 16);
                    while requests.read_buf(&mut chunk).await? > 0 {
                        to_server.write_all(&chunk).await?;
                        kept.lock().append(&mut chunk);
                    }
                    std::io::Result::Ok(())
                });
            }
        });
        Self {
            flag: format!("--cri-endpoint={}", path.display()),
            sent,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// How many containers were created with this CDI device, which is the field 17 of their config.
    pub fn count_cdi_device(&self, name: &str) -> usize {
        let length = u8::try_from(name.len()).unwrap();
        let field = [&[0x8a, 0x01, length + 2, 0x0a, length], name.as_bytes()].concat();
        self.sent.lock().windows(field.len()).filter(|window| *window == field).count()
    }
}

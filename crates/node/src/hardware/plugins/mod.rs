//! The kubelet's folder, in which plugins and monitors meet the agent.
//!
//! ```text
//! device-plugins/kubelet.sock     device plugins register here, and listen beside it
//! plugins_registry/               device plugins and DRA drivers listen here, and are found
//! pod-resources/kubelet.sock      monitors ask here
//! ```

mod device;
mod watcher;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flotilla_kubelet_api::device_plugin::{KUBELET_SOCKET, REGISTER, RegisterRequest};
use flotilla_kubelet_api::{Routes, Status, pod_resources, registration, socket};
use flotilla_runtime::Store;
use futures::{FutureExt, StreamExt, channel::mpsc};
use k8s_openapi::api::core::v1::Pod;
use tokio::net::UnixListener;

use super::stock::Stock;
use super::{Claims, Hardware};
use crate::files;
pub(super) use device::DevicePlugin;

/// Plugins have this path built in.
pub(crate) const DEFAULT_FOLDER: &str = "/var/lib/kubelet";
/// How long a plugin has to come back to a new agent, before its devices count as gone.
const GRACE: Duration = Duration::from_secs(30);

pub(crate) struct Folder {
    root: PathBuf,
    registration: UnixListener,
    pod_resources: UnixListener,
    _lock: File,
}

impl Folder {
    /// Listens in it, unless another agent or a kubelet does.
    pub(crate) async fn take(root: &Path) -> io::Result<Self> {
        let (sockets, kubelet) = (device_sockets(root), root.join(KUBELET_SOCKET));
        let monitors = root.join(pod_resources::SOCKET);
        let registry = root.join(registration::FOLDER);
        for dir in [Some(sockets.as_path()), Some(&registry), monitors.parent()].iter().flatten() {
            DirBuilder::new().recursive(true).mode(0o750).create(dir).map_err(files::at(dir))?;
        }
        let lock = files::lock(&sockets)?;
        if socket::connect(&kubelet).await.is_ok() {
            return Err(files::at(root)(io::Error::other("a kubelet is using it")));
        }
        // This is how plugins learn that they must register again.
        for entry in fs::read_dir(&sockets).map_err(files::at(&sockets))?.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_socket()) {
                let path = entry.path();
                files::unless_missing(fs::remove_file(&path)).map_err(files::at(&path))?;
            }
        }
        let listen = |path: &Path| socket::listen(path).map_err(files::at(path));
        let (registration, pod_resources) = (listen(&kubelet)?, listen(&monitors)?);
        Ok(Self { root: root.to_owned(), registration, pod_resources, _lock: lock })
    }
}

/// Runs until dropped, or without a folder until the last agent's plugins are given up on.
pub(crate) async fn serve(folder: Option<Folder>, claims: &Arc<Claims>, pods: Store<Pod>) {
    let hardware = &claims.hardware;
    let give_up = async {
        tokio::time::sleep(GRACE).await;
        hardware.restock(Stock::stop_waiting);
    };
    let Some(Folder { root, registration, pod_resources, _lock }) = folder else {
        return give_up.await;
    };
    let registry = root.join(registration::FOLDER);
    tokio::join!(
        give_up,
        accept_device_plugins(registration, device_sockets(&root), hardware),
        watcher::run(&registry, claims),
        claims.withdraw_abandoned_slices(),
        super::pod_resources::routes(hardware, &pods).serve(pod_resources),
    );
}

pub(super) async fn accept_device_plugins(
    listener: UnixListener,
    sockets: PathBuf,
    hardware: &Hardware,
) {
    let (met, plugins) = mpsc::unbounded();
    let routes = Routes::default().unary(&REGISTER, move |request| {
        let (met, sockets) = (met.clone(), sockets.clone());
        async move {
            let plugin = meet(request, &sockets).await.map_err(|cause| {
                tracing::warn!("cannot register a device plugin: {cause}");
                Status::invalid_argument(cause)
            })?;
            met.unbounded_send(plugin).map_err(|_| Status::unavailable("the agent is stopping"))
        }
    });
    let follow = |plugin: Arc<DevicePlugin>| plugin.follow(hardware, std::future::pending::<()>());
    tokio::join!(routes.serve(listener), plugins.for_each_concurrent(None, follow).boxed());
}

async fn meet(request: RegisterRequest, sockets: &Path) -> Result<Arc<DevicePlugin>, String> {
    let RegisterRequest { version, endpoint, resource_name } = request;
    let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if endpoint.is_empty() || !Path::new(&endpoint).components().all(is_inside) {
        return Err(format!("the endpoint {endpoint:?} is no name in {}", sockets.display()));
    }
    DevicePlugin::meet(&resource_name, &[version], &sockets.join(endpoint)).await
}

fn device_sockets(root: &Path) -> PathBuf {
    root.join(KUBELET_SOCKET).with_file_name("")
}

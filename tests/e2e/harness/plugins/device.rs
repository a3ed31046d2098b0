use std::path::{Path, PathBuf};

use flotilla_kubelet_api::{
    CdiDevice, Peer, Routes,
    device_plugin::{self as api, ContainerAllocateResponse, DeviceIds, PerContainer},
    registration::{DEVICE_PLUGIN, PluginInfo},
    socket,
};
use futures::{StreamExt, future::ok, stream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Calls, DEADLINE, POLL, RUNTIME, await_discovery};

/// Each stands for the file of its name in `/dev`.
const DEVICES: [&str; 3] = ["full", "null", "zero"];

#[derive(Clone, Copy)]
pub enum Entrance {
    KubeletSocket,
    Watcher,
}

/// Prefers its last free device. A container gets that as `/dev/gpu`, in `$GPU` and by CDI, and the
/// kubelet folder at `/opt/gpu`. Dropping it is a crash.
pub struct DevicePlugin {
    pub calls: Calls,
    broken: watch::Sender<&'static str>,
    _task: AbortOnDropHandle<()>,
}

impl DevicePlugin {
    pub fn start(kubelet_dir: &Path, resource: &'static str, entrance: Entrance) -> Self {
        let (dir, calls, broken) =
            (kubelet_dir.to_owned(), Calls::default(), watch::Sender::new(""));
        let (noted, health, mounted) = (calls.clone(), broken.subscribe(), dir.clone());
        let routes = move || routes(resource, &mounted, &noted, health.clone());
        let task = match entrance {
            Entrance::KubeletSocket => RUNTIME.spawn(keep_registering(dir, resource, routes)),
            Entrance::Watcher => {
                let info = PluginInfo {
                    kind: DEVICE_PLUGIN.into(),
                    name: resource.into(),
                    endpoint: String::new(),
                    supported_versions: vec![api::VERSION.into()],
                };
                RUNTIME.spawn(await_discovery(dir, info, routes(), calls.clone()))
            }
        };
        Self { calls, broken, _task: AbortOnDropHandle::new(task) }
    }

    pub fn report_unhealthy(&self, id: &'static str) {
        self.broken.send_replace(id);
    }
}

/// As plugins do, it takes the removal of its socket for a restart of the kubelet.
async fn keep_registering(kubelet_dir: PathBuf, resource: &str, routes: impl Fn() -> Routes) {
    let kubelet = kubelet_dir.join(api::KUBELET_SOCKET);
    let own = kubelet.with_file_name("gpu.sock");
    let request = api::RegisterRequest {
        version: api::VERSION.into(),
        endpoint: "gpu.sock".into(),
        resource_name: resource.into(),
    };
    std::fs::create_dir_all(own.parent().unwrap()).unwrap();
    loop {
        let served = routes().serve(socket::listen(&own).unwrap());
        let until_removed = async {
            let mut is_registered = false;
            while own.exists() {
                is_registered = is_registered
                    || Peer::at(&kubelet)
                        .call(&api::REGISTER, request.clone(), DEADLINE)
                        .await
                        .is_ok();
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::select! {
            () = served => {}
            () = until_removed => {}
        }
    }
}

fn routes(
    resource: &'static str,
    dir: &Path,
    calls: &Calls,
    broken: watch::Receiver<&'static str>,
) -> Routes {
    let options =
        api::Options { pre_start_required: true, get_preferred_allocation_available: true };
    let (dir, allocations, starts) =
        (dir.to_str().unwrap().to_owned(), calls.clone(), calls.clone());
    Routes::default()
        .unary(&api::GET_OPTIONS, move |()| ok(options.clone()))
        .streaming(&api::LIST_AND_WATCH, move |()| {
            let mut broken = broken.clone();
            broken.mark_changed();
            let lists = stream::unfold(broken, async |mut broken| {
                broken.changed().await.ok()?;
                let list = list(&broken.borrow_and_update());
                Some((Ok(list), broken))
            });
            lists.boxed()
        })
        .unary(&api::GET_PREFERRED_ALLOCATION, |mut request: api::PreferenceRequest| {
            let ids =
                request.containers.remove(0).available.into_iter().max().into_iter().collect();
            ok(PerContainer { containers: vec![DeviceIds { ids }] })
        })
        .unary(&api::ALLOCATE, move |request: PerContainer| {
            let id = &request.containers[0].ids[0];
            allocations.note(format!("allocate {id}"));
            ok(api::AllocateResponse { containers: vec![edits(resource, id, &dir)] })
        })
        .unary(&api::PRE_START_CONTAINER, move |request: DeviceIds| {
            starts.note(format!("start {}", request.ids.join(",")));
            ok(())
        })
}

fn list(broken: &str) -> api::DeviceList {
    let device = |id: &str| api::Device {
        id: id.into(),
        health: if id == broken { "Unhealthy" } else { api::HEALTHY }.into(),
        topology: None,
    };
    api::DeviceList { devices: DEVICES.map(device).into() }
}

fn edits(resource: &str, id: &str, dir: &str) -> ContainerAllocateResponse {
    ContainerAllocateResponse {
        envs: [("GPU".into(), id.into())].into(),
        mounts: vec![api::Mount {
            container_path: "/opt/gpu".into(),
            host_path: dir.into(),
            read_only: true,
        }],
        devices: vec![api::DeviceSpec {
            container_path: "/dev/gpu".into(),
            host_path: format!("/dev/{id}"),
            permissions: "rw".into(),
        }],
        cdi_devices: vec![CdiDevice { name: format!("{resource}={id}") }],
        ..ContainerAllocateResponse::default()
    }
}

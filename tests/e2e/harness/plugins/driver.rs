use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use flotilla_kubelet_api::{
    Routes, dra,
    registration::{DRA_PLUGIN, PluginInfo},
};
use futures::future::ok;
use tokio_util::task::AbortOnDropHandle;

use super::{Calls, RUNTIME, await_discovery};

/// Prepares every claim as the device `nic0`, whose CDI name ends in the claim's.
pub struct Driver {
    pub calls: Calls,
    is_stuck: Arc<AtomicBool>,
    _task: AbortOnDropHandle<()>,
}

impl Driver {
    pub fn start(kubelet_dir: &Path, name: &str, service: &dra::Service) -> Self {
        let (calls, is_stuck) = (Calls::default(), Arc::<AtomicBool>::default());
        let (prepared, unprepared, stuck) = (calls.clone(), calls.clone(), is_stuck.clone());
        let routes = Routes::default()
            .unary(&service.prepare, move |mut request: dra::Claims| {
                let claim = request.claims.remove(0);
                prepared.note(format!("prepare {}/{}", claim.namespace, claim.name));
                let devices = vec![dra::Device {
                    request_names: vec!["nic".into()],
                    pool_name: "pool".into(),
                    device_name: "nic0".into(),
                    cdi_device_ids: vec![format!("example.com/nic={}", claim.name)],
                }];
                let answer = dra::Prepared { devices, error: String::new() };
                ok(dra::PrepareResponse { by_uid: [(claim.uid, answer)].into() })
            })
            .unary(&service.unprepare, move |mut request: dra::Claims| {
                let (claim, is_stuck) = (request.claims.remove(0), stuck.load(Ordering::SeqCst));
                let (word, error) =
                    if is_stuck { ("refuse", "it is busy") } else { ("unprepare", "") };
                unprepared.note(format!("{word} {}/{}", claim.namespace, claim.name));
                let answer = dra::Unprepared { error: error.into() };
                ok(dra::UnprepareResponse { by_uid: [(claim.uid, answer)].into() })
            });
        let info = PluginInfo {
            kind: DRA_PLUGIN.into(),
            name: name.into(),
            endpoint: String::new(),
            supported_versions: vec![service.name.into()],
        };
        let task =
            RUNTIME.spawn(await_discovery(kubelet_dir.to_owned(), info, routes, calls.clone()));
        Self { calls, is_stuck, _task: AbortOnDropHandle::new(task) }
    }

    /// Whether it refuses to unprepare.
    pub fn set_stuck(&self, is_stuck: bool) {
        self.is_stuck.store(is_stuck, Ordering::SeqCst);
    }
}

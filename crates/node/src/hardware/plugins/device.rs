//! One device plugin, from its registration until it goes.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flotilla_kubelet_api::device_plugin::{
    self as api, ContainerAllocateResponse, ContainerPreferenceRequest, DeviceIds, PerContainer,
    PreferenceRequest,
};
use flotilla_kubelet_api::{CallError, Peer};
use futures::StreamExt;
use lifted::resources::is_extended;

use crate::hardware::Hardware;
use crate::hardware::placement::Offer;
use crate::hardware::records::{Device, Devices};

/// For a plugin that registers before it listens.
const PATIENCE: Duration = Duration::from_secs(10);
/// What the protocol allows for getting a device ready.
const DEADLINE: Duration = Duration::from_secs(30);

pub(in crate::hardware) struct DevicePlugin {
    pub(in crate::hardware) resource: String,
    peer: Peer,
    options: api::Options,
}

impl DevicePlugin {
    /// The error is for the plugin to show.
    pub(super) async fn meet(
        resource: &str,
        versions: &[String],
        socket: &Path,
    ) -> Result<Arc<Self>, String> {
        if !versions.iter().any(|version| version == api::VERSION) {
            return Err(format!("the node speaks {}, and the plugin {versions:?}", api::VERSION));
        }
        if !is_extended(resource) {
            return Err(format!("{resource:?} is no extended resource, such as example.com/gpu"));
        }
        let (peer, began) = (Peer::at(socket), Instant::now());
        loop {
            match peer.call(&api::GET_OPTIONS, (), PATIENCE).await {
                Ok(options) => {
                    return Ok(Arc::new(Self { resource: resource.to_owned(), peer, options }));
                }
                Err(CallError::Unreachable(_)) if began.elapsed() < PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                Err(error) => return Err(format!("{}: {error}", socket.display())),
            }
        }
    }

    /// Keeps its devices in stock, until it stops listing them or `is_gone` ends.
    pub(super) async fn follow(self: Arc<Self>, hardware: &Hardware, is_gone: impl Future) {
        tracing::info!(resource = self.resource, "a device plugin registered");
        let listing = async {
            let mut lists = self.peer.subscribe(&api::LIST_AND_WATCH, ()).await?;
            while let Some(list) = lists.next().await {
                let devices = devices(list?);
                hardware.restock(|stock| stock.list(&self, devices));
            }
            Ok::<_, CallError>(())
        };
        let cause = tokio::select! {
            end = listing => end.map_or_else(|it| it.to_string(), |()| "it ended its list".into()),
            _ = is_gone => "its socket was removed".to_owned(),
        };
        tracing::warn!(resource = self.resource, "a device plugin has gone: {cause}");
        hardware.restock(|stock| stock.withdraw(&self));
    }

    pub(in crate::hardware) fn needs_pre_start(&self) -> bool {
        self.options.pre_start_required
    }

    pub(in crate::hardware) async fn preference(
        &self,
        offer: &Offer,
    ) -> Result<Vec<String>, String> {
        if !self.options.get_preferred_allocation_available || !offer.leaves_a_choice() {
            return Ok(Vec::new());
        }
        let containers = vec![ContainerPreferenceRequest {
            available: offer.available.clone(),
            must_include: offer.required.clone(),
            allocation_size: offer.count.try_into().unwrap_or(i32::MAX),
        }];
        let request = PreferenceRequest { containers };
        let answer = self.peer.call(&api::GET_PREFERRED_ALLOCATION, request, DEADLINE).await;
        Ok(answer.map_err(|it| it.to_string())?.containers.pop().unwrap_or_default().ids)
    }

    pub(in crate::hardware) async fn allocate(
        &self,
        ids: impl Iterator<Item = &String>,
    ) -> Result<ContainerAllocateResponse, String> {
        let request = PerContainer { containers: vec![DeviceIds { ids: ids.cloned().collect() }] };
        let answer = self.peer.call(&api::ALLOCATE, request, DEADLINE).await;
        let first = answer.map_err(|it| it.to_string())?.containers.into_iter().next();
        first.ok_or_else(|| "its answer was empty".to_owned())
    }

    pub(in crate::hardware) async fn pre_start(
        &self,
        ids: impl Iterator<Item = &String>,
    ) -> Result<(), String> {
        let request = DeviceIds { ids: ids.cloned().collect() };
        let answer = self.peer.call(&api::PRE_START_CONTAINER, request, DEADLINE).await;
        answer.map_err(|error| error.to_string())
    }
}

fn devices(list: api::DeviceList) -> Devices {
    let entry = |device: api::Device| {
        // A plugin passes on the kernel's -1 for a device that is on no node.
        let nodes = device.topology.unwrap_or_default().nodes.into_iter();
        let nodes = nodes.filter_map(|node| u16::try_from(node.id).ok()).collect();
        (device.id, Device { is_healthy: device.health == api::HEALTHY, nodes })
    };
    list.devices.into_iter().map(entry).collect()
}

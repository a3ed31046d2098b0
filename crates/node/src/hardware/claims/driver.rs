//! One DRA driver, from its registration until it goes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flotilla_kubelet_api::{Peer, dra, socket};
use lifted::names;

use super::Claims;
use crate::hardware::records::ClaimedDevice;

/// The kubelet's, which drivers are written for.
const DEADLINE: Duration = Duration::from_secs(45);
/// A driver that is killed leaves its sockets behind.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(in crate::hardware) struct Driver {
    pub(super) name: String,
    socket: PathBuf,
    service: dra::Service,
    peer: Peer,
}

impl Driver {
    /// The error is for the driver to show.
    pub(in crate::hardware) async fn meet(
        name: &str,
        services: &[String],
        socket: &Path,
    ) -> Result<Arc<Self>, String> {
        let lower_case = name.to_ascii_lowercase();
        names::dns_subdomain(&lower_case).map_err(|cause| format!("the name {name:?} {cause}"))?;
        let is_offered = |ours: &dra::Service| services.iter().any(|theirs| theirs == ours.name);
        let service = [dra::V1, dra::V1BETA1].into_iter().find(is_offered).ok_or_else(|| {
            let (new, old) = (dra::V1.name, dra::V1BETA1.name);
            format!("the node speaks {new} and {old}, and the driver {services:?}")
        })?;
        // Its registrar may be another process, which outlives it.
        socket::connect(socket).await.map_err(|error| format!("{}: {error}", socket.display()))?;
        let (name, peer) = (name.to_owned(), Peer::at(socket));
        Ok(Arc::new(Self { name, socket: socket.to_owned(), service, peer }))
    }

    /// Keeps it registered, until it stops listening or `is_gone` ends.
    pub(in crate::hardware) async fn follow(
        self: Arc<Self>,
        claims: &Claims,
        is_gone: impl Future,
    ) {
        tracing::info!(driver = self.name, "a DRA driver registered");
        claims.drivers.lock().push(self.clone());
        claims.hardware.news.notify_one();
        let listening = async {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                if socket::connect(&self.socket).await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            () = listening => {}
            _ = is_gone => {}
        }
        tracing::warn!(driver = self.name, "a DRA driver has gone");
        claims.drivers.lock().retain(|known| !Arc::ptr_eq(known, &self));
        claims.departures.notify_one();
    }

    pub(super) async fn prepare(&self, claim: &dra::Claim) -> Result<Vec<ClaimedDevice>, String> {
        let request = dra::Claims { claims: vec![claim.clone()] };
        let answer = self.peer.call(&self.service.prepare, request, DEADLINE).await;
        let prepared = answer.map_err(|error| error.to_string())?.by_uid.remove(&claim.uid);
        verdict(prepared.as_ref().map(|it| it.error.as_str()))?;
        let devices =
            prepared.unwrap_or_default().devices.into_iter().map(|device| ClaimedDevice {
                driver: self.name.clone(),
                pool: device.pool_name,
                name: device.device_name,
                requests: device.request_names,
                cdi_names: device.cdi_device_ids,
            });
        Ok(devices.collect())
    }

    pub(super) async fn unprepare(&self, claim: &dra::Claim) -> Result<(), String> {
        let request = dra::Claims { claims: vec![claim.clone()] };
        let answer = self.peer.call(&self.service.unprepare, request, DEADLINE).await;
        let answer = answer.map_err(|error| error.to_string())?;
        verdict(answer.by_uid.get(&claim.uid).map(|it| it.error.as_str()))
    }
}

fn verdict(error: Option<&str>) -> Result<(), String> {
    match error {
        Some("") => Ok(()),
        Some(error) => Err(error.to_owned()),
        None => Err("its answer left the claim out".to_owned()),
    }
}

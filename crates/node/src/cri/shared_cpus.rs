//! Keeps containers that have no CPUs of their own off those of the containers that have.

use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard};

use super::api::{self, ContainerState};
use super::{CallError, Site, labels};
use crate::hardware::IdSet;

const INTERVAL: Duration = Duration::from_secs(1);

/// The CPUs that every such container is known to be on.
#[derive(Default)]
pub(super) struct SharedCpus(RwLock<Option<IdSet>>);

/// While it lasts nobody is moved, so a container that is being started cannot be missed.
#[derive(Default)]
pub(super) struct Hold<'a> {
    /// Empty on a node that pins nothing.
    pub(super) cpus: IdSet,
    /// Why a container may still be on other CPUs.
    pub(super) fault: Option<CallError>,
    _guard: Option<RwLockReadGuard<'a, Option<IdSet>>>,
}

impl SharedCpus {
    /// Hands back the CPUs of pods that have gone. Runs until dropped, if any can be pinned.
    pub(super) async fn keep(&self, site: &Site) {
        while site.manager.hardware.shared_cpus().is_some() {
            if let Some(fault) = self.hold(site).await.fault {
                tracing::debug!("cannot move containers to the shared CPUs: {fault}");
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// First moves the containers, if the shared CPUs have changed.
    pub(super) async fn hold(&self, site: &Site) -> Hold<'_> {
        let wanted = || site.manager.hardware.shared_cpus();
        let guard = self.0.read().await;
        match wanted() {
            None => return Hold::default(),
            Some(cpus) if guard.as_ref() == Some(&cpus) => {
                return Hold { cpus, fault: None, _guard: Some(guard) };
            }
            Some(_) => drop(guard),
        }
        let mut guard = self.0.write().await;
        let (cpus, mut fault) = (wanted().unwrap_or_default(), None);
        if guard.take().as_ref() != Some(&cpus) {
            fault = move_all(site, &cpus).await.err();
        }
        *guard = fault.is_none().then(|| cpus.clone());
        Hold { cpus, fault, _guard: Some(guard.downgrade()) }
    }
}

async fn move_all(site: &Site, cpus: &IdSet) -> Result<(), CallError> {
    let mut outcome = Ok(());
    for container in site.cri.containers(labels::of_node(&site.name)).await? {
        let is_pinned = labels::owner(&container.labels)
            .is_some_and(|(uid, name)| !site.manager.hardware.pins(uid, name).cpus.is_empty());
        if !is_pinned && container.state() != ContainerState::Exited {
            outcome = outcome.and(move_one(site, &container.id, cpus).await);
        }
    }
    outcome
}

async fn move_one(site: &Site, id: &str, cpus: &IdSet) -> Result<(), CallError> {
    let change =
        api::LinuxContainerResources { cpuset_cpus: cpus.to_string(), ..Default::default() };
    let Err(error) = site.cri.update_container(id, change).await else {
        return Ok(());
    };
    // It may have ended meanwhile.
    let status = site.cri.container_status(id).await?;
    if status.is_some_and(|it| it.state() == ContainerState::Running) { Err(error) } else { Ok(()) }
}

//! What every case works with.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::{control_plane::ControlPlane, objects, server::Server, settings::Settings};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Rig<'a> {
    pub hub: Server,
    pub members: Vec<Server>,
    /// `None` where none acts.
    pub control_plane: Option<ControlPlane<'a>>,
    pub settings: Settings,
    /// Whether a case also measures the floors that can share the hub with its control plane.
    pub has_floors: bool,
    /// Only on a fleet of ours.
    pub tools: Option<Tools>,
}

/// What a user of Flotilla runs.
pub struct Tools {
    pub flotilla: PathBuf,
    pub kubectl: PathBuf,
    pub hub_kubeconfig: PathBuf,
}

impl<'a> Rig<'a> {
    pub async fn connect(
        hub: &Path,
        kubeconfigs: impl IntoIterator<Item = &Path>,
        settings: Settings,
    ) -> Result<Self> {
        let (hub, mut members) = (Server::connect(hub).await?, Vec::<Server>::new());
        for kubeconfig in kubeconfigs {
            let member = Server::connect(kubeconfig).await?;
            let name = &member.name;
            ensure!(
                members.iter().all(|other| other.name != *name),
                "two members are named {name}"
            );
            members.push(member);
        }
        Ok(Self { hub, members, control_plane: None, settings, has_floors: false, tools: None })
    }

    pub fn control_plane(&self) -> Result<&ControlPlane<'a>> {
        self.control_plane.as_ref().context("this case needs --pids")
    }

    pub async fn cluster_of(&self, member: &Server) -> Result<Value> {
        let cluster = self.hub.find(&objects::clusters(), &member.name).await?;
        cluster.with_context(|| format!("the hub has no Cluster named {}", member.name))
    }

    /// Installs CRDs, and waits until they are served.
    pub async fn define(&self, server: &Server, definitions: &[Value]) -> Result<()> {
        let stored = objects::definitions();
        for definition in definitions {
            server.create(&stored, definition).await?;
        }
        for name in definitions.iter().map(objects::name_of) {
            self.poll(&format!("{name} to be established on {}", server.name), async || {
                let definition = server.find(&stored, name).await?.unwrap_or_default();
                Ok(objects::has_condition(&definition, "Established"))
            })
            .await?;
        }
        Ok(())
    }

    /// Makes a namespace on a member, and waits until it admits pods.
    pub async fn open_to_pods(&self, member: &Server, namespace: &str) -> Result<()> {
        member.create(&objects::namespaces(), &objects::namespace(namespace)).await?;
        let accounts = objects::collection("v1", Some(namespace), "serviceaccounts");
        let admits_pods = async || Ok(member.find(&accounts, "default").await?.is_some());
        self.poll(&format!("the default ServiceAccount on {}", member.name), admits_pods).await
    }

    /// Runs `step` for each item, as many at a time as may be in flight.
    pub async fn each<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        step: impl AsyncFn(T) -> Result<()>,
    ) -> Result<()> {
        let limit = usize::from(self.settings.in_flight);
        stream::iter(items).map(Ok).try_for_each_concurrent(limit, |item| step(item)).await
    }

    /// Gives up on `wait` at the deadline. `what` completes "waiting for".
    pub async fn within_deadline<T>(
        &self,
        what: &str,
        wait: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let seconds = self.settings.deadline;
        let late = |_| anyhow!("gave up after {seconds} s of waiting for {what}");
        timeout(Duration::from_secs(seconds.into()), wait).await.map_err(late)?
    }

    pub async fn poll(&self, what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
        self.within_deadline(what, async {
            while !holds().await? {
                sleep(POLL_INTERVAL).await;
            }
            Ok(())
        })
        .await
    }
}

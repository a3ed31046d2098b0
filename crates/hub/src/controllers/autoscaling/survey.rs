//! Asks the clusters that hold a workload about its load, all at once.

use flotilla_api::{Metadata, cluster::ClusterSyncMode, names};
use flotilla_autoscaler::load::{Answer, Metric, Survey};
use flotilla_planner::{Binding, Stored, binding_id};
use flotilla_proxy::{Members, Unreachable};
use flotilla_runtime::{ObjectKey, RequestError, with_causes};
use futures::future::join_all;
use k8s_openapi::api::autoscaling::v2::MetricSpec;
use kube::Client;
use tokio::time::{sleep, timeout};

use super::{
    SOON,
    metrics::{DEADLINE, Reader},
    target::Target,
};
use crate::state::Hub;

/// Why a cluster says nothing at all.
#[derive(Debug, thiserror::Error)]
enum Silence {
    #[error("it is not ready")]
    NotReady,
    #[error(transparent)]
    Pull(Unreachable),
    #[error("the hub is not connected to it")]
    Unconnected,
    #[error("it has no copy yet")]
    NoCopy,
    #[error("the scale subresource of its copy gives no selector")]
    NoSelector,
    #[error(transparent)]
    Request(#[from] RequestError),
}

/// The question that each cluster is asked.
pub(super) struct Inquiry<'a> {
    pub(super) hub: &'a Hub,
    pub(super) template: &'a Target,
    pub(super) binding: &'a Binding,
    pub(super) metrics: &'a [MetricSpec],
}

impl Inquiry<'_> {
    pub(super) async fn fill(&self, survey: &mut Survey) {
        join_all(survey.holders.iter_mut().map(|holder| async {
            holder.answer = self.ask(&holder.cluster).await.map_err(|why| with_causes(&why));
        }))
        .await;
    }

    async fn ask(&self, cluster: &str) -> Result<Answer, Silence> {
        let copy = self.copy(cluster, &self.client(cluster).await?).ok_or(Silence::NoCopy)?;
        // The copy's selector, since an override may change it and a custom kind keeps it in its status.
        let scale = timeout(DEADLINE, copy.scale()).await;
        let scale = scale.map_err(|_| RequestError::TimedOut(DEADLINE))??;
        let selector = scale.status.and_then(|status| status.selector);
        let selector = selector.filter(|it| !it.is_empty()).ok_or(Silence::NoSelector)?;
        let reader =
            Reader { client: &copy.client, namespace: &copy.namespace, selector: &selector };
        let figures = self.metrics.iter().map(|spec| async {
            let metric = Metric::new(spec).map_err(|fault| fault.to_string())?;
            reader.figures(self.hub, metric.source).await.map_err(|why| with_causes(&why))
        });
        let (pods, metrics) = tokio::join!(reader.pods(), join_all(figures));
        Ok(Answer { pods: pods?, metrics })
    }

    async fn client(&self, name: &str) -> Result<Client, Silence> {
        let cluster = self.hub.clusters.get(&ObjectKey::global(name));
        let cluster = cluster.filter(|cluster| cluster.is_ready()).ok_or(Silence::NotReady)?;
        if cluster.spec.sync_mode == ClusterSyncMode::Pull {
            let member = self.hub.directory.find(name).await.map_err(Silence::Pull)?;
            return Ok(member.client().clone());
        }
        // A new leader connects to its members while it makes its first passes.
        let connected = async {
            loop {
                let client = self.hub.members.read().get(name).cloned();
                match client {
                    Some(client) => return client,
                    None => sleep(SOON).await,
                }
            }
        };
        timeout(DEADLINE, connected).await.map_err(|_| Silence::Unconnected)
    }

    /// The copy as its Work names it, since an override may have renamed it.
    fn copy(&self, cluster: &str, client: &Client) -> Option<Target> {
        let space = Some(names::execution_namespace(cluster));
        let works = self.hub.works_of(binding_id(self.binding));
        let mut own = works.iter().filter(|work| work.metadata.namespace == space);
        let copy = &own.find(|work| !work.metadata.is_deleting())?.copy()?.identifier;
        Some(Target {
            client: client.clone(),
            resource: self.template.resource.clone(),
            namespace: copy.namespace.clone()?,
            name: copy.name.clone(),
        })
    }
}

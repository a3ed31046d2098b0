//! `flotilla status`: what is wrong, the clusters, and where each workload runs.

mod layout;
mod problems;
mod report;
mod sources;
#[cfg(test)]
mod tests;
mod watch;

use anyhow::{Context, Result, bail};
use flotilla_api::{
    cluster::Cluster,
    work::{ClusterResourceBinding, ResourceBinding},
};
use flotilla_preview::Viewpoint;
use flotilla_runtime::Endpoint;
use kube::Client;

use self::{
    layout::render,
    sources::{Filter, Sources},
};
use crate::{object::Namespaces, output::say, page::Output, progress::during, target::Target};

pub(super) const NOT_A_HUB: &str =
    "this API server is not a hub; check --kubeconfig, or run `flotilla init` first";

/// Show what is wrong, the clusters, and each workload's placement and readiness
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hub: Target,
    #[command(flatten)]
    scope: Namespaces,
    #[command(flatten)]
    filter: Filter,
    /// Print the report again whenever it changes, until interrupted
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(Arguments { hub, scope, filter, watch, output }: Arguments) -> Result<()> {
    let hub = hub.client().await?;
    let namespace = scope.resolve(&hub).await;
    let sources =
        during("Reading the hub", Sources::read(&hub, namespace.as_deref(), &filter)).await?;
    if watch {
        return watch::run(sources, output).await;
    }
    let report = sources.report();
    output.print_or(&report, || say(render(&report, &filter)))
}

#[cfg(target_os = "linux")]
pub(super) async fn show(hub: &Client, namespace: Option<&str>) -> Result<()> {
    let filter = Filter::default();
    say(render(&Sources::read(hub, namespace, &filter).await?.report(), &filter));
    Ok(())
}

pub(super) async fn clusters(hub: &Client) -> Result<Vec<Cluster>> {
    clusters_for(hub, None).await
}

/// Likewise, or else as a tenant of `namespace` may see them.
pub(super) async fn clusters_for(hub: &Client, namespace: Option<&str>) -> Result<Vec<Cluster>> {
    match (Endpoint::of::<Cluster>(hub).list(None).await, namespace) {
        (Err(error), _) if error.is_not_found() => bail!(NOT_A_HUB),
        (Err(error), Some(namespace)) if error.is_forbidden() => {
            let seen = Viewpoint::of(namespace).clusters(hub).await;
            Ok(seen.map_err(|cause| flotilla_preview::Error::View(namespace.to_owned(), cause))?)
        }
        (listed, _) => listed.context("cannot list the clusters"),
    }
}

/// The bindings of one namespace, or else all of both scopes.
pub(super) async fn bindings(
    hub: &Client,
    namespace: Option<&str>,
) -> Result<Vec<ResourceBinding>> {
    let failed = "cannot list the bindings";
    let mut bindings =
        Endpoint::of::<ResourceBinding>(hub).list(namespace).await.context(failed)?;
    if namespace.is_none() {
        bindings
            .extend(Endpoint::of::<ClusterResourceBinding>(hub).list(None).await.context(failed)?);
    }
    Ok(bindings)
}

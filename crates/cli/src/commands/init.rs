//! `flotilla init`: prepares an API server to be a hub.

use anyhow::{Result, ensure};
use flotilla_admin::install::{HubUrl, install_with_proxy, proxy, runs_workloads};
use serde_json::json;

use crate::{page::Output, progress::during, target::Target};

/// Install or upgrade the hub's CRDs, rights, certificate and webhooks. Safe to repeat
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hub: Target,
    /// Where the API server will reach `flotilla hub`
    #[arg(long, value_name = "https://HOST:PORT")]
    url: HubUrl,
    /// Install on a cluster that has nodes, and so may run the templates itself
    #[arg(long)]
    allow_nodes: bool,
    /// Serve members through this API server. While it is on and no hub runs, namespaces cannot be deleted [default: as it is, and off at first]
    #[arg(long, value_enum, value_name = "STATE")]
    cluster_proxy: Option<Switch>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let hub = arguments.hub.client().await?;
    ensure!(
        arguments.allow_nodes || !runs_workloads(&hub).await?,
        "this cluster has nodes, so it would run every workload itself as well as send it to members. \
         A hub needs an API server without workload controllers; pass --allow-nodes to use this one anyway"
    );
    super::check::heed(&Box::pin(flotilla_admin::check::before_init(&hub)).await)?;
    let has_proxy = match arguments.cluster_proxy {
        Some(switch) => switch == Switch::On,
        None => proxy::is_on(&hub).await?,
    };
    during("Installing", install_with_proxy(&hub, &arguments.url, has_proxy)).await?;
    arguments.output.tell(format_args!(
        "Installed. The API server expects `flotilla hub` at {}.",
        arguments.url
    ));
    if has_proxy {
        arguments
            .output
            .tell("The cluster proxy is on, so namespaces can be deleted only while a hub runs.");
    }
    arguments.output.conclude(&json!({"url": arguments.url.to_string(), "clusterProxy": has_proxy}))
}

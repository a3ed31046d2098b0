//! `flotilla node`: the node agent.

mod cri;
mod metrics;
mod simulated;

use anyhow::ensure;
use flotilla_runtime::shutdown_signal;

use crate::target::Target;

/// Run the node agent, which registers nodes and runs their pods
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Arguments {
    #[command(subcommand)]
    helper: Option<Helper>,
    #[command(flatten)]
    target: Target,
    /// What runs the pods
    #[arg(long, required = true, requires_if("cri", "cri_endpoint"))]
    runtime: Option<RuntimeName>,
    /// The node's name [default: the host name]. Simulated nodes are NAME-1, NAME-2 and so on
    #[arg(long, required_if_eq("runtime", "simulated"))]
    name: Option<String>,
    /// The most pods on each node
    #[arg(long, value_name = "N", default_value_t = 110, value_parser = clap::value_parser!(u32).range(1..))]
    pods: u32,
    #[command(flatten)]
    simulated: simulated::Arguments,
    #[command(flatten)]
    cri: Option<cri::Arguments>,
}

#[derive(clap::Subcommand)]
enum Helper {
    /// Serve metrics.k8s.io for a member of a local fleet
    #[command(hide = true)]
    MetricsApi(metrics::Arguments),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum RuntimeName {
    /// Report pods as running without starting any container
    Simulated,
    /// Run containers through containerd
    Cri,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { helper, target, runtime, name, pods, simulated, cri } = arguments;
    let shutdown = shutdown_signal()?;
    let agent = async {
        if let Some(Helper::MetricsApi(arguments)) = helper {
            return metrics::run(arguments).await;
        }
        let Some(cri) = cri else {
            return simulated::run(simulated, &target, &name.unwrap_or_default(), pods).await;
        };
        ensure!(runtime == Some(RuntimeName::Cri), "a flag was given that needs --runtime cri");
        Box::pin(cri::run(cri, &target, name, pods)).await
    };
    tokio::select! {
        outcome = agent => outcome,
        () = shutdown => Ok(()),
    }
}

//! `flotilla node`: the node agent.

mod cri;
mod simulated;

use anyhow::ensure;
use flotilla_runtime::shutdown_signal;

use crate::target::Target;

/// Run the node agent, which registers nodes and runs their pods
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// What runs the pods
    #[arg(long, requires_if("cri", "cri_endpoint"))]
    runtime: RuntimeName,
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum RuntimeName {
    /// Report pods as running without starting any container
    Simulated,
    /// Run containers through containerd
    Cri,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { target, runtime, name, pods, simulated, cri } = arguments;
    let shutdown = shutdown_signal()?;
    let agent = async {
        let Some(cri) = cri else {
            return simulated::run(simulated, &target, &name.unwrap_or_default(), pods).await;
        };
        ensure!(runtime == RuntimeName::Cri, "a flag was given that needs --runtime cri");
        Box::pin(cri::run(cri, &target, name, pods)).await
    };
    tokio::select! {
        outcome = agent => outcome,
        () = shutdown => Ok(()),
    }
}

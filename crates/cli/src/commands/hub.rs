//! `flotilla hub`: the control plane.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use flotilla_hub::{OnNoFit, Options, Probing};

use crate::{duration, target::Target};

/// Run the control plane: controllers, scheduler and admission webhooks
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hub: Target,
    /// Where to serve the webhooks, /healthz, /readyz and /metrics, over HTTPS
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
    /// What happens to a placed workload when no cluster fits it any more
    #[arg(long, value_enum, value_name = "ACTION", default_value = "keep")]
    on_no_fit: Action,
    /// The time between health probes of each member
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    cluster_probe_period: Duration,
    /// How long a Ready member's probes must fail before it is not Ready
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    cluster_failure_threshold: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// It stays where it is
    Keep,
    /// It is removed everywhere, as in Karmada
    Remove,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let stopped = flotilla_runtime::shutdown_signal()?;
    let options = Options {
        listen: arguments.listen,
        on_no_fit: match arguments.on_no_fit {
            Action::Keep => OnNoFit::Keep,
            Action::Remove => OnNoFit::Remove,
        },
        probing: Probing {
            period: arguments.cluster_probe_period,
            failure_threshold: arguments.cluster_failure_threshold,
        },
    };
    tokio::select! {
        ended = flotilla_hub::run(arguments.hub.config().await?, options) => Ok(ended?),
        () = stopped => Ok(()),
    }
}

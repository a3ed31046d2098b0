//! `flotilla agent`: serves a pull-mode member.

use std::time::Duration;

use anyhow::Result;
use flotilla_agent::Options;

use crate::{duration, probing::ProbingFlags, target::Target};

/// Serve a registered cluster: fetch its Works from the hub, apply them, and report its state
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    member: Target,
    /// How long other agents of this cluster wait for a leader that has fallen silent
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::parse_lease)]
    lease_duration: Duration,
    /// Delete nothing on this cluster, as is wise after restoring a backup of the hub
    #[arg(long)]
    hold_deletions: bool,
    /// Open no tunnel to the hub, even if the Cluster there allows one
    #[arg(long)]
    refuse_tunnel: bool,
    #[command(flatten)]
    probing: ProbingFlags,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let stopped = flotilla_runtime::shutdown_signal()?;
    let options = Options {
        probing: arguments.probing.probing(),
        lease_duration: arguments.lease_duration,
        hold_deletions: arguments.hold_deletions,
        refuse_tunnel: arguments.refuse_tunnel,
    };
    Ok(flotilla_agent::run(arguments.member.config().await?, options, stopped).await?)
}

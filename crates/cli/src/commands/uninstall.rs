//! `flotilla uninstall`: removes the hub's parts, and leaves every workload running.

use std::time::Duration;

use anyhow::Result;
use flotilla_admin::install::{census, uninstall};
use serde_json::json;

use crate::{
    confirm::Consent, duration, page::Output, progress::during, table::table, target::Target,
};

/// Remove the hub's CRDs, rights and webhooks. Every workload keeps running. Safe to repeat
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hub: Target,
    /// Count what would be deleted, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
    /// How long to wait for the CRDs to go
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

pub async fn run(Arguments { hub, dry_run, consent, timeout, output }: Arguments) -> Result<()> {
    let config = hub.config().await?;
    let (server, hub) = (config.cluster_url.clone(), flotilla_runtime::connect::client(config)?);
    let counts = during("Counting objects", census(&hub)).await?;
    let objects: Vec<_> =
        counts.iter().map(|(kind, count)| json!({"kind": kind, "count": count})).collect();
    let report = json!({"objects": objects, "dryRun": dry_run});
    let rows = counts.into_iter().map(|(kind, count)| [kind, count.to_string()]);
    output.tell(format_args!("This removes Flotilla's CRDs, rights and webhooks from {server}"));
    if let Some(table) = table(["KIND", "OBJECTS"], rows) {
        output.tell(format_args!("These objects go with the CRDs:\n\n{table}\n"));
    }
    output.tell("Templates stay on the hub, and their copies keep running on the members.");
    if dry_run {
        return output.conclude(&report);
    }

    consent.ask("Uninstall Flotilla?")?;
    during("Uninstalling", uninstall(&hub, timeout)).await?;
    output.tell("Flotilla is uninstalled. Stop `flotilla hub`, if it still runs.");
    output.tell(
        "To remove its ServiceAccount or agent from a member, run `flotilla unjoin NAME --cluster-kubeconfig FILE`.",
    );
    output.conclude(&report)
}

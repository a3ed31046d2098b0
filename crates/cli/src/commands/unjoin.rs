//! `flotilla unjoin`: removes a member.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use flotilla_admin::membership::{Departure, Farewell, unjoin};
use serde_json::json;

use crate::target::member_client;
use crate::{duration, output::count, page::Output, progress::during, target::Target};

/// Remove a member cluster. A copy on it is deleted once its replacement is healthy, and otherwise stays
#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster's name
    name: String,
    #[command(flatten)]
    hub: Target,
    /// An administrator's kubeconfig for the member, to remove the hub's ServiceAccount or the agent there too
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The context in that kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME", requires = "cluster_kubeconfig")]
    cluster_context: Option<String>,
    /// How long to wait for the hub to let go of the cluster
    #[arg(long, value_name = "DURATION", default_value = "6m", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let member = member_client(arguments.cluster_kubeconfig, arguments.cluster_context).await?;
    let (name, output) = (&arguments.name, arguments.output);
    let hub = arguments.hub.client().await?;
    let leaving = unjoin(&hub, name, member.as_ref(), arguments.timeout);
    let Farewell { departure, leftovers } = during("Waiting for it to leave", leaving).await?;
    let report = json!({
        "cluster": name,
        "departure": format!("{departure:?}"),
        "leftovers": super::leftovers::entries(&leftovers),
        "accountRemoved": member.is_some(),
    });
    output.tell(match departure {
        Departure::Emptied => format!("{name} has left."),
        Departure::Abandoned => {
            format!("{name} has left. It was not Ready, so its copies are still on it.")
        }
        Departure::AlreadyGone => {
            format!(
                "{name} had left already. The hub's ServiceAccount or agent on it is now removed."
            )
        }
    });
    let (namespaces, objects): (Vec<_>, Vec<_>) =
        leftovers.into_iter().partition(|leftover| leftover.spec.object.kind == "Namespace");
    if let Some(table) = super::leftovers::table(&objects) {
        output.tell(format_args!("These stay on it:\n\n{table}\n"));
    }
    if !namespaces.is_empty() {
        output
            .tell(format_args!("It keeps {} from the hub.", count(namespaces.len(), "namespace")));
    }
    if member.is_none() {
        output.tell(
            "The hub's ServiceAccount or agent is still on it. Run this again with --cluster-kubeconfig to remove that.",
        );
    }
    output.conclude(&report)
}

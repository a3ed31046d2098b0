//! `flotilla dashboard`: a live, read-only page of the hub.

use anyhow::{Context, Result};
use flotilla_dashboard::{Dashboard, Source, View};
use flotilla_runtime::{connect, shutdown_signal};

use crate::{object::Namespaces, output::say, target::Target};

/// Serve a live, read-only page of the fleet on loopback, with your own credentials
#[derive(clap::Args)]
pub struct Arguments {
    /// A bookmarked or shared address of any dashboard. The link then opens the same view
    #[arg(value_name = "ADDRESS")]
    view: Option<View>,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    #[command(flatten)]
    scope: Namespaces,
    #[command(flatten)]
    hub: Target,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let config = arguments.hub.config().await?;
    // Not the whole authority, which may hold a password.
    let (host, port) = (config.cluster_url.host(), config.cluster_url.port_u16());
    let title = format!("{}:{}", host.unwrap_or_default(), port.unwrap_or(443));
    let hub = connect::client(config)?;
    let subject = Source { namespace: arguments.scope.resolve(&hub).await, hub, title };
    let stopped = shutdown_signal().context("cannot listen for signals")?;
    let dashboard = Dashboard::bind(arguments.port).await?;
    eprintln!("Open this link, and keep it to yourself. Ctrl-C stops the dashboard.");
    say(dashboard.url(&arguments.view.unwrap_or_default()));
    tokio::select! {
        served = Box::pin(dashboard.serve(subject)) => Ok(served?),
        () = stopped => Ok(()),
    }
}

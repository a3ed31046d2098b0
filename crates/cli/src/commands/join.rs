//! `flotilla join`: adds a push-mode member.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use flotilla_admin::membership::{Address, join};
use flotilla_runtime::connect;
use serde_json::json;

use crate::{duration, page::Output, progress::during, target::Target};

/// Add a member cluster in push mode, and wait until it is Ready. Safe to repeat
#[derive(clap::Args)]
pub struct Arguments {
    /// The name that policies will know the cluster by
    name: String,
    #[command(flatten)]
    hub: Target,
    /// An administrator's kubeconfig for the member
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: PathBuf,
    /// The context in that kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    /// The URL at which the hub reaches the member [default: the kubeconfig's server]
    #[arg(long, value_name = "URL", value_parser = https_url)]
    api_endpoint: Option<http::Uri>,
    /// The name that the hub expects in the member's certificate [default: the kubeconfig's, or else the URL's host]
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// How long to wait, also for a hub that is still starting
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let member =
        connect::config(Some(&arguments.cluster_kubeconfig), arguments.cluster_context.as_deref())
            .await?;
    super::check::before_join(&arguments.hub, &arguments.name, &member).await?;
    let address =
        Address { endpoint: arguments.api_endpoint, server_name: arguments.tls_server_name };
    let (hub, name) = (arguments.hub.client().await?, &arguments.name);
    during("Joining", join(&hub, name, member, address, arguments.timeout)).await?;
    arguments.output.answer(
        &json!({"cluster": name, "ready": true}),
        format_args!("{name} has joined and is Ready."),
    )
}

fn https_url(text: &str) -> Result<http::Uri, &'static str> {
    let url = text
        .parse()
        .ok()
        .filter(|url: &http::Uri| url.scheme_str() == Some("https") && !connect::has_bad_port(url));
    url.ok_or("write it as https://HOST:PORT")
}

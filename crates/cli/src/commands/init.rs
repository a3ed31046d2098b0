//! `flotilla init`: prepares an API server to be a hub.

use anyhow::Result;
use flotilla_hub::install::{HubUrl, install};

use crate::{output::say, target::Target};

/// Install or upgrade the hub's CRDs, rights, certificate and webhooks. Safe to repeat
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hub: Target,
    /// Where the API server will reach `flotilla hub`
    #[arg(long, value_name = "https://HOST:PORT")]
    url: HubUrl,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    install(&arguments.hub.client().await?, &arguments.url).await?;
    say(format_args!(
        "Installed. The API server expects `flotilla hub` at {}.",
        arguments.url
    ));
    Ok(())
}

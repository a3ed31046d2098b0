//! `flotilla node metrics-api`, which `flotilla up` runs for each member.

use std::path::PathBuf;

use flotilla_node::metrics_api::{self, Settings};

use crate::target::Target;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// The port to serve on, at 127.0.0.1
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The serving certificate, for flotilla-metrics.kube-system.svc
    #[arg(long, value_name = "FILE")]
    tls_cert_file: PathBuf,
    /// That certificate's key
    #[arg(long, value_name = "FILE")]
    tls_private_key_file: PathBuf,
    /// That certificate's authority
    #[arg(long, value_name = "FILE")]
    tls_ca_file: PathBuf,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let settings = Settings {
        port: arguments.port,
        certificate: arguments.tls_cert_file,
        key: arguments.tls_private_key_file,
        authority: arguments.tls_ca_file,
    };
    match Box::pin(metrics_api::run(arguments.target.config().await?, settings)).await? {}
}

//! `flotilla-load`: loads a control plane that serves Karmada's API, and measures it from outside.
//!
//! A case is a series of phases. The [`meter`] times each one, and reads its cost from `/proc` and
//! from the hub API server's metrics. The generator shares its cores with what it measures, so it
//! runs on one thread and decodes only the fields that it waits for.

mod aliases;
mod bare_client;
mod cases;
mod client_meter;
mod commands;
mod control_plane;
mod install;
mod meter;
mod metrics;
mod mirror;
mod no_op_webhooks;
mod numbers;
mod objects;
mod process;
mod program;
mod report;
mod results;
mod rig;
mod scene;
mod server;
mod settings;
mod stage;
mod table;
mod throwaway;
mod windows;

use std::process::ExitCode;

use clap::Parser;

/// Loads and measures any control plane that serves Karmada's API.
#[derive(Parser)]
#[command(name = "flotilla-load", version)]
enum Command {
    Run(commands::run::Arguments),
    Bench(commands::bench::Arguments),
    Table(commands::table::Arguments),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    flotilla_runtime::tls::install_provider();
    let outcome = match Command::parse() {
        Command::Run(arguments) => commands::run::run(arguments).await,
        Command::Bench(arguments) => commands::bench::run(arguments).await,
        Command::Table(arguments) => commands::table::run(&arguments),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

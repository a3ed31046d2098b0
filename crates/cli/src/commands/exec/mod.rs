//! `flotilla exec`: runs a command in a container on one member.

mod session;
mod terminal;

use std::{
    io::{IsTerminal, stdin},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use flotilla_runtime::within;
use kube::api::AttachParams;

use self::terminal::RawMode;
use crate::{
    container::{Container, ContainerName, Purpose},
    member::DEADLINE,
    output::warn,
};

/// Run a command in a container on a member, and exit as it does
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    container: ContainerName,
    /// Pass standard input to the command
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give the command a terminal
    #[arg(short, long, requires = "stdin")]
    tty: bool,

    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let tty = arguments.tty && stdin().is_terminal();
    if arguments.tty && !tty {
        warn("standard input is not a terminal, so the command gets none");
    }
    let execute = async |Container { fleet, pods, pod, name }| {
        // A terminal has one output.
        let streams =
            AttachParams::default().container(name).stdin(arguments.stdin).stderr(!tty).tty(tty);
        let request = pods.exec(&pod, &arguments.command, &streams)?;
        let connection = within(DEADLINE, fleet.connect(request)).await?;
        // Caught, so that the terminal is restored.
        let stopped = flotilla_runtime::shutdown_signal()?;
        let _raw = tty.then(RawMode::enter).transpose().context("cannot set up the terminal")?;
        tokio::select! {
            code = session::run(connection, &streams) => code.map(ExitCode::from),
            () = stopped => bail!("interrupted; the command may still be running"),
        }
    };
    arguments.container.with(Purpose::Exec, execute).await
}

//! `flotilla logs`: a container's output, from one member.

use std::{
    io::{ErrorKind, Write, stdout},
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result};
use flotilla_runtime::RequestError;
use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::api::LogParams;

use crate::{
    container::{Container, ContainerName, Purpose},
    duration,
};

/// Print the logs of a container on a member
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    container: ContainerName,
    /// Keep printing until the container ends
    #[arg(short, long)]
    follow: bool,
    /// The logs of the container's previous run
    #[arg(short, long)]
    previous: bool,
    /// Only the last lines. -1 means all
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..))]
    tail: Option<i64>,
    /// Only lines newer than this
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    since: Option<Duration>,
    /// Begin each line with its time
    #[arg(long)]
    timestamps: bool,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let print = async |Container { fleet, pods, pod, name }| {
        let seconds = |since: Duration| since.as_millis().div_ceil(1000).try_into().ok();
        let parameters = LogParams {
            container: Some(name),
            follow: arguments.follow,
            previous: arguments.previous,
            tail_lines: arguments.tail.filter(|count| *count >= 0),
            since_seconds: arguments.since.and_then(seconds),
            timestamps: arguments.timestamps,
            ..LogParams::default()
        };
        let logs = fleet.request_stream(pods.logs(&pod, &parameters)?);
        copy(logs.await.map_err(RequestError::from)?).await
    };
    let purpose = if arguments.previous { Purpose::PreviousLogs } else { Purpose::Logs };
    arguments.container.with(purpose, print).await
}

/// Prints bytes as they come, until they end or nobody is reading.
async fn copy(logs: impl AsyncBufRead) -> Result<()> {
    let mut logs = pin!(logs);
    loop {
        let bytes = logs.fill_buf().await.context("the logs broke off")?;
        let length = bytes.len();
        match stdout().write_all(bytes).and_then(|()| stdout().flush()) {
            Ok(()) if length > 0 => logs.consume_unpin(length),
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            ended => return ended.context("cannot write the logs"),
        }
    }
}

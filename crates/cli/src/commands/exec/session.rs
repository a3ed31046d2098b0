//! Kubernetes' remote command protocol: WebSocket messages whose first byte names a stream.
//!
//! kube's own client stops reading while it writes, so a command that echoes a large input can
//! block it for good.

use std::{
    io::{self, Read, Write, stderr, stdin, stdout},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::{Sink, SinkExt, Stream, StreamExt};
use kube::{api::AttachParams, client::Connection, core::Status};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tokio_tungstenite::tungstenite::{self, Message};

use super::terminal;
use crate::output::warn;

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
/// Followed by the stream that has ended.
const CLOSE: u8 = 255;

/// Load balancers drop a connection that seems idle.
const PING_PERIOD: Duration = Duration::from_secs(20);

/// Connects this process's streams to the command's, and gives its exit status.
pub(super) async fn run(connection: Connection, streams: &AttachParams) -> Result<u8> {
    let (outbox, queued) = mpsc::channel(4);
    if streams.tty {
        tokio::spawn(report_sizes(outbox.clone()));
    }
    if streams.stdin {
        let can_close = connection.supports_stream_close();
        // Not the runtime's thread, since its shutdown would wait for a read that cannot be cancelled.
        std::thread::spawn(move || read_input(&outbox, can_close));
    }
    let (sink, messages) = connection.into_stream().split();
    // If sending fails, what is left to receive says why.
    tokio::spawn(send(sink, queued));
    receive(messages).await
}

async fn send<S: Sink<Message> + Unpin>(mut sink: S, mut queued: mpsc::Receiver<Vec<u8>>) {
    let mut pings = tokio::time::interval(PING_PERIOD);
    pings.reset();
    loop {
        let message = tokio::select! {
            Some(bytes) = queued.recv() => Message::binary(bytes),
            _ = pings.tick() => Message::Ping(Vec::new().into()),
        };
        if sink.send(message).await.is_err() {
            return;
        }
    }
}

async fn receive(
    mut messages: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
) -> Result<u8> {
    while let Some(message) = messages.next().await {
        let Message::Binary(message) = message.context("the session broke off")? else {
            continue;
        };
        let written = match &message[..] {
            [STDOUT, bytes @ ..] => stdout().write_all(bytes).and_then(|()| stdout().flush()),
            [STDERR, bytes @ ..] => stderr().write_all(bytes),
            [STATUS, status @ ..] if !status.is_empty() => return exit_status(status),
            _ => Ok(()),
        };
        written.context("cannot write the command's output")?;
    }
    bail!("the session ended before the command did")
}

fn exit_status(status: &[u8]) -> Result<u8> {
    let status: Status = serde_json::from_slice(status).context("unreadable exit status")?;
    if status.is_success() {
        return Ok(0);
    }
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    let code = causes.find(|cause| cause.reason == "ExitCode");
    code.and_then(|code| code.message.parse().ok()).context(status.message)
}

fn read_input(outbox: &mpsc::Sender<Vec<u8>>, can_close: bool) {
    let mut buffer = vec![0; 32 << 10];
    loop {
        match stdin().read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => {
                if outbox.blocking_send([&[STDIN], &buffer[..length]].concat()).is_err() {
                    return;
                }
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => break warn(format_args!("cannot read standard input: {error}")),
        }
    }
    if can_close {
        let _ = outbox.blocking_send(vec![CLOSE, STDIN]);
    } else {
        warn("the input has ended, but a cluster older than 1.30 cannot tell the command so");
    }
}

async fn report_sizes(outbox: mpsc::Sender<Vec<u8>>) -> Option<()> {
    let mut resizes = signal(SignalKind::window_change()).ok()?;
    loop {
        let size = serde_json::to_vec(&terminal::size()?).ok()?;
        outbox.send([vec![RESIZE], size].concat()).await.ok()?;
        resizes.recv().await?;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    async fn outcome(status: Option<Value>) -> Result<u8, String> {
        let status = status.map(|status| [vec![STATUS], status.to_string().into_bytes()].concat());
        let messages = [vec![STATUS]].into_iter().chain(status).map(Message::binary).map(Ok);
        receive(futures::stream::iter(messages)).await.map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn only_the_commands_own_word_counts_as_success() {
        assert_eq!(outcome(Some(json!({"status": "Success"}))).await, Ok(0));
        let details = json!({"causes": [{"reason": "ExitCode", "message": "7"}]});
        assert_eq!(outcome(Some(json!({"status": "Failure", "details": details}))).await, Ok(7));
        let unstarted = json!({"status": "Failure", "message": "no such file"});
        assert_eq!(outcome(Some(unstarted)).await.unwrap_err(), "no such file");
        assert_eq!(outcome(None).await.unwrap_err(), "the session ended before the command did");
    }
}

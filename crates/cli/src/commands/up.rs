//! `flotilla up`: runs a fleet on this machine.

use std::{fmt::Display, io::Write, path::PathBuf, pin::pin};

use anyhow::{Context, Result, anyhow, bail};
use flotilla_local::{Error, Fleet, Options};

/// Start a local fleet: a hub and member clusters with simulated pods
#[derive(clap::Args)]
pub struct Arguments {
    /// The fleet's folder [default: flotilla/fleet in your data folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// How many member clusters [default: 3, or as many as the fleet had]
    #[arg(long, value_name = "COUNT")]
    members: Option<u16>,
    /// How many nodes on each member [default: 2, or as many as the fleet had]
    #[arg(long, value_name = "COUNT")]
    nodes: Option<u16>,
    /// Return once the fleet is ready, and leave it running
    #[arg(long)]
    detach: bool,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let mut interrupted = pin!(flotilla_runtime::shutdown_signal()?);
    let options = Options {
        dir: arguments
            .dir
            .clone()
            .map_or_else(flotilla_local::default_dir, Ok)?,
        members: arguments.members,
        nodes: arguments.nodes,
        flotilla_exe: std::env::current_exe().context("cannot find the flotilla executable")?,
    };
    say(format_args!(
        "Starting the fleet in {}",
        options.dir.display()
    ));
    let fleet = tokio::select! {
        fleet = Fleet::start(options) => fleet?,
        () = &mut interrupted => bail!("interrupted before the fleet was ready"),
    };

    let ready = tokio::select! {
        // A crash explains whatever else fails along with it.
        biased;
        error = fleet.crashed() => Err(error.into()),
        () = &mut interrupted => Err(anyhow!("interrupted before the fleet was ready")),
        ready = federate(&fleet, &arguments) => ready,
    };
    if ready.is_err() {
        return stop(fleet, ready).await;
    }

    if arguments.detach {
        let dir = arguments
            .dir
            .map(|_| format!(" --dir {}", quoted(fleet.dir().display())));
        say(format_args!(
            "Stop it with: flotilla down{}",
            dir.unwrap_or_default()
        ));
        fleet.detach();
        return Ok(());
    }
    say("Press Ctrl-C to stop it.");
    let outcome = tokio::select! {
        error = fleet.crashed() => match error {
            Error::StopRequested => Ok(()),
            crash => Err(crash.into()),
        },
        () = &mut interrupted => Ok(()),
    };
    stop(fleet, outcome).await
}

/// Makes a federation of the running clusters. A crash or Ctrl-C may cancel it at any point.
#[expect(clippy::unused_async)]
async fn federate(fleet: &Fleet, arguments: &Arguments) -> Result<()> {
    // TODO: start the hub with `fleet.spawn`, join the members, and wait until they are Ready.
    describe(fleet, arguments);
    Ok(())
}

fn describe(fleet: &Fleet, arguments: &Arguments) {
    let (members, nodes) = (fleet.members().len(), fleet.nodes());
    if arguments
        .members
        .is_some_and(|asked| usize::from(asked) < members)
        || arguments.nodes.is_some_and(|asked| asked < nodes)
    {
        say("A fleet never shrinks. For a smaller one, use another folder or purge this one.");
    }
    say(format_args!(
        "The fleet is up. Members: {members}. Nodes on each: {nodes}."
    ));
    say("Pods are simulated: they are scheduled and reported Running, but no container runs.\n");
    say(format_args!(
        "  export KUBECONFIG={}",
        quoted(fleet.hub_kubeconfig().display())
    ));
    if let Some(bin) = fleet.kubectl().parent() {
        say(format_args!(
            "  export PATH={}:\"$PATH\"\n",
            quoted(bin.display())
        ));
    }
    if members > 0 {
        say("Each member's kubeconfig is next to the hub's, such as member1.kubeconfig.");
    }
}

/// Stops the fleet. The reason for stopping matters more than a failure to.
async fn stop(fleet: Fleet, reason: Result<()>) -> Result<()> {
    say("Stopping the fleet. Its data is kept.");
    let stopped = fleet.stop().await;
    reason.and(stopped.map_err(Into::into))
}

/// A word that a shell reads as it is written.
fn quoted(word: impl Display) -> String {
    let word = word.to_string();
    if word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    {
        word
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Unlike `println!`, does not take the fleet down when nobody is reading.
fn say(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn paths_are_quoted_only_when_a_shell_would_misread_them() {
        assert_eq!(
            quoted("/srv/my-fleet/hub.kubeconfig"),
            "/srv/my-fleet/hub.kubeconfig"
        );
        assert_eq!(quoted("/srv/it's $5"), r"'/srv/it'\''s $5'");
    }
}

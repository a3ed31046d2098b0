//! `flotilla approve`: releases the removals that the deletion brake holds.

use anyhow::{Context, Result};
use flotilla_hub::brake::{Held, Subject, approve, held};
use futures::{StreamExt, stream};

use crate::{
    object::Namespaces,
    output::{one_line, say},
    target::Target,
};

const CONCURRENT_WRITES: usize = 8;

/// Let the removals that the deletion brake holds go ahead
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hub: Target,
    #[command(flatten)]
    scope: Namespaces,
    /// Only what would leave this cluster and no other
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// List what is held, and approve nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(Arguments { hub, scope, cluster, dry_run }: Arguments) -> Result<()> {
    let hub = hub.client().await?;
    let mut all =
        held(&hub, scope.namespace.as_deref()).await.context("cannot list what is held")?;
    all.retain(|held| cluster.as_ref().is_none_or(|name| held.clusters == [name.as_str()]));
    if all.is_empty() {
        say("The deletion brake holds nothing here.");
        return Ok(());
    }
    if dry_run {
        for held in &all {
            say(format_args!("{}: held", describe(held)));
        }
        say(format_args!("{} held. Approve without --dry-run, or revert the change.", all.len()));
        return Ok(());
    }
    let answers = stream::iter(&all).map(async |held| (held, approve(&hub, held).await));
    let (mut answers, mut approved) = (answers.buffered(CONCURRENT_WRITES), 0);
    while let Some((held, answer)) = answers.next().await {
        let subject = describe(held);
        if answer.with_context(|| format!("cannot approve the removal of {subject}"))? {
            approved += 1;
            say(format_args!("{subject}: approved"));
        } else {
            say(format_args!("{subject}: changed meanwhile, so not approved"));
        }
    }
    say(format_args!("{approved} of {} approved.", all.len()));
    Ok(())
}

fn describe(held: &Held) -> String {
    let clusters = held.clusters.join(", ");
    one_line(&match &held.subject {
        Subject::Workload(template) => format!("{template} from {clusters}"),
        Subject::Everything(count) => format!("all {count} objects from {clusters}"),
    })
}

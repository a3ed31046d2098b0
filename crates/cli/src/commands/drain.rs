//! `flotilla drain`: moves a member's workloads away, and shows how far that has come.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail};
use flotilla_hub::membership::{Error, begin_drain, drain_progress};
use flotilla_planner::{TemplateKey, moves::Fate};
use tokio::time::Instant;

use crate::{
    duration,
    output::{one_line, say},
    target::Target,
};

const POLL: Duration = Duration::from_secs(1);

type Copies = BTreeMap<TemplateKey, Fate>;

/// Cordon a member cluster and move its workloads away, each once its replacement is healthy
#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster's name
    name: String,
    #[command(flatten)]
    hub: Target,
    /// Also delete the duplicated copies that no other cluster takes over, volume claims included.
    /// The last copy of an object stays
    #[arg(long)]
    all: bool,
    /// How long to watch. The hub goes on draining after that
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration::parse)]
    timeout: Duration,
}

pub async fn run(Arguments { name, hub, all, timeout }: Arguments) -> Result<()> {
    let (hub, deadline) = (hub.client().await?, Instant::now() + timeout);
    begin_drain(&hub, &name, all).await?;
    say(format_args!("Draining {name}. `flotilla uncordon {name}` ends that."));
    let mut shown = Copies::new();
    loop {
        match drain_progress(&hub, &name).await {
            Ok(Some(copies)) => {
                for line in news(&shown, &copies) {
                    say(one_line(&line));
                }
                shown = copies;
                if moving(&shown) == 0 {
                    say(summary(&name, &shown));
                    return Ok(());
                }
            }
            Ok(None) => bail!("{name} has been uncordoned, so the drain has ended"),
            Err(Error::Request(_, cause)) if cause.is_transient() && Instant::now() < deadline => {}
            Err(error) => return Err(error.into()),
        }
        if Instant::now() >= deadline {
            staying(&shown).for_each(say);
            let left = moving(&shown);
            bail!("gave up waiting with {left} still to move; the hub goes on draining {name}");
        }
        tokio::time::sleep(POLL).await;
    }
}

fn moving(copies: &Copies) -> usize {
    copies.values().filter(|fate| matches!(fate, Fate::Moving(_))).count()
}

/// What has changed between two looks.
fn news(old: &Copies, new: &Copies) -> Vec<String> {
    let gone = old.keys().filter(|key| !new.contains_key(key));
    let mut lines: Vec<String> = gone.map(|key| format!("{key} has left.")).collect();
    if let Some((last, left @ 1..)) = lines.last_mut().map(|last| (last, moving(new))) {
        *last = format!("{last} {left} to go.");
    }
    lines.extend(new.iter().filter_map(|(key, fate)| match fate {
        Fate::Moving(why) if old.get(key) != Some(fate) => Some(format!("{key}: {why}")),
        _ => None,
    }));
    lines
}

fn staying(copies: &Copies) -> impl Iterator<Item = String> {
    copies.iter().filter_map(|(key, fate)| match fate {
        Fate::Staying(why) => Some(one_line(&format!("{key} stays: {why}."))),
        Fate::Moving(_) => None,
    })
}

fn summary(name: &str, copies: &Copies) -> String {
    let mut lines: Vec<String> = staying(copies).collect();
    lines.push(if lines.is_empty() {
        format!("{name} is drained.")
    } else {
        format!("{name} is drained of all that can move.")
    });
    lines.join("\n")
}

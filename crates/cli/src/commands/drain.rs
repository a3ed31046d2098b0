//! `flotilla drain`: moves a member's workloads away, and shows how far that has come.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail};
use flotilla_admin::{
    leftovers,
    membership::{Copies, DrainWatch, Error, begin_drain},
};
use flotilla_planner::{TemplateKey, moves::Fate};
use flotilla_preview::drain::{Outlook, forecast};
use kube::Client;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    duration,
    output::{count, one_line},
    page::Output,
    target::Target,
};

const POLL: Duration = Duration::from_secs(1);
/// Of the copies that stay for one reason, a summary names this many.
const NAMED: usize = 5;

/// Cordon a member cluster and move its workloads away, each once its replacement is healthy
#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster's name
    name: String,
    #[command(flatten)]
    hub: Target,
    /// Also delete the duplicated copies that no other cluster takes over. The last copy of an object
    /// stays, and so does a workload that has volumes
    #[arg(long)]
    all: bool,
    /// Say what would move and what would stay, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to watch. The hub goes on draining after that
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

pub async fn run(Arguments { name, hub, all, dry_run, timeout, output }: Arguments) -> Result<()> {
    let (hub, deadline) = (hub.client().await?, Instant::now() + timeout);
    if dry_run {
        return predict(&hub, &name, all, output).await;
    }
    begin_drain(&hub, &name, all).await?;
    output.tell(format_args!("Draining {name}. `flotilla uncordon {name}` ends that."));
    let (mut shown, mut gone) = (Copies::new(), Vec::new());
    let watch = DrainWatch::start(&hub, &name);
    loop {
        match watch.progress().await {
            Ok(Some(copies)) => {
                for line in news(&shown, &copies) {
                    output.tell(one_line(&line));
                }
                gone.extend(shown.into_keys().filter(|key| !copies.contains_key(key)));
                shown = copies;
                if moving(&shown) == 0 {
                    let left = leftovers::list(&hub, Some(&name)).await.map_or(0, |all| all.len());
                    output.tell(summary(&name, &shown, gone.len(), left));
                    return output.conclude(&report(&name, &shown, &gone));
                }
            }
            Ok(None) => bail!("{name} has been uncordoned, so the drain has ended"),
            Err(Error::Request(_, cause)) if cause.is_transient() && Instant::now() < deadline => {}
            Err(error) => return Err(error.into()),
        }
        if Instant::now() >= deadline {
            for line in staying(&shown) {
                output.tell(line);
            }
            output.conclude(&report(&name, &shown, &gone))?;
            let left = moving(&shown);
            bail!("gave up waiting with {left} still to move; the hub goes on draining {name}");
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn predict(hub: &Client, name: &str, all: bool, output: Output) -> Result<()> {
    let (mut leaving, mut remaining, mut objects) = (0, 0, Vec::new());
    for (key, outlook) in forecast(hub, name, all).await? {
        objects.push(match &outlook {
            Outlook::Leaves(to) => json!({"object": key.to_string(), "state": "gone", "to": to}),
            Outlook::Remains(fate) => entry(&key, fate),
        });
        let (tally, words) = match outlook {
            Outlook::Leaves(to) if to.is_empty() => (&mut leaving, "would be removed".to_owned()),
            Outlook::Leaves(to) => (&mut leaving, format!("would move to {}", to.join(", "))),
            Outlook::Remains(Fate::Moving(why)) => (&mut remaining, format!("would wait: {why}")),
            Outlook::Remains(Fate::Staying(why)) => (&mut remaining, format!("would stay: {why}")),
        };
        *tally += 1;
        output.tell(one_line(&format!("{key} {words}.")));
    }
    output.tell(format_args!(
        "{leaving} would leave {name}, and {remaining} would remain. Nothing was changed."
    ));
    output.conclude(&json!({"cluster": name, "objects": objects, "dryRun": true}))
}

fn report(name: &str, copies: &Copies, gone: &[TemplateKey]) -> Value {
    let gone = gone.iter().map(|key| json!({"object": key.to_string(), "state": "gone"}));
    let objects: Value = gone.chain(copies.iter().map(|(key, fate)| entry(key, fate))).collect();
    json!({"cluster": name, "objects": objects, "dryRun": false})
}

fn entry(key: &TemplateKey, fate: &Fate) -> Value {
    let (state, cause) = match fate {
        Fate::Moving(why) => ("moving", &**why),
        Fate::Staying(why) => ("staying", *why),
    };
    json!({"object": key.to_string(), "state": state, "cause": cause})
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

fn staying(copies: &Copies) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&TemplateKey>> = BTreeMap::new();
    for (key, fate) in copies {
        if let Fate::Staying(why) = fate {
            by_reason.entry(why).or_default().push(key);
        }
    }
    let mut lines = Vec::new();
    for (why, keys) in by_reason {
        lines.extend(keys.iter().take(NAMED).map(|key| one_line(&format!("{key} stays: {why}."))));
        if let more @ 1.. = keys.len().saturating_sub(NAMED) {
            lines.push(format!("The same goes for {more} more, which --dry-run lists."));
        }
    }
    lines
}

fn summary(name: &str, copies: &Copies, gone: usize, leftovers: usize) -> String {
    let mut lines = staying(copies);
    lines.push(format!("Gone: {gone}. Staying: {}.", copies.len()));
    lines.extend((leftovers > 0).then(|| {
        format!(
            "Left behind: {}. See `flotilla leftovers --cluster {name}`.",
            count(leftovers, "object")
        )
    }));
    lines.push(if copies.is_empty() {
        format!("{name} is drained.")
    } else {
        format!("{name} is drained of all that can move.")
    });
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use flotilla_planner::GroupKind;

    use super::*;

    #[test]
    fn a_summary_stays_short_however_many_copies_stay() {
        let key = |number: usize| TemplateKey {
            kind: GroupKind::new("v1", "Secret"),
            namespace: None,
            name: format!("s{number:03}"),
        };
        let mut copies: Copies =
            (0..200).map(|it| (key(it), Fate::Staying("it is needed"))).collect();
        copies.insert(key(999), Fate::Staying("its volumes are here"));
        let summary = summary("east", &copies, 7, 1);
        let lines: Vec<&str> = summary.lines().skip(NAMED - 1).collect();
        assert_eq!(
            lines,
            [
                "Secret s004 stays: it is needed.",
                "The same goes for 195 more, which --dry-run lists.",
                "Secret s999 stays: its volumes are here.",
                "Gone: 7. Staying: 201.",
                "Left behind: 1 object. See `flotilla leftovers --cluster east`.",
                "east is drained of all that can move.",
            ]
        );
    }
}

//! `flotilla get`: lists objects on every member at once.

mod query;
mod sheet;
mod watch;

use std::{collections::BTreeMap, pin::pin, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::keys;
use flotilla_proxy::{in_fleet, visible_members};
use futures::{Stream, StreamExt};
use kube::Client;
use serde_json::{Value, json};

use self::{
    query::{Answer, Query},
    sheet::Sheet,
};
use crate::{
    duration,
    member::{cluster_name, complaint, proxy},
    object::namespace_name,
    output::{count, note, one_line, say, warn},
    target::Target,
};

/// Each takes two connections at first, and many systems allow a process 256 files.
const MOST_AT_ONCE: usize = 100;
/// Answers within this time are sorted and aligned together. Later ones are printed as they come.
const GATHERING: Duration = Duration::from_secs(2);

/// List objects on every member at once
///
/// A member that fails is reported, the others are listed, and the exit status is 1.
#[derive(clap::Args)]
pub struct Arguments {
    /// Kinds and then any names, such as `deploy,svc web`, or objects, such as `pod/web-0 svc/web`
    #[arg(required = true, value_name = "KIND[/NAME]")]
    words: Vec<String>,
    /// Go on to print each change, to one kind
    #[arg(short, long)]
    watch: bool,
    /// The objects' namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// The objects of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only objects with these labels, such as app=web
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Only this member; may be repeated [default: every member that you can see]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = cluster_name)]
    cluster: Vec<String>,
    /// The form of the answer [default: a table]
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Output>,
    /// How long to wait for each answer of a member
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    hub: Target,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    /// A table with every column
    Wide,
    /// One List
    Json,
    /// One List
    Yaml,
    /// A line for each object: its cluster, a space, and KIND/NAME
    Name,
}

/// What the members have said so far.
#[derive(Default)]
struct Tally {
    failed: usize,
    serving: usize,
    found: usize,
}

impl Tally {
    /// Counts an outcome, and reports it at once if it is a failure.
    fn take(
        &mut self,
        cluster: String,
        outcome: Result<Option<Answer>>,
    ) -> Option<(String, Answer)> {
        let answer = outcome.inspect_err(|error| warn(complaint(&cluster, error)));
        self.failed += usize::from(answer.is_err());
        let answer = answer.ok()??;
        self.serving += 1;
        self.found += answer.entries.len();
        Some((cluster, answer))
    }

    fn judge(&self, query: &Query, asked: usize) -> Result<()> {
        let Self { failed, serving, found } = *self;
        ensure!(failed == 0, "{failed} of {} could not be read", count(asked, "cluster"));
        ensure!(serving > 0, "no cluster that was asked serves the kind {:?}", query.kind);
        match &query.name {
            Some(name) if found == 0 => {
                bail!("no cluster that was asked has {}/{name}", query.kind)
            }
            _ => Ok(()),
        }
    }
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let queries = Query::all_of(&arguments)?;
    let hub = proxy(&arguments.hub).await?;
    let clusters = members(&hub, &arguments).await?;
    if let Some(query) = queries.first().filter(|_| arguments.watch) {
        return watch::run(&hub, query.among(&clusters), query, &arguments).await;
    }
    let (mut tallies, mut items, mut is_after_table) = (Vec::new(), Vec::new(), false);
    for query in &queries {
        let ask =
            async |cluster: &String| (cluster.clone(), query.ask(&in_fleet(&hub, cluster)).await);
        let tally = tallies.push_mut(Tally::default());
        let answers =
            (futures::stream::iter(query.among(&clusters)).map(ask).buffer_unordered(MOST_AT_ONCE))
                .filter_map(|(cluster, outcome)| std::future::ready(tally.take(cluster, outcome)));
        match arguments.output {
            Some(Output::Json | Output::Yaml) => items.extend(objects(answers.collect().await)),
            Some(Output::Name) => names(&answers.collect().await).for_each(say),
            wide => {
                let mut gap = is_after_table.then_some("\n");
                let print = |lines| {
                    say(format_args!("{}{lines}", gap.take().unwrap_or_default()));
                    is_after_table = true;
                };
                tabulate(answers, Sheet::new(wide.is_some(), arguments.all_namespaces), print)
                    .await;
            }
        }
    }
    print_data(
        arguments.output,
        &json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": items}),
    )?;
    for (query, tally) in queries.iter().zip(&tallies) {
        tally.judge(query, query.among(&clusters).len())?;
    }
    if tallies.iter().all(|it| it.found == 0) {
        note("Nothing was found.");
    }
    Ok(())
}

/// Prints it if the output is JSON or YAML.
fn print_data(output: Option<Output>, data: &Value) -> Result<()> {
    match output {
        Some(Output::Json) => say(serde_json::to_string_pretty(data)?),
        Some(Output::Yaml) => say(serde_saphyr::to_string(data)?.trim_end()),
        _ => {}
    }
    Ok(())
}

/// Those that were named, or else all that the caller can see.
async fn members(hub: &Client, arguments: &Arguments) -> Result<Vec<String>> {
    let mut named = arguments.cluster.clone();
    if named.is_empty() {
        let namespace = arguments.namespace.as_deref().unwrap_or(hub.default_namespace());
        let visible = visible_members(hub, Some(namespace).filter(|_| !arguments.all_namespaces));
        for member in visible.await.context("cannot find the members")? {
            if member.is_closed {
                warn(format_args!(
                    "{} is left out: it is a pull member with no tunnel",
                    member.name
                ));
            } else {
                named.push(member.name);
            }
        }
    }
    ensure!(!named.is_empty(), "there is no member that you can read");
    named.sort();
    named.dedup();
    Ok(named)
}

async fn tabulate(
    answers: impl Stream<Item = (String, Answer)>,
    mut sheet: Sheet,
    mut print: impl FnMut(String),
) {
    let mut answers = pin!(answers.fuse());
    let prompt = answers.as_mut().take_until(tokio::time::sleep(GATHERING));
    sheet.add(prompt.collect::<BTreeMap<_, _>>().await).into_iter().for_each(&mut print);
    while let Some(late) = answers.next().await {
        sheet.add([late]).into_iter().for_each(&mut print);
    }
}

fn names(answers: &BTreeMap<String, Answer>) -> impl Iterator<Item = String> {
    answers.iter().flat_map(|(cluster, answer)| {
        answer.entries.iter().map(move |entry| format!("{cluster} {}", short_name(&entry.object)))
    })
}

/// Such as `deployment.apps/web`, which kubectl prints and takes.
fn short_name(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let group = text("/apiVersion").split_once('/').map(|(group, _)| format!(".{group}"));
    let kind = text("/kind").to_lowercase();
    one_line(&format!("{kind}{}/{}", group.unwrap_or_default(), text("/metadata/name")))
}

/// Each names its cluster in an annotation.
fn objects(answers: BTreeMap<String, Answer>) -> Vec<Value> {
    let mut items = Vec::new();
    for (cluster, answer) in answers {
        let marked = json!({"metadata": {"managedFields": null, "annotations": {keys::CLUSTER_LABEL: cluster}}});
        for mut entry in answer.entries {
            json_patch::merge(&mut entry.object, &marked);
            items.push(entry.object);
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[test]
    fn a_short_name_has_a_group_unless_it_is_the_core_one() {
        let name = |version, kind| {
            short_name(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}}))
        };
        assert_eq!(
            [name("v1", "Pod"), name("batch/v1", "CronJob")],
            ["pod/web", "cronjob.batch/web"]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_member_holds_up_no_other() {
        let after = async |(cluster, seconds): (&str, u64)| {
            sleep(Duration::from_secs(seconds)).await;
            (cluster.to_owned(), sheet::tests::answer(&["Name"], &[json!(["web"])]))
        };
        let members = [("a", 9), ("b", 1), ("c", 0)];
        let answers = futures::stream::iter(members).map(after).buffer_unordered(3);
        let (began, mut printed) = (Instant::now(), Vec::new());
        let print = |text| printed.push((began.elapsed().as_secs(), text));
        tabulate(answers, Sheet::new(false, false), print).await;
        let first = "CLUSTER   NAME\nb         web\nc         web";
        assert_eq!(printed, [(2, first.to_owned()), (9, "a         web".to_owned())]);
    }
}

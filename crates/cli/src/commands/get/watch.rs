//! `flotilla get --watch`: every member's objects, and then their changes.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use anyhow::{Result, anyhow, bail};
use flotilla_proxy::in_fleet;
use flotilla_runtime::RequestError;
use futures::{AsyncBufReadExt, FutureExt, StreamExt, TryStreamExt, future::join_all, stream};
use kube::Client;
use serde_json::Value;
use tokio::{sync::mpsc, time::sleep};

use super::{
    Arguments, Output, names, objects, print_data,
    query::{Answer, Collection, Query},
    sheet::Sheet,
};
use crate::{
    member::complaint,
    output::{say, warn},
};

const RETRY: Duration = Duration::from_secs(2);
/// What comes within this time is aligned together.
const GATHERING: Duration = Duration::from_millis(300);

/// Watches one member.
struct Follower<'a> {
    cluster: &'a str,
    member: Client,
    query: &'a Query,
    changes: mpsc::Sender<(String, Answer)>,
    /// The columns and the version so far.
    last: Option<Answer>,
    has_worked: bool,
}

/// Ends only if no member can be watched.
pub(super) async fn run(
    hub: &Client,
    clusters: &[String],
    query: &Query,
    arguments: &Arguments,
) -> Result<()> {
    let (changes, mut received) = mpsc::channel(1024);
    let follow = |cluster| {
        let cluster: &String = cluster;
        Follower {
            cluster,
            member: in_fleet(hub, cluster),
            query,
            changes: changes.clone(),
            last: None,
            has_worked: false,
        }
        .run()
    };
    let followers = join_all(clusters.iter().map(follow));
    drop(changes);
    let mut sheet = Sheet::new(arguments.output.is_some(), arguments.all_namespaces);
    let print = async {
        while let Some(first) = received.recv().await {
            let more =
                stream::poll_fn(|context| received.poll_recv(context)).take_until(sleep(GATHERING));
            let batch: Vec<_> = stream::iter([first]).chain(more).collect().await;
            if matches!(arguments.output, None | Some(Output::Wide)) {
                sheet.add(batch).into_iter().for_each(say);
                sheet.compact();
            } else {
                batch.into_iter().try_for_each(|it| print_each(arguments.output, [it].into()))?;
            }
        }
        anyhow::Ok(())
    };
    tokio::try_join!(followers.map(Ok), print)?;
    bail!("no cluster that was asked can be watched for {:?}", query.kind)
}

fn print_each(output: Option<Output>, answers: BTreeMap<String, Answer>) -> Result<()> {
    if output == Some(Output::Name) {
        names(&answers).for_each(say);
        return Ok(());
    }
    objects(answers).iter().try_for_each(|object| {
        (output == Some(Output::Yaml)).then(|| say("---"));
        print_data(output, object)
    })
}

impl Follower<'_> {
    /// Goes on through outages, each of which is reported once.
    async fn run(mut self) {
        let mut is_reported = false;
        while let Err(error) = self.follow(&mut is_reported).await {
            let code = error
                .downcast_ref::<RequestError>()
                .and_then(RequestError::status)
                .map(|it| it.code);
            if code == Some(410) {
                self.last = None;
            } else if !std::mem::replace(&mut is_reported, true) {
                warn(complaint(self.cluster, &error));
            }
            // A refusal may pass, as when a tunnel is allowed again.
            if !self.has_worked && matches!(code, Some(400..=405)) {
                return;
            }
            sleep(RETRY).await;
        }
    }

    /// Succeeds only if the member does not serve the kind.
    async fn follow(&mut self, is_reported: &mut bool) -> Result<()> {
        let Some(collection) = self.query.locate(&self.member).await? else {
            return Ok(());
        };
        if self.last.is_none() {
            let answer = self.query.read(&self.member, &collection).await?;
            self.send(answer).await;
        }
        loop {
            let version = self.last.as_ref().map_or("", |it| &it.version);
            let events = self.member.request_stream(self.query.watch(&collection, version)?).await;
            let mut lines = pin!(events.map_err(RequestError::from)?.lines());
            (*is_reported, self.has_worked) = (false, true);
            while let Some(line) = lines
                .try_next()
                .await
                .map_err(|_| anyhow!("its watch through the hub broke off"))?
            {
                self.take(serde_json::from_str(&line)?, &collection).await?;
            }
            sleep(GATHERING).await;
        }
    }

    async fn take(&mut self, mut event: Value, collection: &Collection) -> Result<()> {
        let object = event.get_mut("object").map(Value::take).unwrap_or_default();
        if event["type"] == "ERROR" {
            return Err(RequestError::Refused(serde_json::from_value(object)?).into());
        }
        let columns = self.last.as_ref().map(|it| it.columns.clone()).unwrap_or_default();
        let mut answer = Answer { columns, ..Answer::default() };
        answer.take(object, |object| vec![object], &collection.endpoint)?;
        answer.entries.retain(|_| event["type"] != "BOOKMARK");
        self.send(answer).await;
        Ok(())
    }

    async fn send(&mut self, answer: Answer) {
        let (columns, version) = (answer.columns.clone(), answer.version.clone());
        self.last = Some(Answer { columns, version, entries: Vec::new() });
        // Nobody listens only once printing has failed, which is reported there.
        let _ = self.changes.send((self.cluster.to_owned(), answer)).await;
    }
}

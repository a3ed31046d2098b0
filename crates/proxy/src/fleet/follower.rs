//! Watching one source, through any outage.

use std::{collections::HashSet, io, time::Duration};

use flotilla_runtime::Backoff;
use futures::{StreamExt, TryStreamExt};
use tokio::{sync::mpsc::Sender, time::sleep};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    cursor::Position,
    json::Json,
    lineage::Descent,
    printer::Item,
    reader::{Reader, Start},
};
use crate::error::{Error, MemberFault};

const RETRIES: Backoff =
    Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(3) };
const LONGEST_EVENT: usize = 16 << 20;
const DELETED: &str = "DELETED";

/// What a follower tells the merged watch.
pub(super) enum News {
    /// The client is at this position of the source with this key, once it has any change that comes along.
    Reached { key: String, position: Position, change: Option<(String, Item)> },
    /// The watch cannot go on and be right.
    Broken(Error),
}

pub(super) struct Follower {
    reader: Reader,
    /// `None` until the client has been sent anything of this source.
    version: Option<String>,
    page_size: usize,
    /// Whether the client began with a list, which had nothing whose owners were gone.
    is_from_list: bool,
    /// With lent rights, the UIDs of what the client has. An object's owners are often deleted before it is.
    shown: Option<HashSet<String>>,
    news: Sender<News>,
}

impl Follower {
    pub(super) fn new(
        reader: Reader,
        version: Option<String>,
        is_from_list: bool,
        page_size: usize,
        news: Sender<News>,
    ) -> Self {
        let is_from_list = is_from_list || version.is_none();
        Self { reader, version, page_size, is_from_list, shown: None, news }
    }

    pub(super) async fn run(mut self) {
        let mut failures = 0;
        let error = loop {
            match self.follow().await {
                Err(error) if self.version.as_deref() == Some("") => {
                    tracing::debug!("a watch's first list broke off: {error}");
                    break Error::Expired("a cluster failed while its objects were sent");
                }
                // A cluster that the list left out must not end the watch of the others.
                Err(error)
                    if self.version.is_some() && [403, 410].contains(&error.code().as_u16()) =>
                {
                    break Error::Expired("a cluster can no longer be watched from that version");
                }
                Err(error @ Error::Member(..)) if error.code() == 400 => break error,
                Err(_) => failures += 1,
                Ok(()) => failures = 0,
            }
            self.reader.disconnect();
            sleep(RETRIES.delay(failures)).await;
        };
        let _ = self.news.send(News::Broken(error)).await;
    }

    async fn follow(&mut self) -> Result<(), Error> {
        if self.version.is_none() || (self.reader.is_lent() && self.shown.is_none()) {
            self.list().await?;
        }
        let body = self.reader.watch(self.version.as_deref().unwrap_or_default()).await?;
        let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(LONGEST_EVENT));
        while let Some(line) = lines.next().await {
            let event = line.ok().and_then(|line| {
                let mut event = Json::parse(&line.into()).ok()?;
                event.get(&["type"]).zip(event.remove(&["object"]))
            });
            let (change, object) = event.ok_or_else(|| self.reader.blame(MemberFault::Garbled))?;
            self.take(change, object).await?;
        }
        Ok(())
    }

    /// Learns what there is, and sends it unless the client has it.
    async fn list(&mut self) -> Result<(), Error> {
        let (is_news, mut next, mut shown) =
            (self.version.is_none(), None::<String>, HashSet::new());
        self.reader.lineage.past.clone_from(&self.version);
        let version = loop {
            let start = next.as_deref().map_or(Start::Now, Start::Continuing);
            let page = self.reader.page(self.page_size, start).await?;
            for mut item in page.items {
                shown.extend(
                    item.object
                        .get::<String>(&["metadata", "uid"])
                        .filter(|_| self.reader.is_lent()),
                );
                if is_news {
                    self.reach(String::new(), Some(("ADDED".to_owned(), item))).await;
                }
            }
            next = page.next;
            if next.is_none() {
                break page.position.version;
            }
        };
        self.shown = self.reader.is_lent().then_some(shown);
        if is_news {
            self.reach(version, None).await;
        }
        Ok(())
    }

    async fn take(&mut self, mut change: String, mut object: Json) -> Result<(), Error> {
        if change == "ERROR" {
            let status = object.get(&[]).map(|it| MemberFault::Refusal(Box::new(it)));
            return Err(self.reader.blame(status.unwrap_or(MemberFault::Garbled)));
        }
        let version =
            object.get::<String>(&["metadata", "resourceVersion"]).filter(|it| !it.is_empty());
        let version = version.ok_or_else(|| self.reader.blame(MemberFault::Garbled))?;
        let Some(mut item) = self.reader.item_of(object).filter(|_| change != "BOOKMARK") else {
            self.reach(version, None).await;
            return Ok(());
        };
        let (descent, uid) = self.reader.show(&mut item).await?;
        let was_shown = self.shown.as_mut().is_some_and(|it| it.remove(&uid));
        match descent {
            Descent::Placed if change == DELETED => {}
            Descent::Placed => _ = self.shown.as_mut().map(|it| it.insert(uid)),
            _ if was_shown => DELETED.clone_into(&mut change),
            // The client may have it from an earlier watch, or it may be the member's own.
            Descent::Unknown if change == DELETED && !self.is_from_list => {
                return Err(Error::Expired("an object's owner is no longer known"));
            }
            _ => {
                self.version = Some(version);
                return Ok(());
            }
        }
        self.reach(version, Some((change, item))).await;
        Ok(())
    }

    async fn reach(&mut self, version: String, change: Option<(String, Item)>) {
        self.version = Some(version.clone());
        let position = Position { version, is_lent: self.reader.is_lent() };
        // If nobody listens, this task is about to be ended.
        let _ =
            self.news.send(News::Reached { key: self.reader.source.key(), position, change }).await;
    }
}

//! One watch of every source. Each event's version says where all of them stand, so any hub can resume it.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use axum::{body::Body, response::Response};
use futures::stream;
use tokio::{
    sync::mpsc::{Receiver, Sender, channel},
    task::JoinSet,
    time::{Instant, Interval, interval_at, sleep_until},
};

use super::{
    cursor::{Cursor, LISTED, Position},
    follower::{Follower, News},
    inquiry::{Inquiry, Source},
    json::Json,
    list::{left_out, obstacle, page_size, respond},
    printer::{Item, Printer},
    query::{flag, number, parameter},
    reader::Reader,
};
use crate::{Place, call::Call, error::Error};

/// As with an API server, a watch ends by itself at some time.
const LONGEST: Duration = Duration::from_hours(1);
/// A watch looks this often for clusters that have joined or left.
const MEMBERSHIP_PERIOD: Duration = Duration::from_secs(2);
/// It asks this often whether rights and fences still let it see each.
const RIGHTS_PERIOD: Duration = Duration::from_mins(1);
const VERSION: [&str; 2] = ["metadata", "resourceVersion"];

type Extent = (Vec<String>, BTreeSet<Place>);

struct Watch {
    inquiry: Arc<Inquiry>,
    printer: Printer,
    cursor: Cursor,
    wants_bookmarks: bool,
    /// The keys of the sources that have a follower.
    followed: BTreeSet<String>,
    followers: JoinSet<()>,
    channel: (Sender<News>, Receiver<News>),
    ends_at: Instant,
    reviews: Interval,
    /// When the sources were last chosen, and the [`extent`] then.
    reviewed: (Instant, Extent),
}

pub(super) async fn serve(inquiry: Arc<Inquiry>, call: &Call) -> Result<Response, Error> {
    // Clients then fall back to a list and a watch.
    if flag(call, "sendInitialEvents") || call.asks_for_upgrade() || inquiry.is_about_metrics() {
        let message =
            "the fleet has no watch with sendInitialEvents, over a WebSocket, or of metrics";
        return Err(Error::Invalid(message.to_owned()));
    }
    let (clusters, sources) = (extent(&inquiry).await?, inquiry.sources().await?);
    let obstacles: Vec<_> = sources.iter().filter_map(|it| obstacle(&inquiry, it)).collect();
    let warnings = left_out(&obstacles);
    let version = parameter(call, "resourceVersion").filter(|it| it != "0");
    let (is_from_list, cursor) =
        version.map_or(Ok((true, Cursor::default())), |it| start(&it, &sources))?;
    let lasting = number(call, "timeoutSeconds")?.map_or(LONGEST, Duration::from_secs).min(LONGEST);
    let mut watch = Watch {
        printer: Printer::new(&inquiry),
        wants_bookmarks: flag(call, "allowWatchBookmarks") && !inquiry.form.is_table(),
        inquiry,
        cursor,
        followed: BTreeSet::new(),
        followers: JoinSet::new(),
        channel: channel(16),
        ends_at: Instant::now() + lasting,
        reviews: interval_at(Instant::now() + MEMBERSHIP_PERIOD, MEMBERSHIP_PERIOD),
        reviewed: (Instant::now(), clusters),
    };
    watch.follow(sources, is_from_list)?;
    let lines = stream::unfold(Some(watch), async |watch| {
        let mut watch = watch?;
        match watch.next().await {
            Ok(line) => Some((Ok::<_, Infallible>(line?), Some(watch))),
            Err(error) => Some((Ok(line("ERROR", Json::of(&error.status()))), None)),
        }
    });
    Ok(respond(Body::from_stream(lines), &warnings))
}

/// Whether a version is a list's, and its cursor. An object's own version serves for its source alone.
fn start(version: &str, sources: &[Source]) -> Result<(bool, Cursor), Error> {
    match (Cursor::read(version), sources) {
        (Some((_, cursor)), _) if cursor.0.values().any(|it| it.version.is_empty()) => {
            Err(Error::Expired("the last watch broke off while a cluster's objects were sent"))
        }
        (Some((prefix, cursor)), _) => Ok((prefix == LISTED, cursor)),
        (None, [only]) => {
            let position = Position { version: version.to_owned(), is_lent: !only.is_own };
            Ok((false, Cursor([(only.key(), position)].into())))
        }
        (None, _) => Err(Error::Expired("that is not a version of the fleet")),
    }
}

/// The UIDs of the clusters that have joined, and where copies have been moved.
async fn extent(inquiry: &Inquiry) -> Result<Extent, Error> {
    let clusters = inquiry.visit.members(None).await?.into_iter();
    Ok((clusters.map(|it| it.uid).collect(), inquiry.moves().await))
}

fn line(change: &str, object: Json) -> Vec<u8> {
    let mut bytes = Json::object([("type", Json::of(&change)), ("object", object)]).to_bytes();
    bytes.push(b'\n');
    bytes
}

impl Watch {
    /// Starts to follow those that are new. The objects of one that has gone must leave the client too.
    fn follow(&mut self, sources: Vec<Source>, is_from_list: bool) -> Result<(), Error> {
        let keys: BTreeSet<String> = sources.iter().map(Source::key).collect();
        if !self.cursor.0.keys().chain(&self.followed).all(|key| keys.contains(key)) {
            return Err(Error::Expired(
                "a cluster or moved copies have left, or you may no longer see them",
            ));
        }
        for source in sources {
            let (key, size) = (source.key(), page_size(keys.len()));
            let position = self.cursor.0.get(&key);
            let reader = Reader::new(self.inquiry.clone(), source, position)?;
            if self.followed.insert(key) {
                let (version, news) =
                    (position.map(|it| it.version.clone()), self.channel.0.clone());
                self.followers
                    .spawn(Follower::new(reader, version, is_from_list, size, news).run());
            }
        }
        Ok(())
    }

    /// The next line, unless the watch is over.
    async fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        loop {
            tokio::select! {
                Some(news) = self.channel.1.recv() => match news {
                    News::Broken(error) => return Err(error),
                    News::Reached { key, position, change } => {
                        self.cursor.0.insert(key, position);
                        if let Some(line) = self.tell(change) {
                            return Ok(Some(line));
                        }
                    }
                },
                _ = self.reviews.tick() => self.review().await?,
                () = sleep_until(self.ends_at) => return Ok(None),
            }
        }
    }

    fn tell(&mut self, change: Option<(String, Item)>) -> Option<Vec<u8>> {
        let bookmark = || {
            let item = Item {
                object: Json::default(),
                cells: Vec::new(),
                columns: Arc::default(),
                place: None,
            };
            self.wants_bookmarks.then(|| ("BOOKMARK".to_owned(), item))
        };
        let (change, mut item) = change.or_else(bookmark)?;
        let own: String = item.object.get(&VERSION).unwrap_or_else(|| "0".to_owned());
        item.object.set(&VERSION, &self.cursor.version(&own));
        Some(line(&change, self.printer.single(item)))
    }

    async fn review(&mut self) -> Result<(), Error> {
        let Ok(clusters) = extent(&self.inquiry).await else {
            return Ok(());
        };
        if clusters == self.reviewed.1 && self.reviewed.0.elapsed() < RIGHTS_PERIOD {
            return Ok(());
        }
        match self.inquiry.sources().await {
            Ok(sources) => {
                self.reviewed = (Instant::now(), clusters);
                self.follow(sources, true)
            }
            Err(error) if error.code().is_server_error() => Ok(()),
            Err(error) => Err(error),
        }
    }
}

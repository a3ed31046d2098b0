//! One list from every source.
//!
//! All sources are asked at once, before anything is sent. So the list's version covers them all, and a
//! member that fails can still be named in a warning.

use std::{fmt::Display, sync::Arc};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    cursor::{Cursor, LISTED, seal, unseal},
    inquiry::{Inquiry, Source, View},
    names::{Place, unqualified_for},
    printer::{Item, Printer},
    query::{number, parameter},
    reader::{Page, Reader, Start},
    rollouts,
};
use crate::{Reach, Unreachable, call::Call, error::Error, headers};

/// How many objects one request holds at a time, however many it lists.
const OBJECTS_AT_ONCE: usize = 5000;
const SMALLEST_PAGE: usize = 50;
/// So few that they stay in the processor's cache until they are encrypted.
const OBJECTS_IN_A_WRITE: usize = 16;
/// How many small sources a later page asks at once.
const SOURCES_AT_ONCE: usize = 16;

/// What a continue token holds.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    cursor: Cursor,
    unread: Vec<Unread>,
}

/// A source that has more to give.
#[derive(Serialize, Deserialize)]
struct Unread {
    key: String,
    /// It has more than one page.
    is_large: bool,
    /// Its own continue token, once some of it has been sent.
    next: Option<String>,
}

/// The first page of every source that answers.
struct Beginning {
    pages: Vec<(Reader, Page)>,
    cursor: Cursor,
    warnings: Vec<String>,
}

pub(super) async fn serve(inquiry: Arc<Inquiry>, call: &Call) -> Result<Response, Error> {
    if parameter(call, "resourceVersionMatch").is_some_and(|it| it == "Exact") {
        return Err(Error::Invalid("the fleet cannot be listed at an exact version".to_owned()));
    }
    let sources = inquiry.sources().await?;
    rollouts::refuse_history(&inquiry, call)?;
    let (limit, token) = (number(call, "limit")?, parameter(call, "continue"));
    let limit = limit.map(|it| usize::try_from(it).unwrap_or(usize::MAX).min(OBJECTS_AT_ONCE));
    let mut pager = Pager::new(&inquiry, limit.unwrap_or(OBJECTS_AT_ONCE));
    if let Some(token) = token {
        let progress = unseal(&inquiry.visit.proxy.members.secret(), &token);
        pager.progress =
            progress.ok_or_else(|| Error::Invalid("the continue token is not valid".to_owned()))?;
        return Ok(respond(pager.fill(&sources).await?.into(), &[]));
    }
    // Whatever of these first pages does not fit into the client's is read again.
    let size = page_size(sources.len()).min((pager.room / sources.len().max(1)).max(SMALLEST_PAGE));
    let size = size.min(pager.room);
    let Beginning { pages, cursor, warnings } = begin(&inquiry, &sources, size, call).await?;
    if limit.is_none() {
        let summaries = rollouts::summaries(&inquiry, call).await?;
        return Ok(respond(
            stream_whole(pager.printer, pages, summaries, &cursor, size),
            &warnings,
        ));
    }
    pager.progress.cursor = cursor;
    for (reader, page) in pages {
        let unread = Unread { key: reader.source.key(), is_large: false, next: None };
        // One source follows another, so that a table is in order.
        let is_next =
            pager.progress.unread.is_empty() || (page.items.is_empty() && page.next.is_none());
        let rest = if is_next {
            pager.take(unread, page)
        } else {
            Some(Unread { is_large: page.next.is_some(), ..unread })
        };
        pager.progress.unread.extend(rest);
    }
    Ok(respond(pager.fill(&sources).await?.into(), &warnings))
}

pub(super) fn respond(body: Body, warnings: &[String]) -> Response {
    let mut response = ([(CONTENT_TYPE, "application/json")], body).into_response();
    headers::warn(response.headers_mut(), warnings);
    response
}

/// Why a source is not worth asking. One that is asked for by name, or for one object, is tried even
/// if it seems down: its pods' logs may tell why it does.
pub(super) fn obstacle(inquiry: &Inquiry, source: &Source) -> Option<Unreachable> {
    let (cluster, name) = (source.cluster.as_ref()?, inquiry.target.name.as_deref());
    let is_named = match inquiry.view {
        View::Member(_) => true,
        View::Fleet => name
            .and_then(|it| unqualified_for(&inquiry.kind, it))
            .is_some_and(|(_, place)| Place::from(place).cluster == cluster.name),
        View::Registered(_) => false,
    };
    match cluster.reach {
        Reach::Down if !is_named => Some(Unreachable::Down(cluster.name.clone())),
        Reach::Closed => Some(Unreachable::Pull(cluster.name.clone())),
        Reach::Open | Reach::Down => None,
    }
}

/// A warning for each member, which may be several sources in a row.
pub(super) fn left_out(causes: &[impl Display]) -> Vec<String> {
    let mut warnings: Vec<_> =
        causes.iter().map(|it| format!("a cluster is left out: {it}")).collect();
    warnings.dedup();
    warnings
}

pub(super) fn page_size(sources: usize) -> usize {
    (OBJECTS_AT_ONCE / sources.max(1)).clamp(SMALLEST_PAGE, 1000)
}

async fn begin(
    inquiry: &Arc<Inquiry>,
    sources: &[Source],
    size: usize,
    call: &Call,
) -> Result<Beginning, Error> {
    let first_page = async |source: &Source| {
        if let Some(obstacle) = obstacle(inquiry, source) {
            return Err(Error::from(obstacle));
        }
        let mut reader = Reader::new(inquiry.clone(), source.clone(), None)?;
        let page = reader.page(size, Start::Now).await?;
        Ok((reader, page))
    };
    // An informer that lists again says what it has, and would report as deleted whatever is missing.
    let version = parameter(call, "resourceVersion").unwrap_or_default();
    let (_, held) = Cursor::read(&version).unwrap_or_default();
    let (mut pages, mut cursor, mut failures) = (Vec::new(), Cursor::default(), Vec::new());
    for (source, answer) in sources.iter().zip(join_all(sources.iter().map(first_page)).await) {
        match answer {
            Ok((reader, page)) => {
                cursor.0.insert(source.key(), page.position.clone());
                pages.push((reader, page));
            }
            Err(error) if source.cluster.is_none() => return Err(error),
            Err(error)
                if held.0.contains_key(&source.key())
                    && (error.code().is_server_error() || error.code() == 429) =>
            {
                return Err(Error::Incomplete(error.to_string()));
            }
            Err(error) => failures.push(error),
        }
    }
    if pages.is_empty() && !failures.is_empty() {
        return Err(failures.remove(0));
    }
    Ok(Beginning { pages, cursor, warnings: left_out(&failures) })
}

/// Sends each page as it comes. A source that fails midway breaks the answer off, which no client
/// mistakes for a whole list.
fn stream_whole(
    mut printer: Printer,
    pages: Vec<(Reader, Page)>,
    extra: Vec<Item>,
    cursor: &Cursor,
    size: usize,
) -> Body {
    let (mut first, mut rests) = (vec![Ok(extra)], Vec::new());
    for (reader, page) in pages {
        printer.adopt(&page.columns);
        first.push(Ok(page.items));
        let rest = stream::try_unfold(
            (reader, page.next),
            move |(mut reader, next): (Reader, Option<String>)| async move {
                let Some(token) = next else {
                    return Ok::<_, Error>(None);
                };
                let page = reader.page(size, Start::Continuing(&token)).await?;
                Ok(Some((page.items, (reader, page.next))))
            },
        );
        rests.push(rest.boxed());
    }
    let head = printer.begin_list(&json!({"resourceVersion": cursor.version(LISTED)}));
    let mut count = 0;
    let pages = stream::iter(first).chain(stream::select_all(rests));
    let items = pages.map_ok(|items| stream::iter(items.into_iter().map(Ok))).try_flatten();
    let entries =
        items.try_ready_chunks(OBJECTS_IN_A_WRITE).map_err(|it| it.1).map_ok(move |items| {
            let mut bytes = Vec::new();
            write(&printer, items, &mut count, &mut bytes);
            bytes
        });
    let ends = [head, Printer::END.to_vec()].map(|it| stream::iter([Ok::<_, Error>(it)]));
    let [head, end] = ends;
    Body::from_stream(head.chain(entries).chain(end))
}

/// `count` is of the entries that have been written.
fn write(printer: &Printer, items: Vec<Item>, count: &mut usize, bytes: &mut Vec<u8>) {
    for item in items {
        bytes.extend((*count > 0).then_some(b','));
        printer.entry(item).write_to(bytes);
        *count += 1;
    }
}

/// Fills one page for a client that has set a limit.
struct Pager {
    inquiry: Arc<Inquiry>,
    printer: Printer,
    progress: Progress,
    room: usize,
    items: Vec<Item>,
}

impl Pager {
    fn new(inquiry: &Arc<Inquiry>, room: usize) -> Self {
        let (printer, progress) = (Printer::new(inquiry), Progress::default());
        Self { inquiry: inquiry.clone(), printer, progress, room, items: Vec::new() }
    }

    /// Takes a page if it fits, and gives what is left of its source.
    fn take(&mut self, unread: Unread, page: Page) -> Option<Unread> {
        self.printer.adopt(&page.columns);
        let is_large = page.next.is_some();
        // A source that does not page has to be taken whole at some time.
        if page.items.len() > self.room && !self.items.is_empty() {
            return Some(Unread { is_large, ..unread });
        }
        self.room = self.room.saturating_sub(page.items.len());
        self.items.extend(page.items);
        is_large.then_some(Unread { key: unread.key, is_large, next: page.next })
    }

    async fn fill(mut self, sources: &[Source]) -> Result<Vec<u8>, Error> {
        while self.room > 0 && !self.progress.unread.is_empty() {
            let small = self.progress.unread.iter().take_while(|it| !it.is_large).count();
            let asked: Vec<Unread> =
                self.progress.unread.drain(..small.clamp(1, SOURCES_AT_ONCE)).collect();
            let (size, room) = (page_size(asked.len()).min(self.room), self.room);
            let pages = join_all(asked.iter().map(|it| self.read(sources, it, size))).await;
            let (mut rests, mut has_moved) = (Vec::new(), false);
            for (unread, page) in asked.into_iter().zip(pages) {
                let page = page?;
                has_moved |= page.items.len() <= room;
                rests.extend(self.take(unread, page));
            }
            self.progress.unread.splice(..0, rests);
            if !has_moved {
                break;
            }
        }
        let mut metadata = json!({"resourceVersion": self.progress.cursor.version(LISTED)});
        if !self.progress.unread.is_empty() {
            let token = seal(&self.inquiry.visit.proxy.members.secret(), &self.progress);
            metadata["continue"] =
                token.ok_or(Error::Expired("no continue token could be made"))?.into();
        }
        let mut bytes = self.printer.begin_list(&metadata);
        write(&self.printer, self.items, &mut 0, &mut bytes);
        bytes.extend(Printer::END);
        Ok(bytes)
    }

    async fn read(&self, sources: &[Source], unread: &Unread, size: usize) -> Result<Page, Error> {
        let source = sources.iter().find(|it| it.key() == unread.key);
        let (source, position) = (source.zip(self.progress.cursor.0.get(&unread.key)))
            .ok_or(Error::Expired("a cluster has left the list"))?;
        let start =
            unread.next.as_deref().map_or(Start::Version(&position.version), Start::Continuing);
        Reader::new(self.inquiry.clone(), source.clone(), Some(position))?.page(size, start).await
    }
}

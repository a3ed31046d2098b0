//! What every page should show, and how one page is brought up to date.
//!
//! A page asks what has changed since its last update, and is answered at once. It holds no
//! connection, because a browser allows all its tabs only six to one server.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

/// Beyond this many, deletions are forgotten, and a page that has missed one starts again.
const REMEMBERED_DELETIONS: usize = 10_000;

/// One watched kind, or the hub's leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Source {
    Clusters,
    Workloads,
    ClusterWorkloads,
    Rollouts,
    /// It has no rows.
    Leader,
}

/// Whether a source's rows can be believed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(tag = "state", content = "cause", rename_all = "camelCase")]
pub(crate) enum Access {
    #[default]
    Loading,
    Live,
    /// The rows are the last that were seen.
    Unreachable(String),
    /// The hub does not accept the credentials.
    Unauthorized(String),
    Forbidden(String),
    /// The server does not have the kind.
    Missing,
    /// No hub is leading, so no row is being kept up to date.
    Stale(String),
}

#[derive(Clone)]
pub(crate) struct Board {
    heading: Arc<Heading>,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Serialize)]
struct Heading {
    hub: String,
    namespace: Option<String>,
}

struct Contents {
    /// Changes when deletions are forgotten. Versions of different epochs cannot be compared.
    epoch: Uuid,
    /// Counts the changes of rows.
    version: u64,
    deletions: usize,
    tables: BTreeMap<Source, Table>,
}

#[derive(Default)]
struct Table {
    access: Access,
    rows: BTreeMap<Arc<str>, Slot>,
}

struct Slot {
    version: u64,
    /// `None` once it has been deleted.
    row: Option<Arc<RawValue>>,
}

/// What a page lacks.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Update {
    #[serde(flatten)]
    heading: Arc<Heading>,
    /// What the page passes to get the next update.
    cursor: String,
    /// Whether this replaces all that the page has.
    is_complete: bool,
    tables: BTreeMap<Source, TableUpdate>,
}

#[derive(Serialize)]
struct TableUpdate {
    access: Access,
    /// Null for one that has gone.
    rows: BTreeMap<Arc<str>, Option<Arc<RawValue>>>,
}

impl Board {
    pub(crate) fn new(hub: String, namespace: Option<String>) -> Self {
        let contents =
            Contents { epoch: Uuid::new_v4(), version: 0, deletions: 0, tables: BTreeMap::new() };
        Self { heading: Arc::new(Heading { hub, namespace }), contents: Arc::new(contents.into()) }
    }

    pub(crate) fn set_row(&self, source: Source, id: &str, row: Option<&impl Serialize>) {
        let row = row.and_then(|row| to_raw_value(row).ok()).map(Arc::from);
        let mut contents = self.contents.lock();
        contents.version += 1;
        contents.deletions += usize::from(row.is_none());
        let slot = Slot { version: contents.version, row };
        contents.tables.entry(source).or_default().rows.insert(id.into(), slot);
        if contents.deletions > REMEMBERED_DELETIONS {
            contents.begin_epoch();
        }
    }

    pub(crate) fn set_access(&self, source: Source, access: &Access) {
        self.contents.lock().tables.entry(source).or_default().access.clone_from(access);
    }

    pub(crate) fn clear(&self, source: Source) {
        let mut contents = self.contents.lock();
        contents.tables.entry(source).or_default().rows.clear();
        contents.begin_epoch();
    }

    pub(crate) fn row(&self, source: Source, id: &str) -> Option<Arc<RawValue>> {
        self.contents.lock().tables.get(&source)?.rows.get(id)?.row.clone()
    }

    /// What has changed since the update that had this cursor, or everything if that is not known.
    pub(crate) fn since(&self, cursor: &str) -> Update {
        let contents = self.contents.lock();
        let seen = contents.version_at(cursor);
        let changes = |table: &Table| {
            let mut rows = BTreeMap::new();
            if seen != Some(contents.version) {
                let unseen = table.rows.iter().filter(|(_, slot)| {
                    seen.map_or(slot.row.is_some(), |seen| slot.version > seen)
                });
                rows.extend(unseen.map(|(id, slot)| (id.clone(), slot.row.clone())));
            }
            TableUpdate { access: table.access.clone(), rows }
        };
        Update {
            heading: self.heading.clone(),
            cursor: format!("{}.{}", contents.epoch, contents.version),
            is_complete: seen.is_none(),
            tables: contents.tables.iter().map(|(source, it)| (*source, changes(it))).collect(),
        }
    }
}

impl Contents {
    fn version_at(&self, cursor: &str) -> Option<u64> {
        let (epoch, version) = cursor.split_once('.')?;
        version.parse().ok().filter(|_| epoch.parse() == Ok(self.epoch))
    }

    fn begin_epoch(&mut self) {
        (self.epoch, self.deletions) = (Uuid::new_v4(), 0);
        for table in self.tables.values_mut() {
            table.rows.retain(|_, slot| slot.row.is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn board(ids: &[&str]) -> Board {
        let board = Board::new("hub".into(), None);
        for id in ids {
            board.set_row(Source::Workloads, id, Some(&0));
        }
        board
    }

    /// Whether the update is complete, and its rows. Moves the cursor on.
    fn ask(board: &Board, cursor: &mut String) -> (bool, Value) {
        let update = board.since(cursor);
        let rows = serde_json::to_string(&update.tables[&Source::Workloads].rows).unwrap();
        *cursor = update.cursor;
        (update.is_complete, rows.parse().unwrap())
    }

    #[test]
    fn a_page_gets_everything_and_then_only_the_outcome_of_a_burst() {
        let (board, cursor) = (board(&["changed", "gone", "same"]), &mut String::new());
        assert_eq!(ask(&board, cursor), (true, json!({"changed": 0, "gone": 0, "same": 0})));

        for count in 1..=1000 {
            board.set_row(Source::Workloads, "changed", Some(&count));
        }
        board.set_row(Source::Workloads, "gone", None::<&u8>);
        assert_eq!(ask(&board, cursor), (false, json!({"changed": 1000, "gone": null})));
        assert_eq!(ask(&board, cursor), (false, json!({})));
        assert_eq!(ask(&board, &mut "x.y".into()), (true, json!({"changed": 1000, "same": 0})));
    }

    #[test]
    fn a_page_starts_again_if_it_may_have_missed_a_deletion() {
        let cursor = &mut String::new();
        ask(&board(&["of-an-earlier-run"]), cursor);
        let board = board(&["kept"]);
        assert_eq!(ask(&board, cursor), (true, json!({"kept": 0})));

        for id in 0..=REMEMBERED_DELETIONS {
            board.set_row(Source::Workloads, &id.to_string(), None::<&u8>);
        }
        assert_eq!(board.contents.lock().tables[&Source::Workloads].rows.len(), 1);
        assert_eq!(ask(&board, cursor), (true, json!({"kept": 0})));

        board.clear(Source::Workloads);
        assert_eq!(ask(&board, cursor), (true, json!({})));
    }
}

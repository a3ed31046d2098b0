//! The state behind a [`crate::Cache`]: watch events and our own writes, folded into one view.

mod large;
mod pieces;
mod shelf;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub(crate) use self::shelf::Decoded;
use self::{
    shelf::{Held, Shelf},
    table::Table,
};
use crate::{ObjectKey, Priority};

/// How long a deletion is remembered. Longer than any write's deadline, so that a slow answer
/// cannot bring back an object that the watch has since seen go.
const DELETION_MEMORY: SignedDuration = SignedDuration::from_mins(1);

/// A way to look objects up other than by name.
pub struct Index<K> {
    /// Distinguishes this index from the store's others.
    pub name: &'static str,
    /// The values under which an object is found.
    pub values: fn(&K) -> Vec<String>,
}

/// An [`Index`], as a mirror keeps it.
pub(crate) type Lookup<K> = (&'static str, Arc<dyn Fn(&K) -> Vec<String> + Send + Sync>);

/// One object's creation, update or removal.
#[derive(Debug)]
pub struct Change<K: ?Sized> {
    /// The object.
    pub key: ObjectKey,
    /// Its previous state, unless it is new.
    pub old: Option<Arc<K>>,
    /// Its current state, unless it is gone.
    pub new: Option<Arc<K>>,
    /// It comes from the first list, so it is backlog rather than news.
    pub initial: bool,
    /// It is the answer to a write through this cache. The watch may show such a write first.
    pub is_own: bool,
    /// It is a removal that only a new list has shown, so `old` may not be the last state.
    pub was_missed: bool,
}

impl<K> Change<K> {
    /// The old and the new state, where each exists.
    pub fn states(&self) -> impl Iterator<Item = &K> {
        self.old.as_deref().into_iter().chain(self.new.as_deref())
    }

    /// How urgent it is, if somebody waits for it. Objects come and go by the thousand.
    pub fn priority(&self) -> Priority {
        let is_update = self.old.is_some() && self.new.is_some();
        if is_update { Priority::Edit } else { Priority::Bulk }.unless_initial(self.initial)
    }

    /// Whether the object appeared, vanished or changed in the given aspect.
    pub fn affects<'a, T: PartialEq>(&'a self, aspect: impl Fn(&'a K) -> T) -> bool {
        self.old.as_deref().map(&aspect) != self.new.as_deref().map(&aspect)
    }
}

/// A resource version. Only those of an aggregated API may fail to be numbers, and so to compare.
pub(crate) type Version = Option<u64>;

struct Entry<K: ?Sized> {
    object: Held<K>,
    version: Version,
    /// The latest list has shown it.
    listed: bool,
    /// It came from the answer to our own request, and the watch has not caught up with it.
    ahead_of_watch: bool,
}

/// An [`Entry`] to be.
struct Arrival<'a, K: ?Sized> {
    object: Decoded<'a, K>,
    version: Version,
    listed: bool,
    ahead_of_watch: bool,
}

pub(crate) struct Mirror<K: ?Sized> {
    /// Hashed, since each comparison in a search of keys is a trip to memory.
    entries: HashMap<Arc<ObjectKey>, Entry<K>>,
    /// The keys of `entries`.
    order: BTreeSet<Arc<ObjectKey>>,
    shelf: Shelf<K>,
    indexes: Vec<(Lookup<K>, Table)>,
    deleted_at_version: HashMap<ObjectKey, Version>,
    deletions: VecDeque<(Timestamp, ObjectKey, Version)>,
    /// The version of the last list, unless another is under way.
    listed_at: Version,
    listed_once: bool,
    /// How many lists have begun, and whether the last has ended.
    lists: (u64, bool),
    /// Objects whose latest state could not be taken in, and whether the latest list has shown each.
    undecodable: BTreeMap<ObjectKey, (Arc<Value>, bool)>,
}

impl<K: ?Sized + Send + Sync + 'static> Mirror<K> {
    pub(crate) fn new(indexes: Vec<Lookup<K>>) -> Self {
        Self {
            entries: HashMap::new(),
            order: BTreeSet::new(),
            shelf: Shelf::whole(),
            indexes: indexes.into_iter().map(|index| (index, Table::default())).collect(),
            deleted_at_version: HashMap::new(),
            deletions: VecDeque::new(),
            listed_at: None,
            listed_once: false,
            lists: (0, false),
            undecodable: BTreeMap::new(),
        }
    }

    /// A mirror with the same objects, all of them whole.
    pub(crate) fn copy(&self) -> Self {
        let whole = |(key, entry): (&Arc<ObjectKey>, &Entry<K>)| {
            Some((
                key.clone(),
                Entry { object: Held::Whole(self.shelf.fetch(&entry.object)?), ..*entry },
            ))
        };
        Self {
            entries: self.entries.iter().filter_map(whole).collect(),
            order: self.order.clone(),
            indexes: self.indexes.clone(),
            undecodable: self.undecodable.clone(),
            listed_once: self.listed_once,
            ..Self::new(Vec::new())
        }
    }

    /// See [`Shelf::packing`]. Only an empty mirror can change how it keeps objects.
    pub(crate) fn pack(&mut self, recent: usize, decode: fn(&str) -> Option<Arc<K>>) {
        if self.entries.is_empty() {
            self.shelf = Shelf::packing(recent, decode);
        }
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Option<Arc<K>> {
        self.shelf.fetch(&self.entries.get(key)?.object)
    }

    pub(crate) fn contains(&self, key: &ObjectKey) -> bool {
        self.entries.contains_key(key)
    }

    /// The length of an object's JSON if it is kept as a large one, and else 0.
    pub(crate) fn bulk(&self, key: &ObjectKey) -> usize {
        match self.entries.get(key) {
            Some(Entry { object: Held::Large(large), .. }) => large.length(),
            _ => 0,
        }
    }

    pub(crate) fn bulk_under(&self, index: &str, value: &str) -> usize {
        let keys = self.table(index).into_iter().flat_map(|table| table.keys(value));
        keys.map(|key| self.bulk(key)).sum()
    }

    /// The keys of one namespace, or all of them, in order.
    pub(crate) fn keys(&self, namespace: Option<&str>) -> impl Iterator<Item = &Arc<ObjectKey>> {
        (self.order.range::<ObjectKey, _>(ObjectKey::new(namespace, "")..))
            .take_while(move |key| is_in(key, namespace))
    }

    pub(crate) fn find(&self, index: &str, value: &str) -> Vec<Arc<K>> {
        let keys = self.table(index).into_iter().flat_map(|table| table.keys(value));
        keys.filter_map(|key| self.get(key)).collect()
    }

    pub(crate) fn keys_under_all(
        &self,
        index: &str,
        values: &[String],
        namespace: Option<&str>,
    ) -> Vec<ObjectKey> {
        let from = |table| Table::intersection(table, values, ObjectKey::new(namespace, ""));
        let keys = self.table(index).into_iter().flat_map(from);
        keys.take_while(|key| is_in(key, namespace)).cloned().collect()
    }

    pub(crate) fn has(&self, index: &str, value: &str) -> bool {
        self.table(index).is_some_and(|table| table.keys(value).next().is_some())
    }

    pub(crate) fn values(&self, index: &str) -> Vec<String> {
        self.table(index).map(Table::values).unwrap_or_default()
    }

    fn table(&self, index: &str) -> Option<&Table> {
        self.indexes.iter().find(|((name, _), _)| *name == index).map(|(_, table)| table)
    }

    pub(crate) fn begin_list(&mut self) {
        // The list starts after every write so far, and outranks them even if etcd was restored.
        for entry in self.entries.values_mut() {
            (entry.ahead_of_watch, entry.listed) = (false, false);
        }
        for (_, listed) in self.undecodable.values_mut() {
            *listed = false;
        }
        (self.listed_at, self.lists) = (None, (self.lists.0 + 1, false));
    }

    /// Tells the last list from any other, unless one is under way.
    pub(crate) fn last_list(&self) -> Option<u64> {
        self.lists.1.then_some(self.lists.0)
    }

    /// Removes what vanished while no watch was open: all that the list lacks, unless we have
    /// written it since the list's `version`.
    pub(crate) fn end_list(&mut self, version: Version) -> Vec<Change<K>> {
        (self.listed_once, self.listed_at, self.lists.1) = (true, version, true);
        // The list's version now stands for these, which may be from before a restore.
        self.deleted_at_version.clear();
        self.undecodable.retain(|_, (_, listed)| *listed);
        let is_newer =
            |entry: &Entry<K>| entry.ahead_of_watch && !is_within(entry.version, version);
        let mut vanished: Vec<ObjectKey> = (self.entries.iter())
            .filter(|(_, entry)| !entry.listed && !is_newer(entry))
            .map(|(key, _)| ObjectKey::clone(key))
            .collect();
        vanished.sort_unstable();
        let removals = vanished.into_iter().filter_map(|key| self.put(key, None));
        removals.map(|change| Change { was_missed: true, ..change }).collect()
    }

    /// The object exists but could not be read: what we last knew of it stands.
    pub(crate) fn keep(&mut self, key: ObjectKey, json: Arc<Value>) {
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.listed = true;
        }
        self.undecodable.insert(key, (json, true));
    }

    pub(crate) fn is_undecodable(&self, key: &ObjectKey) -> bool {
        self.undecodable.contains_key(key)
    }

    pub(crate) fn undecodable(&self) -> Vec<Arc<Value>> {
        self.undecodable.values().map(|(json, _)| json.clone()).collect()
    }

    /// Notes that a list or the watch has shown this version, and gives whether it is news.
    pub(crate) fn sight(&mut self, key: &ObjectKey, version: Version) -> bool {
        let Some(entry) = self.entries.get_mut(key) else {
            return true;
        };
        entry.listed = true;
        if version.is_some() && entry.version == version {
            entry.ahead_of_watch = false;
            self.undecodable.remove(key);
            return false;
        }
        !(entry.ahead_of_watch && is_older(version, entry.version))
    }

    /// Takes an object from a list or the watch.
    pub(crate) fn observe(
        &mut self,
        key: ObjectKey,
        version: Version,
        object: Decoded<'_, K>,
    ) -> Option<Change<K>> {
        if !self.sight(&key, version) {
            return None;
        }
        self.put(key, Some(Arrival { object, version, listed: true, ahead_of_watch: false }))
    }

    /// Takes a deletion from the watch.
    pub(crate) fn observe_deletion(
        &mut self,
        key: ObjectKey,
        version: Version,
        now: Timestamp,
    ) -> Option<Change<K>> {
        let entry = self.entries.get(&key);
        if entry.is_some_and(|entry| entry.ahead_of_watch && is_older(version, entry.version)) {
            return None;
        }
        self.remember_deletion(&key, version, now);
        self.put(key, None)
    }

    /// Takes the answer to our own request, unless the watch has already moved past it.
    pub(crate) fn record(
        &mut self,
        key: ObjectKey,
        version: Version,
        object: Decoded<'_, K>,
    ) -> Option<Change<K>> {
        let current = self.entries.get(&key);
        let superseded = current.is_some_and(|entry| is_older(version, entry.version));
        let deleted = self.deleted_at_version.get(&key).is_some_and(|&at| !is_older(at, version));
        // No event will ever say that such an object is gone.
        let gone_before_list = current.is_none() && is_within(version, self.listed_at);
        if superseded || deleted || gone_before_list {
            return None;
        }
        // A write that changed nothing answers at the old version, and so does the removal of a last
        // finalizer. The answer is kept, but is no news: a listener that wrote it would only loop.
        let is_news = version.is_none() || current.is_none_or(|entry| entry.version != version);
        let ahead_of_watch = is_news || current.is_some_and(|entry| entry.ahead_of_watch);
        let listed =
            current.map(|entry| entry.listed).or_else(|| Some(self.undecodable.get(&key)?.1));
        let listed = listed.unwrap_or_default();
        let change = self.put(key, Some(Arrival { object, version, listed, ahead_of_watch }))?;
        is_news.then_some(Change { initial: false, ..change })
    }

    /// Takes an object that `list` passed over, and that has been read since. A later list decides for itself.
    pub(crate) fn admit(
        &mut self,
        key: ObjectKey,
        version: Version,
        object: Decoded<'_, K>,
        list: u64,
    ) -> Option<Change<K>> {
        if self.last_list() != Some(list) {
            return None;
        }
        let listed_at = self.listed_at.take();
        let change = self.record(key, version, object);
        self.listed_at = listed_at;
        change
    }

    fn remember_deletion(&mut self, key: &ObjectKey, version: Version, now: Timestamp) {
        while let Some((_, key, version)) =
            self.deletions.pop_front_if(|(at, ..)| now.duration_since(*at) > DELETION_MEMORY)
        {
            if self.deleted_at_version.get(&key) == Some(&version) {
                self.deleted_at_version.remove(&key);
            }
        }
        self.deleted_at_version.insert(key.clone(), version);
        self.deletions.push_back((now, key.clone(), version));
    }

    fn put(&mut self, key: ObjectKey, arrival: Option<Arrival<'_, K>>) -> Option<Change<K>> {
        let (old, new) = (self.get(&key), arrival.as_ref().map(|one| one.object.object.clone()));
        // Before anything changes, so that an index that panics leaves the mirror whole.
        let values: Vec<[Vec<String>; 2]> = (self.indexes.iter())
            .map(|((_, of), _)| [&old, &new].map(|it| it.as_deref().map(&**of).unwrap_or_default()))
            .collect();
        self.undecodable.remove(&key);
        let shared = if let Some(Arrival { object, version, listed, ahead_of_watch }) = arrival {
            let (shared, object) = (self.enlist(&key), self.shelf.hold(object));
            self.entries.insert(shared.clone(), Entry { object, version, listed, ahead_of_watch });
            shared
        } else {
            self.entries.remove(&key);
            self.order.take(&key)?
        };
        for ((_, table), [old, new]) in self.indexes.iter_mut().zip(values) {
            table.replace(&shared, &old, &new);
        }
        Some(Change { key, old, new, initial: !self.listed_once, is_own: false, was_missed: false })
    }

    /// The copy of a key that its entry and the tables share. A new one takes its place in the order.
    fn enlist(&mut self, key: &ObjectKey) -> Arc<ObjectKey> {
        if let Some((known, _)) = self.entries.get_key_value(key) {
            return known.clone();
        }
        let shared = Arc::new(key.clone());
        self.order.insert(shared.clone());
        shared
    }
}

fn is_in(key: &ObjectKey, namespace: Option<&str>) -> bool {
    namespace.is_none() || key.namespace.as_deref() == namespace
}

fn is_older(version: Version, other: Version) -> bool {
    version.zip(other).is_some_and(|(version, other)| version < other)
}

/// Whether a list at version `list` reflects the write that made `version`.
fn is_within(version: Version, list: Version) -> bool {
    version.zip(list).is_some_and(|(version, list)| version <= list)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> ObjectKey {
        ObjectKey::namespaced("shop", name)
    }

    impl From<&'static str> for Decoded<'_, &'static str> {
        fn from(text: &'static str) -> Self {
            Self { object: text.into(), text }
        }
    }

    /// Packed, so that most reads go through the text.
    fn mirror() -> Mirror<&'static str> {
        let index: Lookup<&str> = ("text", Arc::new(|text| vec![(*text).to_owned()]));
        let mut mirror = Mirror::new(vec![index]);
        mirror.pack(1, |text| Some(Arc::new(text.to_owned().leak())));
        mirror
    }

    fn text(mirror: &Mirror<&'static str>, name: &str) -> Option<&'static str> {
        mirror.get(&key(name)).map(|text| *text)
    }

    #[test]
    fn a_late_watch_event_does_not_undo_our_write() {
        let mut mirror = mirror();
        mirror.record(key("a"), Some(7), "written".into());
        assert!(mirror.observe(key("a"), Some(5), "stale".into()).is_none());
        assert!(mirror.observe_deletion(key("a"), Some(6), Timestamp::UNIX_EPOCH).is_none());
        assert!(mirror.observe(key("a"), Some(7), "written".into()).is_none());
        assert_eq!(text(&mirror, "a"), Some("written"));
    }

    #[test]
    fn a_late_answer_does_not_undo_the_watch() {
        let mut mirror = mirror();
        mirror.observe(key("a"), Some(9), "newer".into());
        mirror.record(key("a"), Some(8), "answer".into());
        assert_eq!(text(&mirror, "a"), Some("newer"));

        mirror.observe_deletion(key("a"), Some(10), Timestamp::UNIX_EPOCH);
        mirror.record(key("a"), Some(9), "answer".into());
        assert_eq!(text(&mirror, "a"), None);
        mirror.record(key("a"), Some(11), "recreated".into());
        assert_eq!(text(&mirror, "a"), Some("recreated"));
    }

    #[test]
    fn a_list_removes_only_what_vanished() {
        let mut mirror = mirror();
        for name in ["listed", "unreadable", "vanished"] {
            mirror.observe(key(name), Some(1), name.into());
        }
        mirror.begin_list();
        mirror.observe(key("listed"), Some(1), "listed".into());
        mirror.keep(key("unreadable"), Arc::default());
        mirror.record(key("written-meanwhile"), Some(2), "new".into());
        let removed: Vec<_> =
            mirror.end_list(Some(1)).into_iter().map(|change| change.key).collect();
        assert_eq!(removed, [key("vanished")]);
    }

    #[test]
    fn a_late_answer_does_not_bring_back_what_a_list_lacks() {
        let mut mirror = mirror();
        mirror.observe(key("during"), Some(5), "deleting".into());
        mirror.begin_list();
        // The removal of a last finalizer is answered with the object.
        mirror.record(key("during"), Some(5), "released".into());
        mirror.record(key("brief"), Some(6), "created".into());
        mirror.end_list(Some(9));
        mirror.record(key("after"), Some(7), "released".into());
        mirror.record(key("new"), Some(10), "created".into());
        assert_eq!(mirror.keys(None).map(|key| &*key.name).collect::<Vec<_>>(), ["new"]);
    }

    #[test]
    fn a_list_wins_after_the_server_went_back_in_time() {
        let mut mirror = mirror();
        mirror.record(key("a"), Some(900), "lost".into());
        mirror.begin_list();
        mirror.observe(key("a"), Some(20), "restored".into());
        assert_eq!(text(&mirror, "a"), Some("restored"));
    }

    #[test]
    fn indexes_follow_updates_and_deletions() {
        let mut mirror = mirror();
        mirror.observe(key("a"), Some(1), "red".into());
        mirror.observe(key("b"), Some(2), "red".into());
        mirror.observe(key("a"), Some(3), "blue".into());
        assert_eq!((mirror.find("text", "red").len(), mirror.find("text", "blue").len()), (1, 1));
        mirror.observe_deletion(key("b"), Some(4), Timestamp::UNIX_EPOCH);
        assert!(mirror.find("text", "red").is_empty());
    }

    #[test]
    fn a_namespace_is_listed_without_its_neighbours() {
        let mut mirror = mirror();
        for namespace in ["sho", "shop", "shop-2"] {
            mirror.observe(ObjectKey::namespaced(namespace, "a"), Some(1), namespace.into());
        }
        assert_eq!(mirror.keys(Some("shop")).collect::<Vec<_>>(), [&Arc::new(key("a"))]);
        assert_eq!(mirror.keys(None).count(), 3);
    }

    #[test]
    fn deletions_are_forgotten_in_time() {
        let mut mirror = mirror();
        let start = Timestamp::UNIX_EPOCH;
        mirror.observe_deletion(key("a"), Some(1), start);
        mirror.observe_deletion(key("b"), Some(2), start + 2 * DELETION_MEMORY);
        assert_eq!(mirror.deleted_at_version.keys().collect::<Vec<_>>(), [&key("b")]);
    }
}

//! The state behind a [`crate::Store`]: watch events and our own writes, folded into one view.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::ObjectKey;

/// How long a deletion is remembered. Longer than any write's deadline, so that a slow answer
/// cannot bring back an object that the watch has since seen go.
const DELETION_MEMORY: Duration = Duration::from_mins(1);

/// A way to look objects up other than by name.
pub struct Index<K> {
    /// Distinguishes this index from the store's others.
    pub name: &'static str,
    /// The values under which an object is found.
    pub values: fn(&K) -> Vec<String>,
}

/// One object's creation, update or removal.
#[derive(Debug)]
pub struct Change<K> {
    /// The object.
    pub key: ObjectKey,
    /// Its previous state, unless it is new.
    pub old: Option<Arc<K>>,
    /// Its current state, unless it is gone.
    pub new: Option<Arc<K>>,
    /// It comes from the first list, so it is backlog rather than news.
    pub initial: bool,
}

impl<K> Change<K> {
    /// The old and the new state, where each exists.
    pub fn states(&self) -> impl Iterator<Item = &K> {
        self.old.as_deref().into_iter().chain(self.new.as_deref())
    }

    /// Whether the object appeared, vanished or changed in the given aspect.
    pub fn affects<'a, T: PartialEq>(&'a self, aspect: impl Fn(&'a K) -> T) -> bool {
        self.old.as_deref().map(&aspect) != self.new.as_deref().map(&aspect)
    }
}

/// A resource version. Only those of an aggregated API may fail to be numbers, and so to compare.
pub(crate) type Version = Option<u64>;

type Table = HashMap<String, BTreeSet<ObjectKey>>;

struct Entry<K> {
    object: Arc<K>,
    version: Version,
    /// It came from the answer to our own request, and the watch has not caught up with it.
    ahead_of_watch: bool,
}

pub(crate) struct Mirror<K> {
    entries: BTreeMap<ObjectKey, Entry<K>>,
    indexes: Vec<(Index<K>, Table)>,
    deleted_at_version: HashMap<ObjectKey, Version>,
    deletions: VecDeque<(Instant, ObjectKey, Version)>,
    /// During a list: the objects that it has mentioned.
    listed: Option<HashSet<ObjectKey>>,
    /// The version of the last list, unless another is under way.
    listed_at: Version,
    listed_once: bool,
    /// Objects whose latest state could not be taken in.
    undecodable: BTreeMap<ObjectKey, Arc<Value>>,
}

impl<K> Mirror<K> {
    pub(crate) fn new(indexes: Vec<Index<K>>) -> Self {
        Self {
            entries: BTreeMap::new(),
            indexes: indexes.into_iter().map(|index| (index, HashMap::new())).collect(),
            deleted_at_version: HashMap::new(),
            deletions: VecDeque::new(),
            listed: None,
            listed_at: None,
            listed_once: false,
            undecodable: BTreeMap::new(),
        }
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Option<Arc<K>> {
        self.entries.get(key).map(|entry| entry.object.clone())
    }

    /// The objects of one namespace, or all of them, in key order.
    pub(crate) fn iter<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a Arc<K>)> {
        self.entries
            .range(ObjectKey::new(namespace, "")..)
            .take_while(move |(key, _)| {
                namespace.is_none() || key.namespace.as_deref() == namespace
            })
            .map(|(key, entry)| (key, &entry.object))
    }

    pub(crate) fn find(&self, index: &str, value: &str) -> Vec<Arc<K>> {
        let keys = self.table(index).and_then(|table| table.get(value));
        keys.into_iter().flatten().filter_map(|key| self.get(key)).collect()
    }

    pub(crate) fn values(&self, index: &str) -> Vec<String> {
        self.table(index).into_iter().flat_map(HashMap::keys).cloned().collect()
    }

    fn table(&self, index: &str) -> Option<&Table> {
        self.indexes.iter().find(|(candidate, _)| candidate.name == index).map(|(_, table)| table)
    }

    pub(crate) fn begin_list(&mut self) {
        // The list starts after every write so far, and outranks them even if etcd was restored.
        for entry in self.entries.values_mut() {
            entry.ahead_of_watch = false;
        }
        (self.listed, self.listed_at) = (Some(HashSet::new()), None);
    }

    /// Removes what vanished while no watch was open: all that the list lacks, unless we have
    /// written it since the list's `version`.
    pub(crate) fn end_list(&mut self, version: Version) -> Vec<Change<K>> {
        (self.listed_once, self.listed_at) = (true, version);
        // The list's version now stands for these, which may be from before a restore.
        self.deleted_at_version.clear();
        let listed = self.listed.take().unwrap_or_default();
        self.undecodable.retain(|key, _| listed.contains(key));
        let is_newer =
            |entry: &Entry<K>| entry.ahead_of_watch && !is_within(entry.version, version);
        let vanished: Vec<ObjectKey> = (self.entries.iter())
            .filter(|(key, entry)| !listed.contains(key) && !is_newer(entry))
            .map(|(key, _)| key.clone())
            .collect();
        vanished.into_iter().filter_map(|key| self.put(key, None)).collect()
    }

    fn mention(&mut self, key: &ObjectKey) {
        if let Some(listed) = &mut self.listed {
            listed.insert(key.clone());
        }
    }

    /// The object exists but could not be read: what we last knew of it stands.
    pub(crate) fn keep(&mut self, key: ObjectKey, json: Arc<Value>) {
        self.mention(&key);
        self.undecodable.insert(key, json);
    }

    pub(crate) fn undecodable(&self) -> Vec<Arc<Value>> {
        self.undecodable.values().cloned().collect()
    }

    /// Takes an object from a list or the watch.
    pub(crate) fn observe(
        &mut self,
        key: ObjectKey,
        version: Version,
        object: Arc<K>,
    ) -> Option<Change<K>> {
        self.mention(&key);
        if let Some(entry) = self.entries.get_mut(&key) {
            if version.is_some() && entry.version == version {
                entry.ahead_of_watch = false;
                self.undecodable.remove(&key);
                return None;
            }
            if entry.ahead_of_watch && is_older(version, entry.version) {
                return None;
            }
        }
        self.put(key, Some(Entry { object, version, ahead_of_watch: false }))
    }

    /// Takes a deletion from the watch.
    pub(crate) fn observe_deletion(
        &mut self,
        key: ObjectKey,
        version: Version,
        now: Instant,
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
        object: Arc<K>,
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
        self.put(key, Some(Entry { object, version, ahead_of_watch })).filter(|_| is_news)
    }

    fn remember_deletion(&mut self, key: &ObjectKey, version: Version, now: Instant) {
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

    fn put(&mut self, key: ObjectKey, entry: Option<Entry<K>>) -> Option<Change<K>> {
        let new = entry.as_ref().map(|entry| entry.object.clone());
        // Before anything changes, so that an index that panics leaves the mirror whole.
        let values: Vec<Vec<String>> = (self.indexes.iter())
            .map(|(index, _)| new.as_deref().map(index.values).unwrap_or_default())
            .collect();
        self.undecodable.remove(&key);
        let old = match entry {
            Some(entry) => self.entries.insert(key.clone(), entry),
            None => Some(self.entries.remove(&key)?),
        }
        .map(|entry| entry.object);
        for ((index, table), values) in self.indexes.iter_mut().zip(values) {
            for value in old.as_deref().map(index.values).unwrap_or_default() {
                if let Some(keys) = table.get_mut(&value)
                    && keys.remove(&key)
                    && keys.is_empty()
                {
                    table.remove(&value);
                }
            }
            for value in values {
                table.entry(value).or_default().insert(key.clone());
            }
        }
        Some(Change { key, old, new, initial: !self.listed_once })
    }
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

    fn mirror() -> Mirror<&'static str> {
        Mirror::new(vec![Index { name: "text", values: |text| vec![(*text).to_owned()] }])
    }

    fn text(mirror: &Mirror<&'static str>, name: &str) -> Option<&'static str> {
        mirror.get(&key(name)).map(|text| *text)
    }

    #[test]
    fn a_late_watch_event_does_not_undo_our_write() {
        let mut mirror = mirror();
        mirror.record(key("a"), Some(7), "written".into());
        assert!(mirror.observe(key("a"), Some(5), "stale".into()).is_none());
        assert!(mirror.observe_deletion(key("a"), Some(6), Instant::now()).is_none());
        assert!(mirror.observe(key("a"), Some(7), "written".into()).is_none());
        assert_eq!(text(&mirror, "a"), Some("written"));
    }

    #[test]
    fn a_late_answer_does_not_undo_the_watch() {
        let mut mirror = mirror();
        mirror.observe(key("a"), Some(9), "newer".into());
        mirror.record(key("a"), Some(8), "answer".into());
        assert_eq!(text(&mirror, "a"), Some("newer"));

        mirror.observe_deletion(key("a"), Some(10), Instant::now());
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
        assert_eq!(mirror.iter(None).map(|(key, _)| &*key.name).collect::<Vec<_>>(), ["new"]);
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
        mirror.observe_deletion(key("b"), Some(4), Instant::now());
        assert!(mirror.find("text", "red").is_empty());
    }

    #[test]
    fn a_namespace_is_listed_without_its_neighbours() {
        let mut mirror = mirror();
        for namespace in ["sho", "shop", "shop-2"] {
            mirror.observe(ObjectKey::namespaced(namespace, "a"), Some(1), namespace.into());
        }
        assert_eq!(mirror.iter(Some("shop")).map(|(_, text)| **text).collect::<Vec<_>>(), ["shop"]);
        assert_eq!(mirror.iter(None).count(), 3);
    }

    #[test]
    fn deletions_are_forgotten_in_time() {
        let mut mirror = mirror();
        let start = Instant::now();
        mirror.observe_deletion(key("a"), Some(1), start);
        mirror.observe_deletion(key("b"), Some(2), start + 2 * DELETION_MEMORY);
        assert_eq!(mirror.deleted_at_version.keys().collect::<Vec<_>>(), [&key("b")]);
    }
}

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use flotilla_runtime::{Index, ObjectKey};

/// The objects of one type, under some of the hub's indexes.
#[derive(Clone)]
pub(crate) struct Table<K: 'static> {
    objects: BTreeMap<ObjectKey, Arc<K>>,
    indexes: &'static [Index<K>],
    /// By the name of the index, and then by value.
    entries: HashMap<&'static str, HashMap<String, BTreeSet<ObjectKey>>>,
}

impl<K> Table<K> {
    pub(crate) fn new(indexes: &'static [Index<K>]) -> Self {
        Self { objects: BTreeMap::new(), indexes, entries: HashMap::new() }
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Option<Arc<K>> {
        self.objects.get(key).cloned()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<K>> {
        self.objects.values()
    }

    pub(crate) fn within(&self, namespace: &str) -> Vec<Arc<K>> {
        let onwards = self.objects.range(ObjectKey::namespaced(namespace, "")..);
        let inside = onwards.take_while(|(key, _)| key.namespace.as_deref() == Some(namespace));
        inside.map(|(_, object)| object.clone()).collect()
    }

    /// The values that some object is found under.
    pub(crate) fn values(&self, index: &Index<K>) -> HashSet<String> {
        self.entries.get(index.name).into_iter().flat_map(HashMap::keys).cloned().collect()
    }

    pub(crate) fn find(&self, index: &Index<K>, value: &str) -> Vec<Arc<K>> {
        let keys = self.entries.get(index.name).and_then(|entries| entries.get(value));
        keys.into_iter().flatten().filter_map(|key| self.get(key)).collect()
    }

    /// The objects under any of these values, each once.
    pub(crate) fn find_any(&self, index: &Index<K>, values: &[String]) -> Vec<Arc<K>> {
        let entries = self.entries.get(index.name);
        let keys: BTreeSet<&ObjectKey> =
            values.iter().filter_map(|value| entries?.get(value)).flatten().collect();
        keys.into_iter().filter_map(|key| self.get(key)).collect()
    }

    pub(crate) fn put(&mut self, key: ObjectKey, object: K) -> Arc<K> {
        self.remove(&key);
        for index in self.indexes {
            let entries = self.entries.entry(index.name).or_default();
            for value in (index.values)(&object) {
                entries.entry(value).or_default().insert(key.clone());
            }
        }
        let object = Arc::new(object);
        self.objects.insert(key, object.clone());
        object
    }

    pub(crate) fn remove(&mut self, key: &ObjectKey) -> Option<Arc<K>> {
        let old = self.objects.remove(key)?;
        for index in self.indexes {
            let entries = self.entries.entry(index.name).or_default();
            for value in (index.values)(&old) {
                if entries.get_mut(&value).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                    entries.remove(&value);
                }
            }
        }
        Some(old)
    }
}

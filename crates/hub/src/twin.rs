use std::sync::Arc;

use flotilla_runtime::{Change, Endpoint, Index, ObjectKey, Selection, Store};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

/// A namespaced kind and its cluster-scoped twin as one cache. Both decode to the namespaced type,
/// and an object's namespace tells which it is.
pub(crate) struct Twin<K> {
    namespaced: Store<K>,
    global: Store<K>,
}

impl<K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static> Twin<K> {
    pub(crate) fn new<Global: Resource<DynamicType = ()>>(
        client: &Client,
        indexes: impl Fn() -> Vec<Index<K>>,
    ) -> Self {
        Self {
            namespaced: Store::new(Endpoint::of::<K>(client), indexes()),
            global: Store::new(Endpoint::of::<Global>(client), indexes()),
        }
    }

    /// See [`Store::packed`].
    pub(crate) fn packed(self, recent: usize) -> Self {
        Self { namespaced: self.namespaced.packed(recent), global: self.global.packed(recent) }
    }

    pub(crate) fn follow(&self, tasks: &mut JoinSet<()>) {
        for store in self.stores() {
            tasks.spawn(store.follow(Selection::default()));
        }
    }

    pub(crate) async fn synced(&self) {
        tokio::join!(self.namespaced.synced(), self.global.synced());
    }

    /// The objects of one namespace, or all of both scopes, one at a time.
    pub(crate) fn within(
        &self,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = Arc<K>> + use<'_, K> {
        let global = namespace.is_none().then(|| self.global.scan(None));
        self.namespaced.scan(namespace).chain(global.into_iter().flatten())
    }

    pub(crate) fn stores(&self) -> [&Store<K>; 2] {
        [&self.namespaced, &self.global]
    }

    /// The store that holds the object with this metadata, and writes it.
    pub(crate) fn store(&self, metadata: &ObjectMeta) -> &Store<K> {
        if metadata.namespace.is_some() { &self.namespaced } else { &self.global }
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Option<Arc<K>> {
        if key.namespace.is_some() { self.namespaced.get(key) } else { self.global.get(key) }
    }

    pub(crate) fn find(&self, index: &Index<K>, value: &str) -> Vec<Arc<K>> {
        self.stores().iter().flat_map(|store| store.find(index, value)).collect()
    }

    pub(crate) fn has(&self, index: &Index<K>, value: &str) -> bool {
        self.stores().iter().any(|store| store.has(index, value))
    }

    pub(crate) fn values(&self, index: &Index<K>) -> Vec<String> {
        self.stores().iter().flat_map(|store| store.values(index)).collect()
    }

    pub(crate) fn subscribe(&self, listener: impl Fn(&Change<K>) + Clone + Send + Sync + 'static) {
        self.namespaced.subscribe(listener.clone());
        self.global.subscribe(listener);
    }
}

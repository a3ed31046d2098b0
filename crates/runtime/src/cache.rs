//! The objects of one kind, indexed, with whoever listens for their changes.

mod intake;
mod received;
mod untyped;
mod writes;

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use self::received::decode;
use self::untyped::{Object, Progress, Shared};
pub use self::{
    received::{Received, split_managed_fields},
    untyped::AnyCache,
};
use crate::mirror::Lookup;
use crate::{Change, Index, ObjectKey, Server, mirror::Mirror};

/// An indexed cache of one kind, kept current by a watch and by the writes made through it.
///
/// `K` is whatever deserializes from the object, so it can be a small summary of a large one. An
/// object that fails to decode keeps its last known state, if any. So absence means nothing until
/// the cache [is synced](AnyCache::is_synced), nor for an object that is
/// [undecodable](AnyCache::undecodable). Clones share everything.
#[derive(derive_more::Deref)]
pub struct Cache<K> {
    #[deref]
    untyped: AnyCache,
    objects: PhantomData<fn() -> K>,
}

impl<K> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self { untyped: self.untyped.clone(), objects: PhantomData }
    }
}

/// The answer depends on objects that have yet to be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the objects that this depends on have yet to be listed")]
pub struct NotKnownYet;

/// A cache that stands still, so that an object which moves between index values is found under one
/// of them. It holds changes up, and its holder must not call the cache.
pub struct Still<'a, K>(RwLockReadGuard<'a, Mirror<Object>>, PhantomData<K>);

impl<K: Send + Sync + 'static> Still<'_, K> {
    /// As [`Cache::find`].
    pub fn find(&self, index: &Index<K>, value: &str) -> Vec<Arc<K>> {
        self.0.find(index.name, value).into_iter().filter_map(typed).collect()
    }

    /// As [`Cache::has`].
    pub fn has(&self, index: &Index<K>, value: &str) -> bool {
        self.0.has(index.name, value)
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Cache<K> {
    /// An empty cache, whose writes go to `server`.
    pub fn new(server: Arc<dyn Server>, indexes: Vec<Index<K>>) -> Self {
        Self::showing_managed_fields(server, indexes, false)
    }

    /// Likewise, and `K` may be shown `managedFields`.
    pub fn showing_managed_fields(
        server: Arc<dyn Server>,
        indexes: Vec<Index<K>>,
        shows_managed_fields: bool,
    ) -> Self {
        let erase = |Index { name, values }: Index<K>| -> Lookup<Object> {
            (name, Arc::new(move |object| object.downcast_ref().map(values).unwrap_or_default()))
        };
        let shared = Shared {
            server,
            shows_managed_fields,
            decode: |text| Some(Arc::new(decode::<K>(text).ok()?)),
            retype: |Change { key, old, new, initial, is_own, was_missed }| {
                let (old, new) = (old.and_then(typed), new.and_then(typed));
                Box::new(Change::<K> { key, old, new, initial, is_own, was_missed })
            },
            mirror: RwLock::new(Mirror::new(indexes.into_iter().map(erase).collect())),
            listeners: RwLock::default(),
            progress: watch::Sender::new(Progress::Listing),
            outage: watch::Sender::default(),
        };
        Self { untyped: AnyCache(Arc::new(shared)), objects: PhantomData }
    }

    /// Makes an empty cache keep its objects as compressed text, apart from the `recent` last used.
    /// That takes far less memory, and reading any other means decoding it again.
    #[must_use]
    pub fn packed(self, recent: usize) -> Self {
        self.0.mirror.write().pack(recent, self.0.decode);
        self
    }

    /// Calls `listener` after each change. It may read any cache, and must not block.
    pub fn subscribe(&self, listener: impl Fn(&Change<K>) + Send + Sync + 'static) {
        let untyped = move |change: &dyn Any| change.downcast_ref().into_iter().for_each(&listener);
        self.0.listeners.write().push(Box::new(untyped));
    }

    /// The cache, for a question to which an object's absence would be an answer.
    pub fn whole(&self) -> Result<&Self, NotKnownYet> {
        self.is_synced().then_some(self).ok_or(NotKnownYet)
    }

    /// The cached object.
    pub fn get(&self, key: &ObjectKey) -> Option<Arc<K>> {
        typed(self.0.mirror.read().get(key)?)
    }

    /// The cached objects of one namespace, or all of them, in key order.
    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<K>> {
        let mirror = self.0.mirror.read();
        mirror.keys(namespace).filter_map(|key| typed(mirror.get(key)?)).collect()
    }

    /// Likewise, one at a time, so that a [packed](Self::packed) cache is never all unpacked.
    pub fn scan(&self, namespace: Option<&str>) -> impl Iterator<Item = Arc<K>> + use<'_, K> {
        let keys: Vec<_> = self.0.mirror.read().keys(namespace).cloned().collect();
        keys.into_iter().filter_map(|key| self.get(&key))
    }

    /// Those of its [`keys`](AnyCache::keys) that have every one of these values in an index.
    pub fn keys_under_all(
        &self,
        index: &Index<K>,
        values: &[String],
        namespace: Option<&str>,
    ) -> Vec<ObjectKey> {
        if values.is_empty() {
            return self.keys(namespace);
        }
        self.0.mirror.read().keys_under_all(index.name, values, namespace)
    }

    /// The cached objects with this value in one of the cache's indexes, in key order.
    pub fn find(&self, index: &Index<K>, value: &str) -> Vec<Arc<K>> {
        self.still().find(index, value)
    }

    /// Whether [`find`](Self::find) would give any object. It decodes none.
    pub fn has(&self, index: &Index<K>, value: &str) -> bool {
        self.still().has(index, value)
    }

    /// The [`bulk`](AnyCache::bulk) of all that [`find`](Self::find) would give. It decodes none.
    pub fn bulk_under(&self, index: &Index<K>, value: &str) -> usize {
        self.0.mirror.read().bulk_under(index.name, value)
    }

    /// For several lookups in one state.
    pub fn still(&self) -> Still<'_, K> {
        Still(self.0.mirror.read(), PhantomData)
    }

    /// The distinct values in one of the cache's indexes.
    pub fn values(&self, index: &Index<K>) -> Vec<String> {
        self.0.mirror.read().values(index.name)
    }
}

/// Always `Some` for an object of a `Cache<K>`.
fn typed<K: Send + Sync + 'static>(object: Arc<Object>) -> Option<Arc<K>> {
    object.downcast().ok()
}

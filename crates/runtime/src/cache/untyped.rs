//! The part of a [`Cache`](crate::Cache) that knows no object's type, so one copy of it serves every kind.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use kube::core::ApiResource;
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::watch;

use crate::{Change, ObjectKey, Server, mirror::Mirror};

pub(super) type Object = dyn Any + Send + Sync;

/// Is given a [`Change`] of the cache's own type.
type Listener = Box<dyn Fn(&dyn Any) + Send + Sync>;

/// A cache, whatever the type of its objects. Clones share everything.
#[derive(Clone)]
pub struct AnyCache(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) server: Arc<dyn Server>,
    pub(super) shows_managed_fields: bool,
    pub(super) decode: fn(&str) -> Option<Arc<Object>>,
    /// Gives a change the type that listeners expect.
    pub(super) retype: fn(Change<Object>) -> Box<dyn Any>,
    pub(super) mirror: RwLock<Mirror<Object>>,
    pub(super) listeners: RwLock<Vec<Listener>>,
    pub(super) progress: watch::Sender<Progress>,
    pub(super) outage: watch::Sender<Option<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Progress {
    Listing,
    /// The first list has had a page, and has more to come.
    Paging,
    /// The first list has not succeeded yet, for this reason.
    Failing(String),
    Synced,
}

impl AnyCache {
    /// The kind that it holds.
    pub fn resource(&self) -> &ApiResource {
        self.0.server.resource()
    }

    /// Whether a whole list has been read.
    pub fn is_synced(&self) -> bool {
        *self.0.progress.borrow() == Progress::Synced
    }

    /// Waits until a whole list has been read, however many attempts it takes.
    pub async fn synced(&self) {
        // The sender lives in `self`, so the channel cannot close.
        let _ = self.0.progress.subscribe().wait_for(|now| *now == Progress::Synced).await;
    }

    /// Waits for the first list's outcome. While it keeps failing, gives the latest cause at once.
    pub async fn listed(&self) -> Result<(), String> {
        self.outcome(|now| !matches!(now, Progress::Listing | Progress::Paging)).await
    }

    /// Likewise, but one page of a long list is outcome enough.
    pub async fn answered(&self) -> Result<(), String> {
        self.outcome(|now| *now != Progress::Listing).await
    }

    async fn outcome(&self, suffices: fn(&Progress) -> bool) -> Result<(), String> {
        let _ = self.0.progress.subscribe().wait_for(suffices).await;
        match &*self.0.progress.borrow() {
            Progress::Failing(cause) => Err(cause.clone()),
            Progress::Listing | Progress::Paging | Progress::Synced => Ok(()),
        }
    }

    /// Why the server keeps refusing to serve the kind, if it does. The cache is then out of date.
    pub fn outage(&self) -> Option<String> {
        self.0.outage.borrow().clone()
    }

    /// Calls `listener` whenever an [`outage`](Self::outage) begins or ends. Never finishes.
    pub async fn on_outages(&self, listener: impl Fn()) {
        let mut outages = self.0.outage.subscribe();
        while outages.changed().await.is_ok() {
            listener();
        }
    }

    /// Whether [`get`](crate::Cache::get) would give an object. It decodes none.
    pub fn contains(&self, key: &ObjectKey) -> bool {
        self.0.mirror.read().contains(key)
    }

    /// The length of an object's JSON if it is large and the cache is [packed](crate::Cache::packed), and else 0.
    pub fn bulk(&self, key: &ObjectKey) -> usize {
        self.0.mirror.read().bulk(key)
    }

    /// How many objects [`list`](crate::Cache::list) gives.
    pub fn count(&self, namespace: Option<&str>) -> usize {
        self.0.mirror.read().keys(namespace).count()
    }

    /// The keys of what [`list`](crate::Cache::list) gives.
    pub fn keys(&self, namespace: Option<&str>) -> Vec<ObjectKey> {
        self.0.mirror.read().keys(namespace).map(|key| ObjectKey::clone(key)).collect()
    }

    /// The objects that exist, but whose latest state is not cached because it is no valid object.
    pub fn undecodable(&self) -> Vec<Arc<Value>> {
        self.0.mirror.read().undecodable()
    }

    /// Whether the object with this key is one of those.
    pub fn is_undecodable(&self, key: &ObjectKey) -> bool {
        self.0.mirror.read().is_undecodable(key)
    }

    /// Listeners run after the lock is released, so that they can read this cache.
    pub(super) fn update<C: IntoIterator<Item = Change<Object>>>(
        &self,
        change: impl FnOnce(&mut Mirror<Object>) -> C,
    ) {
        let changes = change(&mut self.0.mirror.write());
        changes.into_iter().for_each(|change| self.announce(change));
    }

    fn announce(&self, change: Change<Object>) {
        let change = (self.0.retype)(change);
        for listener in self.0.listeners.read_recursive().iter() {
            // A panic must cost neither the other listeners their call nor the cache its watch.
            if catch_unwind(AssertUnwindSafe(|| listener(&*change))).is_err() {
                tracing::error!(kind = %self.resource().kind, "a listener panicked");
            }
        }
    }
}

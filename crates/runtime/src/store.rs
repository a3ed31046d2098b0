use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::{RwLock, RwLockReadGuard};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    Change, Edit, Endpoint, Index, ObjectKey, RequestError,
    endpoint::{Prepared, lingering},
    mirror::{Decoded, Mirror},
};

mod feed;
mod follow;
mod received;

use self::received::{Received, decode};
pub use self::{feed::Selection, received::split_managed_fields};

type Listener<K> = Box<dyn Fn(&Change<K>) + Send + Sync>;

/// An indexed cache of one kind, kept current by a watch and by the writes made through it.
///
/// `K` is whatever deserializes from the object, so it can be a small summary of a large one.
/// `managedFields` reaches it only if `MANAGED_FIELDS` is set. An object that fails to decode keeps its last known state, if
/// any. So absence means nothing until the store [is synced](Self::is_synced), nor for an object
/// that is [undecodable](Self::undecodable). Clones share everything.
pub struct Store<K, const MANAGED_FIELDS: bool = false>(Arc<Shared<K>>);

struct Shared<K> {
    endpoint: Endpoint,
    mirror: RwLock<Mirror<K>>,
    listeners: RwLock<Vec<Listener<K>>>,
    progress: watch::Sender<Progress>,
}

/// A store that stands still, so that an object which moves between index values is found under one
/// of them. It holds changes up, and its holder must not call the store.
pub struct Still<'a, K>(RwLockReadGuard<'a, Mirror<K>>);

impl<K> Still<'_, K> {
    /// As [`Store::find`].
    pub fn find(&self, index: &Index<K>, value: &str) -> Vec<Arc<K>> {
        self.0.find(index.name, value)
    }

    /// As [`Store::has`].
    pub fn has(&self, index: &Index<K>, value: &str) -> bool {
        self.0.has(index.name, value)
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Progress {
    Listing,
    /// The first list has had a page, and has more to come.
    Paging,
    /// The first list has not succeeded yet, for this reason.
    Failing(String),
    Synced,
}

impl<K, const MANAGED_FIELDS: bool> Clone for Store<K, MANAGED_FIELDS> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Store<K> {
    /// An empty store. It fills while [`follow`](Self::follow) runs.
    pub fn new(endpoint: Endpoint, indexes: Vec<Index<K>>) -> Self {
        Self::empty(endpoint, indexes)
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Store<K, true> {
    /// An empty store whose `K` is shown `managedFields`, of which it should keep a summary at most.
    pub fn with_managed_fields(endpoint: Endpoint, indexes: Vec<Index<K>>) -> Self {
        Self::empty(endpoint, indexes)
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static, const MANAGED_FIELDS: bool>
    Store<K, MANAGED_FIELDS>
{
    fn empty(endpoint: Endpoint, indexes: Vec<Index<K>>) -> Self {
        Self(Arc::new(Shared {
            endpoint,
            mirror: RwLock::new(Mirror::new(indexes)),
            listeners: RwLock::default(),
            progress: watch::Sender::new(Progress::Listing),
        }))
    }

    /// Makes an empty store keep its objects as compressed text, apart from the `recent` last used.
    /// That takes far less memory, and reading any other means decoding it again.
    #[must_use]
    pub fn packed(self, recent: usize) -> Self {
        self.0.mirror.write().pack(recent, |text| decode(text).ok());
        self
    }

    /// Calls `listener` after each change, until [`follow`](Self::follow) is dropped. It may read any
    /// store, and must not block.
    pub fn subscribe(&self, listener: impl Fn(&Change<K>) + Send + Sync + 'static) {
        self.0.listeners.write().push(Box::new(listener));
    }

    /// The API behind the cache.
    pub fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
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

    /// The cached object.
    pub fn get(&self, key: &ObjectKey) -> Option<Arc<K>> {
        self.0.mirror.read().get(key)
    }

    /// Whether [`get`](Self::get) would give an object. It decodes none.
    pub fn contains(&self, key: &ObjectKey) -> bool {
        self.0.mirror.read().contains(key)
    }

    /// The cached objects of one namespace, or all of them, in key order.
    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<K>> {
        self.0.mirror.read().objects(namespace)
    }

    /// Likewise, one at a time, so that a [packed](Self::packed) store is never all unpacked.
    pub fn scan(
        &self,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = Arc<K>> + use<'_, K, MANAGED_FIELDS> {
        let keys: Vec<_> = self.0.mirror.read().keys(namespace).cloned().collect();
        keys.into_iter().filter_map(|key| self.get(&key))
    }

    /// How many objects [`list`](Self::list) gives.
    pub fn count(&self, namespace: Option<&str>) -> usize {
        self.0.mirror.read().keys(namespace).count()
    }

    /// The keys of what [`list`](Self::list) gives.
    pub fn keys(&self, namespace: Option<&str>) -> Vec<ObjectKey> {
        self.0.mirror.read().keys(namespace).map(|key| ObjectKey::clone(key)).collect()
    }

    /// Those of its [`keys`](Self::keys) that have every one of these values in an index.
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

    /// The cached objects with this value in one of the store's indexes, in key order.
    pub fn find(&self, index: &Index<K>, value: &str) -> Vec<Arc<K>> {
        self.still().find(index, value)
    }

    /// Whether [`find`](Self::find) would give any object. It decodes none.
    pub fn has(&self, index: &Index<K>, value: &str) -> bool {
        self.still().has(index, value)
    }

    /// For several lookups in one state.
    pub fn still(&self) -> Still<'_, K> {
        Still(self.0.mirror.read())
    }

    /// The distinct values in one of the store's indexes.
    pub fn values(&self, index: &Index<K>) -> Vec<String> {
        self.0.mirror.read().values(index.name)
    }

    /// The objects that exist, but whose latest state is not cached because it is no valid `K`.
    pub fn undecodable(&self) -> Vec<Arc<Value>> {
        self.0.mirror.read().undecodable()
    }

    /// Reads the object from the server, and caches it if it exists. For stores that follow a
    /// whole kind: the watch would never remove an object outside its [`Selection`].
    pub async fn refresh(&self, key: &ObjectKey) -> Result<Option<Arc<K>>, RequestError> {
        self.endpoint().read(key).await?.map(|json| self.record(&json)).transpose()
    }

    /// [`Endpoint::create`], caching the result.
    pub async fn create(&self, object: &impl Serialize) -> Result<Arc<K>, RequestError> {
        self.write(self.endpoint().creation(object)?).await
    }

    /// [`Endpoint::replace`], caching the result.
    pub async fn replace(&self, object: &impl Serialize) -> Result<Arc<K>, RequestError> {
        self.write(self.endpoint().replacement(object)?).await
    }

    /// [`Endpoint::apply`], caching the result.
    pub async fn apply(&self, object: &impl Serialize) -> Result<Arc<K>, RequestError> {
        self.write(self.endpoint().application(object)?).await
    }

    /// [`Endpoint::edit`], caching the result.
    pub async fn edit(&self, key: &ObjectKey, edit: Edit<'_>) -> Result<Arc<K>, RequestError> {
        self.write(self.endpoint().patch(key, edit)?).await
    }

    /// Replaces the status of the object with this metadata, unless the object has changed since.
    pub async fn set_status(
        &self,
        metadata: &ObjectMeta,
        status: &impl Serialize,
    ) -> Result<Arc<K>, RequestError> {
        let version = metadata.resource_version.as_deref().unwrap_or_default();
        let edit = Edit::Status(version, serde_json::to_value(status)?);
        self.edit(&ObjectKey::of(metadata), edit).await
    }

    /// Likewise, for a custom resource only, and at less cost to the server than a patch, which it
    /// must apply to the whole object. It ignores all but the status of what a custom kind is sent.
    pub async fn replace_status(
        &self,
        metadata: &ObjectMeta,
        status: &impl Serialize,
    ) -> Result<Arc<K>, RequestError> {
        self.write(self.endpoint().status_replacement(metadata, status)?).await
    }

    /// Starts deleting the object with this metadata, unless that has already begun.
    pub async fn delete(&self, metadata: &ObjectMeta) -> Result<(), RequestError> {
        if metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let uid = metadata.uid.as_deref().unwrap_or_default();
        if let Some(object) = self.endpoint().remove(&ObjectKey::of(metadata), uid).await? {
            self.record(&object)?;
        }
        Ok(())
    }

    /// [`Endpoint::delete_unchanged`] for the object with this metadata, caching the result.
    pub async fn delete_unchanged(&self, metadata: &ObjectMeta) -> Result<(), RequestError> {
        let (key, uid) = (ObjectKey::of(metadata), metadata.uid.as_deref().unwrap_or_default());
        let request = self.endpoint().deletion(&key, uid, metadata.resource_version.as_deref())?;
        if let Some(object) = lingering(self.endpoint().send(request).await?, uid)? {
            self.record(&object)?;
        }
        Ok(())
    }

    /// Adds a finalizer to the object with this metadata, unless it has it.
    pub async fn add_finalizer(
        &self,
        metadata: &ObjectMeta,
        finalizer: &str,
    ) -> Result<(), RequestError> {
        let mut finalizers = metadata.finalizers.clone().unwrap_or_default();
        if finalizers.iter().any(|held| held == finalizer) {
            return Ok(());
        }
        finalizers.push(finalizer.to_owned());
        self.set_finalizers(metadata, &finalizers).await
    }

    /// Removes a finalizer from the object with this metadata, if both are still there.
    pub async fn remove_finalizer(
        &self,
        metadata: &ObjectMeta,
        finalizer: &str,
    ) -> Result<(), RequestError> {
        let held = metadata.finalizers.as_deref().unwrap_or_default();
        let rest: Vec<String> = held.iter().filter(|held| *held != finalizer).cloned().collect();
        if rest.len() == held.len() {
            return Ok(());
        }
        match self.set_finalizers(metadata, &rest).await {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome,
        }
    }

    async fn set_finalizers(
        &self,
        metadata: &ObjectMeta,
        finalizers: &[String],
    ) -> Result<(), RequestError> {
        let version = metadata.resource_version.as_deref().unwrap_or_default();
        let patch = json!({"metadata": {"finalizers": finalizers}});
        self.edit(&ObjectKey::of(metadata), Edit::Merge(version, patch)).await.map(drop)
    }

    async fn write(&self, request: Prepared) -> Result<Arc<K>, RequestError> {
        self.record(&self.endpoint().send(request).await?)
    }

    fn record(&self, json: &str) -> Result<Arc<K>, RequestError> {
        let received = Received::new(json)?;
        let (version, text) = (received.version(), &*received.text(MANAGED_FIELDS));
        let object = Arc::new(decode::<K>(text)?);
        let decoded = Decoded { object: object.clone(), text };
        self.update(|mirror| mirror.record(received.key, version, decoded));
        Ok(object)
    }

    /// Listeners run after the lock is released, so that they can read this store.
    fn update<C: IntoIterator<Item = Change<K>>>(&self, change: impl FnOnce(&mut Mirror<K>) -> C) {
        let changes = change(&mut self.0.mirror.write());
        for change in changes {
            for listener in self.0.listeners.read_recursive().iter() {
                // A panic must cost neither the other listeners their call nor the store its watch.
                if catch_unwind(AssertUnwindSafe(|| listener(&change))).is_err() {
                    let kind = &self.endpoint().resource.kind;
                    tracing::error!(%kind, key = %change.key, "a listener panicked");
                }
            }
        }
    }
}

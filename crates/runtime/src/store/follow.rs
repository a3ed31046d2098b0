//! The list and watch that fill a [`Store`].

use std::{
    borrow::Cow,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Resource,
    api::{ApiResource, ListParams, WatchEvent, WatchParams},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Progress, Store, drop_managed_fields, version_of};
use crate::{Backoff, ObjectKey, RequestError, mirror::Version, with_causes, within};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(5) };

const PAGE_SIZE: u32 = 500;
/// For one page of a list, and for opening a watch.
const PAGE_DEADLINE: Duration = Duration::from_mins(1);
/// kube asks the server to end a watch after 290 s, so one that is silent for longer is dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(295);

/// Which objects of a kind a store follows. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only this namespace.
    pub namespace: Option<String>,
    /// A label selector in its text form.
    pub labels: Option<String>,
    /// A field selector in its text form.
    pub fields: Option<String>,
}

/// Ends the subscriptions along with the watch. Listeners hold whatever holds the store, so
/// otherwise none of it would ever be freed.
struct Following<K, const M: bool>(Store<K, M>);

impl<K, const M: bool> Drop for Following<K, M> {
    fn drop(&mut self) {
        let _listeners = std::mem::take(&mut *self.0.0.listeners.write());
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static, const M: bool> Store<K, M> {
    /// Keeps the store current, retrying every failure. Never finishes; drop it to stop.
    pub fn follow(&self, selection: Selection) -> impl Future<Output = ()> + Send + use<K, M> {
        let following = Following(self.clone());
        async move {
            let mut failures = 0;
            loop {
                following.0.list_and_watch(&selection, &mut failures).await;
            }
        }
    }

    /// Returns when only a new list can help.
    async fn list_and_watch(&self, selection: &Selection, failures: &mut u32) {
        let endpoint = self.endpoint();
        let api: Api<Received<K, M>> = match &selection.namespace {
            Some(namespace) => {
                Api::namespaced_with(endpoint.client.clone(), namespace, endpoint.resource())
            }
            None => Api::all_with(endpoint.client.clone(), endpoint.resource()),
        };
        let mut version = match self.read_list(&api, selection).await {
            Ok(version) => version,
            Err(error) => return self.back_off(&error, failures).await,
        };
        loop {
            if let Err(broken) = self.watch(&api, selection, &mut version, failures).await {
                self.back_off(&broken.error, failures).await;
                if !broken.can_resume {
                    return;
                }
            }
        }
    }

    /// Gives the list's resource version. kube's own watcher hides it, and the mirror needs it.
    async fn read_list(
        &self,
        api: &Api<Received<K, M>>,
        selection: &Selection,
    ) -> Result<String, RequestError> {
        self.0.mirror.write().begin_list();
        let mut parameters = ListParams {
            label_selector: selection.labels.clone(),
            field_selector: selection.fields.clone(),
            limit: Some(PAGE_SIZE),
            ..Default::default()
        };
        loop {
            let page = within(PAGE_DEADLINE, api.list(&parameters)).await?;
            page.items.into_iter().for_each(|received| self.take(received));
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                let version = page.metadata.resource_version.unwrap_or_default();
                self.update(|mirror| mirror.end_list(version.parse().ok()));
                self.0.progress.send_replace(Progress::Synced);
                return Ok(version);
            }
        }
    }

    /// Takes events until the server ends the watch, moving `version` along.
    async fn watch(
        &self,
        api: &Api<Received<K, M>>,
        selection: &Selection,
        version: &mut String,
        failures: &mut u32,
    ) -> Result<(), Broken> {
        let parameters = WatchParams {
            label_selector: selection.labels.clone(),
            field_selector: selection.fields.clone(),
            ..Default::default()
        };
        let opened = within(PAGE_DEADLINE, api.watch(&parameters, version)).await;
        let mut events = pin!(opened.map_err(Broken::at_start)?);
        while let Ok(Some(event)) = tokio::time::timeout(LONGEST_SILENCE, events.next()).await {
            let (received, is_gone) = match event.map_err(Broken::under_way)? {
                WatchEvent::Added(received) | WatchEvent::Modified(received) => (received, false),
                WatchEvent::Deleted(received) => (received, true),
                WatchEvent::Bookmark(bookmark) => {
                    *version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => {
                    return Err(Broken { error: RequestError::Refused(status), can_resume: false });
                }
            };
            *failures = 0;
            *version = received.metadata.resource_version.clone().unwrap_or_default();
            if is_gone {
                self.forget(&received);
            } else {
                self.take(received);
            }
        }
        Ok(())
    }

    fn take(&self, received: Received<K, M>) {
        let key = ObjectKey::of(&received.metadata);
        let observe = |object| {
            self.update(|mirror| mirror.observe(key.clone(), received.version, object));
        };
        let taken = received.object.and_then(|object| {
            // If an index panics, only the object's name is left to report.
            catch_unwind(AssertUnwindSafe(|| observe(object)))
                .map_err(|_| Arc::new(json!({"metadata": received.metadata})))
        });
        if let Err(json) = taken {
            // The decoder's message may quote the object's content, so it is not logged.
            let kind = &self.endpoint().resource.kind;
            tracing::error!(%kind, %key, "cannot decode; keeping its last known state");
            self.0.mirror.write().keep(key, json);
        }
    }

    fn forget(&self, received: &Received<K, M>) {
        let key = ObjectKey::of(&received.metadata);
        self.update(|mirror| mirror.observe_deletion(key, received.version, Instant::now()));
    }

    async fn back_off(&self, error: &RequestError, failures: &mut u32) {
        let cause = with_causes(error);
        // An outage is logged ever more rarely, and a single broken watch not at all.
        if failures.is_power_of_two() {
            tracing::warn!(kind = %self.endpoint().resource.kind, "cannot watch: {cause}");
        }
        if !self.is_synced() {
            self.0.progress.send_replace(Progress::Failing(cause));
        }
        tokio::time::sleep(RETRY.delay(*failures)).await;
        *failures = failures.saturating_add(1);
    }
}

/// A watch that has failed. A refusal rules out going on from where it was: the kind may have been
/// removed, or the server's history may no longer hold our place.
struct Broken {
    error: RequestError,
    can_resume: bool,
}

impl Broken {
    /// A server that was down may have been restored from a backup. It would then keep the watch
    /// waiting, with no error, for a version that it has yet to reach.
    fn at_start(error: RequestError) -> Self {
        Self { can_resume: error.status().is_some_and(|status| status.code == 429), error }
    }

    fn under_way(error: kube::Error) -> Self {
        let error = RequestError::from(error);
        Self { can_resume: error.is_transient(), error }
    }
}

/// An object as it arrives: reduced to `K` at once, so that a page is never held as JSON trees,
/// and unable to fail the list that it is part of. `M` is the store's `MANAGED_FIELDS`.
struct Received<K, const M: bool> {
    metadata: ObjectMeta,
    version: Version,
    object: Result<Arc<K>, Arc<Value>>,
}

impl<'de, K: DeserializeOwned, const M: bool> Deserialize<'de> for Received<K, M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Value::deserialize(deserializer)?;
        if !M {
            drop_managed_fields(&mut json);
        }
        let field = |name: &str| json["metadata"][name].as_str().map(str::to_owned);
        let metadata = ObjectMeta {
            name: field("name"),
            namespace: field("namespace"),
            resource_version: field("resourceVersion"),
            ..Default::default()
        };
        let version = version_of(&json);
        let decoded = catch_unwind(|| K::deserialize(&json).ok().map(Arc::new));
        Ok(Self { metadata, version, object: decoded.ok().flatten().ok_or_else(|| json.into()) })
    }
}

impl<K, const M: bool> Clone for Received<K, M> {
    fn clone(&self) -> Self {
        Self { metadata: self.metadata.clone(), version: self.version, object: self.object.clone() }
    }
}

impl<K, const M: bool> std::fmt::Debug for Received<K, M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", ObjectKey::of(&self.metadata))
    }
}

impl<K, const M: bool> Resource for Received<K, M> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::client::Body;
    use parking_lot::Mutex;

    use super::*;
    use crate::{Endpoint, Index};

    #[derive(Deserialize)]
    #[serde(from = "Fields")]
    struct Touchy(String);

    #[derive(Deserialize)]
    struct Fields {
        mood: String,
    }

    impl From<Fields> for Touchy {
        fn from(Fields { mood }: Fields) -> Self {
            assert_ne!(mood, "decoder panics");
            Self(mood)
        }
    }

    fn store() -> Store<Touchy> {
        let unused = async |_| Ok::<_, Infallible>(http::Response::new(Body::empty()));
        let client = kube::Client::new(tower::service_fn(unused), "");
        let values = |touchy: &Touchy| {
            assert_ne!(touchy.0, "index panics");
            vec![touchy.0.clone()]
        };
        Store::new(Endpoint::of::<ConfigMap>(&client), vec![Index { name: "mood", values }])
    }

    fn object(name: &str, mood: impl Into<Value>) -> Received<Touchy, false> {
        serde_json::from_value(json!({"metadata": {"name": name}, "mood": mood.into()})).unwrap()
    }

    fn undecodable(store: &Store<Touchy>) -> Vec<String> {
        store.undecodable().iter().map(|json| ObjectKey::of_json(json).name).collect()
    }

    #[tokio::test]
    async fn a_panic_or_a_wrong_shape_affects_one_object() {
        let (store, heard) = (store(), Arc::new(Mutex::new(Vec::new())));
        store.subscribe(|change| assert_ne!(change.key.name, "d"));
        let log = heard.clone();
        store.subscribe(move |change| log.lock().push(change.key.name.clone()));
        store.take(object("a", "fine"));
        store.take(object("a", "index panics"));
        store.take(object("b", "decoder panics"));
        store.take(object("c", 7));
        store.take(object("d", "fine"));
        assert_eq!(*heard.lock(), ["a", "d"]);
        assert_eq!(undecodable(&store), ["a", "b", "c"]);
        assert_eq!(store.get(&ObjectKey::global("a")).unwrap().0, "fine");

        store.take(object("a", "mended"));
        store.forget(&object("b", 7));
        assert_eq!(undecodable(&store), ["c"]);
        store.0.mirror.write().begin_list();
        store.update(|mirror| mirror.end_list(Some(1)));
        assert!(undecodable(&store).is_empty());
    }

    #[tokio::test]
    async fn listeners_are_freed_with_the_watch() {
        let (store, owner) = (store(), Arc::new(()));
        let held = owner.clone();
        store.subscribe(move |_| drop(held.clone()));
        drop(store.follow(Selection::default()));
        assert_eq!(Arc::strong_count(&owner), 1);
    }
}

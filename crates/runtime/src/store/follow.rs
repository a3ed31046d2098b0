//! The list and watch that fill a [`Store`].

use std::{
    borrow::Cow,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Resource,
    api::ApiResource,
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

use super::{Progress, Store, drop_managed_fields, version_of};
use crate::{Backoff, ObjectKey, RequestError, mirror::Version, with_causes};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(5) };

/// For one page of a list. A watch may be silent for longer, and kube bounds that itself.
const PAGE_DEADLINE: Duration = Duration::from_mins(1);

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

impl<K: DeserializeOwned + Send + Sync + 'static> Store<K> {
    /// Keeps the store current, retrying every failure. Never finishes; drop it to stop.
    pub fn follow(&self, selection: Selection) -> impl Future<Output = ()> + Send + use<K> {
        let store = self.clone();
        async move {
            let mut failures = 0;
            loop {
                store.list_and_watch(&selection, &mut failures).await;
            }
        }
    }

    /// Returns when only a new list can help.
    async fn list_and_watch(&self, selection: &Selection, failures: &mut u32) {
        let endpoint = self.endpoint();
        let api: Api<Received<K>> = match &selection.namespace {
            Some(namespace) => {
                Api::namespaced_with(endpoint.client.clone(), namespace, endpoint.resource())
            }
            None => Api::all_with(endpoint.client.clone(), endpoint.resource()),
        };
        let config = watcher::Config {
            label_selector: selection.labels.clone(),
            field_selector: selection.fields.clone(),
            ..Default::default()
        };
        let mut events = pin!(watcher::watcher(api, config));
        let mut listing = false;
        loop {
            let event = if listing {
                tokio::time::timeout(PAGE_DEADLINE, events.next()).await.ok().flatten()
            } else {
                events.next().await
            };
            let (cause, can_resume) = match event {
                Some(Ok(event)) => {
                    listing = matches!(event, Event::Init | Event::InitApply(_));
                    if matches!(event, Event::Apply(_) | Event::Delete(_)) {
                        *failures = 0;
                    }
                    self.take(event);
                    continue;
                }
                Some(Err(error)) => explain(error),
                None => (RequestError::TimedOut(PAGE_DEADLINE).to_string(), false),
            };
            self.report(&cause, *failures);
            tokio::time::sleep(RETRY.delay(*failures)).await;
            *failures = failures.saturating_add(1);
            if !can_resume {
                return;
            }
        }
    }

    fn take(&self, event: Event<Received<K>>) {
        match event {
            Event::Init => self.0.mirror.write().begin_list(),
            Event::InitApply(received) | Event::Apply(received) => {
                let key = ObjectKey::of(&received.metadata);
                if let Some(object) = received.object {
                    self.update(|mirror| mirror.observe(key, received.version, object));
                } else {
                    // The decoder's message may quote the object's content, so it is not logged.
                    let kind = &self.endpoint().resource.kind;
                    tracing::error!(%kind, %key, "cannot decode; keeping its last known state");
                    self.0.mirror.write().keep(&key);
                }
            }
            Event::Delete(received) => self.update(|mirror| {
                let key = ObjectKey::of(&received.metadata);
                mirror.observe_deletion(key, received.version, Instant::now())
            }),
            Event::InitDone => {
                self.update(crate::mirror::Mirror::end_list);
                self.0.progress.send_replace(Progress::Synced);
            }
        }
    }

    fn report(&self, cause: &str, earlier_failures: u32) {
        // An outage is logged ever more rarely, and a single broken watch not at all.
        if earlier_failures.is_power_of_two() {
            tracing::warn!(kind = %self.endpoint().resource.kind, "cannot watch: {cause}");
        }
        if !self.is_synced() {
            self.0.progress.send_replace(Progress::Failing(cause.to_owned()));
        }
    }
}

/// The cause, and whether the watch can go on from where it was. A refusal rules that out: the
/// kind may have been removed, or the server's history may no longer hold our place.
fn explain(error: watcher::Error) -> (String, bool) {
    match error {
        watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
            let error = RequestError::from(error);
            (with_causes(&error), error.is_transient())
        }
        watcher::Error::InitialListFailed(error) => {
            (with_causes(&RequestError::from(error)), false)
        }
        watcher::Error::WatchError(status) => (status.message, false),
        watcher::Error::NoResourceVersion => (error.to_string(), false),
    }
}

/// An object as it arrives: reduced to `K` at once, so that a page is never held as JSON trees,
/// and unable to fail the list that it is part of.
struct Received<K> {
    metadata: ObjectMeta,
    version: Version,
    object: Option<Arc<K>>,
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Received<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Value::deserialize(deserializer)?;
        drop_managed_fields(&mut json);
        let field = |name: &str| json["metadata"][name].as_str().map(str::to_owned);
        let metadata = ObjectMeta {
            name: field("name"),
            namespace: field("namespace"),
            resource_version: field("resourceVersion"),
            ..Default::default()
        };
        Ok(Self {
            metadata,
            version: version_of(&json),
            object: K::deserialize(json).ok().map(Arc::new),
        })
    }
}

impl<K> Clone for Received<K> {
    fn clone(&self) -> Self {
        Self { metadata: self.metadata.clone(), version: self.version, object: self.object.clone() }
    }
}

impl<K> std::fmt::Debug for Received<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", ObjectKey::of(&self.metadata))
    }
}

impl<K> Resource for Received<K> {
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

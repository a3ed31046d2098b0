//! Filling a [`Store`] from its [`Feed`].

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Instant,
};

use serde::de::DeserializeOwned;

use super::{
    Store,
    feed::{Feed, Selection, Sink},
    received::{Received, decode},
};
use crate::mirror::{Decoded, Version};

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
            let store = &following.0;
            let feed =
                Feed { endpoint: store.endpoint(), progress: &store.0.progress, sink: store };
            feed.run(&selection).await;
        }
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static, const M: bool> Sink for Store<K, M> {
    fn begin_list(&self) {
        self.0.mirror.write().begin_list();
    }

    fn end_list(&self, version: Version) {
        self.update(|mirror| mirror.end_list(version));
    }

    fn take(&self, received: &Received<'_>) {
        let (key, version) = (&received.key, received.version());
        // Most events only repeat the answer to one of our own writes.
        if !self.0.mirror.write().sight(key, version) {
            return;
        }
        let text = &*received.text(M);
        let observe = |object| {
            let decoded = Decoded { object: Arc::new(object), text };
            self.update(|mirror| mirror.observe(key.clone(), version, decoded));
        };
        // An index may panic.
        let taken = decode(text).map(|object| catch_unwind(AssertUnwindSafe(|| observe(object))));
        if !matches!(taken, Ok(Ok(()))) {
            // The decoder's message may quote the object's content, so it is not logged.
            let kind = &self.endpoint().resource.kind;
            tracing::error!(%kind, %key, "cannot decode; keeping its last known state");
            self.0.mirror.write().keep(key.clone(), received.remains());
        }
    }

    fn forget(&self, received: &Received<'_>) {
        let (key, version) = (received.key.clone(), received.version());
        self.update(|mirror| mirror.observe_deletion(key, version, Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::client::Body;
    use parking_lot::Mutex;
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;
    use crate::{Endpoint, Index, ObjectKey};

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

    fn object(name: &str, mood: impl Into<Value>) -> Received<'static> {
        let json = json!({"metadata": {"name": name}, "mood": mood.into()});
        Received::new(json.to_string().leak()).unwrap()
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
        store.take(&object("a", "fine"));
        store.take(&object("a", "index panics"));
        store.take(&object("b", "decoder panics"));
        store.take(&object("c", 7));
        store.take(&object("d", "fine"));
        assert_eq!(*heard.lock(), ["a", "d"]);
        assert_eq!(undecodable(&store), ["a", "b", "c"]);
        assert_eq!(store.get(&ObjectKey::global("a")).unwrap().0, "fine");

        store.take(&object("a", "mended"));
        store.forget(&object("b", 7));
        assert_eq!(undecodable(&store), ["c"]);
        store.begin_list();
        store.end_list(Some(1));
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

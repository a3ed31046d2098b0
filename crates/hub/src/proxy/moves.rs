//! Where overrides have moved copies, as the labels of their Works say.

use std::collections::BTreeSet;

use flotilla_api::{Metadata, keys, names, work::Work};
use flotilla_proxy::Place;
use flotilla_runtime::{Endpoint, Index, Selection, Store};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use serde::Deserialize;
use tokio::sync::Notify;

const BY_HOME: Index<Moved> = Index { name: "home", values: |it| Vec::from_iter(it.home.clone()) };

pub(crate) struct Moves {
    works: Store<Moved>,
    first_call: Notify,
}

/// The little that is kept of a Work.
#[derive(Deserialize)]
#[serde(from = "Described")]
struct Moved {
    home: Option<String>,
    place: Place,
}

#[derive(Deserialize)]
struct Described {
    metadata: ObjectMeta,
}

impl From<Described> for Moved {
    fn from(Described { metadata }: Described) -> Self {
        let cluster = metadata.namespace.as_deref().and_then(names::cluster_of).unwrap_or_default();
        let moved_to = metadata.label(keys::MOVED_TO_LABEL).map(str::to_owned);
        Self {
            home: metadata
                .annotation(keys::RESOURCE_BINDING_NAMESPACE_ANNOTATION)
                .map(str::to_owned),
            place: Place { cluster: cluster.to_owned(), moved_to },
        }
    }
}

impl Moves {
    pub(super) fn new(hub: &Client) -> Self {
        Self {
            works: Store::new(Endpoint::of::<Work>(hub), vec![BY_HOME]),
            first_call: Notify::new(),
        }
    }

    /// Never finishes. It watches nothing until somebody asks.
    pub(crate) async fn follow(&self) {
        self.first_call.notified().await;
        let labels = Some(keys::MOVED_TO_LABEL.to_owned());
        self.works.follow(Selection { labels, ..Selection::default() }).await;
    }

    pub(super) async fn out_of(&self, namespace: &str) -> BTreeSet<Place> {
        self.first_call.notify_one();
        self.works.synced().await;
        self.works.find(&BY_HOME, namespace).iter().map(|it| it.place.clone()).collect()
    }
}

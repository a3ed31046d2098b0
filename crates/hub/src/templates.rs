//! The caches of templates: one for each kind that a policy or binding names, and for no other.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use flotilla_api::RawJson;
use flotilla_planner::{GroupKind, Template, TemplateKey};
use flotilla_runtime::{Catalog, Endpoint, ObjectKey, ServedKind, Store};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use parking_lot::{Mutex, RwLock};
use tokio::{sync::Notify, task::JoinSet};

use crate::{definition::Definition, losses::Losses, state::matching::labels_of};

/// Maintained by the kinds controller.
pub(crate) struct Templates {
    pub(crate) definitions: Store<Definition>,
    pub(crate) losses: Mutex<Losses>,
    pub(crate) catalog: RwLock<Option<Arc<Catalog>>>,
    pub(crate) watched: RwLock<HashMap<GroupKind, Arc<WatchedKind>>>,
    /// Notified once, when each kind that was named at the start has been listed or has failed.
    pub(crate) first_lists: Arc<Notify>,
}

/// The hub's objects of one kind, as compact JSON.
pub(crate) struct WatchedKind {
    pub(crate) store: Store<RawJson>,
    /// Every `apiVersion` that the hub serves the kind under.
    pub(crate) api_versions: Vec<String>,
    /// Ends the watch when the kind is dropped.
    pub(crate) _tasks: JoinSet<()>,
}

impl Templates {
    pub(crate) fn new(client: &Client) -> Self {
        Self {
            definitions: Store::new(Endpoint::of::<CustomResourceDefinition>(client), Vec::new()),
            losses: Mutex::default(),
            catalog: RwLock::default(),
            watched: RwLock::default(),
            first_lists: Arc::default(),
        }
    }

    /// Whether this is a custom kind with no status subresource.
    pub(crate) fn has_inline_status(&self, kind: &WatchedKind) -> bool {
        let resource = kind.store.endpoint().resource();
        let name = ObjectKey::global(&format!("{}.{}", resource.plural, resource.group));
        self.definitions.get(&name).is_some_and(|crd| crd.has_inline_status(&resource.version))
    }

    /// The hub's kinds, as last discovered.
    pub(crate) fn catalog(&self) -> Option<Arc<Catalog>> {
        self.catalog.read().clone()
    }

    /// Every kind that is watched.
    pub(crate) fn all(&self) -> HashMap<GroupKind, Arc<WatchedKind>> {
        self.watched.read().clone()
    }

    /// The cache of a kind, whether or not it is whole yet.
    pub(crate) fn kind(&self, kind: &GroupKind) -> Option<Arc<WatchedKind>> {
        self.watched.read().get(kind).cloned()
    }

    pub(crate) fn labels(&self, key: &TemplateKey) -> Option<BTreeMap<String, String>> {
        let object = ObjectKey::new(key.namespace.as_deref(), &key.name);
        self.kind(&key.kind)?.store.get(&object).as_deref().map(labels_of)
    }
}

/// Whether objects of this kind can be templates.
pub fn can_watch(served: &ServedKind) -> bool {
    let resource = &served.resource;
    GroupKind::new(&resource.api_version, &resource.kind).can_propagate()
        && lifted::discovery::is_deletable(&resource.plural, &served.verbs)
}

impl WatchedKind {
    pub(crate) fn get(&self, key: &ObjectKey) -> Result<Option<Template>, serde_json::Error> {
        self.store.get(key).map(|json| self.template(&json)).transpose()
    }

    pub(crate) fn template(&self, json: &RawJson) -> Result<Template, serde_json::Error> {
        let mut object = json.to_value();
        self.store.endpoint().add_type(&mut object);
        Template::new(object, self.api_versions.clone())
    }
}

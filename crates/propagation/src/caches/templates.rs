//! The caches of templates: one for each kind that a policy or binding names, and for no other.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::BuildHasher,
    sync::Arc,
};

use flotilla_api::{Metadata, RawJson, policy::ResourceSelector};
use flotilla_planner::{GroupKind, Template, TemplateKey, rollout, wildcard};
use flotilla_runtime::{Cache, Catalog, ObjectKey, ServedKind, Server};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::ApiResource;
use parking_lot::{Mutex, RwLock};

use super::{
    Caches, Connect, Reach,
    indexes::{
        BINDINGS_BY_TEMPLATE, BINDINGS_BY_TYPE, POLICIES_BY_TYPE, REVISIONS_BY_OBJECT, type_name,
    },
    losses::Losses,
    matching::{TEMPLATES_BY_LABEL, labels_of, templates_for},
    metadata_of, object_key, template_key,
};

/// The kinds that are watched. Whoever drives propagation opens and closes them.
pub struct Templates {
    connect: Connect,
    /// How many objects of a kind stay decoded, unless all do.
    recent: Option<usize>,
    pub(crate) losses: Mutex<Losses>,
    catalog: RwLock<Option<Arc<Catalog>>>,
    /// The reaches whose objects the caches have, if they do not simply have all.
    pub(super) covered: RwLock<Option<BTreeSet<Reach>>>,
    watched: RwLock<BTreeMap<GroupKind, Arc<TemplateKind>>>,
}

/// The hub's objects of one kind, as compact JSON.
pub struct TemplateKind {
    /// The objects.
    pub cache: Cache<RawJson>,
    /// Every `apiVersion` that the hub serves the kind under.
    pub api_versions: Vec<String>,
}

impl Templates {
    pub(super) fn new(connect: &Connect) -> Self {
        let (losses, catalog, covered, watched) = Default::default();
        Self { connect: connect.clone(), recent: None, losses, catalog, covered, watched }
    }

    pub(super) fn packing(&self, recent: usize) -> Self {
        Self { recent: Some(recent), ..Self::new(&self.connect) }
    }

    /// The hub's kinds, as last discovered.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        self.catalog.read().clone()
    }

    /// Takes in a discovery.
    pub fn set_catalog(&self, catalog: Arc<Catalog>) {
        *self.catalog.write() = Some(catalog);
    }

    /// Every kind that is watched.
    pub fn all(&self) -> BTreeMap<GroupKind, Arc<TemplateKind>> {
        self.watched.read().clone()
    }

    /// The cache of a kind, whether or not it is whole yet.
    pub fn kind(&self, kind: &GroupKind) -> Option<Arc<TemplateKind>> {
        self.watched.read().get(kind).cloned()
    }

    /// The cache of a kind, once it is whole.
    pub fn listed(&self, kind: &GroupKind) -> Option<Arc<TemplateKind>> {
        self.kind(kind).filter(|kind| kind.cache.is_synced())
    }

    /// Gives a kind an empty cache, in this version.
    pub(crate) fn open(&self, resource: ApiResource) -> Arc<TemplateKind> {
        let kind = GroupKind::of(&resource);
        let mut api_versions = self.api_versions(&kind);
        if api_versions.is_empty() {
            api_versions.push(resource.api_version.clone());
        }
        // Only its `managedFields` tell whether a Service's author chose its node ports.
        let is_service = kind.is("v1", "Service");
        let mut cache = Cache::showing_managed_fields(
            self.server(resource),
            vec![TEMPLATES_BY_LABEL],
            is_service,
        );
        if let Some(recent) = self.recent {
            cache = cache.packed(recent);
        }
        let opened = Arc::new(TemplateKind { cache, api_versions });
        self.watched.write().insert(kind, opened.clone());
        opened
    }

    pub(crate) fn close(&self, kind: &GroupKind) {
        self.watched.write().remove(kind);
    }

    /// Every `apiVersion` that the hub serves a kind under.
    pub fn api_versions(&self, kind: &GroupKind) -> Vec<String> {
        let catalog = self.catalog().unwrap_or_default();
        (catalog.kinds().iter().map(|served| &served.resource))
            .filter(|resource| resource.group == kind.group && resource.kind == kind.kind)
            .map(|resource| resource.api_version.clone())
            .collect()
    }

    pub(crate) fn server(&self, resource: ApiResource) -> Arc<dyn Server> {
        (self.connect)(resource)
    }

    pub(super) fn labels(&self, key: &TemplateKey) -> Option<BTreeMap<String, String>> {
        self.kind(&key.kind)?.cache.get(&object_key(key)).as_deref().map(labels_of)
    }

    /// The templates of a kind, or of any, that may have this name, or else match this selector.
    pub(crate) fn select(
        &self,
        kind: &GroupKind,
        namespace: Option<&str>,
        name: Option<&str>,
        labels: Option<&LabelSelector>,
    ) -> Vec<TemplateKey> {
        let kinds = if *kind == wildcard::any_kind() {
            self.all()
        } else {
            self.kind(kind).map(|it| (kind.clone(), it)).into_iter().collect()
        };
        let each = kinds.iter().flat_map(|(kind, watched)| {
            let mut keys = templates_for(&watched.cache, namespace, name, labels);
            keys.retain(|it| kinds.len() == 1 || watched.cache.contains(it));
            keys.into_iter().map(move |key| template_key(kind, key))
        });
        each.collect()
    }
}

impl Caches {
    /// Whether this is a custom kind with no status subresource.
    pub(crate) fn has_inline_status(&self, kind: &TemplateKind) -> bool {
        let resource = kind.cache.resource();
        let name = ObjectKey::global(&format!("{}.{}", resource.plural, resource.group));
        self.definitions.get(&name).is_some_and(|crd| crd.has_inline_status(&resource.version))
    }

    /// The [types](type_name) that policies select, and those that bindings name.
    pub fn named_types(&self) -> (HashSet<String>, HashSet<String>) {
        let shared = (self.shared_services.count(None) > 0).then(|| type_name("v1", "Service"));
        let selected = self.policies.values(&POLICIES_BY_TYPE).into_iter().chain(shared);
        (selected.collect(), self.bindings.values(&BINDINGS_BY_TYPE).into_iter().collect())
    }

    /// What stands for a template that is gone or going, if a revision in use has it.
    pub fn remnant(&self, key: &TemplateKey) -> Option<Template> {
        if !self.revisions.has(&REVISIONS_BY_OBJECT, &key.to_string()) {
            return None;
        }
        let kind = self.templates.listed(&key.kind)?;
        let live = kind.cache.get(&object_key(key)).map(|it| metadata_of(&it).unwrap_or_default());
        if live.is_some_and(|it| !it.is_deleting() || it.has_finalizer("orphan")) {
            return None;
        }
        let binding = self.bindings.find(&BINDINGS_BY_TEMPLATE, &key.to_string()).pop();
        rollout::remnant(key, &kind.api_versions, binding.as_deref(), self)
    }

    /// The cached template.
    pub fn template(&self, key: &TemplateKey) -> Option<Template> {
        self.templates.kind(&key.kind)?.get(&object_key(key)).ok()?
    }
}

impl TemplateKind {
    pub(crate) fn get(&self, key: &ObjectKey) -> Result<Option<Template>, serde_json::Error> {
        self.cache.get(key).map(|json| self.template(&json)).transpose()
    }

    pub(crate) fn template(&self, json: &RawJson) -> Result<Template, serde_json::Error> {
        Template::new(typed(json, self.cache.resource()), self.api_versions.clone())
    }
}

/// An object with its `apiVersion` and `kind`, which the items of a list lack.
pub(crate) fn typed(json: &RawJson, resource: &ApiResource) -> serde_json::Value {
    let mut object = json.to_value();
    if let Some(fields) = object.as_object_mut() {
        fields.insert("apiVersion".to_owned(), resource.api_version.as_str().into());
        fields.insert("kind".to_owned(), resource.kind.as_str().into());
    }
    object
}

/// Whether objects of this kind can be templates.
pub fn can_watch(served: &ServedKind) -> bool {
    let resource = &served.resource;
    GroupKind::of(resource).can_propagate()
        && lifted::discovery::is_deletable(&resource.plural, &served.verbs)
}

/// The one version in which each kind is read: the most preferred that a policy names, or else
/// that a binding does. For a wildcard, any other is read in its preferred version.
pub fn choose_versions<'a, S: BuildHasher>(
    served: &'a [ServedKind],
    selected: &HashSet<String, S>,
    bound: &HashSet<String, S>,
) -> HashMap<GroupKind, &'a ServedKind> {
    let mut chosen = HashMap::new();
    for named in [selected, bound] {
        for candidate in served {
            let resource = &candidate.resource;
            let kind = GroupKind::of(resource);
            if named.contains(&type_name(&resource.api_version, &resource.kind))
                && can_watch(candidate)
            {
                chosen.entry(kind).or_insert(candidate);
            }
        }
    }
    if selected.contains(&type_name(ResourceSelector::ANY, ResourceSelector::ANY)) {
        for candidate in served.iter().filter(|it| can_watch(it)) {
            let kind = GroupKind::of(&candidate.resource);
            if wildcard::covers_kind(&kind) {
                chosen.entry(kind).or_insert(candidate);
            }
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use kube::core::{ApiResource, GroupVersionKind};

    use super::*;

    fn served(group: &str, version: &str, kind: &str, verbs: &[&str]) -> ServedKind {
        ServedKind {
            resource: ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
            namespaced: true,
            verbs: verbs.iter().map(ToString::to_string).collect(),
        }
    }

    #[test]
    fn only_named_kinds_that_can_be_templates_are_watched_and_each_once() {
        let all = ["delete", "list", "watch"];
        let catalog = [
            served("example.io", "v2", "Widget", &all),
            served("example.io", "v1", "Widget", &all),
            served("example.io", "v1", "Unnamed", &all),
            served("example.io", "v1", "Review", &["create"]),
            served("work.karmada.io", "v1alpha1", "Work", &all),
        ];
        let choose = |selected: &[&str], bound: &[&str]| -> Vec<String> {
            let set =
                |names: &[&str]| names.iter().map(ToString::to_string).collect::<HashSet<_>>();
            let chosen = choose_versions(&catalog, &set(selected), &set(bound));
            chosen.values().map(|served| served.resource.version.clone()).collect()
        };
        assert_eq!(choose(&["example.io/v1 Widget", "example.io/v2 Widget"], &[]), ["v2"]);
        assert_eq!(choose(&["example.io/v1 Widget"], &["example.io/v2 Widget"]), ["v1"]);
        assert!(
            choose(&["example.io/v1 Review", "work.karmada.io/v1alpha1 Work", "v1 Missing"], &[])
                .is_empty()
        );
    }
}

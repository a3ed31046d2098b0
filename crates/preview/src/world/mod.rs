//! A copy of the hub's objects in memory, indexed as the hub indexes them.

mod stored;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_api::{
    Metadata, RawJson,
    capacity::ClusterCapacity,
    cluster::Cluster,
    networking::MultiClusterService,
    policy::{FederatedResourceQuota, OverridePolicy},
    rollout::{Revision, RolloutPolicy, StagedRollout},
    work::Work,
};
use flotilla_hub::{Settings, shared::indexes};
use flotilla_planner::{
    Binding, GroupKind, Policy, Stored, Template, TemplateKey, binding_id, services,
};
use flotilla_runtime::{ObjectKey, ServedKind};
use flotilla_scheduler::Ledger;
use k8s_openapi::{Resource, api::core::v1::Namespace};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::Value;

use self::table::Table;

/// The hub's objects, or as many of them as a question needs.
#[derive(Clone)]
pub(crate) struct World {
    /// Every kind that the hub serves.
    pub(crate) catalog: Vec<ServedKind>,
    pub(crate) settings: Settings,
    /// What a reader should know about the limits of this copy.
    pub(crate) notes: BTreeSet<String>,
    /// Every object as it was read or applied. Those with a table below are simulated only there.
    pub(crate) shelves: BTreeMap<GroupKind, Shelf>,
    pub(crate) clusters: Table<Cluster>,
    pub(crate) policies: Table<Policy>,
    pub(crate) overrides: Table<OverridePolicy>,
    pub(crate) bindings: Table<Binding>,
    pub(crate) works: Table<Work>,
    pub(crate) rollout_policies: Table<RolloutPolicy>,
    pub(crate) rollouts: Table<StagedRollout>,
    /// By the name of their Secrets.
    pub(crate) revisions: BTreeMap<String, Arc<Revision>>,
    /// The kinds of which it has every object.
    whole: BTreeSet<GroupKind>,
    /// The resource version of its last write.
    version: u64,
}

/// The objects of one kind.
#[derive(Clone)]
pub(crate) struct Shelf {
    /// The version that they were read in.
    pub(crate) api_version: String,
    /// Every version that the hub serves.
    api_versions: Vec<String>,
    pub(crate) objects: BTreeMap<ObjectKey, RawJson>,
}

/// An object without its `managedFields`, as compact text.
pub(crate) struct Item {
    pub(crate) key: ObjectKey,
    pub(crate) json: RawJson,
}

impl From<Value> for Item {
    fn from(mut object: Value) -> Self {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        Self { key: ObjectKey::of_json(&object), json: RawJson::new(&object) }
    }
}

impl Serialize for Item {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

impl World {
    pub(crate) fn new(catalog: Vec<ServedKind>) -> Self {
        Self {
            catalog,
            settings: Settings::default(),
            notes: BTreeSet::new(),
            shelves: BTreeMap::new(),
            rollout_policies: Table::new(&[]),
            rollouts: Table::new(&[]),
            revisions: BTreeMap::new(),
            whole: BTreeSet::new(),
            // Later than any of the hub's.
            version: 1 << 62,
            clusters: Table::new(&[]),
            policies: Table::new(&[indexes::POLICIES_BY_SCOPE, indexes::POLICIES_BY_TYPE]),
            overrides: Table::new(&[indexes::OVERRIDES_BY_SCOPE]),
            bindings: Table::new(&[
                indexes::BINDINGS_BY_TEMPLATE,
                indexes::BINDINGS_BY_TYPE,
                indexes::BINDINGS_BY_DEPENDENCY,
                indexes::BINDINGS_BY_USER,
                indexes::WAITING_BINDINGS,
            ]),
            works: Table::new(&[
                indexes::WORKS_BY_BINDING,
                indexes::WORKS_BY_BINDING_NAME,
                indexes::WORKS_BY_OWNER,
            ]),
        }
    }

    /// Adds objects of one kind, in place of any of the same names.
    pub(crate) fn add(
        &mut self,
        api_version: &str,
        kind: &str,
        items: impl IntoIterator<Item = Item>,
    ) {
        let kind = GroupKind::new(api_version, kind);
        let mut listed = self.shelves.remove(&kind).unwrap_or_else(|| Shelf {
            api_version: api_version.to_owned(),
            api_versions: self
                .versions(&kind)
                .map(|one| one.resource.api_version.clone())
                .collect(),
            objects: BTreeMap::new(),
        });
        for item in items {
            if self.index(&kind, &item).is_err() {
                let (kind, key) = (&kind.kind, &item.key);
                self.notes.insert(format!("{kind} {key} is malformed and was left out. The hub holds back what it concerns."));
            }
            listed.objects.insert(item.key, item.json);
        }
        self.shelves.insert(kind, listed);
    }

    /// Likewise, for all the objects of a kind.
    pub(crate) fn add_whole(
        &mut self,
        api_version: &str,
        kind: &str,
        items: impl IntoIterator<Item = Item>,
    ) {
        self.add(api_version, kind, items);
        self.whole.insert(GroupKind::new(api_version, kind));
    }

    pub(crate) fn is_whole(&self, kind: &GroupKind) -> bool {
        self.whole.contains(kind)
    }

    /// Stores an object that has metadata, under a new resource version.
    pub(crate) fn write(&mut self, mut object: Value) {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let [api_version, kind] = ["apiVersion", "kind"]
            .map(|field| object[field].as_str().unwrap_or_default().to_owned());
        self.add(&api_version, &kind, [object.into()]);
    }

    fn index(&mut self, kind: &GroupKind, item: &Item) -> serde_json::Result<()> {
        fn put<K: DeserializeOwned>(table: &mut Table<K>, item: &Item) -> serde_json::Result<()> {
            table.put(item.key.clone(), serde_json::from_str(item.json.as_str())?);
            Ok(())
        }
        match (&*kind.group, &*kind.kind) {
            (Cluster::GROUP, Cluster::KIND) => put(&mut self.clusters, item),
            (Policy::GROUP, Policy::KIND | "ClusterPropagationPolicy") => {
                put(&mut self.policies, item)
            }
            (Policy::GROUP, OverridePolicy::KIND | "ClusterOverridePolicy") => {
                put(&mut self.overrides, item)
            }
            (Binding::GROUP, Binding::KIND | "ClusterResourceBinding") => {
                put(&mut self.bindings, item)
            }
            (Work::GROUP, Work::KIND) => put(&mut self.works, item),
            (RolloutPolicy::GROUP, RolloutPolicy::KIND) => put(&mut self.rollout_policies, item),
            (StagedRollout::GROUP, StagedRollout::KIND) => put(&mut self.rollouts, item),
            (MultiClusterService::GROUP, MultiClusterService::KIND) => {
                // No policy can have such a name.
                let key =
                    ObjectKey { name: format!("service/{}", item.key.name), ..item.key.clone() };
                match services::policy_of(&serde_json::from_str(item.json.as_str())?) {
                    Some(policy) => drop(self.policies.put(key, policy)),
                    None => drop(self.policies.remove(&key)),
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The versions of a kind that the hub serves, the preferred one first.
    pub(crate) fn versions<'a>(&'a self, kind: &GroupKind) -> impl Iterator<Item = &'a ServedKind> {
        self.catalog
            .iter()
            .filter(|one| one.resource.kind == kind.kind && one.resource.group == kind.group)
    }

    /// An object of any kind, with its `apiVersion` and `kind`, which the items of a list lack.
    pub(crate) fn object(&self, key: &TemplateKey) -> Option<Value> {
        let listed = self.shelves.get(&key.kind)?;
        let mut object = listed.objects.get(&object_key(key))?.to_value();
        let fields = object.as_object_mut()?;
        fields.entry("apiVersion").or_insert_with(|| listed.api_version.as_str().into());
        fields.insert("kind".to_owned(), key.kind.kind.as_str().into());
        Some(object)
    }

    pub(crate) fn template(&self, key: &TemplateKey) -> Option<Template> {
        Template::new(self.object(key)?, self.shelves.get(&key.kind)?.api_versions.clone()).ok()
    }

    pub(crate) fn template_with_uid(&self, key: &TemplateKey, uid: &str) -> Option<Template> {
        let mut object = self.object(key)?;
        *object.pointer_mut("/metadata/uid")? = uid.into();
        Template::new(object, self.shelves.get(&key.kind)?.api_versions.clone()).ok()
    }

    /// The objects of a kind that has no table. `T` may be less than the whole of `K`.
    pub(crate) fn decoded<K: Resource, T: DeserializeOwned>(&self) -> impl Iterator<Item = T> {
        let objects =
            self.shelves.get(&kind_of::<K>()).into_iter().flat_map(|it| it.objects.values());
        objects.filter_map(|json| serde_json::from_str(json.as_str()).ok())
    }

    /// The policies with a selector that could match a template.
    pub(crate) fn policies_for(&self, key: &TemplateKey) -> Vec<Arc<Policy>> {
        self.policies.find_any(&indexes::POLICIES_BY_SCOPE, &indexes::scopes_of(key))
    }

    /// The Works of a template's binding, or those of a namespace that follows by itself.
    pub(crate) fn works_for(&self, key: &TemplateKey) -> Vec<Arc<Work>> {
        let mut works =
            self.binding_for(key).map(|it| self.works_of(binding_id(&it))).unwrap_or_default();
        if key.kind == kind_of::<Namespace>()
            && let Some(namespace) = self.namespace(&key.name)
        {
            works.extend(self.works.find(&indexes::WORKS_BY_OWNER, namespace.uid()));
        }
        works
    }

    /// The fleet's room and the quotas, with every binding in it.
    pub(crate) fn ledger(&self) -> Ledger {
        let mut ledger = Ledger::of(self.clusters.all().map(Arc::as_ref));
        for capacity in self.decoded::<ClusterCapacity, ClusterCapacity>() {
            ledger.set_report(capacity.metadata.name(), Some(&capacity.report));
        }
        let quotas: Vec<FederatedResourceQuota> =
            self.decoded::<FederatedResourceQuota, _>().collect();
        for alike in quotas.chunk_by(|a, b| a.metadata.namespace == b.metadata.namespace) {
            ledger.set_quotas(alike[0].metadata.namespace.as_deref().unwrap_or_default(), alike);
        }
        for binding in self.bindings.all().filter(|binding| !binding.metadata.is_deleting()) {
            ledger.set_binding(&binding.spec.resource, Some(binding));
        }
        ledger
    }
}

pub(crate) fn kind_of<K: Resource>() -> GroupKind {
    GroupKind::new(K::API_VERSION, K::KIND)
}

pub(crate) fn object_key(key: &TemplateKey) -> ObjectKey {
    ObjectKey::new(key.namespace.as_deref(), &key.name)
}

pub(crate) fn template_key(kind: &GroupKind, key: &ObjectKey) -> TemplateKey {
    TemplateKey { kind: kind.clone(), namespace: key.namespace.clone(), name: key.name.clone() }
}

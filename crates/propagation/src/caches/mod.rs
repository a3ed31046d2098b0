//! What propagation reads and writes: one cache for each kind, and the lookups over them.

mod definition;
pub mod indexes;
mod losses;
mod matching;
mod stored;
mod templates;
mod twin;
mod undecodable;
mod wildcards;
mod works;

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{
    RawJson,
    capacity::ClusterCapacity,
    cluster::Cluster,
    networking::MultiClusterService,
    policy::{
        ClusterOverridePolicy, ClusterPropagationPolicy, FederatedResourceQuota, OverridePolicy,
    },
    rebalancer::WorkloadRebalancer,
    rollout::{RolloutPolicy, StagedRollout, StoredRevision},
    work::{ClusterResourceBinding, Work},
};
use flotilla_planner::{Binding, GroupKind, Policy, TemplateKey, binding_id, rollout, services};
use flotilla_runtime::{Cache, Index, ObjectKey, Server};
use k8s_openapi::{
    api::{
        core::v1::{Namespace, Secret},
        scheduling::v1::PriorityClass,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Resource, core::ApiResource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

pub use self::{
    definition::Definition,
    stored::metadata_of,
    templates::{TemplateKind, Templates, can_watch, choose_versions},
    twin::Twin,
    undecodable::Undecodable,
    wildcards::Reach,
};
pub(crate) use self::{
    matching::{confinement, name_in},
    stored::WorkQuery,
    templates::typed,
};

/// How many objects of each numerous kind stay decoded: more than the passes under way can use.
const RECENT_OBJECTS: usize = 128;

/// Gives the server of a kind.
pub type Connect = Arc<dyn Fn(ApiResource) -> Arc<dyn Server> + Send + Sync>;

/// The hub's objects, as far as templates are concerned. Clones share everything.
#[derive(Clone)]
#[expect(missing_docs, reason = "each field is the cache of the kind that it names")]
pub struct Caches {
    pub clusters: Cache<Cluster>,
    pub capacities: Cache<ClusterCapacity>,
    pub priority_classes: Cache<PriorityClass>,
    pub namespaces: Cache<RawJson>,
    pub definitions: Cache<Definition>,
    pub policies: Twin<Policy>,
    pub overrides: Twin<OverridePolicy>,
    pub bindings: Twin<Binding>,
    pub works: Cache<Work>,
    pub rollout_policies: Cache<RolloutPolicy>,
    pub rollouts: Cache<StagedRollout>,
    pub revisions: Cache<StoredRevision>,
    pub quotas: Cache<FederatedResourceQuota>,
    pub shared_services: Cache<MultiClusterService>,
    pub rebalancers: Cache<WorkloadRebalancer>,
    pub templates: Arc<Templates>,
    /// Set in a view from before the Works are listed, for what it is asked about them.
    pub(crate) queries: Option<Arc<Mutex<Vec<WorkQuery>>>>,
}

impl Caches {
    /// Empty caches. Works also get `work_indexes`.
    pub fn new(connect: &Connect, work_indexes: Vec<Index<Work>>) -> Self {
        Self {
            clusters: cache::<Cluster, _>(connect, Vec::new()),
            capacities: cache::<ClusterCapacity, _>(connect, Vec::new()),
            priority_classes: cache::<PriorityClass, _>(connect, Vec::new()),
            namespaces: cache::<Namespace, _>(connect, Vec::new()),
            definitions: cache::<CustomResourceDefinition, _>(connect, Vec::new()),
            policies: Twin::new::<ClusterPropagationPolicy>(connect, indexes::of_policies),
            overrides: Twin::new::<ClusterOverridePolicy>(connect, || {
                vec![indexes::OVERRIDES_BY_SELECTOR, indexes::DISGUISING_OVERRIDES]
            }),
            bindings: Twin::new::<ClusterResourceBinding>(connect, indexes::of_bindings),
            works: cache::<Work, _>(
                connect,
                indexes::of_works().into_iter().chain(work_indexes).collect(),
            ),
            rollout_policies: cache::<RolloutPolicy, _>(
                connect,
                vec![indexes::ROLLOUT_POLICIES_BY_SELECTOR],
            ),
            rollouts: cache::<StagedRollout, _>(
                connect,
                vec![indexes::ROLLOUTS_BY_REVISION, indexes::ROLLOUTS_BY_POLICY, indexes::RELEASES],
            ),
            revisions: cache::<Secret, _>(
                connect,
                vec![
                    indexes::REVISIONS_BY_ROLLOUT,
                    indexes::REVISIONS_BY_OBJECT,
                    indexes::REVISIONS_BY_CHUNK,
                ],
            ),
            quotas: cache::<FederatedResourceQuota, _>(connect, Vec::new()),
            shared_services: cache::<MultiClusterService, _>(connect, Vec::new()),
            rebalancers: cache::<WorkloadRebalancer, _>(connect, Vec::new()),
            templates: Arc::new(Templates::new(connect)),
            queries: None,
        }
    }

    /// Makes empty caches keep the numerous kinds [packed](Cache::packed).
    #[must_use]
    pub fn packed(self) -> Self {
        Self {
            policies: self.policies.packed(RECENT_OBJECTS),
            bindings: self.bindings.packed(RECENT_OBJECTS),
            works: self.works.packed(2 * RECENT_OBJECTS),
            templates: Arc::new(self.templates.packing(RECENT_OBJECTS)),
            ..self
        }
    }

    /// Every cache but those of templates, whatever the type of its objects.
    pub fn all(&self) -> Vec<&flotilla_runtime::AnyCache> {
        let ([policies, cluster_policies], [overrides, cluster_overrides]) =
            (self.policies.caches(), self.overrides.caches());
        let [bindings, cluster_bindings] = self.bindings.caches();
        vec![
            &self.clusters,
            &self.capacities,
            &self.priority_classes,
            &self.namespaces,
            &self.definitions,
            policies,
            cluster_policies,
            overrides,
            cluster_overrides,
            bindings,
            cluster_bindings,
            &self.works,
            &self.rollout_policies,
            &self.rollouts,
            &self.revisions,
            &self.quotas,
            &self.shared_services,
            &self.rebalancers,
        ]
    }

    /// The policies with a selector that could match a template, as it is cached.
    pub fn policies_for(&self, key: &TemplateKey) -> Vec<Arc<Policy>> {
        self.policies_for_labels(key, || self.templates.labels(key).unwrap_or_default())
    }

    /// Likewise, for one that has these labels.
    pub(crate) fn policies_for_labels(
        &self,
        key: &TemplateKey,
        labels: impl Fn() -> BTreeMap<String, String>,
    ) -> Vec<Arc<Policy>> {
        let caches = self.policies.caches().into_iter();
        let own = caches.flat_map(|cache| {
            matching::selecting(cache, &indexes::POLICIES_BY_SELECTOR, key, &labels)
        });
        let shared = (key.kind.kind == "Service")
            .then(|| self.shared_services.get(&object_key(key)))
            .and_then(|service| services::policy_of(&*service?));
        own.chain(shared.map(Arc::new)).collect()
    }

    /// The templates of one namespace, or all, that have a binding.
    pub fn bound_templates(
        &self,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = TemplateKey> + use<'_> {
        self.bindings.scan(namespace).map(|binding| template_of(&binding))
    }

    /// The [`bulk`](flotilla_runtime::AnyCache::bulk) of a template and its Works, which its pass reads.
    pub fn bulk(&self, key: &TemplateKey) -> usize {
        let own = self.templates.kind(&key.kind).map_or(0, |it| it.cache.bulk(&object_key(key)));
        let bindings = self.bindings.find(&indexes::BINDINGS_BY_TEMPLATE, &key.to_string());
        let works = bindings
            .iter()
            .map(|it| self.works.bulk_under(&indexes::WORKS_BY_BINDING, binding_id(it)));
        own + works.sum::<usize>()
    }
}

/// A cache of the kind `R`, whose objects it reads as `K`.
fn cache<R: Resource<DynamicType = ()>, K: DeserializeOwned + Send + Sync + 'static>(
    connect: &Connect,
    indexes: Vec<Index<K>>,
) -> Cache<K> {
    Cache::new(connect(ApiResource::erase::<R>(&())), indexes)
}

/// A template's key within its kind.
pub fn object_key(key: &TemplateKey) -> ObjectKey {
    ObjectKey::new(key.namespace.as_deref(), &key.name)
}

/// The reverse of [`object_key`].
pub fn template_key(kind: &GroupKind, object: ObjectKey) -> TemplateKey {
    TemplateKey { kind: kind.clone(), namespace: object.namespace, name: object.name }
}

/// The key of the RolloutPolicy whose release a binding is part of.
pub(crate) fn release_key(binding: &Binding) -> Option<ObjectKey> {
    Some(ObjectKey::new(binding.metadata.namespace.as_deref(), rollout::release_of(binding)?))
}

pub(crate) fn template_of(binding: &Binding) -> TemplateKey {
    TemplateKey::of(&binding.spec.resource)
}

pub(crate) fn template_uid(binding: &Binding) -> &str {
    binding.spec.resource.uid.as_deref().unwrap_or_default()
}

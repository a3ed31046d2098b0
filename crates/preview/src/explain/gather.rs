//! Reading what one template's explanation needs, and no more.

use std::collections::BTreeSet;

use crate::world::rollout_key;
use flotilla_api::{
    conditions, keys, names,
    networking::MultiClusterService,
    policy::{FederatedResourceQuota, OverridePolicy},
    rollout::StagedRollout,
    work::{ClusterResourceBinding, Work},
};
use flotilla_planner::{
    Binding, GroupKind, Policy, Stored, TemplateKey, cluster_of,
    dependencies::{dependencies_of, destinations, name_of, refers_to},
};
use flotilla_runtime::{Catalog, ObjectKey};
use k8s_openapi::{
    api::core::v1::{Namespace, Service},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::Client;

use crate::{
    Error, Viewpoint,
    read::{CONCURRENCY, Query, Scope},
    world::{World, kind_of, object_key},
};

/// A world around one template.
pub(super) struct Surroundings {
    pub(super) world: World,
    /// The kinds that the user may not read.
    pub(super) hidden: BTreeSet<GroupKind>,
}

impl Surroundings {
    /// Whoever may not read the whole hub may still be a tenant of the template's namespace.
    pub(super) async fn gather(
        client: &Client,
        catalog: &Catalog,
        key: &TemplateKey,
    ) -> Result<Self, Error> {
        let whole = Self::seen_from(client, catalog, key, None).await?;
        let Some(namespace) = key.namespace.clone().filter(|_| !whole.hidden.is_empty()) else {
            return Ok(whole);
        };
        let binding = whole.world.binding_for(key).and_then(|it| it.metadata.name.clone());
        match Self::seen_from(client, catalog, key, Some(Viewpoint { namespace, binding })).await {
            Err(Error::View(..)) => Ok(whole),
            seen => seen,
        }
    }

    async fn seen_from(
        client: &Client,
        catalog: &Catalog,
        key: &TemplateKey,
        viewpoint: Option<Viewpoint>,
    ) -> Result<Self, Error> {
        let mut world = World::open(client, catalog, viewpoint).await?;
        let template =
            Query { kind: key.kind.clone(), api_version: None, scope: Scope::One(object_key(key)) };
        world.require(client, vec![template]).await?;
        world.template(key).ok_or_else(|| Error::NotFound(key.clone()))?;

        let mut this = Self { world, hidden: BTreeSet::new() };
        this.read(client, this.rules_for(key)).await?;
        this.find_bindings(client, std::slice::from_ref(key)).await?;
        this.find_works(client, key).await?;
        if let Some(binding) = this.world.binding_for(key) {
            this.read(client, this.neighbours_of(&binding)).await?;
            let dependencies: Vec<TemplateKey> = (dependencies_of(&binding.metadata).iter())
                .flat_map(|needed| {
                    let found = this.world.possible_dependencies(needed).into_iter().flatten();
                    found.filter(|one| refers_to(needed, one)).map(|one| one.key().clone())
                })
                .collect();
            this.find_bindings(client, &dependencies).await?;
        }
        Ok(this)
    }

    async fn read(&mut self, client: &Client, queries: Vec<Query>) -> Result<(), Error> {
        let refusals = self.world.read(client, queries).await?;
        self.hidden.extend(refusals.into_iter().map(|refusal| refusal.kind));
        Ok(())
    }

    fn rules_for(&self, key: &TemplateKey) -> Vec<Query> {
        let mut queries = Query::fleet_wide();
        if let Some(namespace) = &key.namespace {
            queries.push(Query::of::<Namespace>(Scope::One(ObjectKey::global(namespace))));
            let home = Scope::Within(key.namespace.clone());
            queries.extend([Query::of::<Policy>(home.clone()), Query::of::<OverridePolicy>(home)]);
        }
        if key.kind == kind_of::<Service>() {
            queries.push(Query::of::<MultiClusterService>(Scope::One(object_key(key))));
        }
        if let Some(served) =
            self.world.versions(&key.kind).next().filter(|_| key.kind.group.contains('.'))
        {
            let name = format!("{}.{}", served.resource.plural, key.kind.group);
            queries
                .push(Query::of::<CustomResourceDefinition>(Scope::One(ObjectKey::global(&name))));
        }
        queries
    }

    /// Tries each name that a binding may have, until the template's own is found.
    async fn find_bindings(
        &mut self,
        client: &Client,
        templates: &[TemplateKey],
    ) -> Result<(), Error> {
        for attempt in 0..3 {
            let missing = templates.iter().filter(|key| self.world.binding_for(key).is_none());
            let queries = missing.map(|key| {
                let names = key.candidate_names(&names::binding_name(&key.kind.kind, &key.name));
                binding_named(key.namespace.as_deref(), &names[attempt])
            });
            self.read(client, queries.collect()).await?;
        }
        Ok(())
    }

    /// Likewise for its Works, on the clusters that its binding mentions.
    async fn find_works(&mut self, client: &Client, key: &TemplateKey) -> Result<(), Error> {
        let mut clusters: BTreeSet<String> = BTreeSet::new();
        if let Some(binding) = self.world.binding_for(key) {
            let reported = binding.status.iter().flat_map(|status| &status.aggregated_status);
            clusters.extend(destinations(&binding).into_iter().map(str::to_owned));
            clusters.extend(reported.map(|copy| copy.cluster_name.clone()));
        } else if key.kind == kind_of::<Namespace>() {
            clusters.extend(self.world.clusters.keys(None).into_iter().map(|key| key.name));
        }
        for name in key.work_names() {
            let queries = clusters.iter().map(|cluster| {
                let key = ObjectKey::namespaced(&names::execution_namespace(cluster), &name);
                Query::of::<Work>(Scope::One(key))
            });
            self.read(client, queries.collect()).await?;
            if self.hidden.contains(&kind_of::<Work>()) {
                break;
            }
            for work in self.world.works_for(key) {
                clusters.remove(cluster_of(&work));
            }
        }
        Ok(())
    }

    fn neighbours_of(&self, binding: &Binding) -> Vec<Query> {
        let mut queries = Vec::new();
        for users in binding.spec.required_by.chunk_by(|a, b| a.namespace == b.namespace) {
            match users {
                [first, ..] if users.len() > CONCURRENCY => {
                    let home = first.namespace.as_deref();
                    queries.push(bindings(home, Scope::Within(first.namespace.clone())));
                }
                _ => queries.extend(
                    users.iter().map(|it| binding_named(it.namespace.as_deref(), &it.name)),
                ),
            }
        }
        if binding.metadata.namespace.is_some() {
            queries.push(Query::of::<StagedRollout>(Scope::One(rollout_key(binding))));
        }
        for needed in dependencies_of(&binding.metadata) {
            let scope = match name_of(&needed) {
                Some(name) => Scope::One(ObjectKey::new(needed.namespace.as_deref(), name)),
                None => Scope::Within(needed.namespace.clone()),
            };
            let kind = GroupKind::new(&needed.api_version, &needed.kind);
            queries.push(Query { kind, api_version: None, scope });
        }
        // Only then do others' reservations and groups bear on the verdicts.
        let lacks_room = (binding.condition(keys::SCHEDULED_CONDITION)).is_some_and(|it| {
            !conditions::holds(it)
                && ![keys::NO_CLUSTER_FIT_REASON, keys::REMOVALS_HELD_REASON].contains(&&*it.reason)
        });
        if lacks_room || binding.spec.workload_affinity_groups.is_some() {
            queries.extend([Query::all::<Binding>(), Query::all::<ClusterResourceBinding>()]);
            queries.push(Query::of::<FederatedResourceQuota>(Scope::Within(
                binding.metadata.namespace.clone(),
            )));
        }
        // An override may move the copy to another namespace, which has a say in that.
        let template = self.world.template(&TemplateKey::of(&binding.spec.resource));
        if template.is_some_and(|it| !self.world.possible_overrides(&it).is_empty()) {
            queries.push(Query::all::<Namespace>());
        }
        queries
    }
}

fn binding_named(namespace: Option<&str>, name: &str) -> Query {
    bindings(namespace, Scope::One(ObjectKey::new(namespace, name)))
}

fn bindings(namespace: Option<&str>, scope: Scope) -> Query {
    match namespace {
        Some(_) => Query::of::<Binding>(scope),
        None => Query::of::<ClusterResourceBinding>(scope),
    }
}

//! Watching a drain, which the hub carries out whether or not anyone watches.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Deref,
};

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    keys, names,
    work::{ClusterResourceBinding, Work},
};
use flotilla_planner::{
    Binding, TemplateKey,
    moves::{Fate, fate},
};
use flotilla_propagation::indexes::binding_key;
use flotilla_runtime::{AnyCache, Endpoint, ObjectKey, Selection, Store};
use kube::Client;
use tokio::task::JoinSet;

use super::{Error, taints};

/// The copies that are still on a cluster, each with its fate.
pub type Copies = BTreeMap<TemplateKey, Fate>;

/// Follows one cluster's drain until it is dropped.
pub struct DrainWatch {
    hub: Client,
    name: String,
    works: Store<Work>,
    bindings: [Store<Binding>; 2],
    _watches: JoinSet<()>,
}

impl DrainWatch {
    /// Begins to watch the cluster's Works and all bindings.
    pub fn start(hub: &Client, name: &str) -> Self {
        let (works, mut watches) = (Store::of::<Work>(hub), JoinSet::new());
        let namespace = Some(names::execution_namespace(name));
        watches.spawn(works.follow(Selection { namespace, ..Selection::default() }));
        let bindings = [Store::of::<Binding>(hub), Store::of::<ClusterResourceBinding>(hub)];
        for store in &bindings {
            watches.spawn(store.follow(Selection::default()));
        }
        Self { hub: hub.clone(), name: name.to_owned(), works, bindings, _watches: watches }
    }

    /// `None` if the cluster is not being drained.
    pub async fn progress(&self) -> Result<Option<Copies>, Error> {
        let cluster = taints::read(&self.hub, &self.name).await?;
        if cluster.spec.taints.iter().all(|taint| taint.key != keys::DRAIN_TAINT) {
            return Ok(None);
        }
        let [namespaced, global] = &self.bindings;
        let caches: [&AnyCache; 3] = [&self.works, namespaced, global];
        if caches.iter().all(|it| it.is_synced() && it.outage().is_none()) {
            let find = |key: &ObjectKey| namespaced.get(key).or_else(|| global.get(key));
            let copies = copies(&cluster, self.works.list(None).iter().map(Deref::deref), find);
            if copies.values().any(|fate| matches!(fate, Fate::Moving(_))) {
                return Ok(Some(copies));
            }
        }
        // One watch may be behind another, so only lists can say that the drain is over.
        self.list(&cluster).await.map(Some)
    }

    async fn list(&self, cluster: &Cluster) -> Result<Copies, Error> {
        let namespace = names::execution_namespace(&self.name);
        let works = Endpoint::of::<Work>(&self.hub).list(Some(&namespace)).await;
        let works: Vec<Work> = works.map_err(Error::cannot("list the cluster's Works"))?;
        let mut bindings: HashMap<ObjectKey, Binding> = HashMap::new();
        for store in &self.bindings {
            let listed: Vec<Binding> =
                store.endpoint().list(None).await.map_err(Error::cannot("list the bindings"))?;
            bindings.extend(listed.into_iter().map(|one| (ObjectKey::of(&one.metadata), one)));
        }
        Ok(copies(cluster, works.iter(), |key| bindings.get(key)))
    }
}

fn copies<'a, B: Deref<Target = Binding>>(
    cluster: &Cluster,
    works: impl Iterator<Item = &'a Work>,
    find: impl Fn(&ObjectKey) -> Option<B>,
) -> Copies {
    let copies = works.filter_map(|work| {
        let binding = find(&binding_key(work)?);
        let key = match &binding {
            Some(binding) => TemplateKey::of(&binding.spec.resource),
            None => TemplateKey::of_manifest(&work.manifests().first()?.to_value()),
        };
        let fate = match binding {
            _ if work.metadata.is_deleting() && cluster.is_down() => {
                Fate::Staying("it is deleted when the cluster is Ready again")
            }
            _ if work.metadata.is_deleting() => Fate::Moving("being deleted".to_owned()),
            Some(binding) => {
                fate(&binding, cluster, |namespace, name| find(&ObjectKey::new(namespace, name)))
            }
            None => Fate::Staying("its binding is gone"),
        };
        Some((key, fate))
    });
    copies.collect()
}

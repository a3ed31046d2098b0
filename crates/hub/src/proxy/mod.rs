//! The members that the cluster proxy leads to. Every replica has them, leader or not.

mod moves;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use flotilla_api::{
    Metadata,
    agent::AgentUser,
    cluster::{Cluster, ClusterSyncMode},
    search::ResourceRegistry,
};
use flotilla_planner::Fence;
use flotilla_proxy::{
    Listed, Member, Members, Place, Reach, Registration, Unreachable, tunnel::Tunnels,
};
use flotilla_runtime::{Catalog, Edit, Endpoint, ObjectKey, RequestError, Store};
use flotilla_scheduler::matches_affinity;
use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::Client;
use lifted::request::Target;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use self::moves::Moves;
use crate::{
    access::credentials::{self, Credentials},
    certificate::PathKeys,
};

/// How long a request waits for an agent to open a tunnel, and how often a replica asks for one.
const TUNNEL_PATIENCE: Duration = Duration::from_secs(3);

/// The JSON pointer to [`flotilla_api::keys::TUNNEL_REQUEST_ANNOTATION`].
const TUNNEL_REQUEST: &str = "/metadata/annotations/flotilla.dev~1tunnel-request";

pub(crate) struct Directory {
    hub: Client,
    clusters: Store<Cluster>,
    catalog: Arc<Mutex<Option<Arc<Catalog>>>>,
    keys: Arc<Mutex<PathKeys>>,
    pub(crate) tunnels: Arc<Tunnels>,
    pub(crate) moves: Moves,
    /// Kept for their open connections.
    known: Mutex<HashMap<String, Known>>,
    /// When this replica last asked each cluster's agent for a tunnel.
    asked: Mutex<HashMap<String, Instant>>,
}

struct Known {
    credentials: Credentials,
    member: Arc<Member>,
}

impl Directory {
    pub(crate) fn new(
        hub: &Client,
        clusters: &Store<Cluster>,
        catalog: &Arc<Mutex<Option<Arc<Catalog>>>>,
        keys: Arc<Mutex<PathKeys>>,
    ) -> Arc<Self> {
        let directory = Arc::new(Self {
            hub: hub.clone(),
            clusters: clusters.clone(),
            catalog: catalog.clone(),
            keys,
            tunnels: Arc::default(),
            moves: Moves::new(hub),
            known: Mutex::default(),
            asked: Mutex::default(),
        });
        let this = directory.clone();
        clusters.subscribe(move |change| {
            let (name, cluster) = (&change.key.name, this.clusters.get(&change.key));
            this.tunnels.close_unless_of(name, cluster.as_deref().and_then(tunneller).as_deref());
            if cluster.is_none() {
                this.known.lock().remove(name);
                this.asked.lock().remove(name);
            }
        });
        directory
    }

    async fn member(&self, name: &str) -> Result<Arc<Member>, Unreachable> {
        let (key, unread) =
            (ObjectKey::global(name), |cause| Unreachable::Unread(name.into(), cause));
        let cluster = match self.clusters.get(&key) {
            Some(cached) => Some(cached),
            // The cache may be behind, or still filling.
            None => Endpoint::of::<Cluster>(&self.hub).get(&key).await.map_err(unread)?,
        };
        let cluster = cluster.ok_or_else(|| Unreachable::Unknown(name.to_owned()))?;
        if cluster.spec.sync_mode == ClusterSyncMode::Pull {
            return self.tunnel(&cluster).await;
        }
        // Read each time, so that a new token is used at once and a withdrawn one never again.
        let secret = credentials::secret_of(&self.hub, &cluster).await.map_err(unread)?;
        Credentials::read(&cluster, secret.as_ref())
            .and_then(|credentials| self.connect(name, credentials))
            .map_err(|_| Unreachable::Credentials(name.to_owned()))
    }

    fn connect(
        &self,
        name: &str,
        credentials: Credentials,
    ) -> Result<Arc<Member>, credentials::Error> {
        let mut all = self.known.lock();
        if let Some(known) = all.get(name).filter(|known| known.credentials == credentials) {
            return Ok(known.member.clone());
        }
        let member = Arc::new(Member::new(credentials.client()?));
        all.insert(name.to_owned(), Known { credentials, member: member.clone() });
        Ok(member)
    }

    /// An agent's tunnel reaches whichever replica a load balancer picks. One that it has missed says so on
    /// the Cluster, and the agent then tries until it gets there.
    async fn tunnel(&self, cluster: &Cluster) -> Result<Arc<Member>, Unreachable> {
        let name = cluster.metadata.name();
        let agent = tunneller(cluster).ok_or_else(|| Unreachable::Pull(name.to_owned()))?;
        if let Some(member) = self.tunnels.get(name, &agent) {
            return Ok(member);
        }
        if cluster.is_down() {
            return Err(Unreachable::Down(name.to_owned()));
        }
        if self.is_due_to_ask(name) {
            let request = format!("{} {:.3}", self.tunnels.replica(), Timestamp::now());
            let edit = Edit::Set(cluster.metadata.uid(), vec![(TUNNEL_REQUEST, request.into())]);
            let asked = self.clusters.endpoint().edit(&ObjectKey::global(name), edit).await;
            asked.map_err(|cause| Unreachable::Unread(name.to_owned(), cause))?;
        }
        let opened = timeout(TUNNEL_PATIENCE, self.tunnels.wait_for(name, &agent)).await;
        opened.map_err(|_| Unreachable::Unconnected(name.to_owned()))
    }

    fn is_due_to_ask(&self, cluster: &str) -> bool {
        let mut asked = self.asked.lock();
        let is_due = asked.get(cluster).is_none_or(|at| at.elapsed() >= TUNNEL_PATIENCE);
        asked.extend(is_due.then(|| (cluster.to_owned(), Instant::now())));
        is_due
    }

    async fn all(&self) -> Vec<Arc<Cluster>> {
        self.clusters.synced().await;
        let mut clusters = self.clusters.list(None);
        clusters.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        clusters
    }

    async fn listed(&self, namespace: Option<&str>) -> Result<Vec<Listed>, RequestError> {
        let home: Option<Namespace> = match namespace {
            Some(name) => {
                Endpoint::of::<Namespace>(&self.hub).get(&ObjectKey::global(name)).await?
            }
            None => None,
        };
        // One that cannot be read allows nothing.
        let fence = home.map_or(Ok(Fence::default()), |it| Fence::of(&it.metadata));
        let listed = |cluster: Arc<Cluster>| Listed {
            name: cluster.metadata.name().to_owned(),
            uid: cluster.metadata.uid().to_owned(),
            is_in_fence: fence.as_ref().is_ok_and(|it| it.allows(&cluster)),
            reach: match cluster.spec.sync_mode {
                ClusterSyncMode::Pull if tunneller(&cluster).is_none() => Reach::Closed,
                _ if cluster.is_down() => Reach::Down,
                _ => Reach::Open,
            },
        };
        Ok(self.all().await.into_iter().map(listed).collect())
    }

    async fn registered(&self, target: &Target) -> Result<Option<Registration>, RequestError> {
        let known = self.catalog.lock().clone();
        let catalog = match known {
            Some(catalog) => catalog,
            None => Arc::new(Catalog::fetch(&self.hub).await?),
        };
        let Some(resource) = catalog.kinds().iter().map(|it| &it.resource).find(|it| {
            (&it.group, &it.version, &it.plural)
                == (&target.api_group, &target.api_version, &target.resource)
        }) else {
            return Ok(None);
        };
        let (mut found, clusters) = (
            Registration { kind: resource.kind.clone(), ..Registration::default() },
            self.all().await,
        );
        for ResourceRegistry { spec, .. } in
            Endpoint::of::<ResourceRegistry>(&self.hub).list(None).await?
        {
            let selectors = spec.resource_selectors.iter();
            for selector in selectors
                .filter(|it| (&it.api_version, &it.kind) == (&resource.api_version, &resource.kind))
            {
                for cluster in
                    clusters.iter().filter(|it| matches_affinity(&spec.target_cluster, it))
                {
                    let namespaces =
                        found.clusters.entry(cluster.metadata.name().to_owned()).or_default();
                    namespaces.insert(selector.namespace.clone().unwrap_or_default());
                }
            }
        }
        Ok(Some(found))
    }
}

impl Members for Directory {
    fn find<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Arc<Member>, Unreachable>> {
        self.member(name).boxed()
    }

    fn list<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Vec<Listed>, RequestError>> {
        self.listed(namespace).boxed()
    }

    fn moves<'a>(&'a self, namespace: &'a str) -> BoxFuture<'a, BTreeSet<Place>> {
        self.moves.out_of(namespace).boxed()
    }

    fn registration<'a>(
        &'a self,
        target: &'a Target,
    ) -> BoxFuture<'a, Result<Option<Registration>, RequestError>> {
        self.registered(target).boxed()
    }

    fn admits_tunnel(&self, cluster: &str, user: &str) -> bool {
        let cluster = self.clusters.get(&ObjectKey::global(cluster));
        cluster.as_deref().and_then(tunneller).is_some_and(|agent| agent == user)
    }

    fn secret(&self) -> String {
        self.keys.lock().views.clone()
    }
}

/// The user who may open a cluster's tunnel, if anybody may.
fn tunneller(cluster: &Cluster) -> Option<String> {
    AgentUser::of(cluster).filter(|_| cluster.allows_tunnel()).map(|agent| agent.to_string())
}

//! What every replica keeps, leader or not: enough to review objects, to reach members for
//! the cluster proxy, and to answer a scrape.

use std::{sync::Arc, time::Duration};

use flotilla_api::{cluster::Cluster, config::ResourceInterpreterCustomization};
use flotilla_proxy::{Member, Proxy};
use flotilla_runtime::{
    Catalog, Endpoint, Metrics, Next, Priority, Queue, RequestError, Selection, Store,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tokio::{task::JoinSet, time::Instant};

use crate::{Options, certificate::PathKeys, metrics::Series, proxy::Directory, state::Hub};

/// The discovery queue's only key.
const ALL: &str = "all";
/// Discovery is repeated this often regardless, which finds the kinds of aggregated APIs.
const PERIOD: Duration = Duration::from_secs(30);
/// Discovery trails a change to a CRD, so it is repeated until this long after one.
const SETTLING: Duration = Duration::from_secs(2);
const WHILE_SETTLING: Duration = Duration::from_millis(500);

pub(crate) struct Replica {
    pub(crate) metrics: Metrics,
    pub(crate) series: Series,
    /// The controllers' state, during a term.
    pub(crate) leading: Mutex<Option<Arc<Hub>>>,
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) directory: Arc<Directory>,
    clusters: Store<Cluster>,
    customizations: Store<ResourceInterpreterCustomization>,
    catalog: Arc<Mutex<Option<Arc<Catalog>>>>,
    kinds_settle_at: Mutex<Instant>,
    schedulers: Vec<String>,
}

impl Replica {
    /// `impersonator` has the hub's credentials, and speaks as nobody else until it is told to.
    pub(crate) fn start(
        client: &Client,
        impersonator: Client,
        keys: Arc<Mutex<PathKeys>>,
        options: &Options,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Self> {
        let metrics = Metrics::default();
        let customizations = Endpoint::of::<ResourceInterpreterCustomization>(client);
        let clusters = Store::of::<Cluster>(client);
        let catalog = Arc::default();
        let directory = Directory::new(client, &clusters, &catalog, keys);
        let replica = Arc::new(Self {
            series: Series::register(&metrics),
            metrics,
            leading: Mutex::default(),
            proxy: Proxy::new(
                client,
                Member::new(impersonator),
                directory.clone(),
                directory.tunnels.clone(),
            ),
            directory,
            clusters,
            customizations: Store::new(customizations, Vec::new()),
            catalog,
            kinds_settle_at: Mutex::new(Instant::now()),
            schedulers: (options.planner.schedulers.iter())
                .map(|(name, _)| name.to_owned())
                .collect(),
        });
        tasks.spawn(replica.clusters.follow(Selection::default()));
        tasks.spawn(replica.customizations.follow(Selection::default()));
        tasks.spawn(replica.clone().follow_kinds(client.clone()));
        tasks.spawn(replica.proxy.clone().run());
        let directory = replica.directory.clone();
        tasks.spawn(async move { directory.moves.follow().await });
        replica
    }

    /// Whether it can review objects with all that the hub holds in view.
    pub(crate) fn is_ready(&self) -> bool {
        self.clusters.is_synced()
            && self.customizations.is_synced()
            && self.catalog.lock().is_some()
    }

    pub(crate) fn scrape(&self) -> String {
        let hub = self.leading.lock().clone();
        self.series.scrape(&self.metrics, &self.clusters.list(None), hub.as_deref())
    }

    async fn follow_kinds(self: Arc<Self>, client: Client) {
        let definitions: Store<IgnoredAny> = Store::of::<CustomResourceDefinition>(&client);
        let queue = Queue::default();
        queue.add(ALL, Priority::Routine);
        let (wake, replica) = (queue.clone(), self.clone());
        definitions.subscribe(move |change| {
            if !change.initial {
                *replica.kinds_settle_at.lock() = Instant::now() + SETTLING;
                wake.add(ALL, Priority::Routine);
            }
        });
        let discover = |_, _| self.clone().discover(client.clone());
        tokio::join!(
            definitions.follow(Selection::default()),
            queue.run(self.metrics.queue("discovery"), 1, discover)
        );
    }

    async fn discover(self: Arc<Self>, client: Client) -> Result<Next, RequestError> {
        let is_settled = Instant::now() >= *self.kinds_settle_at.lock();
        let earlier = self.catalog.lock().clone();
        let catalog = Catalog::refresh(&client, earlier).await?;
        *self.catalog.lock() = Some(catalog);
        Ok(Next::After(if is_settled { PERIOD } else { WHILE_SETTLING }))
    }
}

impl flotilla_admission::Fleet for Replica {
    fn clusters(&self) -> Option<Vec<Arc<Cluster>>> {
        self.clusters.is_synced().then(|| self.clusters.list(None))
    }

    fn kinds(&self) -> Option<Vec<(String, String)>> {
        let catalog = self.catalog.lock().clone()?;
        let resources = catalog.kinds().iter().map(|served| &served.resource);
        Some(
            resources
                .map(|resource| (resource.api_version.clone(), resource.kind.clone()))
                .collect(),
        )
    }

    fn schedulers(&self) -> Option<Vec<String>> {
        Some(self.schedulers.clone())
    }

    fn customizations(&self) -> Option<Vec<Arc<ResourceInterpreterCustomization>>> {
        self.customizations.is_synced().then(|| self.customizations.list(None))
    }
}

//! What the hub's controllers share.

use std::collections::HashMap;
use std::{ops::Deref, sync::Arc, time::Duration};

use flotilla_api::{
    endpoints::EndpointReport, keys, leftover::Leftover, names::HUB_NAMESPACE,
    policy::ClusterTaintPolicy, remedy::Remedy,
};
use flotilla_live_interpreter::LiveInterpreter;
use flotilla_member::{AWAITED_WORKS, UNSETTLED_WORKS};
use flotilla_propagation::{Caches, Connect, Propagation};
use flotilla_runtime::{
    AnyCache, Endpoint, Fence, Index, Metrics, ObjectKey, Recorder, Selection, Store, Throttle,
    Transport, follow,
};
use futures::future::join_all;
use kube::Client;
use parking_lot::RwLock;
use tokio::{sync::Notify, task::JoinSet};

use crate::{Options, extenders::Extenders, host::Host, proxy::Directory};

/// The list of Works waits up to this for the lists that a first delivery needs.
const LONGEST_HEAD_START: Duration = Duration::from_secs(5);

/// By the key of their Service.
pub(crate) const REPORTS_BY_SERVICE: Index<EndpointReport> =
    Index { name: "service", values: |report| vec![reported_service(report).to_string()] };

/// One term's state. It dereferences to the caches that propagation has.
pub(crate) struct Hub {
    pub(crate) options: Options,
    pub(crate) client: Client,
    /// The client's.
    pub(crate) throttle: Throttle,
    /// Every write of the term passes through it.
    pub(crate) fence: Fence,
    pub(crate) metrics: Metrics,
    pub(crate) events: Recorder,
    /// The clients of the push members, by name, for controllers that read from them.
    pub(crate) members: RwLock<HashMap<String, Client>>,
    /// Leads to pull members, through their tunnels.
    pub(crate) directory: Arc<Directory>,
    pub(crate) interpreter: LiveInterpreter,
    pub(crate) host: Arc<Host>,
    pub(crate) propagation: Arc<Propagation>,
    pub(crate) taint_policies: Store<ClusterTaintPolicy>,
    pub(crate) remedies: Store<Remedy>,
    /// Only its own controllers wait for it.
    pub(crate) endpoint_reports: Store<EndpointReport>,
    /// Likewise.
    pub(crate) leftovers: Store<Leftover>,
    /// Notified once, when each kind of template that was named at the start has been listed or has failed.
    pub(crate) first_lists: Arc<Notify>,
}

impl Deref for Hub {
    type Target = Caches;

    fn deref(&self) -> &Caches {
        &self.propagation.caches
    }
}

impl Hub {
    pub(crate) fn new(
        transport: Transport,
        fence: Fence,
        (metrics, directory): (Metrics, Arc<Directory>),
        options: &Options,
        extenders: Extenders,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let throttle = Throttle::default();
        let client = throttle.guard(transport).client();
        let (events, event_writer) = Recorder::new(&client, &throttle);
        tasks.spawn(event_writer);
        let (interpreter, shared) = (LiveInterpreter::new(&client), client.clone());
        let connect: Connect =
            Arc::new(move |resource| Arc::new(Endpoint::new(shared.clone(), resource)));
        let caches = Caches::new(&connect, vec![UNSETTLED_WORKS, AWAITED_WORKS]).packed();
        let host = Arc::new(Host::new(
            &client,
            &throttle,
            caches.quotas.clone(),
            extenders,
            events.clone(),
        ));
        let (rules, driver) = (interpreter.clone(), host.clone());
        let propagation =
            Propagation::new(caches, options.propagation(), rules, driver, host.clone());
        let reports = Endpoint::of::<EndpointReport>(&client);
        Self {
            propagation,
            options: options.clone(),
            members: RwLock::default(),
            directory,
            taint_policies: Store::of::<ClusterTaintPolicy>(&client),
            remedies: Store::of::<Remedy>(&client),
            endpoint_reports: Store::new(reports, vec![REPORTS_BY_SERVICE]),
            leftovers: Store::of::<Leftover>(&client),
            first_lists: Arc::default(),
            client,
            throttle,
            fence,
            metrics,
            events,
            interpreter,
            host,
        }
    }

    /// Starts the watches. Controllers subscribe first, so that they miss nothing.
    pub(crate) fn follow(&self, tasks: &mut JoinSet<()>) {
        for cache in self.all() {
            let (kind, first_lists) = (cache.resource().kind.clone(), self.first_lists.clone());
            let selection = if kind == self.revisions.resource().kind {
                let (namespace, labels) =
                    (Some(HUB_NAMESPACE.to_owned()), Some(keys::REVISION_LABEL.to_owned()));
                Selection { namespace, labels, fields: None }
            } else {
                Selection::default()
            };
            let (is_last, watch) =
                (kind == self.works.resource().kind, follow(cache, &self.client, selection));
            tasks.spawn(async move {
                if is_last {
                    let _ = tokio::time::timeout(LONGEST_HEAD_START, first_lists.notified()).await;
                }
                watch.await;
            });
        }
        tasks.spawn(self.interpreter.follow());
        tasks.spawn(self.taint_policies.follow(Selection::default()));
        tasks.spawn(self.remedies.follow(Selection::default()));
        tasks.spawn(self.endpoint_reports.follow(Selection::default()));
        tasks.spawn(self.leftovers.follow(Selection::default()));
    }

    /// Waits until every cache is whole, so that absence from one means something.
    pub(crate) async fn synced(&self) {
        tokio::join!(self.synced_but_for_works(), self.works.synced());
    }

    /// Works are most of what a hub holds, and a first delivery needs to know only its own.
    pub(crate) async fn synced_but_for_works(&self) {
        let others =
            self.all().into_iter().filter(|cache| cache.resource() != self.works.resource());
        tokio::join!(
            join_all(others.map(AnyCache::synced)),
            self.taint_policies.synced(),
            self.remedies.synced(),
            self.interpreter.synced(),
        );
    }

    pub(crate) fn is_synced(&self) -> bool {
        futures::FutureExt::now_or_never(tokio::task::unconstrained(self.synced())).is_some()
    }
}

/// The Service that a report is about.
pub(crate) fn reported_service(report: &EndpointReport) -> ObjectKey {
    ObjectKey::namespaced(&report.spec.namespace, &report.spec.service)
}

//! What the hub's controllers share.

pub mod indexes;
mod ledger;
pub mod matching;
mod members;
mod stored;
mod works;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use flotilla_api::{
    RawJson,
    capacity::ClusterCapacity,
    cluster::Cluster,
    endpoints::EndpointReport,
    keys,
    leftover::Leftover,
    names::HUB_NAMESPACE,
    networking::MultiClusterService,
    policy::{
        ClusterOverridePolicy, ClusterPropagationPolicy, ClusterTaintPolicy,
        FederatedResourceQuota, OverridePolicy,
    },
    rebalancer::WorkloadRebalancer,
    remedy::Remedy,
    rollout::{RolloutPolicy, StagedRollout, StoredRevision},
    work::{ClusterResourceBinding, Work},
};
use flotilla_interpretation::Interpretation;
use flotilla_member::Probing;
use flotilla_planner::{Binding, Planner, Policy, TemplateKey, brake::Brake, services};
use flotilla_runtime::{
    Endpoint, Metrics, ObjectKey, Queue, Recorder, Selection, Store, Throttle, Transport,
};
use k8s_openapi::api::{
    core::v1::{Namespace, Secret},
    scheduling::v1::PriorityClass,
};
use kube::Client;
use parking_lot::Mutex;
use tokio::task::JoinSet;

pub(crate) use self::{ledger::Promise, stored::metadata_of};
use crate::{Options, extenders::Extenders, leadership::Term, templates::Templates, twin::Twin};

/// How many objects of each numerous kind stay decoded: more than the passes under way can use.
pub(crate) const RECENT_OBJECTS: usize = 128;
/// The reports of one workload's copies tend to come within this time, and then share a pass.
const GATHER: Duration = Duration::from_millis(100);
/// The list of Works waits up to this for the lists that a first delivery needs.
const LONGEST_HEAD_START: Duration = Duration::from_secs(5);

pub(crate) struct Hub {
    pub(crate) client: Client,
    /// The client's.
    pub(crate) throttle: Throttle,
    pub(crate) term: Term,
    pub(crate) planner: Planner,
    pub(crate) eviction_interval: Duration,
    pub(crate) extenders: Extenders,
    books: Mutex<ledger::Books>,
    pub(crate) probing: Probing,
    pub(crate) agent_grace_period: Duration,
    pub(crate) metrics: Metrics,
    pub(crate) events: Recorder,
    pub(crate) tells_every_step: bool,
    pub(crate) clusters: Store<Cluster>,
    pub(crate) members: members::Members,
    pub(crate) capacities: Store<ClusterCapacity>,
    pub(crate) taint_policies: Store<ClusterTaintPolicy>,
    pub(crate) remedies: Store<Remedy>,
    pub(crate) priority_classes: Store<PriorityClass>,
    pub(crate) rebalancers: Store<WorkloadRebalancer>,
    pub(crate) interpretation: Interpretation,
    pub(crate) namespaces: Store<RawJson>,
    pub(crate) policies: Twin<Policy>,
    pub(crate) overrides: Twin<OverridePolicy>,
    pub(crate) bindings: Twin<Binding>,
    pub(crate) works: Store<Work>,
    pub(crate) rollout_policies: Store<RolloutPolicy>,
    pub(crate) rollouts: Store<StagedRollout>,
    pub(crate) revisions: Store<StoredRevision>,
    pub(crate) quotas: Store<FederatedResourceQuota>,
    pub(crate) shared_services: Store<MultiClusterService>,
    /// Only its own controllers wait for it.
    pub(crate) endpoint_reports: Store<EndpointReport>,
    /// Likewise.
    pub(crate) leftovers: Store<Leftover>,
    pub(crate) templates: Templates,
    /// The propagation controller's queue, which several controllers feed.
    pub(crate) propagation: Queue<TemplateKey>,
    /// The capacity controller's queue, which every change to the ledger may feed.
    pub(crate) freed_room: Queue<&'static str>,
    /// The quotas controller's queue, which the ledger feeds.
    pub(crate) quota_use: Queue<ObjectKey>,
    /// The UIDs of deleted bindings whose Works have all been deleted, until their next pass.
    pub(crate) emptied: Mutex<HashSet<String>>,
    pub(crate) brake: Mutex<Brake>,
    /// The brake controller's queue, which passes feed when their removals are pending.
    pub(crate) pending_removals: Queue<&'static str>,
}

impl Hub {
    pub(crate) fn new(
        transport: Transport,
        term: Term,
        metrics: Metrics,
        options: &Options,
        extenders: Extenders,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let throttle = Throttle::moderating();
        let client = throttle.guard(transport).client();
        let (events, event_writer) = Recorder::new(&client);
        tasks.spawn(event_writer);
        Self {
            planner: options.planner(),
            eviction_interval: options.eviction_interval,
            extenders,
            books: Mutex::default(),
            probing: options.probing,
            metrics,
            agent_grace_period: options.agent_grace_period,
            events,
            tells_every_step: options.tells_every_step,
            clusters: Store::new(Endpoint::of::<Cluster>(&client), Vec::new()),
            members: members::Members::default(),
            capacities: Store::new(Endpoint::of::<ClusterCapacity>(&client), Vec::new()),
            taint_policies: Store::new(Endpoint::of::<ClusterTaintPolicy>(&client), Vec::new()),
            remedies: Store::new(Endpoint::of::<Remedy>(&client), Vec::new()),
            priority_classes: Store::new(Endpoint::of::<PriorityClass>(&client), Vec::new()),
            rebalancers: Store::new(Endpoint::of::<WorkloadRebalancer>(&client), Vec::new()),
            interpretation: Interpretation::new(&client),
            namespaces: Store::new(Endpoint::of::<Namespace>(&client), Vec::new()),
            policies: Twin::new::<ClusterPropagationPolicy>(&client, indexes::of_policies)
                .packed(RECENT_OBJECTS),
            overrides: Twin::new::<ClusterOverridePolicy>(&client, indexes::of_overrides),
            bindings: Twin::new::<ClusterResourceBinding>(&client, indexes::of_bindings)
                .packed(RECENT_OBJECTS),
            works: Store::new(Endpoint::of::<Work>(&client), indexes::of_works())
                .packed(2 * RECENT_OBJECTS),
            rollout_policies: Store::new(Endpoint::of::<RolloutPolicy>(&client), Vec::new()),
            rollouts: Store::new(Endpoint::of::<StagedRollout>(&client), Vec::new()),
            revisions: Store::new(Endpoint::of::<Secret>(&client), indexes::of_revisions()),
            quotas: Store::new(Endpoint::of::<FederatedResourceQuota>(&client), Vec::new()),
            shared_services: Store::new(Endpoint::of::<MultiClusterService>(&client), Vec::new()),
            endpoint_reports: Store::new(
                Endpoint::of::<EndpointReport>(&client),
                indexes::of_reports(),
            ),
            leftovers: Store::new(Endpoint::of::<Leftover>(&client), Vec::new()),
            templates: Templates::new(&client),
            propagation: Queue::gathering(GATHER),
            freed_room: Queue::default(),
            quota_use: Queue::default(),
            emptied: Mutex::default(),
            brake: Mutex::new(Brake::new(options.brake)),
            pending_removals: Queue::default(),
            client,
            throttle,
            term,
        }
    }

    /// Starts the watches. Controllers subscribe first, so that they miss nothing.
    pub(crate) fn follow(&self, tasks: &mut JoinSet<()>) {
        tasks.spawn(self.clusters.follow(Selection::default()));
        tasks.spawn(self.capacities.follow(Selection::default()));
        tasks.spawn(self.taint_policies.follow(Selection::default()));
        tasks.spawn(self.remedies.follow(Selection::default()));
        tasks.spawn(self.priority_classes.follow(Selection::default()));
        tasks.spawn(self.rebalancers.follow(Selection::default()));
        tasks.spawn(self.interpretation.follow());
        tasks.spawn(self.templates.definitions.follow(Selection::default()));
        tasks.spawn(self.namespaces.follow(Selection::default()));
        let (works, templates) =
            (self.works.follow(Selection::default()), self.templates.first_lists.clone());
        tasks.spawn(async move {
            let _ = tokio::time::timeout(LONGEST_HEAD_START, templates.notified()).await;
            works.await;
        });
        tasks.spawn(self.rollout_policies.follow(Selection::default()));
        tasks.spawn(self.rollouts.follow(Selection::default()));
        tasks.spawn(self.revisions.follow(Selection {
            namespace: Some(HUB_NAMESPACE.to_owned()),
            labels: Some(keys::REVISION_LABEL.to_owned()),
            fields: None,
        }));
        tasks.spawn(self.quotas.follow(Selection::default()));
        tasks.spawn(self.shared_services.follow(Selection::default()));
        tasks.spawn(self.endpoint_reports.follow(Selection::default()));
        tasks.spawn(self.leftovers.follow(Selection::default()));
        self.policies.follow(tasks);
        self.overrides.follow(tasks);
        self.bindings.follow(tasks);
    }

    /// Waits until every store above is whole, so that absence from a cache means something.
    pub(crate) async fn synced(&self) {
        tokio::join!(self.synced_but_for_works(), self.works.synced());
    }

    /// Works are most of what a hub holds, and a first delivery needs to know only its own.
    pub(crate) async fn synced_but_for_works(&self) {
        tokio::join!(
            self.clusters.synced(),
            self.capacities.synced(),
            self.taint_policies.synced(),
            self.remedies.synced(),
            self.priority_classes.synced(),
            self.rebalancers.synced(),
            self.interpretation.synced(),
            self.templates.definitions.synced(),
            self.namespaces.synced(),
            self.rollout_policies.synced(),
            self.rollouts.synced(),
            self.revisions.synced(),
            self.quotas.synced(),
            self.shared_services.synced(),
            self.policies.synced(),
            self.overrides.synced(),
            self.bindings.synced()
        );
    }

    pub(crate) fn is_synced(&self) -> bool {
        futures::FutureExt::now_or_never(tokio::task::unconstrained(self.synced())).is_some()
    }

    /// Whether a template's name has a binding, in whatever state.
    pub(crate) fn is_bound(&self, key: &TemplateKey) -> bool {
        self.bindings.has(&indexes::BINDINGS_BY_TEMPLATE, &key.to_string())
    }

    /// The policies with a selector that could match a template, as it is cached.
    pub(crate) fn policies_for(&self, key: &TemplateKey) -> Vec<Arc<Policy>> {
        self.policies_for_labels(key, || self.templates.labels(key).unwrap_or_default())
    }

    /// Likewise, for one that has these labels.
    pub(crate) fn policies_for_labels(
        &self,
        key: &TemplateKey,
        labels: impl Fn() -> BTreeMap<String, String>,
    ) -> Vec<Arc<Policy>> {
        let stores = self.policies.stores().into_iter();
        let own = stores.flat_map(|store| matching::policies_for(store, key, &labels));
        let shared = (key.kind.kind == "Service")
            .then(|| self.shared_services.get(&ObjectKey::new(key.namespace.as_deref(), &key.name)))
            .and_then(|service| services::policy_of(&*service?));
        own.chain(shared.map(Arc::new)).collect()
    }
}

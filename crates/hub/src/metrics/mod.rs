//! The hub's own metrics, beside those that every queue reports.

mod workloads;

use std::{collections::HashMap, sync::Arc};

use flotilla_api::{Metadata, cluster::Cluster, conditions, names, work::Work};
use flotilla_member::UNSETTLED_WORKS;
use flotilla_planner::{TemplateKey, cluster_of};
use flotilla_runtime::{Change, Metrics, ObjectKey};
use parking_lot::Mutex;
use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};
use tokio::time::Instant;

use flotilla_planner::brake::count_held;
use flotilla_propagation::indexes::{HELD_BINDINGS, binding_key};

use self::workloads::Workloads;
use crate::state::Hub;

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Series {
    leader: Gauge,
    terms: Counter,
    synced: Gauge,
    cluster_ready: Family<Labels, Gauge>,
    cluster_taints: Family<Labels, Gauge>,
    works: Family<Labels, Gauge>,
    undecodable: Family<Labels, Gauge>,
    rollouts: Family<Labels, Gauge>,
    held_removals: Gauge,
    latency: Histogram,
    workloads: Workloads,
    /// Held while the gauges are filled and read, which two scrapes must not do at once.
    scraping: Mutex<()>,
}

impl Series {
    pub(crate) fn register(metrics: &Metrics) -> Self {
        let gauge = |name, help| metrics.register(name, help, Gauge::default());
        let gauges = |name, help| metrics.register(name, help, Family::default());
        Self {
            leader: gauge("leader", "Whether this replica leads"),
            terms: metrics.register("leader_terms", "Terms begun as leader", Counter::default()),
            synced: gauge("caches_synced", "Whether this replica leads and has read all it needs"),
            cluster_ready: gauges("cluster_ready", "Whether a member is Ready"),
            cluster_taints: gauges("cluster_taints", "A member's taints"),
            works: gauges("works", "A member's Works"),
            undecodable: gauges("undecodable_objects", "Objects that the hub cannot read"),
            rollouts: gauges("rollouts", "Staged rollouts"),
            held_removals: gauge("held_removals", "Removals that the deletion brake holds"),
            latency: metrics.register(
                "propagation_duration_seconds",
                "Time from seeing a change until a member has it",
                Histogram::new(exponential_buckets(0.01, 2.0, 14)),
            ),
            workloads: Workloads::register(metrics),
            scraping: Mutex::default(),
        }
    }

    /// Counts the term and its workloads, and times each of its deliveries.
    pub(crate) fn begin_term(&self, hub: &Arc<Hub>) {
        self.terms.inc();
        self.workloads.follow(hub);
        let (shared, latency) = (hub.clone(), self.latency.clone());
        let under_way: Mutex<HashMap<ObjectKey, Instant>> = Mutex::default();
        hub.works.subscribe(move |change| match change.new.as_deref() {
            Some(work) if is_awaited(work) => {
                if is_new_spec(change) {
                    let cause = asked_at(&shared, work).unwrap_or_else(Instant::now);
                    under_way.lock().entry(change.key.clone()).or_insert(cause);
                }
            }
            work => {
                if let Some(cause) = under_way.lock().remove(&change.key)
                    && work.is_some_and(Work::is_applied)
                {
                    latency.observe(cause.elapsed().as_secs_f64());
                }
            }
        });
    }

    /// Every series, with the gauges read from the caches as they are now.
    pub(crate) fn scrape(
        &self,
        metrics: &Metrics,
        clusters: &[Arc<Cluster>],
        leading: Option<&Hub>,
    ) -> String {
        let _scraping = self.scraping.lock();
        let synced = leading.filter(|hub| hub.is_synced());
        self.leader.set(leading.is_some().into());
        self.synced.set(synced.is_some().into());
        self.workloads.show(synced.is_some());
        for family in [
            &self.cluster_ready,
            &self.cluster_taints,
            &self.works,
            &self.undecodable,
            &self.rollouts,
        ] {
            family.clear();
        }
        for cluster in clusters {
            let name = cluster.metadata.name();
            let count = |family: &Family<Labels, Gauge>, label, value: &str, count: usize| {
                let labels = vec![("cluster", name.to_owned()), (label, value.to_owned())];
                family.get_or_create(&labels).set(count.try_into().unwrap_or(i64::MAX));
            };
            let labels = vec![("cluster", name.to_owned())];
            self.cluster_ready.get_or_create(&labels).set(cluster.is_ready().into());
            for effect in ["NoSchedule", "NoExecute"] {
                let taints = cluster.spec.taints.iter().filter(|taint| taint.effect == effect);
                count(&self.cluster_taints, "effect", effect, taints.count());
            }
            if let Some(hub) = synced {
                let namespace = names::execution_namespace(name);
                let unsettled = hub.works.find(&UNSETTLED_WORKS, &namespace);
                let applied = hub.works.count(Some(&namespace)).saturating_sub(unsettled.len());
                count(&self.works, "state", "applied", applied);
                for state in ["pending", "failed", "deleting"] {
                    let works = unsettled.iter().filter(|work| state_of(work) == state);
                    count(&self.works, "state", state, works.count());
                }
            }
        }
        for kind in leading.map(undecodable_kinds).unwrap_or_default() {
            self.undecodable.get_or_create(&vec![("kind", kind)]).inc();
        }
        for rollout in synced.map(|hub| hub.rollouts.list(None)).unwrap_or_default() {
            if let Some(status) = &rollout.status {
                self.rollouts.get_or_create(&vec![("phase", status.phase.to_string())]).inc();
            }
        }
        let bindings = synced.map(|hub| hub.bindings.find(&HELD_BINDINGS, "")).unwrap_or_default();
        let held = count_held(clusters.iter().map(Arc::as_ref), bindings.iter().map(Arc::as_ref));
        self.held_removals.set(held.try_into().unwrap_or(i64::MAX));
        metrics.encode()
    }
}

/// The kind of each object that cannot be decoded.
fn undecodable_kinds(hub: &Hub) -> Vec<String> {
    let taint_policies =
        hub.taint_policies.undecodable().into_iter().map(|_| &hub.taint_policies.resource().kind);
    let remedies = hub.remedies.undecodable().into_iter().map(|_| &hub.remedies.resource().kind);
    let others = hub.propagation.undecodable().into_iter().map(|object| object.kind);
    others.chain(taint_policies.chain(remedies).cloned()).collect()
}

fn state_of(work: &Work) -> &'static str {
    match work.outcome().map(conditions::holds) {
        _ if work.metadata.is_deleting() => "deleting",
        Some(true) => "applied",
        Some(false) => "failed",
        None => "pending",
    }
}

fn is_awaited(work: &Work) -> bool {
    let is_wanted = !work.metadata.is_deleting() && work.spec.suspend_dispatching != Some(true);
    is_wanted && !work.is_applied() && !cluster_of(work).is_empty()
}

fn is_new_spec(change: &Change<Work>) -> bool {
    !change.initial && change.affects(|work| work.metadata.generation)
}

/// When the hub saw the change that its pass is now writing to this Work.
fn asked_at(hub: &Hub, work: &Work) -> Option<Instant> {
    let binding = hub.bindings.get(&binding_key(work)?)?;
    hub.host.templates.asked_at(&TemplateKey::of(&binding.spec.resource))
}

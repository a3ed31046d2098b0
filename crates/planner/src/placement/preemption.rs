//! Both sides of a preemption.
//!
//! The preemptor's binding is stored first, with its new clusters and a list of its victims. That
//! one write decides the matter and reserves the room, so a crash can undo neither. Each victim's
//! own plan then gives the cluster up, and keeps away from it until the preemptor's pods are there.

use flotilla_api::{
    capacity::WorkloadId,
    keys,
    policy::PurgeMode,
    work::{GracefulEvictionTask, ObjectReference},
};
use flotilla_scheduler::{Decision, Eviction, Scheduler, Strategy};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Notice, Placer, replicas};
use crate::{TemplateKey, binding, is_member};

impl Placer<'_> {
    /// Places the binding at the expense of lower priorities, if it may and if that helps.
    pub(super) fn preempt(
        &mut self,
        scheduler: &Scheduler,
        term: Option<&str>,
    ) -> Option<Decision> {
        if !self.draft.may_preempt {
            return None;
        }
        let is_ours = |name: Option<&str>| self.planner.schedulers.get(name).is_some();
        let found = scheduler.preempt(&self.request(term), self.snapshot.clusters, is_ours)?;
        let victims = found.evictions.iter().filter_map(|eviction| {
            let template = self.circumstances.ledger.template(eviction.victim)?;
            Some(format!("{} from {}", self.describe(template), eviction.cluster))
        });
        let notice = Notice::Preempting(victims.collect());
        self.notices.push(notice);
        let mut evictions = Eviction::ordered_by(&self.draft.binding);
        evictions.extend(found.evictions);
        self.order(&evictions);
        Some(found.decision)
    }

    /// Acts on the preemptions that this binding is a party to, and forgets those that are over.
    pub(super) fn follow_up_preemptions(&mut self) {
        let binding = &self.draft.binding;
        let (own, ledger) = (WorkloadId::of(&binding.spec.resource), self.circumstances.ledger);
        let mut evictions = Eviction::ordered_by(binding);
        evictions.retain(|eviction| ledger.is_reserved(own, &eviction.cluster));
        let mut tasks = binding.spec.graceful_eviction_tasks.clone();
        tasks.retain(|task| task.reason != keys::PREEMPTED_REASON || self.keeps_away(own, task));

        let mut kept = Vec::new();
        for target in std::mem::take(&mut self.draft.binding.spec.clusters) {
            let Some(preemptor) = ledger.preemptor(own, &target.name) else {
                kept.push(target);
                continue;
            };
            let by = self.describe(preemptor);
            tasks.push(GracefulEvictionTask {
                from_cluster: target.name.clone(),
                purge_mode: Some(PurgeMode::Directly),
                replicas: Some(target.replicas),
                reason: keys::PREEMPTED_REASON.to_owned(),
                message: Some(format!("preempted by {by}")),
                producer: "Scheduler".to_owned(),
                creation_timestamp: Some(Time(self.circumstances.now)),
                ..GracefulEvictionTask::default()
            });
            self.notices.push(Notice::Preempted { cluster: target.name, by });
        }
        let spec = &mut self.draft.binding.spec;
        (spec.clusters, spec.graceful_eviction_tasks) = (kept, tasks);
        self.order(&evictions);
    }

    /// A strategy that ignores capacity would return at once, so it is held until there is room.
    fn keeps_away(&self, own: WorkloadId, task: &GracefulEvictionTask) -> bool {
        let (binding, ledger) = (&self.draft.binding, self.circumstances.ledger);
        let cluster = &task.from_cluster;
        let needed = if binding.spec.components.is_empty() {
            task.replicas.unwrap_or_default().min(replicas(binding)).try_into().unwrap_or_default()
        } else {
            1
        };
        let is_blind = !Strategy::of_binding(&binding.spec).heeds_capacity();
        is_member(self.snapshot.clusters, cluster)
            && (ledger.preemptor(own, cluster).is_some()
                || (is_blind && ledger.room(binding, cluster) < needed))
    }

    fn order(&mut self, evictions: &[Eviction]) {
        let value = Eviction::annotation(evictions);
        binding::annotate(&mut self.draft.binding, keys::PREEMPTING_ANNOTATION, value);
    }

    /// Whoever may read this namespace learns no name from another.
    fn describe(&self, other: &ObjectReference) -> String {
        let other = TemplateKey::of(other);
        if other.namespace == self.draft.binding.metadata.namespace {
            other.to_string()
        } else {
            "a workload of another namespace".to_owned()
        }
    }
}

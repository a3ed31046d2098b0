//! When to ask the scheduler, and what to do with its answer.

mod descheduling;
mod preemption;
mod stability;

use std::fmt;

use flotilla_api::{Metadata, cluster::Cluster, keys, work::TargetCluster};
use flotilla_scheduler::{
    Answer, ClusterVerdict, Decision, Ledger, Request, Scheduler, Strategy, Unschedulable,
};
use jiff::Timestamp;

use crate::{Binding, Draft, Planner, Snapshot, binding, is_member};

/// What happens to a placed workload when no cluster passes its filters any more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnNoFit {
    /// It stays where it is.
    #[default]
    Keep,
    /// It is removed everywhere, as Karmada does.
    Remove,
}

/// What a placement depends on beyond its own template.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances<'a> {
    /// The fleet's room, with every stored binding in it.
    pub ledger: &'a Ledger,
    /// The answers of the [extenders](Planner::extenders) that the draft needs, in order.
    pub answers: &'a [Answer],
    /// The time.
    pub now: Timestamp,
}

/// A binding with its clusters.
#[derive(Clone, Debug)]
pub struct Placed {
    /// The stored binding with its spec and marks brought up to date, or a new one.
    pub binding: Binding,
    /// Why it has the clusters that it has.
    pub scheduling: Scheduling,
    /// What its owner should be told, once it is stored.
    pub notices: Vec<Notice>,
    /// When the mere passing of time may change it.
    pub recheck_at: Option<Timestamp>,
}

/// Why a binding has the clusters that it has.
#[derive(Clone, Debug, PartialEq)]
pub enum Scheduling {
    /// They satisfy its placement.
    Placed {
        /// The term of `clusterAffinities` that they satisfy.
        term: Option<String>,
        /// The scheduler's view of each cluster.
        verdicts: Vec<ClusterVerdict>,
    },
    /// Nothing satisfies its placement, so they are what is left of the last one.
    Failed {
        /// Why, for the first term that lacks room or else the first that was tried.
        cause: Unschedulable,
        /// The scheduler's view of each cluster under that term.
        verdicts: Vec<ClusterVerdict>,
    },
    /// Its scheduling is suspended.
    Suspended,
    /// It belongs to a scheduler that is not one of ours.
    Foreign,
    /// No policy claims the template any more.
    Released,
}

/// A move of replicas that the workload's owner did not ask for, or that affects others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// It evicts these, each given as `WORKLOAD from CLUSTER`.
    Preempting(Vec<String>),
    /// It leaves a cluster for a workload of a higher priority.
    Preempted {
        /// The cluster.
        cluster: String,
        /// The workload.
        by: String,
    },
    /// This many of its replicas leave each of these clusters, which could not schedule them.
    Descheduled(Vec<(String, u32)>),
}

impl Planner {
    /// Gives a draft its clusters.
    pub fn place(
        &self,
        draft: Draft,
        snapshot: Snapshot<'_>,
        circumstances: Circumstances<'_>,
    ) -> Placed {
        let mut placer =
            Placer { planner: self, draft, snapshot, circumstances, notices: Vec::new() };
        let (scheduling, recheck_at) = placer.place();
        let recheck_at = recheck_at.into_iter().chain(placer.end_of_hold()).min();
        let mut binding = placer.draft.binding;
        binding::note_template_version(&mut binding, snapshot);
        Placed { binding, scheduling, notices: placer.notices, recheck_at }
    }
}

/// One placement in the making. The draft's binding starts with the stored clusters.
struct Placer<'a> {
    planner: &'a Planner,
    draft: Draft,
    snapshot: Snapshot<'a>,
    circumstances: Circumstances<'a>,
    notices: Vec<Notice>,
}

impl Placer<'_> {
    fn place(&mut self) -> (Scheduling, Option<Timestamp>) {
        drop_departed(&mut self.draft.binding, self.snapshot.clusters);
        self.follow_up_preemptions();
        let spec = &self.draft.binding.spec;
        if spec.is_scheduling_suspended() {
            withdraw_if_born_suspended(&mut self.draft.binding);
            return (Scheduling::Suspended, None);
        }
        let Some(scheduler) = self.planner.schedulers.get(spec.scheduler_name.as_deref()) else {
            return (Scheduling::Foreign, None);
        };
        if let Some(class) = self.draft.missing_class.take() {
            let cause = Unschedulable::NoPriorityClass(class);
            return (Scheduling::Failed { cause, verdicts: Vec::new() }, None);
        }

        let undisturbed = self.is_undisturbed();
        let terms = stability::terms_to_try(&self.draft.binding, undisturbed);
        let mut failures = Vec::new();
        for term in terms.iter().map(Option::as_deref) {
            let mut decision = self.schedule(scheduler, term);
            if undisturbed && self.should_stay(&decision) {
                let mut targets = self.draft.binding.spec.clusters.clone();
                targets.sort_by(|a, b| a.name.cmp(&b.name));
                decision = Decision::new(Ok(targets), decision.clusters);
            }
            let mut recheck_at = None;
            if undisturbed && decision.outcome.as_ref() == Ok(&self.draft.binding.spec.clusters) {
                recheck_at = self.deschedule(scheduler, term, &mut decision);
            }
            match decision.outcome {
                Ok(targets) => return (self.adopt(term, targets, decision.clusters), recheck_at),
                Err(cause) => failures.push((cause, decision.clusters)),
            }
        }
        for term in terms.iter().map(Option::as_deref) {
            if let Some(Decision { outcome: Ok(targets), clusters }) = self.preempt(scheduler, term)
            {
                return (self.adopt(term, targets, clusters), None);
            }
        }

        if undisturbed && let Some(term) = terms.first() {
            self.regain(scheduler, term.as_deref());
        }

        // The user wants the first term, but one that only lacks room is what the binding waits for.
        let (cause, verdicts) = (failures.into_iter().min_by_key(|(cause, _)| !cause.lacks_room()))
            .unwrap_or((Unschedulable::NoClusterFit { rejected: Vec::new() }, Vec::new()));
        if self.planner.on_no_fit == OnNoFit::Remove
            && matches!(cause, Unschedulable::NoClusterFit { .. })
        {
            self.draft.binding.spec.clusters.clear();
        }
        (Scheduling::Failed { cause, verdicts }, None)
    }

    fn schedule(&self, scheduler: &Scheduler, term: Option<&str>) -> Decision {
        scheduler.schedule(&self.request(term), self.snapshot.clusters)
    }

    fn request<'a>(&'a self, term: Option<&'a str>) -> Request<'a> {
        let binding = &self.draft.binding;
        Request {
            affinity_term: term,
            keep_empty: replicas(binding) == 0,
            bounds: &self.draft.bounds,
            answers: self.circumstances.answers,
            ..Request::new(binding, self.circumstances.ledger)
        }
    }

    /// Takes the scheduler's clusters, and records the rules that they satisfy.
    fn adopt(
        &mut self,
        term: Option<&str>,
        targets: Vec<TargetCluster>,
        verdicts: Vec<ClusterVerdict>,
    ) -> Scheduling {
        let is_recorded = self.has_same_placement();
        let Draft { binding, has_replicas, bounds_text, .. } = &mut self.draft;
        binding.spec.clusters = if *has_replicas && is_divided(binding) && replicas(binding) == 0 {
            scaled_to_zero(binding, targets)
        } else {
            targets
        };
        if !is_recorded {
            let placement = serde_json::to_string(&binding.spec.placement).ok();
            binding::annotate(binding, keys::APPLIED_PLACEMENT_ANNOTATION, placement);
        }
        binding::annotate(binding, keys::REPLICA_BOUNDS_ANNOTATION, bounds_text.take());
        binding::annotate(binding, preemption::PREEMPTED_ANNOTATION, None);
        Scheduling::Placed { term: term.map(str::to_owned), verdicts }
    }
}

/// A cluster that is leaving the fleet keeps nothing, whatever else is decided.
pub(crate) fn drop_departed(binding: &mut Binding, clusters: &[&Cluster]) {
    binding.spec.clusters.retain(|target| is_member(clusters, &target.name));
}

/// A binding is created with its clusters. A queueing system's webhook that suspends it on the way
/// in means it to have none yet.
fn withdraw_if_born_suspended(binding: &mut Binding) {
    if binding.metadata.generation == Some(1)
        && binding.metadata.annotation(keys::APPLIED_PLACEMENT_ANNOTATION).is_some()
    {
        binding.spec.clusters.clear();
        binding::annotate(binding, keys::APPLIED_PLACEMENT_ANNOTATION, None);
        preemption::order(binding, &[]);
    }
}

/// A divided workload with no replicas keeps the copies that it has, and gains none. With none to
/// keep, Karmada's rule holds: nowhere if its pods have requirements, and everywhere if not.
fn scaled_to_zero(binding: &Binding, selected: Vec<TargetCluster>) -> Vec<TargetCluster> {
    let is_held =
        |target: &&TargetCluster| binding.spec.clusters.iter().any(|held| held.name == target.name);
    let kept: Vec<_> = selected.iter().filter(is_held).cloned().collect();
    if kept.is_empty() && binding.spec.replica_requirements.is_none() { selected } else { kept }
}

pub(crate) fn is_divided(binding: &Binding) -> bool {
    Strategy::of_binding(&binding.spec) != Strategy::Duplicated
}

fn replicas(binding: &Binding) -> i32 {
    binding.spec.replicas.unwrap_or_default()
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Preempting(victims) => write!(f, "Evicting {} to make room.", victims.join(", ")),
            Self::Preempted { cluster, by } => {
                write!(f, "Evicted from {cluster} to make room for {by}.")
            }
            Self::Descheduled(moves) => {
                let moves: Vec<_> =
                    moves.iter().map(|(cluster, count)| format!("{cluster} ({count})")).collect();
                write!(f, "Moved unschedulable replicas away from {}.", moves.join(", "))
            }
        }
    }
}

//! When a placement stands although the scheduler would now choose another.

use flotilla_api::{Metadata, keys, work::TargetCluster};
use flotilla_scheduler::{
    Decision, Scheduler, Unschedulable, Verdict, is_spread, keeps_its_groups,
};

use super::{Placer, Scheduling, is_divided, replicas};
use crate::{
    Binding,
    moves::{Delay, UNMET_SPREAD},
};

impl Placer<'_> {
    /// Whether the binding was last placed by its present rules, and nobody has asked for more.
    pub(super) fn is_undisturbed(&self) -> bool {
        !self.has_new_rules() && !self.draft.binding.is_reschedule_due()
    }

    /// Whether the binding's rules differ from those that it was last placed by.
    pub(super) fn has_new_rules(&self) -> bool {
        let bounds = self.draft.binding.metadata.annotation(keys::REPLICA_BOUNDS_ANNOTATION);
        !self.has_same_placement() || bounds != self.draft.bounds_text.as_deref()
    }

    pub(super) fn has_same_placement(&self) -> bool {
        self.history.rules == self.draft.binding.spec.placement
    }

    /// Where members own the count, the template's only follows their sum. A smaller sum must not
    /// delete a copy, which may be the busy one: the others would not grow to replace it.
    pub(super) fn keep_autoscaled_copies(&mut self) {
        let binding = &self.draft.binding;
        let is_retained =
            self.snapshot.template.metadata.label(keys::RETAIN_REPLICAS_LABEL) == Some("true");
        let copies = binding.spec.clusters.iter().filter(|share| share.replicas > 0);
        let has_enough =
            usize::try_from(replicas(binding)).is_ok_and(|n| n >= copies.clone().count());
        if is_retained && is_divided(binding) && has_enough && self.is_undisturbed() {
            copies.for_each(|share| self.draft.bounds.keep_one_on(&share.name));
        }
    }

    /// Whether the binding succeeds one that was deleted by hand, and has the clusters of its Works.
    pub(super) fn is_rebuilt(&self) -> bool {
        self.snapshot.binding.is_none() && !self.running.is_empty()
    }

    /// Keeps the clusters of a binding that has lost its record of why it has them, if any term allows.
    /// Those that it would otherwise go to count as clusters that it has had to do without.
    pub(super) fn resume(
        &mut self,
        scheduler: &Scheduler,
        terms: &[Option<String>],
    ) -> Option<Scheduling> {
        let has_lost_term =
            self.draft.binding.status.is_none() && self.has_failed_over() && self.is_undisturbed();
        if !self.is_rebuilt() && !has_lost_term {
            return None;
        }
        let mut preferred = Vec::new();
        for term in terms.iter().map(Option::as_deref) {
            let decision = self.schedule(scheduler, term);
            preferred.extend(decision.outcome.iter().flatten().map(|it| (it.name.clone(), None)));
            if self.may_stay(&decision) {
                preferred.retain(|(name, _)| !self.history.absences.contains_key(name));
                self.history.absences.extend(preferred);
                let mut targets = self.draft.binding.spec.clusters.clone();
                targets.sort_by(|a, b| a.name.cmp(&b.name));
                return Some(self.adopt(term, targets, decision.clusters));
            }
        }
        None
    }

    /// Spreading and overflow choose clusters by free capacity, which shifts all the time, and first
    /// of all because of the placement itself. Such a placement stands while it is whole and
    /// allowed. So does any, while an extender that had a say in it is silent, one that a
    /// failover made, and that of a Job or of pods that share one cluster, which a move would restart.
    pub(super) fn should_stay(&self, decision: &Decision) -> bool {
        let binding = &self.draft.binding;
        let is_uninformed = self.circumstances.answers.iter().any(Result::is_err);
        let follows_capacity = binding.spec.placement.as_ref().is_some_and(|placement| {
            let mut terms = placement.cluster_affinities.iter();
            !placement.spread_constraints.is_empty()
                || terms.any(|term| !term.overflow_affinities.is_empty())
        });
        let is_settled = self.has_failed_over()
            || self.snapshot.template.runs_once()
            || self.draft.is_indivisible;
        (follows_capacity || is_uninformed || is_settled) && self.may_stay(decision)
    }

    /// Says so if the clusters that it stays on do not meet its spread constraints, as when their zones
    /// have changed or an earlier release chose them. Moving would restart pods that nobody has touched.
    pub(super) fn note_unmet_spread(&mut self) {
        let spec = &self.draft.binding.spec;
        let has_constraints =
            spec.placement.as_ref().is_some_and(|it| !it.spread_constraints.is_empty());
        if let Some(first) = spec.clusters.first().map(|target| target.name.clone())
            && has_constraints
            && !self.draft.is_indivisible
            && !is_spread(spec, self.snapshot.clusters)
        {
            self.delay(&first, Delay::AwaitingRebalance, UNMET_SPREAD.to_owned());
        }
    }

    /// Whether the binding's clusters are a whole placement, which the decision's term allows.
    fn may_stay(&self, decision: &Decision) -> bool {
        let binding = &self.draft.binding;
        let is_uninformed = self.circumstances.answers.iter().any(Result::is_err);
        let targets = &binding.spec.clusters;
        let is_allowed = |target: &TargetCluster| {
            let found = decision.clusters.binary_search_by(|one| one.name.cmp(&target.name));
            found.is_ok_and(|at| matches!(decision.clusters[at].verdict, Verdict::Feasible { .. }))
        };
        let is_whole = || {
            if is_divided(binding) && replicas(binding) > 0 {
                let placed: i64 = targets.iter().map(|target| i64::from(target.replicas)).sum();
                return placed == i64::from(replicas(binding))
                    && (targets.len() == 1 || !self.draft.is_indivisible);
            }
            // Each copy is whole by itself, so the placement is whole unless more are on offer.
            let offered = decision.outcome.as_deref();
            !targets.is_empty()
                && targets.iter().all(|target| is_whole_copy(binding, target))
                && (is_uninformed || offered.is_ok_and(|offered| offered.len() <= targets.len()))
        };
        let has_its_groups = || {
            let mut used = self.snapshot.clusters.to_vec();
            used.retain(|cluster| {
                targets.iter().any(|target| target.name == cluster.metadata.name())
            });
            let has_others = !matches!(&decision.outcome,
                Err(cause @ Unschedulable::SpreadNotMet(_)) if !cause.lacks_room());
            keeps_its_groups(&binding.spec, &used, is_divided(binding) && has_others)
        };
        is_whole() && targets.iter().all(is_allowed) && has_its_groups()
    }
}

fn is_whole_copy(binding: &Binding, target: &TargetCluster) -> bool {
    let wanted = binding.spec.components.iter().map(|one| (&one.name, one.replicas));
    if wanted.len() > 1 {
        return wanted.eq(target.components.iter().map(|one| (&one.name, one.replicas)));
    }
    target.replicas == replicas(binding)
}

/// Every term in order, but starting at the one in use unless the user has asked for a change: a
/// workload does not move back merely because an earlier term fits again.
pub(super) fn terms_to_try(binding: &Binding, undisturbed: bool) -> Vec<Option<String>> {
    let terms = binding.spec.placement.iter().flat_map(|placement| &placement.cluster_affinities);
    let mut names: Vec<_> = terms.map(|term| Some(term.affinity_name.clone())).collect();
    if names.is_empty() {
        return vec![None];
    }
    let in_use = binding.status.as_ref().map(|status| &status.scheduler_observing_affinity_name);
    if undisturbed && let Some(position) = names.iter().position(|name| Some(name) == in_use) {
        names.rotate_left(position);
    }
    names
}

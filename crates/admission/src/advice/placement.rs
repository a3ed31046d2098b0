//! Warnings about a placement: clusters that are not there, and settings that have no effect.

use flotilla_api::policy::{
    Placement, ReplicaDivisionPreference, ReplicaSchedulingStrategy, SpreadConstraint,
    SpreadFieldValue,
};
use flotilla_scheduler::Strategy;
use lifted::field::Path;

use super::Advice;
use crate::{rules::placement::affinities, spelling};

impl Advice<'_> {
    /// Looks over a defaulted placement.
    pub(crate) fn placement(&mut self, placement: &Placement, path: &Path) {
        for (affinity, path) in affinities(placement, path) {
            self.affinity(affinity, &path);
        }
        let strategy = Strategy::of(placement);
        if let Some(scheduling) = &placement.replica_scheduling {
            self.weights(scheduling, strategy, &path.child("replicaScheduling"));
        }

        let path = path.child("spreadConstraints");
        if strategy.ignores_spread() && !placement.spread_constraints.is_empty() {
            let detail = "minGroups and maxGroups are ignored when replicas are divided by \
                          static weights; use dynamicWeight, Aggregated or Duplicated";
            self.warn(path.clone(), detail);
        }
        let constraints = &placement.spread_constraints;
        let mut is_grouped =
            constraints.iter().any(|one| one.spread_by_field == Some(SpreadFieldValue::Region));
        for (index, constraint) in constraints.iter().enumerate() {
            let is_by_label =
                constraint.spread_by_label.as_ref().is_some_and(|key| !key.is_empty());
            self.spread(constraint, is_by_label && is_grouped, &path.index(index));
            is_grouped |= is_by_label;
        }
    }

    /// Warns if the hub runs no scheduler of this name.
    pub(crate) fn scheduler(&mut self, name: &str, path: Path) {
        if let Some(ours) = self.fleet.schedulers()
            && !name.is_empty()
            && ours.iter().all(|known| known != name)
        {
            let hint = spelling::hint(name, ours.iter().map(String::as_str));
            let detail = format!("the hub leaves placement to another scheduler, {name:?}{hint}");
            self.warn(path, detail);
        }
    }

    fn weights(
        &mut self,
        scheduling: &ReplicaSchedulingStrategy,
        strategy: Strategy<'_>,
        path: &Path,
    ) {
        if strategy == Strategy::Duplicated
            && scheduling.replica_division_preference == Some(ReplicaDivisionPreference::Aggregated)
        {
            let path = path.child("replicaDivisionPreference");
            self.warn(path, "is ignored when replicas are Duplicated");
        }
        let Some(weights) = &scheduling.weight_preference else {
            return;
        };
        let path = path.child("weightPreference");
        let list_path = path.child("staticWeightList");
        match strategy {
            Strategy::Duplicated => self.warn(path, "is ignored when replicas are Duplicated"),
            Strategy::Aggregated => self.warn(path, "is ignored when replicas are Aggregated"),
            Strategy::Dynamic if weights.static_weight_list.is_empty() => {}
            Strategy::Dynamic => self.warn(list_path, "is ignored, since dynamicWeight is set"),
            Strategy::Static(_) => {
                for (index, weight) in weights.static_weight_list.iter().enumerate() {
                    let path = list_path.index(index).child("targetCluster");
                    self.affinity(&weight.target_cluster, &path);
                }
            }
        }
    }

    fn spread(&mut self, constraint: &SpreadConstraint, is_second_grouping: bool, path: &Path) {
        let is_bounded = constraint.min_groups > Some(1) || constraint.max_groups > Some(0);
        if is_bounded && is_second_grouping {
            let detail = "minGroups and maxGroups are ignored, since clusters are grouped by region \
                          or by an earlier label; the constraint only rules out those without the label";
            self.warn(path.clone(), detail);
        }
        let is_filter_only = matches!(
            constraint.spread_by_field,
            Some(SpreadFieldValue::Zone | SpreadFieldValue::Provider)
        );
        if is_bounded && is_filter_only {
            let detail = "minGroups and maxGroups are ignored for zones and providers; \
                          the constraint only rules out clusters that have none";
            self.warn(path.clone(), detail);
        }
    }
}

//! Warnings about a placement: clusters that are not there, and settings that have no effect.

use flotilla_api::policy::{
    Placement, ReplicaDivisionPreference, ReplicaSchedulingStrategy, SpreadConstraint,
    SpreadFieldValue,
};
use lifted::field::Path;

use super::Advice;
use crate::rules::placement::{Strategy, affinities};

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
        let weights = (placement.replica_scheduling.as_ref())
            .and_then(|scheduling| scheduling.weight_preference.as_ref());
        if strategy == Strategy::Static
            && weights.is_none_or(|weights| !weights.static_weight_list.is_empty())
            && !placement.spread_constraints.is_empty()
        {
            let detail = "minGroups and maxGroups are ignored when replicas are divided by \
                          static weights; use dynamicWeight, Aggregated or Duplicated";
            self.warn(path.clone(), detail);
        }
        for (index, constraint) in placement.spread_constraints.iter().enumerate() {
            self.spread(constraint, &path.index(index));
        }
    }

    fn weights(&mut self, scheduling: &ReplicaSchedulingStrategy, strategy: Strategy, path: &Path) {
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
            Strategy::Static => {
                for (index, weight) in weights.static_weight_list.iter().enumerate() {
                    let path = list_path.index(index).child("targetCluster");
                    self.affinity(&weight.target_cluster, &path);
                }
            }
        }
    }

    fn spread(&mut self, constraint: &SpreadConstraint, path: &Path) {
        if (constraint.spread_by_label.as_ref()).is_some_and(|label| !label.is_empty()) {
            let detail = "is stored, but this version of Flotilla cannot spread by label";
            self.warn(path.child("spreadByLabel"), detail);
        }
        let is_bounded = constraint.min_groups > Some(1) || constraint.max_groups > Some(0);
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

//! ClusterTaintPolicy.

use flotilla_api::policy::{ClusterTaintPolicy, MatchCondition};
use k8s_openapi::api::core::v1::Taint;
use lifted::{
    field::{Error, ErrorList, Path},
    taints,
};

use super::{Rules, placement, spec_path};
use crate::advice::Advice;

const OPERATORS: &[&str] = &["In", "NotIn"];
pub(super) const STATUSES: &[&str] = &["True", "False", "Unknown"];

impl Rules for ClusterTaintPolicy {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        let spec = &self.spec;
        let as_on_a_cluster: Vec<_> = (spec.taints.iter())
            .map(|taint| Taint {
                key: taint.key.clone(),
                value: taint.value.clone(),
                effect: taint.effect.clone(),
                time_added: None,
            })
            .collect();
        let mut faults = taints::validate_cluster_taints(&as_on_a_cluster, &spec_path("taints"));
        if let Some(targets) = &spec.target_clusters {
            faults.extend(placement::validate_affinity(targets, &spec_path("targetClusters")));
        }
        for (list, conditions) in [
            ("addOnConditions", &spec.add_on_conditions),
            ("removeOnConditions", &spec.remove_on_conditions),
        ] {
            for (index, condition) in conditions.iter().enumerate() {
                faults.extend(condition_faults(condition, &spec_path(list).index(index)));
            }
        }
        faults
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        if let Some(targets) = &self.spec.target_clusters {
            advice.affinity(targets, &spec_path("targetClusters"));
        }
    }
}

fn condition_faults(condition: &MatchCondition, path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    if !OPERATORS.contains(&condition.operator.as_str()) {
        let path = path.child("operator");
        faults.push(Error::not_supported(path, &condition.operator, OPERATORS));
    }
    for (index, status) in condition.status_values.iter().enumerate() {
        if !STATUSES.contains(&status.as_str()) {
            let path = path.child("statusValues").index(index);
            faults.push(Error::not_supported(path, status, STATUSES));
        }
    }
    faults
}

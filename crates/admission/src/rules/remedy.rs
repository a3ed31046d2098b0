//! Remedy.

use flotilla_api::remedy::Remedy;
use lifted::field::{Error, ErrorList};

use super::{Rules, spec_path, taint_policy::STATUSES};
use crate::advice::Advice;

impl Rules for Remedy {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        let mut faults = ErrorList::new();
        for (index, decision) in self.spec.decision_matches.iter().flatten().enumerate() {
            if let Some(test) = &decision.cluster_condition_match
                && !STATUSES.contains(&test.condition_status.as_str())
            {
                let path = spec_path("decisionMatches").index(index).child("clusterConditionMatch");
                let path = path.child("conditionStatus");
                faults.push(Error::not_supported(path, &test.condition_status, STATUSES));
            }
        }
        faults
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        if let Some(affinity) = &self.spec.cluster_affinity {
            let path = spec_path("clusterAffinity");
            advice.cluster_names(&affinity.cluster_names, &path.child("clusterNames"));
            if affinity.cluster_names.is_empty() {
                advice.warn(path, "matches no cluster; leave it out to match all");
            }
        }
        if self.spec.decision_matches.as_ref().is_some_and(Vec::is_empty) {
            advice.warn(spec_path("decisionMatches"), "never holds; leave it out to always act");
        }
    }
}

//! WorkloadRebalancer.

use flotilla_api::rebalancer::WorkloadRebalancer;
use lifted::field::{Error, ErrorList};

use super::{Rules, spec_path};
use crate::advice::Advice;

impl Rules for WorkloadRebalancer {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        let negative = self.spec.ttl_seconds_after_finished.filter(|seconds| *seconds < 0);
        let fault = |seconds| {
            Error::invalid(spec_path("ttlSecondsAfterFinished"), seconds, "must not be negative")
        };
        negative.map(fault).into_iter().collect()
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        for (index, workload) in self.spec.workloads.iter().enumerate() {
            advice.kind(
                &workload.api_version,
                &workload.kind,
                &spec_path("workloads").index(index),
            );
        }
    }
}

//! FederatedHPA.

use flotilla_api::autoscaling::FederatedHPA;
use k8s_openapi::api::autoscaling::v2::{
    HPAScalingPolicy, HPAScalingRules, MetricSpec, MetricTarget, ResourceMetricSource,
};
use lifted::{
    field::{ErrorList, Path},
    validation::hpa,
};

use super::{Rules, spec_path};
use crate::advice::Advice;

impl Rules for FederatedHPA {
    const HAS_DEFAULTS: bool = true;

    fn default_fields(&mut self) {
        let spec = &mut self.spec;
        spec.min_replicas.get_or_insert(1);
        let metrics = spec.metrics.get_or_insert_default();
        if metrics.is_empty() {
            metrics.push(cpu_utilization(80));
        }
        if let Some(behavior) = &mut spec.behavior {
            let up = behavior.scale_up.get_or_insert_default();
            up.stabilization_window_seconds.get_or_insert(0);
            default_rules(up, &[("Pods", 4), ("Percent", 100)]);
            // The window for scaling down is left unset, for the controller to choose.
            default_rules(behavior.scale_down.get_or_insert_default(), &[("Percent", 100)]);
        }
    }

    fn validate(&self) -> ErrorList {
        let options = hpa::Options { allow_external_metrics: true };
        let mut faults = hpa::validate_spec_with(&self.spec, &Path::new("spec"), options);
        if let Some(status) = &self.status {
            faults.extend(hpa::validate_status(status, &Path::new("status")));
        }
        faults
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        let target = &self.spec.scale_target_ref;
        if let Some(api_version) = &target.api_version {
            advice.kind(api_version, &target.kind, &spec_path("scaleTargetRef"));
        }
    }
}

fn cpu_utilization(percent: i32) -> MetricSpec {
    MetricSpec {
        type_: "Resource".to_owned(),
        resource: Some(ResourceMetricSource {
            name: "cpu".to_owned(),
            target: MetricTarget {
                type_: "Utilization".to_owned(),
                average_utilization: Some(percent),
                ..MetricTarget::default()
            },
        }),
        ..MetricSpec::default()
    }
}

/// Unless the rules say otherwise, allows the largest of `steps` every 15 seconds.
fn default_rules(rules: &mut HPAScalingRules, steps: &[(&str, i32)]) {
    let policy = |&(unit, value): &(&str, i32)| HPAScalingPolicy {
        type_: unit.to_owned(),
        value,
        period_seconds: 15,
    };
    rules.select_policy.get_or_insert_with(|| "Max".to_owned());
    (rules.policies).get_or_insert_with(|| steps.iter().map(policy).collect());
}

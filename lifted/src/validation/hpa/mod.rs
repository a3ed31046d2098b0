//! The spec and status of a horizontal autoscaler, in the shape of `autoscaling/v2`.

mod metrics;

use std::ops::RangeInclusive;

use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HPAScalingPolicy, HPAScalingRules, HorizontalPodAutoscalerSpec,
    HorizontalPodAutoscalerStatus,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;

use super::required_name_fault;
use crate::field::{Error, ErrorList, ErrorType, Path};
use crate::quantity::Quantity;
use crate::{names, resources};

const STABILIZATION_SECONDS: RangeInclusive<i32> = 0..=3600;
const PERIOD_SECONDS: RangeInclusive<i32> = 1..=1800;

/// What the autoscaler can act on. The default is what Karmada's can.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Options {
    /// Accept metrics of the type `External`. Otherwise that type is refused, and an `external`
    /// source beside one of another type is ignored.
    pub allow_external_metrics: bool,
}

/// Checks the replica bounds, the target, every metric and the scaling behaviour.
///
/// Upstream: the spec checks of Karmada's `ValidateFederatedHPA`. Differs: as in Kubernetes, a
/// negative `tolerance` is refused.
pub fn validate_spec(spec: &HorizontalPodAutoscalerSpec, path: &Path) -> ErrorList {
    validate_spec_with(spec, path, Options::default())
}

/// Like [`validate_spec`], for an autoscaler that can act on more.
///
/// Upstream: `validation.validateHorizontalPodAutoscalerSpec`. Differs: `minReplicas` is never 0.
pub fn validate_spec_with(
    spec: &HorizontalPodAutoscalerSpec,
    path: &Path,
    options: Options,
) -> ErrorList {
    let mut errors = ErrorList::new();
    let min = spec.min_replicas.unwrap_or(1);
    errors.extend(at_least(1, min, path.child("minReplicas")));
    errors.extend(at_least(min.max(1), spec.max_replicas, path.child("maxReplicas")));
    errors.extend(validate_object_reference(&spec.scale_target_ref, &path.child("scaleTargetRef")));
    for (index, metric) in spec.metrics.iter().flatten().enumerate() {
        errors.extend(metrics::faults(metric, &path.child("metrics").index(index), options));
    }
    if let Some(behavior) = &spec.behavior {
        for (field, rules) in [("scaleUp", &behavior.scale_up), ("scaleDown", &behavior.scale_down)]
        {
            let path = path.child("behavior").child(field);
            errors.extend(rules.iter().flat_map(|rules| scaling_faults(rules, &path)));
        }
    }
    errors
}

/// Checks that no replica count is negative.
///
/// Upstream: the status checks of Karmada's `ValidateFederatedHPA`.
pub fn validate_status(status: &HorizontalPodAutoscalerStatus, path: &Path) -> ErrorList {
    let faults = [
        at_least(0, status.current_replicas.unwrap_or(0), path.child("currentReplicas")),
        at_least(0, status.desired_replicas, path.child("desiredReplicas")),
    ];
    faults.into_iter().flatten().collect()
}

/// Checks a reference to the object to scale or to measure.
///
/// Upstream: `validation.ValidateCrossVersionObjectReference`. Differs: as in Karmada, `apiVersion`
/// is not checked.
pub fn validate_object_reference(
    reference: &CrossVersionObjectReference,
    path: &Path,
) -> ErrorList {
    [("kind", &reference.kind), ("name", &reference.name)]
        .into_iter()
        .filter_map(|(field, text)| {
            required_name_fault(names::path_segment, text, path.child(field))
        })
        .collect()
}

fn scaling_faults(rules: &HPAScalingRules, path: &Path) -> ErrorList {
    let mut errors = ErrorList::new();
    if let Some(seconds) = rules.stabilization_window_seconds {
        let path = path.child("stabilizationWindowSeconds");
        errors.extend(within(STABILIZATION_SECONDS, seconds, path));
    }
    if let Some(choice) = &rules.select_policy {
        errors.extend(one_of(&["Disabled", "Max", "Min"], choice, path.child("selectPolicy")));
    }
    let policies = rules.policies.as_deref().unwrap_or_default();
    if policies.is_empty() {
        errors.push(Error::required(path.child("policies"), "list at least one policy"));
    }
    for (index, policy) in policies.iter().enumerate() {
        errors.extend(policy_faults(policy, &path.child("policies").index(index)));
    }
    if let Some(tolerance) = &rules.tolerance {
        let path = path.child("tolerance");
        match quantity(tolerance, &path) {
            Ok(tolerance) => errors.extend(resources::validate_non_negative(tolerance, &path)),
            Err(error) => errors.push(error),
        }
    }
    errors
}

fn policy_faults(policy: &HPAScalingPolicy, path: &Path) -> ErrorList {
    let faults = [
        one_of(&["Percent", "Pods"], &policy.type_, path.child("type")),
        at_least(1, policy.value, path.child("value")),
        within(PERIOD_SECONDS, policy.period_seconds, path.child("periodSeconds")),
    ];
    faults.into_iter().flatten().collect()
}

fn at_least(min: i32, value: i32, path: Path) -> Option<Error> {
    (value < min).then(|| Error::invalid(path, value, format_args!("must be at least {min}")))
}

fn within(range: RangeInclusive<i32>, value: i32, path: Path) -> Option<Error> {
    let (min, max) = range.into_inner();
    (value < min || value > max)
        .then(|| Error::invalid(path, value, format_args!("must be from {min} to {max}")))
}

fn one_of(supported: &[&str], value: &str, path: Path) -> Option<Error> {
    (!supported.contains(&value)).then(|| Error::not_supported(path, value, supported))
}

fn quantity(text: &ApiQuantity, path: &Path) -> Result<Quantity, Error> {
    Quantity::try_from(text).map_err(|fault| Error::new(path.clone(), ErrorType::Invalid, fault))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn faults(mut spec: Value) -> Vec<String> {
        spec["maxReplicas"] = json!(3);
        spec["scaleTargetRef"] = json!({"kind": "Deployment", "name": "web"});
        let options = Options { allow_external_metrics: true };
        validate_spec_with(&from_value(spec).unwrap(), &Path::default(), options)
            .iter()
            .map(|error| format!("{} {:?}", error.path, error.kind))
            .collect()
    }

    fn external(target: &Value) -> Value {
        json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": target}})
    }

    #[test]
    fn an_external_metric_needs_exactly_one_readable_value() {
        let metrics = [
            external(&json!({"type": "Value", "value": "30"})),
            external(&json!({"type": "Value"})),
            external(&json!({"type": "Value", "value": "30", "averageValue": "3"})),
            external(&json!({"type": "Value", "value": "many"})),
        ];
        assert_eq!(
            faults(json!({"metrics": metrics})),
            [
                "metrics[1].external.target.averageValue Required",
                "metrics[2].external.target.value Forbidden",
                "metrics[3].external.target.value Invalid",
            ]
        );
    }

    #[test]
    fn a_tolerance_may_be_zero_but_not_negative() {
        let policies = json!([{"type": "Pods", "value": 1, "periodSeconds": 60}]);
        let rules = |tolerance| json!({"policies": policies, "tolerance": tolerance});
        assert_eq!(
            faults(json!({"behavior": {"scaleUp": rules("0"), "scaleDown": rules("-0.1")}})),
            ["behavior.scaleDown.tolerance Invalid"]
        );
    }
}

//! What a propagation policy says to the scheduler, beyond its placement.

use flotilla_api::{
    Metadata, keys,
    policy::{MovePreferenceError, MovePreferences, PropagationSpec, ReplicaBounds},
};
use flotilla_scheduler::Strategy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lifted::field::{Error, ErrorList, ErrorType, Path};

use super::{spec_path, text};
use crate::advice::Advice;

pub(super) fn validate(metadata: &ObjectMeta) -> ErrorList {
    let mut faults = ErrorList::new();
    if let Some(Err(fault)) = bounds(metadata) {
        faults.push(Error::new(path(keys::REPLICA_BOUNDS_ANNOTATION), ErrorType::Invalid, fault));
    }
    if let Err(MovePreferenceError { annotation, expected }) = MovePreferences::of(metadata) {
        let value = metadata.annotation(annotation).unwrap_or_default();
        faults.push(Error::invalid(path(annotation), value, format!("must be {expected}")));
    }
    let switch = metadata.annotation(keys::PREEMPT_ANNOTATION);
    if let Some(value) = switch.filter(|value| !matches!(*value, "true" | "false")) {
        faults.push(Error::not_supported(
            path(keys::PREEMPT_ANNOTATION),
            value,
            &["false", "true"],
        ));
    }
    faults
}

pub(super) fn advise(metadata: &ObjectMeta, spec: &PropagationSpec, advice: &mut Advice<'_>) {
    advice.scheduler(text(spec.scheduler_name.as_ref()), spec_path("schedulerName"));
    let placement = spec.placement.clone().unwrap_or_default();
    let strategy = Strategy::of(&placement);
    if let Some(Ok(bounds)) = bounds(metadata) {
        let path = path(keys::REPLICA_BOUNDS_ANNOTATION);
        if strategy == Strategy::Duplicated {
            advice.warn(path.clone(), "is ignored when replicas are Duplicated");
        }
        for cluster in bounds.clusters() {
            advice.cluster(cluster, path.clone());
        }
    }
    if metadata.annotation(keys::PREEMPT_ANNOTATION) == Some("true") {
        let path = path(keys::PREEMPT_ANNOTATION);
        if spec.schedule_priority.is_none() {
            advice.warn(path, "has no effect without spec.schedulePriority");
        } else if !strategy.heeds_capacity() && placement.spread_constraints.is_empty() {
            let detail = "has no effect, since this placement takes no account of room; \
                          use dynamicWeight or Aggregated";
            advice.warn(path, detail);
        }
    }
}

fn bounds(
    metadata: &ObjectMeta,
) -> Option<Result<ReplicaBounds, flotilla_api::policy::BoundsError>> {
    metadata.annotation(keys::REPLICA_BOUNDS_ANNOTATION).map(str::parse)
}

fn path(annotation: &str) -> Path {
    Path::new("metadata.annotations").key(annotation)
}

//! One entry of an autoscaler's `metrics`.

use k8s_openapi::api::autoscaling::v2::{
    ContainerResourceMetricSource, ExternalMetricSource, MetricIdentifier, MetricSpec,
    MetricTarget, ObjectMetricSource, PodsMetricSource, ResourceMetricSource,
};

use super::{Options, at_least, one_of, quantity, validate_object_reference};
use crate::field::{Error, ErrorList, Path};
use crate::validation::required_name_fault;
use crate::{names, resources};

const TARGET_TYPES: [&str; 3] = ["AverageValue", "Utilization", "Value"];

/// One of a metric's alternative fields, and the `type` that selects it.
struct Slot<'a> {
    metric_type: &'static str,
    field: &'static str,
    source: Option<&'a dyn Source>,
}

impl<'a> Slot<'a> {
    fn new(
        metric_type: &'static str,
        field: &'static str,
        source: Option<&'a impl Source>,
    ) -> Self {
        Self { metric_type, field, source: source.map(|source| source as _) }
    }
}

pub(super) fn faults(metric: &MetricSpec, path: &Path, options: Options) -> ErrorList {
    let mut slots = vec![
        Slot::new("Object", "object", metric.object.as_ref()),
        Slot::new("External", "external", metric.external.as_ref()),
        Slot::new("Pods", "pods", metric.pods.as_ref()),
        Slot::new("Resource", "resource", metric.resource.as_ref()),
        Slot::new("ContainerResource", "containerResource", metric.container_resource.as_ref()),
    ];
    slots.retain(|slot| options.allow_external_metrics || slot.metric_type != "External");

    let mut errors = ErrorList::new();
    if metric.type_.is_empty() {
        errors.push(Error::required(path.child("type"), ""));
    }
    let types: Vec<_> = slots.iter().map(|slot| slot.metric_type).collect();
    errors.extend(one_of(&types, &metric.type_, path.child("type")));

    // Kubernetes looks inside the first source only, whichever the type selects.
    let mut sources = slots.iter().filter_map(|slot| Some((slot.field, slot.source?)));
    if let Some((field, source)) = sources.next() {
        errors.extend(source.faults(&path.child(field)));
    }
    let has_several = sources.next().is_some();
    for slot in &slots {
        let path = path.child(slot.field);
        match (slot.metric_type == metric.type_, slot.source) {
            (true, None) => errors.push(Error::required(path, "the metric's type calls for it")),
            (false, Some(_)) if has_several => {
                errors.push(Error::forbidden(path, "set only the source that the type names"));
            }
            _ => {}
        }
    }
    errors
}

trait Source {
    fn faults(&self, path: &Path) -> ErrorList;
}

impl Source for ObjectMetricSource {
    fn faults(&self, path: &Path) -> ErrorList {
        let mut errors =
            validate_object_reference(&self.described_object, &path.child("describedObject"));
        errors.extend(named_metric_faults(&self.metric, &self.target, path));
        errors.extend(missing_value(&self.target, path));
        errors
    }
}

impl Source for ExternalMetricSource {
    fn faults(&self, path: &Path) -> ErrorList {
        let mut errors = named_metric_faults(&self.metric, &self.target, path);
        errors.extend(missing_value(&self.target, path));
        if self.target.value.is_some() && self.target.average_value.is_some() {
            let path = path.child("target").child("value");
            errors.push(Error::forbidden(path, "set value or averageValue, not both"));
        }
        errors
    }
}

impl Source for PodsMetricSource {
    fn faults(&self, path: &Path) -> ErrorList {
        let mut errors = named_metric_faults(&self.metric, &self.target, path);
        if self.target.average_value.is_none() {
            let path = path.child("target").child("averageValue");
            errors.push(Error::required(path, "a metric of pods is averaged over them"));
        }
        errors
    }
}

impl Source for ResourceMetricSource {
    fn faults(&self, path: &Path) -> ErrorList {
        resource_faults(&self.name, &self.target, path)
    }
}

impl Source for ContainerResourceMetricSource {
    fn faults(&self, path: &Path) -> ErrorList {
        let mut errors = resource_faults(&self.name, &self.target, path);
        if !self.name.is_empty() {
            errors.extend(resources::validate_container_name(&self.name, &path.child("name")));
        }
        errors.extend(required_name_fault(
            names::dns_label,
            &self.container,
            path.child("container"),
        ));
        errors
    }
}

fn named_metric_faults(
    metric: &MetricIdentifier,
    target: &MetricTarget,
    source: &Path,
) -> ErrorList {
    let name = required_name_fault(
        names::path_segment,
        &metric.name,
        source.child("metric").child("name"),
    );
    let target = target_faults(target, &source.child("target"));
    name.into_iter().chain(target).collect()
}

fn missing_value(target: &MetricTarget, source: &Path) -> Option<Error> {
    (target.value.is_none() && target.average_value.is_none()).then(|| {
        let path = source.child("target").child("averageValue");
        Error::required(path, "set value or averageValue")
    })
}

fn resource_faults(name: &str, target: &MetricTarget, source: &Path) -> ErrorList {
    let mut errors = ErrorList::new();
    if name.is_empty() {
        errors.push(Error::required(source.child("name"), "name a resource, such as cpu"));
    }
    let path = source.child("target");
    errors.extend(target_faults(target, &path));
    let remedy = "set exactly one of averageUtilization and averageValue";
    match (&target.average_utilization, &target.average_value) {
        (None, None) => errors.push(Error::required(path.child("averageUtilization"), remedy)),
        (Some(_), Some(_)) => errors.push(Error::forbidden(path.child("averageValue"), remedy)),
        _ => {}
    }
    errors
}

fn target_faults(target: &MetricTarget, path: &Path) -> ErrorList {
    let mut errors = ErrorList::new();
    if target.type_.is_empty() {
        errors.push(Error::required(path.child("type"), ""));
    }
    if !TARGET_TYPES.contains(&target.type_.as_str()) {
        let detail = format!("use one of {}", TARGET_TYPES.join(", "));
        errors.push(Error::invalid(path.child("type"), &target.type_, detail));
    }
    for (field, text) in [("value", &target.value), ("averageValue", &target.average_value)] {
        let Some(text) = text else { continue };
        let path = path.child(field);
        match quantity(text, &path) {
            Ok(amount) if amount.is_positive() => {}
            Ok(_) => errors.push(Error::invalid(path, &text.0, "must be above zero")),
            Err(error) => errors.push(error),
        }
    }
    if let Some(percent) = target.average_utilization {
        errors.extend(at_least(1, percent, path.child("averageUtilization")));
    }
    errors
}

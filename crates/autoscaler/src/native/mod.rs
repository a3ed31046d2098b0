//! The targets of HorizontalPodAutoscalers that are sent to members.
//!
//! There the members own the count. The template is marked so that the hub leaves it to them, and
//! learns their sum so that it is placed at its real size.

#[cfg(test)]
mod tests;

use flotilla_api::{
    Metadata,
    keys::{
        LAST_APPLIED_ANNOTATION, QUOTA_EXCEEDED_REASON, RETAIN_REPLICAS_LABEL, SCHEDULED_CONDITION,
    },
    work::{AggregatedStatusItem, ResourceBinding},
};
use flotilla_scheduler::Strategy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

/// Says that the hub, and no user, set the template's [`RETAIN_REPLICAS_LABEL`].
pub const MARK_ANNOTATION: &str = "flotilla.dev/retained-for-autoscaler";

/// The merge patch that marks an autoscaler's target. A label that is there stays, whatever its value.
pub fn mark(template: &ObjectMeta) -> Option<Value> {
    (template.label(RETAIN_REPLICAS_LABEL).is_none() && !template.is_deleting()).then(|| {
        json!({"metadata": {
            "labels": {RETAIN_REPLICAS_LABEL: "true"},
            "annotations": {MARK_ANNOTATION: "true"},
        }})
    })
}

/// The merge patch for a template that no autoscaler targets any more. `template` must have its
/// `managedFields`, which show whether anyone but `manager` has since asked for the label too.
pub fn unmark(template: &ObjectMeta, manager: &str) -> Option<Value> {
    template.annotation(MARK_ANNOTATION)?;
    let applied =
        template.annotation(LAST_APPLIED_ANNOTATION).and_then(|it| it.parse::<Value>().ok());
    let is_applied =
        applied.is_some_and(|it| !it["metadata"]["labels"][RETAIN_REPLICAS_LABEL].is_null());
    let field = format!("f:{RETAIN_REPLICAS_LABEL}");
    let is_shared = (template.managed_fields.iter().flatten())
        .filter(|entry| entry.manager.as_deref() != Some(manager))
        .filter_map(|entry| entry.fields_v1.as_ref())
        .any(|fields| !fields.0["f:metadata"]["f:labels"][&field].is_null());
    let mut patch = json!({"metadata": {"annotations": {MARK_ANNOTATION: null}}});
    if template.label(RETAIN_REPLICAS_LABEL) == Some("true") && !is_applied && !is_shared {
        patch["metadata"]["labels"] = json!({RETAIN_REPLICAS_LABEL: null});
    }
    Some(patch)
}

/// The count to give a Deployment whose replicas are divided, if the members' sum differs from its
/// own `replicas`. `None` unless every cluster is ready, and has reported on the template as it is now.
pub fn synced_replicas(
    template: &ObjectMeta,
    replicas: Option<i64>,
    binding: &ResourceBinding,
    is_ready: impl Fn(&str) -> bool,
) -> Option<i32> {
    let (spec, reports) = (&binding.spec, &binding.status.as_ref()?.aggregated_status);
    let is_settled = template.label(RETAIN_REPLICAS_LABEL) == Some("true")
        && spec.resource.uid == template.uid
        && Strategy::of_binding(spec) != Strategy::Duplicated
        && spec.graceful_eviction_tasks.is_empty()
        && reports.len() == spec.clusters.len();
    if !is_settled {
        return None;
    }
    // A quota may keep the template from the copies until this very sum is synced.
    let scheduled = binding.condition(SCHEDULED_CONDITION);
    let is_refused = scheduled.is_some_and(|condition| condition.reason == QUOTA_EXCEEDED_REASON);
    let sum = spec.clusters.iter().try_fold(0_i32, |sum, target| {
        let report = reports.iter().find(|report| report.cluster_name == target.name)?;
        sum.checked_add(count(report, template, is_refused).filter(|_| is_ready(&target.name))?)
    })?;
    (sum > 0 && replicas != Some(sum.into())).then_some(sum)
}

/// What a copy's spec asks for. Its status would also count the surge of a rolling update.
fn count(report: &AggregatedStatusItem, template: &ObjectMeta, may_lag: bool) -> Option<i32> {
    let status = report.status.as_ref()?.to_value();
    let is_current = report.applied == Some(true)
        && status["resourceTemplateGeneration"].as_i64()? == template.generation?;
    status["specReplicas"].as_i64().filter(|_| is_current || may_lag)?.try_into().ok()
}

//! The Events about a template.

use flotilla_api::{Metadata, cause::Cause, conditions, keys, work::ResourceBindingStatus};
use flotilla_planner::{Binding, Notice, Template};
use flotilla_runtime::{Event, Severity};
use k8s_openapi::api::core::v1::ObjectReference;

use super::Pass;

impl Pass<'_> {
    pub(super) fn announce_placement(&self, template: &Template, binding: &Binding) {
        let shares: Vec<String> = (binding.spec.clusters.iter())
            .map(|target| match binding.spec.replicas {
                Some(_) => format!("{} ({})", target.name, target.replicas),
                None => target.name.clone(),
            })
            .collect();
        let message = if shares.is_empty() {
            "Placed on no cluster.".to_owned()
        } else {
            format!("Placed on {}.", shares.join(", "))
        };
        self.tell(reference(template), Severity::Normal, "ScheduleBindingSucceed", message);
    }

    pub(super) fn announce_notices(&self, template: &Template, notices: &[Notice]) {
        for notice in notices {
            let (severity, reason) = match notice {
                Notice::Preempting(_) => (Severity::Normal, "Preempting"),
                Notice::Preempted { .. } => (Severity::Warning, keys::PREEMPTED_REASON),
                Notice::Descheduled(_) => (Severity::Normal, "DescheduleBindingSucceed"),
                Notice::Evicted { .. } => (Severity::Warning, "EvictWorkloadFromClusterSucceed"),
                Notice::FailedBack(_) => (Severity::Normal, "FailedBack"),
            };
            self.tell(reference(template), severity, reason, notice.to_string());
        }
    }

    /// Warns when a failure begins. While it lasts, the binding's conditions keep its latest cause.
    pub(super) fn announce_failures(
        &self,
        template: &Template,
        old: &Binding,
        new: &ResourceBindingStatus,
    ) {
        let warn =
            |reason, message| self.tell(reference(template), Severity::Warning, reason, message);
        if let Some(scheduled) = conditions::find(&new.conditions, keys::SCHEDULED_CONDITION)
            && !conditions::holds(scheduled)
            && old
                .condition(keys::SCHEDULED_CONDITION)
                .is_none_or(|old| old.reason != scheduled.reason)
        {
            warn("ScheduleBindingFailed", scheduled.message.clone());
        }
        for (cluster, cause) in Cause::news(old, new) {
            warn(cause.kind.name(), format!("{cluster}: {cause}"));
        }
        let old_items = old.status.iter().flat_map(|status| &status.aggregated_status);
        let failing: Vec<_> = old_items
            .filter(|item| item.applied_message.is_some())
            .map(|item| &item.cluster_name)
            .collect();
        for item in
            new.aggregated_status.iter().filter(|item| !failing.contains(&&item.cluster_name))
        {
            if let Some(cause) = &item.applied_message {
                warn("SyncFailed", format!("{}: {cause}", item.cluster_name));
            }
        }
    }

    pub(super) fn tell(
        &self,
        about: ObjectReference,
        severity: Severity,
        reason: &'static str,
        message: String,
    ) {
        self.shared.services.record(Event { about, severity, reason, message });
    }
}

/// Events are about the template, since that is what a user describes.
pub(crate) fn reference(template: &Template) -> ObjectReference {
    let key = template.key();
    ObjectReference {
        api_version: Some(template.api_version().to_owned()),
        kind: Some(key.kind.kind.clone()),
        namespace: key.namespace.clone(),
        name: Some(key.name.clone()),
        uid: Some(template.metadata().uid().to_owned()),
        ..Default::default()
    }
}

//! Questions that several crates ask of the same fields.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};

use crate::{
    RawJson,
    cluster::Cluster,
    conditions,
    drift::DriftMode,
    keys,
    work::{
        AggregatedStatusItem, ManifestStatus, ResourceBinding, ResourceBindingSpec, ResourceHealth,
        Work,
    },
};

/// Reads [`ObjectMeta`]'s optional fields, taking absent for empty as Kubernetes does.
pub trait Metadata {
    /// The name.
    fn name(&self) -> &str;
    /// The UID.
    fn uid(&self) -> &str;
    /// The resource version.
    fn version(&self) -> &str;
    /// One label's value.
    fn label(&self, key: &str) -> Option<&str>;
    /// One annotation's value.
    fn annotation(&self, key: &str) -> Option<&str>;
    /// Whether deletion has begun.
    fn is_deleting(&self) -> bool;
    /// Whether this finalizer holds the object.
    fn has_finalizer(&self, finalizer: &str) -> bool;
}

impl Metadata for ObjectMeta {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.uid.as_deref().unwrap_or_default()
    }

    fn version(&self) -> &str {
        self.resource_version.as_deref().unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().flatten().any(|held| held == finalizer)
    }
}

impl Cluster {
    /// The `Ready` condition, once the cluster has been probed.
    pub fn readiness(&self) -> Option<&Condition> {
        conditions::find(&self.status.as_ref()?.conditions, keys::READY_CONDITION)
    }

    /// Whether the cluster was last seen healthy.
    pub fn is_ready(&self) -> bool {
        self.readiness().is_some_and(conditions::holds)
    }

    /// Its `spec.id`, unless that is empty.
    pub fn id(&self) -> Option<&str> {
        self.spec.id.as_deref().filter(|id| !id.is_empty())
    }

    /// Whether both are known to stand for one cluster, whatever their names.
    pub fn is_same_cluster_as(&self, other: &Self) -> bool {
        self.id().is_some() && self.id() == other.id()
    }

    /// Whether its agent may open a tunnel to the hub.
    pub fn allows_tunnel(&self) -> bool {
        self.metadata.annotation(keys::TUNNEL_ANNOTATION) == Some("true")
    }

    /// Whether the cluster has been found unhealthy, or has fallen silent.
    pub fn is_down(&self) -> bool {
        self.readiness().is_some_and(|ready| !conditions::holds(ready))
    }
}

impl ResourceBinding {
    /// The condition of this type.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        conditions::find(&self.status.as_ref()?.conditions, type_)
    }

    /// Whether somebody has asked for a placement from scratch since the last one.
    pub fn is_reschedule_due(&self) -> bool {
        let last = self.status.as_ref().and_then(|status| status.last_scheduled_time.as_ref());
        let asked = self.spec.reschedule_triggered_at.as_ref();
        asked.zip(last).is_some_and(|(asked, last)| asked > last)
    }
}

impl ResourceBindingSpec {
    /// Its scheduling priority, which is 0 unless its policy names a class.
    pub fn priority(&self) -> i32 {
        self.schedule_priority.as_ref().and_then(|resolved| resolved.priority).unwrap_or_default()
    }

    /// Whether schedulers must leave it alone.
    pub fn is_scheduling_suspended(&self) -> bool {
        self.suspension.as_ref().is_some_and(|suspension| suspension.scheduling == Some(true))
    }
}

impl AggregatedStatusItem {
    /// Whether the copy has its latest manifest, and is working.
    pub fn is_ready(&self) -> bool {
        self.applied == Some(true) && self.health == Some(ResourceHealth::Healthy)
    }

    /// How many of the copy's `share` of replicas are ready. A kind that reports no count is as ready
    /// as it is healthy.
    pub fn ready_replicas(&self, share: i32) -> i64 {
        let status = self.status.as_ref().map(RawJson::to_value).unwrap_or_default();
        // Kubernetes leaves a count of zero out.
        let counted = status["readyReplicas"].as_i64().or(status.get("specReplicas").map(|_| 0));
        let is_healthy = self.health == Some(ResourceHealth::Healthy);
        counted.unwrap_or(if is_healthy { share.into() } else { 0 })
    }
}

impl Work {
    /// The objects that it carries.
    pub fn manifests(&self) -> &[RawJson] {
        self.spec.workload.as_ref().map_or(&[], |workload| &workload.manifests)
    }

    /// The ID on its objects. A Work made without one is known by its UID.
    pub fn permanent_id(&self) -> &str {
        self.metadata.label(keys::WORK_ID_LABEL).unwrap_or(self.metadata.uid())
    }

    /// The `Applied` condition, unless it is about an earlier spec.
    pub fn outcome(&self) -> Option<&Condition> {
        conditions::find(&self.status.as_ref()?.conditions, keys::APPLIED_CONDITION)
            .filter(|condition| condition.observed_generation == self.metadata.generation)
    }

    /// What its cluster last said of its first object, which is a binding's only one.
    pub fn copy(&self) -> Option<&ManifestStatus> {
        self.status.as_ref()?.manifest_statuses.first()
    }

    /// The condition that says that its cluster is ahead of a restored hub, if it has it.
    pub fn restore_hold(&self) -> Option<&Condition> {
        conditions::find(&self.status.as_ref()?.conditions, keys::AWAITING_APPROVAL_CONDITION)
    }

    /// The value of the annotation that approves that very hold.
    pub fn restore_approval(&self) -> Option<String> {
        self.restore_hold().map(|hold| format!("{:.0}", hold.last_transition_time.0))
    }

    /// Whether a person has let it overwrite what its cluster has.
    pub fn is_restore_approved(&self) -> bool {
        let given = self.metadata.annotation(keys::APPROVED_RESTORE_ANNOTATION);
        given.is_some() && given == self.restore_approval().as_deref()
    }

    /// Whether somebody has deleted its copy, and its drift mode leaves that so.
    pub fn is_left_deleted(&self) -> bool {
        DriftMode::of(&self.metadata) == Ok(DriftMode::Report)
            && self.status.as_ref().is_some_and(|it| {
                conditions::find(&it.conditions, keys::IN_SYNC_CONDITION).is_some()
            })
            && self.is_applied()
            && self.copy().is_none()
    }

    /// Whether its current spec has been written to its cluster.
    pub fn is_applied(&self) -> bool {
        self.outcome().is_some_and(conditions::holds)
    }
}

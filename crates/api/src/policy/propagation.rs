//! Propagation policies, in both scopes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FailoverBehavior, Placement};
use crate::resource::resource;

resource! {
    /// Places templates of its own namespace on member clusters.
    PropagationPolicy {
        group: "policy.karmada.io",
        version: "v1alpha1",
        plural: "propagationpolicies",
        scope: NamespaceResourceScope,
        spec: PropagationSpec,
    }
}

resource! {
    /// Places templates of any namespace, or of none, on member clusters.
    ClusterPropagationPolicy {
        group: "policy.karmada.io",
        version: "v1alpha1",
        plural: "clusterpropagationpolicies",
        scope: ClusterResourceScope,
        spec: PropagationSpec,
    }
}

/// Which templates a policy claims and how it places them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PropagationSpec {
    /// The policy applies to a template that any of these matches.
    #[schemars(length(min = 1))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// Has no effect; `propagateDeps` replaced it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub association: Option<bool>,
    /// Sends what a template refers to, such as ConfigMaps, along with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub propagate_deps: Option<bool>,
    /// Where the templates go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// Of the policies that match a template, the highest claims it.
    #[schemars(extend("default" = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// Whether to take templates that a lower policy has claimed.
    #[schemars(extend("default" = "Never"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemption: Option<PreemptionBehavior>,
    /// Override policies that must exist before anything is propagated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependent_overrides: Vec<String>,
    /// The scheduler that places the templates.
    #[schemars(extend("default" = "default-scheduler"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_name: Option<String>,
    /// What to do when a workload or its cluster fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<FailoverBehavior>,
    /// What to do when a member already has an object of the same name.
    #[schemars(extend("default" = "Abort"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conflict_resolution: Option<ConflictResolution>,
    /// When edits to the policy take effect; at once if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activation_preference: Option<ActivationPreference>,
    /// Holds changes back from members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    /// Leaves the members' copies in place when a template is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preserve_resources_on_deletion: Option<bool>,
    /// How urgently the templates are scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule_priority: Option<SchedulePriority>,
}

/// Matches templates of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSelector {
    /// The templates' group and version.
    pub api_version: String,
    /// The templates' kind.
    pub kind: String,
    /// Limits the match to one namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Matches one template; `labelSelector` is then ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Matches templates by their labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
}

/// Whether a policy takes templates from a lower one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PreemptionBehavior {
    /// It does.
    Always,
    /// A claimed template stays with its policy.
    #[default]
    Never,
}

/// What to do with a member's object that no Work owns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConflictResolution {
    /// Leave it, and report the conflict.
    #[default]
    Abort,
    /// Adopt it.
    Overwrite,
}

/// When edits to a policy take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ActivationPreference {
    /// At each template's next change.
    Lazy,
}

/// Holds changes back from all members or from some.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspension {
    /// Holds them back from every cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatching: Option<bool>,
    /// Holds them back from these clusters only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatching_on_clusters: Option<SuspendClusters>,
}

/// The clusters that receive no changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuspendClusters {
    /// Their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_names: Vec<String>,
}

/// Names the class that gives a workload its scheduling priority.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulePriority {
    /// The kind of class.
    pub priority_class_source: PriorityClassSource,
    /// The class's name.
    pub priority_class_name: String,
}

/// A kind of priority class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassSource {
    /// A Kubernetes PriorityClass on the hub.
    #[default]
    KubePriorityClass,
}

//! The stages that a change passes through.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    policy::{ClusterAffinity, ResourceSelector},
    resource::{is_default, resource},
};

const DEFAULT_DEADLINE_SECONDS: i32 = 600;
const DEFAULT_HISTORY_LIMIT: i32 = 10;

resource! {
    /// Sends changes to templates of its own namespace to one stage of clusters after another.
    RolloutPolicy {
        group: "flotilla.dev",
        version: "v1alpha1",
        plural: "rolloutpolicies",
        scope: NamespaceResourceScope,
        spec: RolloutPolicySpec,
    }
}

/// Which templates are staged, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicySpec {
    /// The policy applies to a template that any of these matches.
    #[schemars(length(min = 1))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// In order. A cluster is in the first stage that matches it, or else in the last.
    #[schemars(length(min = 1))]
    pub stages: Vec<Stage>,
    /// What happens when a cluster does not pass its health gate.
    #[schemars(extend("default" = "Halt"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<FailureAction>,
    /// How many revisions are kept, unless clusters run more.
    #[schemars(range(min = 2, max = 100), extend("default" = DEFAULT_HISTORY_LIMIT))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_limit: Option<i32>,
}

/// Clusters that take a change before those of the next stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    /// Its name within the policy.
    pub name: String,
    /// Its clusters; all that are left if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_affinity: Option<ClusterAffinity>,
    /// Whether it waits for `flotilla rollout approve` before it begins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires_approval: bool,
    /// How many of its clusters update at once; all if unset.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrent: Option<i32>,
    /// When a cluster counts as updated.
    #[schemars(extend("default" = "Healthy"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_gate: Option<HealthGate>,
    /// How long all its clusters must pass the gate before the next stage begins.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak_seconds: Option<i32>,
    /// How long each cluster has to pass the gate.
    #[schemars(range(min = 1), extend("default" = DEFAULT_DEADLINE_SECONDS))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline_seconds: Option<i32>,
}

/// What a cluster must report of a new revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HealthGate {
    /// That its copy is healthy.
    #[default]
    Healthy,
    /// Only that it has accepted the manifest.
    Applied,
}

/// What a failed rollout does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailureAction {
    /// Every cluster keeps what it has.
    #[default]
    Halt,
    /// Every cluster returns to the last revision that passed all stages.
    Rollback,
}

impl RolloutPolicySpec {
    /// `historyLimit`, or its default.
    pub fn kept_revisions(&self) -> usize {
        self.history_limit.unwrap_or(DEFAULT_HISTORY_LIMIT).try_into().unwrap_or_default()
    }
}

impl Stage {
    /// `deadlineSeconds`, or its default.
    pub fn deadline(&self) -> i32 {
        self.deadline_seconds.unwrap_or(DEFAULT_DEADLINE_SECONDS)
    }
}

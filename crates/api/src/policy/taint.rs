//! Tainting clusters by their conditions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ClusterAffinity;
use crate::resource::resource;

resource! {
    /// Adds taints to clusters, and removes them, as their conditions change.
    ClusterTaintPolicy {
        group: "policy.karmada.io",
        version: "v1alpha1",
        plural: "clustertaintpolicies",
        scope: ClusterResourceScope,
        spec: ClusterTaintPolicySpec,
    }
}

/// Which clusters get which taints, and when.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTaintPolicySpec {
    /// The clusters to watch; all if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_clusters: Option<ClusterAffinity>,
    /// The taints are added when all of these hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub add_on_conditions: Vec<MatchCondition>,
    /// The taints are removed when all of these hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_on_conditions: Vec<MatchCondition>,
    /// The taints.
    #[schemars(length(min = 1))]
    pub taints: Vec<Taint>,
}

/// Tests one of a cluster's conditions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MatchCondition {
    /// The condition's type, such as `Ready`.
    pub condition_type: String,
    /// `In` or `NotIn`.
    pub operator: String,
    /// Any of `True`, `False` and `Unknown`.
    pub status_values: Vec<String>,
}

/// A taint that a policy manages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// `NoSchedule` or `NoExecute`.
    pub effect: String,
    /// Its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

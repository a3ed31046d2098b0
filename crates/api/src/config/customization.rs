//! Interpreting a kind with Lua scripts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resource::resource;

resource! {
    /// Lua scripts that say what a kind means.
    ResourceInterpreterCustomization {
        group: "config.karmada.io",
        version: "v1alpha1",
        plural: "resourceinterpretercustomizations",
        scope: ClusterResourceScope,
        spec: ResourceInterpreterCustomizationSpec,
    }
}

/// A kind, and its scripts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceInterpreterCustomizationSpec {
    /// The kind.
    pub target: CustomizationTarget,
    /// The scripts.
    pub customizations: CustomizationRules,
}

/// The kind that scripts are for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomizationTarget {
    /// Its group and version.
    pub api_version: String,
    /// Its name.
    pub kind: String,
}

/// One script for each question about an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomizationRules {
    /// Defines `Retain`, which keeps what a member has set on its copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Script>,
    /// Defines `GetReplicas`, which gives the replica count and each replica's needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_resource: Option<Script>,
    /// Defines `GetComponents`, which does so for each of several pod templates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component_resource: Option<Script>,
    /// Defines `ReviseReplica`, which sets the replica count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_revision: Option<Script>,
    /// Defines `ReflectStatus`, which picks the status to collect from a copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_reflection: Option<Script>,
    /// Defines `AggregateStatus`, which merges the copies' statuses into the template's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_aggregation: Option<Script>,
    /// Defines `InterpretHealth`, which says whether a copy is working.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_interpretation: Option<Script>,
    /// Defines `GetDependencies`, which lists the objects that it refers to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependency_interpretation: Option<Script>,
}

/// The answer to one question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Script {
    /// Lua 5.1 source.
    pub lua_script: String,
}

//! Interpreting kinds with remote services.

use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resource::resource;

resource! {
    /// Services that say what kinds mean.
    ResourceInterpreterWebhookConfiguration {
        group: "config.karmada.io",
        version: "v1alpha1",
        plural: "resourceinterpreterwebhookconfigurations",
        scope: ClusterResourceScope,
        webhooks: Vec<ResourceInterpreterWebhook>,
    }
}

/// One service, and what to ask it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceInterpreterWebhook {
    /// A domain name that identifies it.
    pub name: String,
    /// How to reach it.
    pub client_config: WebhookClientConfig,
    /// It is called when any of these matches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleWithOperations>,
    /// How long to wait for it, from 1 to 30; 10 if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<i32>,
    /// The versions of the request that it understands, best first.
    pub interpreter_context_versions: Vec<String>,
}

/// Questions about some kinds. In each list, a lone `*` matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleWithOperations {
    /// The questions, such as `InterpretReplica`.
    pub operations: Vec<String>,
    /// The kinds' groups, where the core group is the empty string.
    pub api_groups: Vec<String>,
    /// The kinds' versions.
    pub api_versions: Vec<String>,
    /// The kinds' names.
    pub kinds: Vec<String>,
}

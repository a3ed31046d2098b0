//! What an object needs beside it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};

/// The objects of one kind that another object needs, by name or by labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DependentObjectReference {
    /// Their group and version.
    pub api_version: String,
    /// Their kind.
    pub kind: String,
    /// Their namespace, if their kind has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The one object's name. It outranks the selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Their labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
}

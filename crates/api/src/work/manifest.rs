//! Works: the manifests sent to one cluster, and what became of them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{RawJson, resource::resource, schema::without_format};

resource! {
    /// Objects to keep on the cluster whose execution namespace this is in.
    Work {
        group: "work.karmada.io",
        version: "v1alpha1",
        plural: "works",
        scope: NamespaceResourceScope,
        spec: WorkSpec,
        status: WorkStatus,
    }
}

/// What to keep on a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkSpec {
    /// The objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadTemplate>,
    /// Stops writes to the cluster. Status is still collected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend_dispatching: Option<bool>,
    /// Leaves the objects in place when the Work is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preserve_resources_on_deletion: Option<bool>,
}

/// The objects in a Work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadTemplate {
    /// Each object as it should be applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<RawJson>,
}

/// What became of a Work on its cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkStatus {
    /// `Applied` and `Dispatching`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// One entry for each object found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifest_statuses: Vec<ManifestStatus>,
}

/// The state of one object on a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManifestStatus {
    /// The object.
    pub identifier: ResourceIdentifier,
    /// The status collected from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<RawJson>,
    /// Whether it is working.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<ResourceHealth>,
}

/// Identifies one of a Work's objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceIdentifier {
    /// Its index among the manifests.
    #[schemars(transform = without_format)]
    pub ordinal: i64,
    /// Its API group, unless that is the core group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Its API version.
    pub version: String,
    /// Its kind.
    pub kind: String,
    /// The plural of its kind, which may be empty.
    pub resource: String,
    /// Its namespace, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

/// Whether an object on a cluster is working.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ResourceHealth {
    /// It is.
    Healthy,
    /// It is not.
    Unhealthy,
    /// It could not be judged.
    #[default]
    Unknown,
}

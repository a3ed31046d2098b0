//! The endpoints that a cluster has for a Service: `flotilla.dev/v1alpha1`.
//!
//! The hub asks by creating an [`EndpointReport`] in the cluster's execution namespace, and the member
//! side answers in its status. So the last answer outlives both, push or pull.

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resource::{is_default, resource};

/// The most endpoints in one report, which keeps it well within etcd's limit for an object.
pub const MAX_ENDPOINTS: usize = 4000;

resource! {
    /// The endpoints of one Service on the cluster whose execution namespace this is in.
    EndpointReport {
        group: "flotilla.dev",
        version: "v1alpha1",
        plural: "endpointreports",
        scope: NamespaceResourceScope,
        spec: ReportedService,
        status: EndpointReportStatus,
    }
}

/// A Service on a member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReportedService {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub service: String,
}

/// What the cluster last said. A report has no status until it has said anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EndpointReportStatus {
    /// The Service's own EndpointSlices, by name.
    pub slices: Vec<ReportedSlice>,
    /// How many endpoints are left out for want of room.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted: i64,
}

/// What other clusters can use of an EndpointSlice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReportedSlice {
    /// Its name.
    pub name: String,
    /// `IPv4`, `IPv6` or `FQDN`.
    pub address_type: String,
    /// Its ports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<EndpointPort>,
    /// Its endpoints, without their pods and nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<Endpoint>,
}

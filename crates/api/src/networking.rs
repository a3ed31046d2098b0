//! Traffic into and between clusters: `networking.karmada.io/v1alpha1`.

use k8s_openapi::api::{
    core::v1::ServiceStatus,
    networking::v1::{IngressLoadBalancerStatus, IngressSpec},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resource::{is_default, resource};

resource! {
    /// An Ingress whose backends are on several clusters.
    MultiClusterIngress {
        group: "networking.karmada.io",
        version: "v1alpha1",
        plural: "multiclusteringresses",
        scope: NamespaceResourceScope,
        #[serde(default, skip_serializing_if = "is_default")]
        spec: IngressSpec,
        status: MultiClusterIngressStatus,
    }
}

resource! {
    /// Makes the Service of the same name reachable beyond the clusters that run it.
    MultiClusterService {
        group: "networking.karmada.io",
        version: "v1alpha1",
        plural: "multiclusterservices",
        scope: NamespaceResourceScope,
        spec: MultiClusterServiceSpec,
        status: ServiceStatus,
    }
}

/// Where traffic comes in, and where it goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MultiClusterIngressStatus {
    /// The addresses that take it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer: Option<IngressLoadBalancerStatus>,
    /// The clusters that must get none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traffic_block_clusters: Vec<String>,
    /// The clusters behind each backend.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_locations: Vec<ServiceLocation>,
}

/// The clusters that have a backend Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceLocation {
    /// The Service.
    pub name: String,
    /// The clusters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
}

/// How a Service is exposed, from where and to whom.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MultiClusterServiceSpec {
    /// `CrossCluster`, for other members, or `LoadBalancer`, for the outside.
    pub types: Vec<String>,
    /// The ports for a load balancer to expose; all if unset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<ExposurePort>,
    /// Has no effect; `providerClusters` and `consumerClusters` replaced it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<ExposureRange>,
    /// Has no effect; `providerClusters` replaced it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_provision_clusters: Vec<String>,
    /// Has no effect; `consumerClusters` replaced it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_consumption_clusters: Vec<String>,
    /// The clusters whose endpoints serve; all if unset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub provider_clusters: Vec<ClusterSelector>,
    /// The clusters that can call; all if unset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub consumer_clusters: Vec<ClusterSelector>,
}

impl MultiClusterServiceSpec {
    /// Whether it is for other members, rather than for somebody's load balancer.
    pub fn is_cross_cluster(&self) -> bool {
        self.types.iter().any(|exposure| exposure == "CrossCluster")
    }
}

/// One of the Service's ports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExposurePort {
    /// Its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its number.
    pub port: i32,
}

/// A list of clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExposureRange {
    /// Their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_names: Vec<String>,
}

/// Picks one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSelector {
    /// Its name.
    pub name: String,
}

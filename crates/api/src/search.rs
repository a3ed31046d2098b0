//! Which objects of members the search API finds: `search.karmada.io/v1alpha1`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use macro_rules_attribute::apply;

use crate::{
    cluster::LocalSecretReference,
    policy::ClusterAffinity,
    resource::{Object, resource},
};

resource! {
    /// Opens some kinds on some clusters to the search API of the fleet endpoint.
    ResourceRegistry {
        group: "search.karmada.io",
        version: "v1alpha1",
        plural: "resourceregistries",
        scope: ClusterResourceScope,
        spec: ResourceRegistrySpec,
        status: ResourceRegistryStatus,
    }
}

/// What is searched, and where.
#[apply(Object!)]
pub struct ResourceRegistrySpec {
    /// The clusters to search. An empty affinity means all.
    pub target_cluster: ClusterAffinity,
    /// The kinds to search.
    pub resource_selectors: Vec<SearchedKind>,
    /// Ignored, since every search asks the members.
    pub backend_store: Option<BackendStore>,
}

/// One kind to search.
#[apply(Object!)]
pub struct SearchedKind {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// The only namespace to search; all if unset.
    pub namespace: Option<String>,
}

/// Where Karmada would copy the objects.
#[apply(Object!)]
pub struct BackendStore {
    /// An OpenSearch server.
    pub open_search: Option<OpenSearch>,
}

/// An OpenSearch server.
#[apply(Object!)]
pub struct OpenSearch {
    /// Its URLs.
    pub addresses: Vec<String>,
    /// The Secret with its user and password.
    pub secret_ref: Option<LocalSecretReference>,
}

/// What was last observed.
#[apply(Object!)]
pub struct ResourceRegistryStatus {
    /// The hub sets none.
    pub conditions: Vec<Condition>,
}

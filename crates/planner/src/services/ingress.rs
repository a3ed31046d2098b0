//! What a MultiClusterIngress's status tells its ingress controller.

use std::collections::BTreeSet;

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    networking::{MultiClusterIngress, MultiClusterIngressStatus, ServiceLocation},
};

use super::{providers::holders, service_key};
use crate::Stored;

/// The Remedy action that takes a cluster out of service.
const TRAFFIC_CONTROL: &str = "TrafficControl";

/// The names of the Services that an ingress sends traffic to.
pub fn backends(ingress: &MultiClusterIngress) -> BTreeSet<&str> {
    let rules = ingress.spec.rules.iter().flatten();
    let paths = rules.filter_map(|rule| rule.http.as_ref()).flat_map(|http| &http.paths);
    (paths.map(|path| &path.backend).chain(&ingress.spec.default_backend))
        .filter_map(|backend| Some(backend.service.as_ref()?.name.as_str()))
        .collect()
}

/// The status that an ingress should have. Its addresses are its ingress controller's to set.
pub fn ingress_status(
    ingress: &MultiClusterIngress,
    clusters: &[&Cluster],
    stored: &dyn Stored,
) -> MultiClusterIngressStatus {
    let namespace = ingress.metadata.namespace.as_deref().unwrap_or_default();
    let locate = |name: &str| ServiceLocation {
        name: name.to_owned(),
        clusters: holders(&service_key(namespace, name), stored).into_iter().collect(),
    };
    let service_locations: Vec<ServiceLocation> =
        backends(ingress).into_iter().map(locate).collect();
    let is_blocked = |cluster: &&&Cluster| {
        let mut actions = cluster.status.iter().flat_map(|status| &status.remedy_actions);
        let mut hosts = service_locations.iter().flat_map(|location| &location.clusters);
        actions.any(|action| action == TRAFFIC_CONTROL)
            && hosts.any(|name| name == cluster.metadata.name())
    };
    let blocked: BTreeSet<&str> =
        clusters.iter().filter(is_blocked).map(|cluster| cluster.metadata.name()).collect();
    MultiClusterIngressStatus {
        load_balancer: ingress.status.as_ref().and_then(|status| status.load_balancer.clone()),
        traffic_block_clusters: blocked.into_iter().map(str::to_owned).collect(),
        service_locations,
    }
}

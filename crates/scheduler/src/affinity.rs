//! Matching a cluster against an affinity.

use std::collections::BTreeMap;

use flotilla_api::cluster::{Cluster, ClusterSpec};
use flotilla_api::policy::{ClusterAffinity, SpreadFieldValue};
use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use lifted::selectors;

use crate::name_of;

/// Whether `cluster` passes every test in `affinity`. A malformed test passes no cluster.
pub fn matches_affinity(affinity: &ClusterAffinity, cluster: &Cluster) -> bool {
    mismatch(affinity, cluster).is_none()
}

/// The first test in `affinity` that `cluster` fails, in words.
pub(crate) fn mismatch(affinity: &ClusterAffinity, cluster: &Cluster) -> Option<&'static str> {
    static NO_LABELS: BTreeMap<String, String> = BTreeMap::new();
    let labels = cluster.metadata.labels.as_ref().unwrap_or(&NO_LABELS);
    let is_in = |names: &[String]| names.iter().any(|name| name == name_of(cluster));
    let mut fields = (affinity.field_selector.iter()).flat_map(|fields| &fields.match_expressions);

    if is_in(&affinity.exclude) {
        Some("listed in exclude")
    } else if !affinity.cluster_names.is_empty() && !is_in(&affinity.cluster_names) {
        Some("not listed in clusterNames")
    } else if !(affinity.label_selector.iter()).all(|wanted| selectors::matches(wanted, labels)) {
        Some("not matched by the labelSelector")
    } else if !fields.all(|expression| holds(expression, &cluster.spec)) {
        Some("not matched by the fieldSelector")
    } else {
        None
    }
}

fn holds(expression: &NodeSelectorRequirement, cluster: &ClusterSpec) -> bool {
    let field = match expression.key.as_str() {
        "provider" => SpreadFieldValue::Provider,
        "region" => SpreadFieldValue::Region,
        "zone" => SpreadFieldValue::Zone,
        _ => return false,
    };
    let listed = expression.values.as_deref().unwrap_or_default();
    let is_listed = topology(cluster, field).any(|value| listed.contains(value));
    match expression.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        _ => false,
    }
}

/// A cluster's provider, region or zones. An empty string counts as unset.
pub(crate) fn topology(
    cluster: &ClusterSpec,
    field: SpreadFieldValue,
) -> impl Iterator<Item = &String> {
    let values = match field {
        SpreadFieldValue::Provider => cluster.provider.as_slice(),
        SpreadFieldValue::Region => cluster.region.as_slice(),
        SpreadFieldValue::Zone => &cluster.zones,
        SpreadFieldValue::Cluster => &[],
    };
    values.iter().filter(|value| !value.is_empty())
}

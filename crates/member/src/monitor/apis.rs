//! The APIs in a Cluster's status.

use std::collections::BTreeMap;

use flotilla_api::{
    cluster::{APIEnablement, APIResource, ClusterStatus},
    conditions, keys,
};
use flotilla_runtime::Catalog;
use jiff::Timestamp;

/// An API that is registered but does not answer keeps its stored entry.
pub(super) fn describe(status: &mut ClusterStatus, catalog: &Catalog, now: Timestamp) {
    let mut served: BTreeMap<&str, Vec<APIResource>> = BTreeMap::new();
    for kind in catalog.kinds() {
        let resource =
            APIResource { name: kind.resource.plural.clone(), kind: kind.resource.kind.clone() };
        served.entry(&kind.resource.api_version).or_default().push(resource);
    }
    for stored in &status.api_enablements {
        if catalog.unavailable().contains(&stored.group_version) {
            served.entry(&stored.group_version).or_insert_with(|| stored.resources.clone());
        }
    }
    status.api_enablements = (served.into_iter())
        .map(|(group_version, mut resources)| {
            resources.sort_by(|a, b| a.name.cmp(&b.name));
            APIEnablement { group_version: group_version.to_owned(), resources }
        })
        .collect();

    let (complete, reason, message) = match catalog.unavailable() {
        [] => (true, "Complete", "Every API answers.".to_owned()),
        silent => (false, "Partial", format!("These APIs do not answer: {}.", silent.join(", "))),
    };
    let condition =
        conditions::new(keys::COMPLETE_API_ENABLEMENTS_CONDITION, complete, reason, &message, now);
    conditions::set(&mut status.conditions, condition);
}

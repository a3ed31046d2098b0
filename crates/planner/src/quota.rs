//! A FederatedResourceQuota's ResourceQuotas on members, and its status. Its overall limit is a
//! part of [placing](crate::Planner::place).

use std::sync::Arc;

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    keys,
    policy::{ClusterQuotaStatus, FederatedResourceQuota, FederatedResourceQuotaStatus},
    work::Work,
};
use k8s_openapi::api::core::v1::ResourceQuotaStatus;
use lifted::quantity::{ResourceList, add_list, format_list, max_list, parse_list};
use serde_json::json;

use crate::{
    Stored,
    derived::{Derivation, DerivedWorks, SourceLabels},
    find_member,
    namespace::is_reserved,
};

/// The labels that name the quota on its Works.
pub const WORK_LABELS: SourceLabels = [keys::QUOTA_NAMESPACE_LABEL, keys::QUOTA_NAME_LABEL];

/// The Works of a quota's static assignments, given those that it has now. One that is gone has none.
pub fn assign(
    quota: Option<&FederatedResourceQuota>,
    owned: &[Arc<Work>],
    clusters: &[&Cluster],
    stored: &dyn Stored,
) -> DerivedWorks {
    let mut derivation = Derivation::new(WORK_LABELS, owned, stored);
    let quota = quota.filter(|it| !it.metadata.namespace.as_deref().is_none_or(is_reserved));
    if let Some(FederatedResourceQuota { metadata: source, spec, .. }) = quota {
        let mut metadata = json!({"namespace": source.namespace, "name": source.name});
        if let Some(resolution) = source.annotation(keys::CONFLICT_RESOLUTION_ANNOTATION) {
            metadata["annotations"] = json!({keys::CONFLICT_RESOLUTION_ANNOTATION: resolution});
        }
        for assignment in &spec.static_assignments {
            // Before its first probe a cluster may lack its execution namespace.
            if let Some(cluster) = find_member(clusters, &assignment.cluster_name)
                && cluster.readiness().is_some()
            {
                // In the server's own spelling, or each would look like drift.
                let hard = parse_list(&assignment.hard).map(|hard| format_list(&hard));
                let spec = json!({"hard": hard.as_ref().unwrap_or(&assignment.hard)});
                let object = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec});
                derivation.send(source, object, cluster);
            }
        }
    }
    derivation.finish(clusters)
}

/// The status of a quota with these Works, against which this much is `placed`.
///
/// Members also count what the hub did not place, and the hub what has yet to run or runs where
/// nothing is assigned. So the greater figure is the one in use.
pub fn status(
    quota: &FederatedResourceQuota,
    assigned: &DerivedWorks,
    placed: &ResourceList,
) -> FederatedResourceQuotaStatus {
    let mut aggregated_status: Vec<ClusterQuotaStatus> = (assigned.works.iter())
        .filter_map(|plan| {
            let reported = plan.current.as_deref()?.copy()?.status.as_ref()?;
            let reported: ResourceQuotaStatus = serde_json::from_str(reported.as_str()).ok()?;
            Some(ClusterQuotaStatus {
                cluster_name: plan.cluster.clone(),
                hard: reported.hard?,
                used: reported.used.unwrap_or_default(),
            })
        })
        .collect();
    aggregated_status.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));
    let mut used = ResourceList::new();
    for cluster in &aggregated_status {
        add_list(&mut used, &parse_list(&cluster.used).unwrap_or_default());
    }
    // A resource that nothing asks for is left out, not given as zero.
    let mut placed = placed.clone();
    placed.retain(|_, amount| !amount.is_zero());
    max_list(&mut used, &placed);
    used.retain(|resource, _| quota.spec.overall.contains_key(resource));
    FederatedResourceQuotaStatus {
        overall: quota.spec.overall.clone(),
        overall_used: format_list(&used),
        aggregated_status,
    }
}

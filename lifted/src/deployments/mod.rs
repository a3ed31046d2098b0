//! The ReplicaSets and pods that belong to a Deployment.
//!
//! The functions pick from candidates that the caller has already listed or cached.

mod template;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::selectors;
pub use template::{TEMPLATE_HASH_LABEL, equal_ignoring_hash};

/// The `candidates` in the Deployment's namespace that it both selects and controls.
///
/// Upstream: `util.ListReplicaSets`. Differs: a malformed selector selects nothing instead of failing.
pub fn replica_sets<'a>(
    deployment: &Deployment,
    candidates: impl IntoIterator<Item = &'a ReplicaSet>,
) -> Vec<&'a ReplicaSet> {
    let uid = deployment.metadata.uid.as_deref();
    (candidates.into_iter())
        .filter(|set| controller_uid(&set.metadata).is_some_and(|owner| Some(owner) == uid))
        .filter(|set| selects(deployment, &set.metadata))
        .collect()
}

/// The `candidates` in the Deployment's namespace that it selects and one of `replica_sets` controls.
///
/// Upstream: `util.ListPods`. Differs: a malformed selector selects nothing instead of failing.
pub fn pods<'a, 'b>(
    deployment: &Deployment,
    replica_sets: impl IntoIterator<Item = &'b ReplicaSet>,
    candidates: impl IntoIterator<Item = &'a Pod>,
) -> Vec<&'a Pod> {
    let uids: BTreeSet<_> =
        (replica_sets.into_iter()).filter_map(|set| set.metadata.uid.as_deref()).collect();
    (candidates.into_iter())
        .filter(|pod| controller_uid(&pod.metadata).is_some_and(|owner| uids.contains(owner)))
        .filter(|pod| selects(deployment, &pod.metadata))
        .collect()
}

/// The one of a Deployment's [`replica_sets`] that has its current template. Of several, the oldest.
///
/// Upstream: `util.FindNewReplicaSet`.
pub fn new_replica_set<'a>(
    deployment: &Deployment,
    replica_sets: impl IntoIterator<Item = &'a ReplicaSet>,
) -> Option<&'a ReplicaSet> {
    let empty = PodTemplateSpec::default();
    let current = (deployment.spec.as_ref()).map_or(&empty, |spec| &spec.template);
    (replica_sets.into_iter())
        .filter(|set| {
            let template = set.spec.as_ref().and_then(|spec| spec.template.as_ref());
            equal_ignoring_hash(template.unwrap_or(&empty), current)
        })
        .min_by(|a, b| by_creation(&a.metadata, &b.metadata))
}

/// Orders objects from oldest to newest, and by name within one instant. An undated one comes first.
///
/// Upstream: `controller.ReplicaSetsByCreationTimestamp`.
pub fn by_creation(a: &ObjectMeta, b: &ObjectMeta) -> Ordering {
    (&a.creation_timestamp, &a.name).cmp(&(&b.creation_timestamp, &b.name))
}

fn controller_uid(object: &ObjectMeta) -> Option<&str> {
    let mut owners = object.owner_references.iter().flatten();
    Some(&owners.find(|owner| owner.controller == Some(true))?.uid)
}

fn selects(deployment: &Deployment, object: &ObjectMeta) -> bool {
    let no_labels = BTreeMap::new();
    let labels = object.labels.as_ref().unwrap_or(&no_labels);
    object.namespace == deployment.metadata.namespace
        && (deployment.spec.as_ref()).is_some_and(|spec| selectors::matches(&spec.selector, labels))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn web() -> Deployment {
        from_value(json!({
            "metadata": {"uid": "web", "namespace": "shop"},
            "spec": {"selector": {"matchLabels": {"app": "web"}}},
        }))
        .unwrap()
    }

    /// One object that `owner` controls, then one that misses by each condition.
    fn candidates(owner: &str) -> Value {
        let object = |uid, namespace, app, owner, controller| {
            json!({"metadata": {
                "uid": uid,
                "namespace": namespace,
                "labels": {"app": app},
                "ownerReferences": [{"uid": owner, "controller": controller}],
            }})
        };
        json!([
            object("ours", "shop", "web", owner, true),
            object("elsewhere", "blog", "web", owner, true),
            object("relabelled", "shop", "debug", owner, true),
            object("another's", "shop", "web", "other", true),
            object("merely owned", "shop", "web", owner, false),
            {"metadata": {"uid": "orphan", "namespace": "shop", "labels": {"app": "web"}}},
        ])
    }

    #[test]
    fn belonging_takes_the_namespace_the_selector_and_control() {
        let all_sets: Vec<ReplicaSet> = from_value(candidates("web")).unwrap();
        let all_pods: Vec<Pod> = from_value(candidates("ours")).unwrap();
        let sets = replica_sets(&web(), &all_sets);
        assert_eq!(sets, [&all_sets[0]]);
        assert_eq!(pods(&web(), sets, &all_pods), [&all_pods[0]]);
    }

    #[test]
    fn a_deployment_without_a_uid_does_not_own_orphans() {
        let mut unsaved = web();
        unsaved.metadata.uid = None;
        let all_sets: Vec<ReplicaSet> = from_value(candidates("web")).unwrap();
        assert!(replica_sets(&unsaved, &all_sets).is_empty());
    }
}

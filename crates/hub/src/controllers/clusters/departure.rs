//! Removing a deleted Cluster's Works and execution namespace.

use std::time::Duration;

use flotilla_api::{Metadata, cluster::Cluster, keys, names, work::Work};
use flotilla_planner::brake::{approved_at, held_by_departure};
use flotilla_runtime::{Edit, Next, ObjectKey, RequestError};
use futures::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Namespace;
use serde::Deserialize;
use serde_json::json;

use crate::{controllers::namespaces::namespace_of, state::Hub};

const POLL: Duration = Duration::from_millis(250);
const CONCURRENT_WRITES: usize = 8;

/// A ready cluster has this long to give up its copies. One that is not ready keeps them.
const DEADLINE: SignedDuration = SignedDuration::from_mins(5);

pub(super) async fn proceed(hub: &Hub, cluster: &Cluster) -> Result<Next, RequestError> {
    if !hub.works.is_synced() {
        return Ok(Next::After(POLL));
    }
    let namespace = names::execution_namespace(cluster.metadata.name());
    let works = hub.works.list(Some(&namespace));
    let held = held_by_departure(hub.planner.brake, cluster, &works).filter(|_| cluster.is_ready());
    let held = held.map(|copies| copies.to_string());
    if cluster.metadata.annotation(keys::HELD_REMOVALS_ANNOTATION) != held.as_deref() {
        let patch = json!({"metadata": {"annotations": {keys::HELD_REMOVALS_ANNOTATION: held}}});
        let edit = Edit::Merge(cluster.metadata.version(), patch);
        // The write brings the next pass.
        return hub
            .clusters
            .edit(&ObjectKey::of(&cluster.metadata), edit)
            .await
            .map(|_| Next::Idle);
    }
    if held.is_some() {
        return Ok(Next::After(super::RETRY));
    }
    if !works.is_empty() {
        let deleted_at = cluster.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        let overdue = (deleted_at.max(approved_at(cluster)))
            .is_some_and(|began| Timestamp::now().duration_since(began) > DEADLINE);
        let abandon = overdue || !cluster.is_ready();
        futures::stream::iter(works)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_WRITES, |work| async move {
                retire(hub, &work, abandon).await
            })
            .await?;
        return Ok(Next::After(POLL));
    }
    // Waiting for the namespace to go lets the name be joined again at once.
    if let Some(json) = hub.namespaces.get(&ObjectKey::global(&namespace)) {
        hub.namespaces.delete(&Namespace::deserialize(json.to_value())?.metadata).await?;
        return Ok(Next::After(POLL));
    }
    hub.clusters.remove_finalizer(&cluster.metadata, keys::CLUSTER_FINALIZER).await?;
    Ok(Next::Idle)
}

async fn retire(hub: &Hub, work: &Work, abandon: bool) -> Result<(), RequestError> {
    let metadata = &work.metadata;
    if metadata.is_deleting() {
        return if abandon {
            hub.works.remove_finalizer(metadata, keys::WORK_FINALIZER).await
        } else {
            Ok(())
        };
    }
    // Deleting a namespace would take the member's own objects with it.
    if namespace_of(work).is_some() && work.spec.preserve_resources_on_deletion != Some(true) {
        let preserve =
            Edit::Set(metadata.uid(), vec![("/spec/preserveResourcesOnDeletion", true.into())]);
        hub.works.edit(&ObjectKey::of(metadata), preserve).await?;
    }
    hub.works.delete(metadata).await
}

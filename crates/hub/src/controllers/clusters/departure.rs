//! Removing a deleted Cluster's Works and execution namespace.

use std::{sync::Arc, time::Duration};

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    keys, names,
    work::{RemovalCause, Work},
};
use flotilla_planner::{
    brake::{approved_at, held_by_departure},
    retirement::retire,
};
use flotilla_runtime::{Edit, Next, ObjectKey, RequestError};
use futures::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Namespace;
use serde::Deserialize;
use serde_json::json;

use crate::state::Hub;

const POLL: Duration = Duration::from_millis(250);
const CONCURRENT_WRITES: usize = 8;

/// A copy whose replacement is not healthy by then is left running.
const REPLACEMENT_DEADLINE: SignedDuration = SignedDuration::from_mins(4);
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
        let began = deleted_at.max(approved_at(cluster));
        let waited = began.map(|began| Timestamp::now().duration_since(began)).unwrap_or_default();
        if waited > DEADLINE || !cluster.is_ready() {
            write_all(works.iter().map(|work| abandon(hub, work)).collect()).await?;
            return Ok(Next::After(POLL));
        }
        let clusters = hub.clusters.list(None);
        let clusters: Vec<_> = clusters.iter().map(Arc::as_ref).collect();
        for round in retire(&works, &clusters, hub, waited > REPLACEMENT_DEADLINE) {
            let writes =
                round.iter().map(|one| hub.withdraw_work(&one.work, one.cause, one.preserves));
            write_all(writes.collect()).await?;
        }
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

/// Stops waiting for the member side, which leaves the copy as it is.
async fn abandon(hub: &Hub, work: &Work) -> Result<(), RequestError> {
    if work.metadata.is_deleting() {
        hub.works.remove_finalizer(&work.metadata, keys::WORK_FINALIZER).await
    } else {
        hub.withdraw_work(work, RemovalCause::NoOtherHome, false).await
    }
}

async fn write_all(
    writes: Vec<impl Future<Output = Result<(), RequestError>>>,
) -> Result<(), RequestError> {
    futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).try_collect().await
}

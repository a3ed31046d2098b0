//! Deletes the revisions that no rollout lists. An owner reference cannot cross namespaces.

use std::sync::Arc;

use flotilla_runtime::{Next, ObjectKey, Priority, Queue, RequestError};

use crate::state::{Hub, indexes::REVISIONS_BY_ROLLOUT};

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let queue = Queue::default();
    let wake = queue.clone();
    hub.rollouts.subscribe(move |change| {
        if change.affects(|it| (&it.metadata.uid, it.status.as_ref().map(|it| &it.history))) {
            wake.add(change.key.clone(), Priority::Backlog);
        }
    });
    let wake = queue.clone();
    hub.revisions.subscribe(move |change| {
        if let Some((namespace, name)) = change.new.as_ref().and_then(|it| it.rollout()) {
            wake.add(ObjectKey::namespaced(namespace, name), Priority::Backlog);
        }
    });
    let shared = hub.clone();
    super::run(hub.clone(), "revisions", 2, queue, move |key, _| reconcile(shared.clone(), key))
}

async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, RequestError> {
    // In this order, since a revision is stored after its rollout.
    let mut revisions = hub.revisions.find(&REVISIONS_BY_ROLLOUT, &key.to_string());
    if let Some(rollout) = hub.rollouts.get(&key) {
        revisions.retain(|revision| !revision.is_kept_by(&rollout));
    }
    if hub.rollouts.undecodable().iter().all(|json| ObjectKey::of_json(json) != key) {
        for revision in revisions {
            hub.revisions.delete(&revision.metadata).await?;
        }
    }
    Ok(Next::Idle)
}

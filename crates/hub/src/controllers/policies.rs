//! Lets a deleted policy go once it claims nothing.

use std::{sync::Arc, time::Duration};

use flotilla_api::Metadata;
use flotilla_planner::{Binding, marked, policy_finalizer, policy_id};
use flotilla_runtime::{Next, ObjectKey, Priority, Queue, RequestError};
use jiff::{SignedDuration, Timestamp};

use crate::state::{Hub, indexes::BINDINGS_BY_POLICY};

const POLL: Duration = Duration::from_millis(100);

/// The propagation controller releases each binding along with its template. One still claimed after
/// this long has no template that can be read, and is released here.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let queue = Queue::default();
    let wake = queue.clone();
    hub.policies.subscribe(move |change| {
        if change.new.as_ref().is_some_and(|policy| policy.metadata.is_deleting()) {
            wake.add(change.key.clone(), Priority::Edit);
        }
    });
    let shared = hub.clone();
    super::run(hub.clone(), "policies", 4, queue, move |key, _| reconcile(shared.clone(), key))
}

async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, RequestError> {
    let Some(policy) = hub.policies.get(&key) else {
        return Ok(Next::Idle);
    };
    let Some(deleted) = &policy.metadata.deletion_timestamp else {
        return Ok(Next::Idle);
    };

    let mut claimed = hub.bindings.find(&BINDINGS_BY_POLICY, policy_id(&policy));
    claimed.retain(|binding| !binding.metadata.is_deleting());
    if !claimed.is_empty() && Timestamp::now().duration_since(deleted.0).abs() < PATIENCE {
        return Ok(Next::After(POLL));
    }
    for binding in claimed {
        let released =
            Binding { metadata: marked(&binding.metadata, None), ..Binding::clone(&binding) };
        hub.bindings.store(&binding.metadata).replace(&released).await?;
    }
    hub.policies
        .store(&policy.metadata)
        .remove_finalizer(&policy.metadata, policy_finalizer(&policy))
        .await?;
    Ok(Next::Idle)
}

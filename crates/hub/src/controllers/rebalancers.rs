//! Passes a WorkloadRebalancer's requests on to bindings, and deletes it when its time is up.

use std::sync::Arc;

use flotilla_api::Metadata;
use flotilla_planner::{TemplateKey, expiry, rebalance};
use flotilla_runtime::{Edit, Next, ObjectKey, Priority, Queue, RequestError};
use jiff::Timestamp;
use serde_json::json;

use crate::state::{Hub, indexes::BINDINGS_BY_TEMPLATE};

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let queue = Queue::default();
    let wake = queue.clone();
    hub.rebalancers.subscribe(move |change| wake.add(change.key.clone(), Priority::Edit));
    let shared = hub.clone();
    super::run(hub.clone(), "rebalancers", 2, queue, move |key, _| reconcile(shared.clone(), key))
}

async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, RequestError> {
    let Some(rebalancer) = hub.rebalancers.get(&key) else {
        return Ok(Next::Idle);
    };
    let find = |template: &TemplateKey| {
        let bindings = hub.bindings.find(&BINDINGS_BY_TEMPLATE, &template.to_string());
        bindings.into_iter().find(|binding| !binding.metadata.is_deleting())
    };
    if let Some(todo) = rebalance(&rebalancer, find, Timestamp::now()) {
        for (binding, time) in todo.triggers {
            let metadata = &binding.metadata;
            let edit =
                Edit::Set(metadata.uid(), vec![("/spec/rescheduleTriggeredAt", json!(time))]);
            hub.bindings.store(metadata).edit(&ObjectKey::of(metadata), edit).await?;
        }
        // The write brings the next pass.
        hub.rebalancers.set_status(&rebalancer.metadata, &todo.status).await?;
    } else if let Some(expiry) = expiry(&rebalancer) {
        match Timestamp::now().duration_until(expiry).try_into() {
            Ok(left) => return Ok(Next::After(left)),
            Err(_) => hub.rebalancers.delete(&rebalancer.metadata).await?,
        }
    }
    Ok(Next::Idle)
}

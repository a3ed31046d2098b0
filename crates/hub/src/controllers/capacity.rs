//! Keeps the ledger equal to the caches, and gives freed room to waiting bindings by priority.

use std::{cmp::Reverse, collections::BTreeMap, convert::Infallible, sync::Arc};

use flotilla_planner::TemplateKey;
use flotilla_runtime::{Next, Priority};

use crate::state::{Hub, indexes::WAITING_BINDINGS};

/// Must come before other subscribers, whose passes expect the ledger to know of their change. Each
/// listener reads its store again under the ledger's lock, since two may be called out of order.
pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let shared = hub.clone();
    hub.clusters.subscribe(move |change| {
        let (hub, key) = (&*shared, &change.key);
        hub.update_ledger(|ledger| ledger.set_cluster(&key.name, hub.clusters.get(key).as_deref()));
    });
    let shared = hub.clone();
    hub.capacities.subscribe(move |change| {
        let (hub, key) = (&*shared, &change.key);
        hub.update_ledger(|ledger| {
            ledger.set_report(&key.name, hub.capacities.get(key).as_ref().map(|one| &one.report))
        });
    });
    let shared = hub.clone();
    hub.bindings.subscribe(move |change| {
        if let Some(binding) = change.states().last() {
            shared.record_binding(&binding.spec.resource);
        }
    });
    let shared = hub.clone();
    super::run(hub.clone(), "capacity", 1, hub.freed_room.clone(), move |_, _| {
        offer(shared.clone())
    })
}

/// Each priority has had its pass before the next begins, since passes run side by side.
async fn offer(hub: Arc<Hub>) -> Result<Next, Infallible> {
    let mut waiting = BTreeMap::<_, Vec<_>>::new();
    for binding in hub.bindings.find(&WAITING_BINDINGS, "") {
        let key = TemplateKey::of(&binding.spec.resource);
        waiting.entry(Reverse(binding.spec.priority())).or_default().push(key);
    }
    for keys in waiting.into_values() {
        hub.propagation.add_and_wait(keys, Priority::Routine).await;
    }
    Ok(Next::Idle)
}

//! Keeps the ledger equal to the caches, and gives freed room to waiting bindings by priority.

use std::{cmp::Reverse, collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use flotilla_planner::TemplateKey;
use flotilla_runtime::{Next, ObjectKey, Priority};
use flotilla_scheduler::Consequences;

use crate::state::{Hub, indexes::WAITING_BINDINGS};

/// The least time between offers. A binding that fits and then cannot be written frees its room
/// again, which brings the next offer and so cuts its own back-off short.
const PAUSE: Duration = Duration::from_millis(250);

/// Must come before other subscribers, whose passes expect the ledger to know of their change. Each
/// listener reads its store again under the ledger's lock, since two may be called out of order.
pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let shared = hub.clone();
    hub.clusters.subscribe(move |change| {
        let (hub, key) = (&*shared, &change.key);
        hub.update_ledger(|ledger| ledger.set_cluster(&key.name, hub.clusters.get(key).as_deref()));
        if change.new.is_none() {
            record_report(hub, key);
        }
    });
    let shared = hub.clone();
    hub.capacities.subscribe(move |change| record_report(&shared, &change.key));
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

/// A deleted report stands while its cluster does, since it is about to be written again and the
/// summary would meanwhile admit workloads that no node can run.
fn record_report(hub: &Hub, key: &ObjectKey) {
    hub.update_ledger(|ledger| match hub.capacities.get(key) {
        Some(capacity) => ledger.set_report(&key.name, Some(&capacity.report)),
        None if hub.clusters.get(key).is_none() => ledger.set_report(&key.name, None),
        None => Consequences::default(),
    });
}

/// Each priority has had its pass before the next begins, since passes run side by side.
async fn offer(hub: Arc<Hub>) -> Result<Next, Infallible> {
    let mut waiting = BTreeMap::<_, Vec<_>>::new();
    for binding in hub.bindings.find(&WAITING_BINDINGS, "") {
        let key = TemplateKey::of(&binding.spec.resource);
        waiting.entry(Reverse(binding.spec.priority())).or_default().push(key);
    }
    for (Reverse(rank), keys) in waiting {
        // Or any newly edited workload would get to the room first.
        let priority = if rank > 0 { Priority::Edit } else { Priority::Routine };
        hub.propagation.add_and_wait(keys, priority).await;
    }
    tokio::time::sleep(PAUSE).await;
    Ok(Next::Idle)
}

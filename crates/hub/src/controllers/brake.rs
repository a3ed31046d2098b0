//! Rules on pending removals once the change that asks for them has shown its whole size.

use std::{convert::Infallible, sync::Arc, time::Duration};

use flotilla_runtime::{Next, Priority};
use jiff::Timestamp;

use crate::state::Hub;

/// The queue's only key.
pub(super) const PENDING: &str = "pending";

/// One `kubectl apply` may edit many policies, one after another.
const QUIET: Duration = Duration::from_millis(500);
/// A hub that is never quiet still rules this soon.
const LONGEST_COUNT: Duration = Duration::from_secs(15);

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let shared = hub.clone();
    super::run(hub.clone(), "brake", 1, hub.pending_removals.clone(), move |_, _| {
        rule(shared.clone())
    })
}

async fn rule(hub: Arc<Hub>) -> Result<Next, Infallible> {
    let counting = async {
        let mut counted = None;
        loop {
            let last = hub.brake.lock().last_asked();
            if last == counted {
                return;
            }
            counted = last;
            tokio::time::sleep(QUIET).await;
            hub.propagation.catch_up().await;
            // The rest of the change may have left a dependency to the workloads that came first.
            let pending = hub.brake.lock().pending();
            hub.propagation.add_and_wait(pending, Priority::Edit).await;
        }
    };
    let _ = tokio::time::timeout(LONGEST_COUNT, counting).await;
    let ruled = hub.brake.lock().rule(Timestamp::now());
    hub.propagation.add_all(ruled, Priority::Edit);
    Ok(Next::Idle)
}

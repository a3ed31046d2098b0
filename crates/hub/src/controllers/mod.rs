//! The controllers. Each subscribes to the changes that concern it, and runs once the caches are
//! whole.

mod approvals;
mod autoscaling;
mod brake;
mod capacity;
pub(crate) mod clusters;
pub(crate) mod kinds;
mod namespaces;
mod policies;
mod propagation;
mod quotas;
mod rebalancers;
mod revisions;
mod services;
mod steps;
mod strays;
mod warnings;

use std::{error::Error, fmt::Display, hash::Hash, sync::Arc};

use flotilla_runtime::{Next, Queue};
use tokio::task::JoinSet;

use crate::state::Hub;

pub(crate) fn start(hub: &Arc<Hub>, tasks: &mut JoinSet<()>) {
    tasks.spawn(approvals::start(hub));
    autoscaling::start(hub, tasks);
    tasks.spawn(brake::start(hub));
    tasks.spawn(capacity::start(hub));
    tasks.spawn(clusters::start(hub));
    tasks.spawn(kinds::start(hub));
    tasks.spawn(namespaces::start(hub));
    tasks.spawn(policies::start(hub));
    tasks.spawn(propagation::start(hub));
    tasks.spawn(quotas::start(hub));
    tasks.spawn(rebalancers::start(hub));
    tasks.spawn(revisions::start(hub));
    services::start(hub, tasks);
    tasks.spawn(strays::start(hub));
    if hub.tells_every_step {
        steps::subscribe(hub);
    }
}

/// Works through `queue`, but only once absence from a cache means something.
async fn run<K, F, E>(
    hub: Arc<Hub>,
    name: &str,
    workers: usize,
    queue: Queue<K>,
    reconcile: impl Fn(K, u32) -> F,
) where
    K: Clone + Display + Hash + Ord + Send + 'static,
    F: Future<Output = Result<Next, E>> + Send + 'static,
    E: Error + Send + 'static,
{
    hub.works.synced().await;
    run_before_works(hub, name, workers, queue, reconcile).await;
}

/// Likewise, for a controller on the way of a first delivery. Its passes may not take a Work's
/// absence for a fact until [`Hub::synced`].
async fn run_before_works<K, F, E>(
    hub: Arc<Hub>,
    name: &str,
    workers: usize,
    queue: Queue<K>,
    reconcile: impl Fn(K, u32) -> F,
) where
    K: Clone + Display + Hash + Ord + Send + 'static,
    F: Future<Output = Result<Next, E>> + Send + 'static,
    E: Error + Send + 'static,
{
    hub.synced_but_for_works().await;
    queue.run(hub.metrics.queue(name), workers, reconcile).await;
}

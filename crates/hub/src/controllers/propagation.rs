//! Runs propagation's jobs.

use std::sync::Arc;

use flotilla_propagation::Job;
use flotilla_runtime::with_rest;
use futures::FutureExt;
use tokio::task::JoinSet;

use super::run_before_works;
use crate::state::Hub;

/// Enough to keep the throttle full, so that in a burst a delivery is always waiting and goes ahead of
/// status. More would only make an edit's writes wait behind theirs.
const WORKERS: usize = 16;

pub(super) fn start(hub: &Arc<Hub>, tasks: &mut JoinSet<()>) {
    let (ranked, shared) = (Arc::downgrade(&hub.propagation), hub.propagation.clone());
    hub.host.templates.rank_by(move |key| ranked.upgrade().map_or(0, |it| it.rank(key)));
    let weighed = Arc::downgrade(hub);
    hub.host.templates.weigh_by(move |key| weighed.upgrade().map_or(0, |hub| hub.bulk(key)));
    let reconcile = move |key, turn| shared.clone().run(Job::Template(key), turn);
    let queue = hub.host.templates.clone();
    tasks.spawn(run_before_works(hub.clone(), "propagation", WORKERS, queue, reconcile));
    for (name, workers, queue) in hub.host.others.clone() {
        let shared = hub.propagation.clone();
        let run = move |job, turn| {
            // A release's pass reads all of its objects, and news of any of them brings one.
            let rests = matches!(job, Job::Release(_));
            let pass = shared.clone().run(job, turn);
            if rests { with_rest(pass).left_future() } else { pass.right_future() }
        };
        tasks.spawn(run_before_works(hub.clone(), name, workers, queue, run));
    }
    let hub = hub.clone();
    tasks.spawn(async move {
        hub.synced().await;
        hub.propagation.works_listed();
    });
}

//! What the leading replica does, for one term.

use std::{net::TcpListener, sync::Arc};

use flotilla_api::names::{HUB_LEASE, HUB_NAMESPACE};
use flotilla_propagation::Settings;
use flotilla_runtime::{
    Fence, ObjectKey, Transport,
    election::{Candidate, Identity},
};
use tokio::task::JoinSet;

use crate::{
    Error, Options, controllers, extenders::Extenders, replica::Replica, settings, state::Hub,
};

pub(crate) fn candidate(listener: &TcpListener, options: &Options) -> Candidate {
    Candidate {
        lease: ObjectKey::namespaced(HUB_NAMESPACE, HUB_LEASE),
        identity: Identity::listening_on(listener),
        duration: options.lease_duration,
    }
}

/// Runs the controllers until dropped. They start from new lists: a cache kept while standing by
/// might lag behind what the last leader acted on, and undo it.
pub(crate) async fn lead(
    replica: &Replica,
    transport: &Transport,
    options: &Options,
    fence: Fence,
) -> Result<(), Error> {
    if options.hold_deletions {
        tracing::warn!("deletions on members wait: {}", controllers::DELETIONS_HELD);
    }
    let (transport, extenders) =
        (fence.guard(transport.clone()), Extenders::new(&options.planner.schedulers)?);
    let settings = Settings::of_planner(&options.planner, options.scheduler_configuration.clone());
    let mut tasks = JoinSet::new();
    tasks.spawn(settings::publish(transport.client(), settings));
    let shared = (replica.metrics.clone(), replica.directory.clone());
    let hub = Arc::new(Hub::new(transport, fence, shared, options, extenders, &mut tasks));
    let _office = Office::take(replica, &hub);
    controllers::start(&hub, &mut tasks);
    hub.follow(&mut tasks);
    while let Some(ended) = tasks.join_next().await {
        ended?;
    }
    Ok(())
}

/// Shows the replica as the leader for as long as it lives.
struct Office<'a>(&'a Replica);

impl<'a> Office<'a> {
    fn take(replica: &'a Replica, hub: &Arc<Hub>) -> Self {
        replica.series.begin_term(hub);
        *replica.leading.lock() = Some(hub.clone());
        Self(replica)
    }
}

impl Drop for Office<'_> {
    fn drop(&mut self) {
        let _hub = self.0.leading.lock().take();
    }
}

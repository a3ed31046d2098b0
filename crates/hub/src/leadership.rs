//! What the leading replica does, for one term.

use std::{net::TcpListener, sync::Arc};

use flotilla_api::names::HUB_NAMESPACE;
use flotilla_runtime::{
    Fence, ObjectKey, Transport,
    election::{Candidate, Identity},
};
use tokio::task::JoinSet;

use crate::{
    Error, Options, Settings, controllers, extenders::Extenders, identity::ACCOUNT,
    replica::Replica, settings, state::Hub,
};

const HELD: &str = "the hub runs with --hold-deletions";

/// The limits on one term's writes.
pub(crate) struct Term {
    fence: Fence,
    hold_deletions: bool,
}

impl Term {
    /// Every client of a member must pass through here.
    pub(crate) fn member(&self, transport: Transport) -> Transport {
        let transport = self.fence.guard(transport);
        if self.hold_deletions { transport.without_deletes(HELD) } else { transport }
    }
}

pub(crate) fn candidate(listener: &TcpListener, options: &Options) -> Candidate {
    Candidate {
        lease: ObjectKey::namespaced(HUB_NAMESPACE, ACCOUNT),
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
        tracing::warn!("deletions on members wait: {HELD}");
    }
    let (transport, extenders) =
        (fence.guard(transport.clone()), Extenders::new(&options.schedulers)?);
    let settings = settings::publish(transport.client(), Settings::of(options));
    let term = Term { fence, hold_deletions: options.hold_deletions };
    let mut tasks = JoinSet::new();
    tasks.spawn(settings);
    let metrics = replica.metrics.clone();
    let hub = Arc::new(Hub::new(transport, term, metrics, options, extenders, &mut tasks));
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
        let hub = self.0.leading.lock().take();
        if let Some(hub) = hub {
            // A watch that has yet to list its kind holds the hub that holds it.
            hub.templates.watched.write().clear();
        }
    }
}

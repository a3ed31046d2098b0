//! An Event when a cluster goes down, and one when it is back.

use flotilla_api::{Metadata, cluster::Cluster};
use flotilla_runtime::{Event, Severity};
use kube::Resource;

use crate::state::Hub;

pub(super) fn subscribe(hub: &Hub) {
    let events = hub.events.clone();
    hub.clusters.subscribe(move |change| {
        if let Some(event) =
            change.old.as_ref().zip(change.new.as_ref()).and_then(|(old, new)| event(old, new))
        {
            events.record(event);
        }
    });
}

/// It lands in the namespace `default`, which tenants may have, so it leaves out the condition's message.
fn event(old: &Cluster, new: &Cluster) -> Option<Event> {
    let (name, cause) = (new.metadata.name(), &new.readiness()?.reason);
    let (severity, reason, message) = match (old.is_down(), new.is_down()) {
        (false, true) => {
            let message = format!(
                "{name} is not Ready ({cause}). `flotilla status --cluster {name}` says why."
            );
            (Severity::Warning, "ClusterNotReady", message)
        }
        (true, false) => (Severity::Normal, "ClusterReady", format!("{name} is Ready again.")),
        _ => return None,
    };
    Some(Event { about: new.object_ref(&()), severity, reason, message })
}

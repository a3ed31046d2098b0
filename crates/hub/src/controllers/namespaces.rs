//! Gives every member a Work for each of the hub's namespaces.
//!
//! A namespace owns those Works, so Kubernetes' garbage collector deletes them with it.

use std::sync::Arc;

use flotilla_api::Metadata;
use flotilla_planner::{Template, follows_automatically};
use flotilla_runtime::{Next, ObjectKey, Priority, Queue, RequestError};
use futures::future::join_all;

use crate::state::{Hub, indexes::WORKS_BY_OWNER};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot read the namespace")]
    Decode(#[from] serde_json::Error),
    #[error(transparent)]
    Plan(#[from] flotilla_planner::Error),
    #[error("cannot write a Work")]
    Write(#[from] RequestError),
}

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let queue = Queue::default();
    let wake = queue.clone();
    hub.namespaces.subscribe(move |change| {
        wake.add(
            change.key.clone(),
            Priority::Edit.unless_initial(change.initial),
        );
    });
    let (wake, namespaces) = (queue.clone(), hub.namespaces.clone());
    hub.clusters.subscribe(move |change| {
        if !change.initial && change.affects(|cluster| cluster.readiness().is_some()) {
            wake.add_all(namespaces.keys(None), Priority::Edit);
        }
    });
    let wake = queue.clone();
    hub.works.subscribe(move |change| {
        if !change.initial && change.affects(|work| work.metadata.generation) {
            let owners = change
                .states()
                .flat_map(|work| work.metadata.owner_references.iter().flatten());
            let namespaces = owners.filter(|owner| owner.kind == "Namespace");
            wake.add_all(
                namespaces.map(|owner| ObjectKey::global(&owner.name)),
                Priority::Routine,
            );
        }
    });
    let shared = hub.clone();
    super::run(hub.clone(), "namespaces", 4, queue, move |key, _| {
        reconcile(shared.clone(), key)
    })
}

async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, Error> {
    let Some(json) = hub.namespaces.get(&key) else {
        return Ok(Next::Idle);
    };
    let mut object = json.to_value();
    hub.namespaces.endpoint().add_type(&mut object);
    let namespace = Template::new(object, Vec::new())?;
    if namespace.metadata().is_deleting() || !follows_automatically(namespace.metadata()) {
        return Ok(Next::Idle);
    }
    let owned = hub.works.find(&WORKS_BY_OWNER, namespace.metadata().uid());
    let clusters = hub.clusters.list(None);
    let clusters: Vec<_> = clusters.iter().map(Arc::as_ref).collect();
    let plans = hub
        .planner
        .plan_namespace(&namespace, &owned, &clusters, &*hub)?;
    for written in join_all(plans.iter().map(|plan| hub.store_work(plan))).await {
        written?;
    }
    Ok(Next::Idle)
}

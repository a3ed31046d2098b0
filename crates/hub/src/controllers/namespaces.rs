//! Gives every member a Work for each of the hub's namespaces.
//!
//! A namespace owns those Works, so Kubernetes' garbage collector deletes them with it. The
//! `strays` controller then gives the cause.

use std::sync::Arc;

use flotilla_api::{Metadata, conditions, keys, work::Work};
use flotilla_planner::{
    GroupKind, Obstacle, Template, cluster_of, follows_automatically, overrides::concerns,
};
use flotilla_runtime::{Event, Next, ObjectKey, Priority, Queue, RequestError, Severity};
use futures::{FutureExt, future::join_all};
use k8s_openapi::api::core::v1::ObjectReference;

use super::propagation::{reference, template_key};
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
        wake.add(change.key.clone(), Priority::Edit.unless_initial(change.initial));
    });
    let (wake, namespaces) = (queue.clone(), hub.namespaces.clone());
    hub.clusters.subscribe(move |change| {
        if !change.initial
            && change.affects(|cluster| {
                (cluster.readiness().is_some(), &cluster.metadata.labels, &cluster.spec)
            })
        {
            wake.add_all(namespaces.keys(None), Priority::Edit);
        }
    });
    let (wake, namespaces) = (queue.clone(), hub.namespaces.clone());
    hub.overrides.subscribe(move |change| {
        if !change.initial && change.key.namespace.is_none() {
            let mut keys = namespaces.keys(None);
            keys.retain(|key| {
                let template = template_key(&GroupKind::new("v1", "Namespace"), key.clone());
                change.states().any(|policy| concerns(policy, &template))
            });
            wake.add_all(keys, Priority::Edit);
        }
    });
    let (wake, events) = (queue.clone(), hub.events.clone());
    hub.works.subscribe(move |change| {
        let Some(owner) =
            change.states().find_map(Work::owning_namespace).filter(|_| !change.initial)
        else {
            return;
        };
        if change.affects(|work| work.metadata.generation) {
            wake.add(ObjectKey::global(&owner.name), Priority::Routine);
        }
        // A namespace has no binding to show a failure on.
        if let Some(work) = change.new.as_deref()
            && let Some(failure) = work.outcome().filter(|outcome| !conditions::holds(outcome))
            && failure.reason != keys::DELETION_PENDING_REASON
            && change.affects(|work| work.outcome().map(conditions::holds))
        {
            let about = ObjectReference {
                api_version: Some(owner.api_version.clone()),
                kind: Some(owner.kind.clone()),
                name: Some(owner.name.clone()),
                uid: Some(owner.uid.clone()),
                ..Default::default()
            };
            let message = format!("{}: {}", cluster_of(work), failure.message);
            events.record(Event {
                about,
                severity: Severity::Warning,
                reason: "SyncFailed",
                message,
            });
        }
    });
    let (wake, namespaces) = (queue.clone(), hub.namespaces.clone());
    let subscription = hub.interpretation.subscribe(move |changed| {
        if changed.contains("", "Namespace") {
            wake.add_all(namespaces.keys(None), Priority::Routine);
        }
    });
    let shared = hub.clone();
    super::run(hub.clone(), "namespaces", 4, queue, move |key, _| reconcile(shared.clone(), key))
        .map(|()| drop(subscription))
}

async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, Error> {
    let Some(json) = hub.namespaces.get(&key) else {
        return Ok(Next::Idle);
    };
    let mut object = json.to_value();
    hub.namespaces.endpoint().add_type(&mut object);
    let namespace = Template::new(object, vec!["v1".to_owned()])?;
    if namespace.metadata().is_deleting() || !follows_automatically(namespace.metadata()) {
        return Ok(Next::Idle);
    }
    let owned = hub.works.find(&WORKS_BY_OWNER, namespace.metadata().uid());
    let clusters = hub.clusters.list(None);
    let clusters: Vec<_> = clusters.iter().map(Arc::as_ref).collect();
    let plans = (hub.interpretation)
        .run(|rules| hub.planner.plan_namespace(rules, &namespace, &owned, &clusters, &*hub))
        .await?;
    for plan in &plans {
        if let Some(Obstacle::Fault(cause)) = &plan.obstacle {
            let (about, message) = (reference(&namespace), format!("{}: {cause}", plan.cluster));
            hub.events.record(Event {
                about,
                severity: Severity::Warning,
                reason: "SyncFailed",
                message,
            });
        }
    }
    for written in join_all(plans.iter().map(|plan| hub.store_work(plan))).await {
        written?;
    }
    Ok(Next::Idle)
}

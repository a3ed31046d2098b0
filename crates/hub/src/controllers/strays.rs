//! Gives a cause to the Works that nothing else will: those that were deleted along with a Namespace,
//! and those whose binding has vanished for good.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_api::{
    Metadata,
    work::{RemovalCause, Work},
};
use flotilla_planner::{binding_id, binding_of};
use flotilla_runtime::{Next, ObjectKey, Priority, Queue, RequestError};
use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;

use crate::state::{
    Hub,
    indexes::{WORKS_BY_BINDING_NAME, binding_key},
};

/// A template that still exists has this long to get a new binding, which takes its Works up.
const PATIENCE: Duration = Duration::from_secs(15);

struct Controller {
    hub: Arc<Hub>,
    /// Since when each Work has been without a binding.
    unbound: Mutex<HashMap<ObjectKey, Instant>>,
}

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let queue = Queue::default();
    let wake = queue.clone();
    hub.works.subscribe(move |change| {
        if change.new.as_deref().is_some_and(awaits_cause) {
            wake.add(change.key.clone(), Priority::Bulk);
        }
    });
    let (wake, shared) = (queue.clone(), hub.clone());
    hub.bindings.subscribe(move |change| {
        if change.new.is_none() {
            wake_works_of(&shared, &change.key.to_string(), &wake);
        }
    });

    let controller = Arc::new(Controller { hub: hub.clone(), unbound: Mutex::default() });
    let run = super::run(hub.clone(), "strays", 8, queue.clone(), move |key, _| {
        controller.clone().reconcile(key)
    });
    let hub = hub.clone();
    async move {
        let take_stock = async {
            hub.synced().await;
            let keys = hub.bindings.stores().into_iter().flat_map(|store| store.keys(None));
            let bound: HashSet<String> = keys.map(|key| key.to_string()).collect();
            for name in
                hub.works.values(&WORKS_BY_BINDING_NAME).iter().filter(|it| !bound.contains(*it))
            {
                wake_works_of(&hub, name, &queue);
            }
        };
        tokio::join!(run, take_stock);
    }
}

fn wake_works_of(hub: &Hub, binding: &str, queue: &Queue<ObjectKey>) {
    let works = hub.works.find(&WORKS_BY_BINDING_NAME, binding);
    let staying = works.iter().filter(|work| !work.metadata.is_deleting());
    queue.add_all(staying.map(|work| ObjectKey::of(&work.metadata)), Priority::Backlog);
}

fn awaits_cause(work: &Work) -> bool {
    work.metadata.is_deleting() && work.removal_cause().is_none()
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, RequestError> {
        let (hub, since) = (&*self.hub, self.unbound.lock().remove(&key));
        let Some(work) = hub.works.get(&key) else {
            return Ok(Next::Idle);
        };
        if let Some(owner) = work.owning_namespace().filter(|_| awaits_cause(&work)) {
            let namespace: Option<Namespace> =
                hub.namespaces.endpoint().get(&ObjectKey::global(&owner.name)).await?;
            let is_wanted = namespace
                .is_some_and(|it| it.metadata.uid() == owner.uid && !it.metadata.is_deleting());
            let cause =
                if is_wanted { RemovalCause::Unexplained } else { RemovalCause::TemplateDeleted };
            return hub.withdraw_work(&work, cause, false).await.map(|()| Next::Idle);
        }

        let Some(name) = binding_key(&work).filter(|_| binding_of(&work).is_some()) else {
            return Ok(Next::Idle);
        };
        let since = since.unwrap_or_else(Instant::now);
        if let Some(left) = PATIENCE.checked_sub(since.elapsed()) {
            self.unbound.lock().insert(key, since);
            return Ok(Next::After(left));
        }
        hub.propagation.catch_up().await;
        // From the server, since a binding that cannot be decoded is in no cache.
        let [namespaced, global] = hub.bindings.stores();
        let store = if name.namespace.is_some() { namespaced } else { global };
        let binding = store.refresh(&name).await?;
        if let Some(work) = hub.works.get(&key).filter(|work| !work.metadata.is_deleting())
            && binding.is_none_or(|binding| binding_of(&work) != Some(binding_id(&binding)))
        {
            hub.withdraw_work(&work, RemovalCause::Unexplained, false).await?;
        }
        Ok(Next::Idle)
    }
}

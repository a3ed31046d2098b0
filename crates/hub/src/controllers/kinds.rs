//! Watches exactly the kinds that policies and bindings name, as kinds come and go.

use std::{
    collections::{HashMap, HashSet},
    hash::BuildHasher,
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_api::{Metadata, keys};
use flotilla_planner::{Binding, GroupKind, TemplateKey};
use flotilla_runtime::{
    Catalog, Endpoint, Next, Priority, Queue, RequestError, Selection, ServedKind, Store,
};
use futures::{
    FutureExt,
    future::{join, join_all},
};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::propagation::{template_key, template_uid};
use crate::{
    definition::Definition,
    state::{
        Hub, RECENT_OBJECTS,
        indexes::{BINDINGS_BY_TYPE, POLICIES_BY_TYPE, parse_type, type_name},
        matching::TEMPLATES_BY_LABEL,
    },
    templates::{WatchedKind, can_watch},
};

/// The queue's only key.
const ALL: &str = "all";
/// Discovery is repeated this often regardless, which finds the kinds of aggregated APIs.
const PERIOD: Duration = Duration::from_secs(30);
/// Discovery trails a change to a CRD, so it is repeated until this long after one.
const SETTLING: Duration = Duration::from_secs(2);
const WHILE_SETTLING: Duration = Duration::from_millis(250);
/// Nobody waits for a watch to end, and objects that go tend to go together.
const GATHER: Duration = Duration::from_secs(1);

struct Controller {
    hub: Arc<Hub>,
    /// A catalog fetched before this time is not to be relied on.
    settled_at: Mutex<Instant>,
    fetched_at: Mutex<Option<Instant>>,
}

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let queue = Queue::gathering(GATHER);
    queue.add(ALL, Priority::Edit);
    let controller = Arc::new(Controller {
        hub: hub.clone(),
        settled_at: Mutex::new(Instant::now()),
        fetched_at: Mutex::default(),
    });

    let (wake, watcher) = (queue.clone(), hub.clone());
    hub.policies.subscribe(move |change| {
        if change.affects(|policy| &policy.spec.resource_selectors) {
            let named = change.new.as_deref().map(POLICIES_BY_TYPE.values);
            wake.add(ALL, urgency(&watcher, named));
        }
    });
    let wake = queue.clone();
    hub.shared_services.subscribe(move |change| {
        if change.affects(|_| ()) {
            wake.add(ALL, Priority::Edit);
        }
    });
    let (wake, watcher) = (queue.clone(), hub.clone());
    hub.bindings.subscribe(move |change| {
        if let Some(old) = change.old.as_deref().filter(|_| change.affects(template_uid)) {
            watcher.templates.losses.lock().forget(template_uid(old));
        }
        let kinds = change.states().map(|binding| TemplateKey::of(&binding.spec.resource).kind);
        if change.new.is_none()
            || change.old.as_deref().and_then(needs) != change.new.as_deref().and_then(needs)
            || kinds.into_iter().any(|kind| watcher.templates.kind(&kind).is_none())
        {
            wake.add(ALL, urgency(&watcher, change.new.as_deref().map(BINDINGS_BY_TYPE.values)));
        }
    });
    let (wake, unsettled) = (queue.clone(), controller.clone());
    hub.templates.definitions.subscribe(move |change| {
        if let (Some(deleted), None) = (&change.old, &change.new) {
            suspect_templates(&unsettled.hub, deleted);
        }
        *unsettled.settled_at.lock() = Instant::now() + SETTLING;
        wake.add(ALL, Priority::Edit);
    });

    let announcement = announce_first_lists(hub.clone(), queue.clone());
    let run = super::run_before_works(hub.clone(), "kinds", 1, queue, move |_, _| {
        controller.clone().reconcile()
    });
    join(run, announcement).map(drop)
}

async fn announce_first_lists(hub: Arc<Hub>, queue: Queue<&'static str>) {
    queue.catch_up().await;
    let stores: Vec<_> = hub.templates.all().values().map(|kind| kind.store.clone()).collect();
    join_all(stores.iter().map(Store::listed)).await;
    hub.templates.first_lists.notify_one();
}

impl Controller {
    async fn reconcile(self: Arc<Self>) -> Result<Next, RequestError> {
        let mut discovery = Ok(());
        if self.next_discovery().is_zero() {
            let started = Instant::now();
            discovery = Catalog::fetch(&self.hub.client).await.map(|catalog| {
                *self.hub.templates.catalog.write() = Some(Arc::new(catalog));
                *self.fetched_at.lock() = Some(started);
            });
        }
        // After a failure the last catalog still serves.
        if let Some(catalog) = self.hub.templates.catalog() {
            self.align_watches(&catalog);
            self.confirm_losses(&catalog);
        }
        discovery.map(|()| Next::After(self.next_discovery()))
    }

    fn next_discovery(&self) -> Duration {
        let Some(fetched_at) = *self.fetched_at.lock() else {
            return Duration::ZERO;
        };
        let interval = if fetched_at < *self.settled_at.lock() { WHILE_SETTLING } else { PERIOD };
        interval.saturating_sub(fetched_at.elapsed())
    }

    /// Ending a watch deletes nothing: to propagation, an unwatched kind's objects are unknown.
    fn align_watches(&self, catalog: &Catalog) {
        let hub = &self.hub;
        let mut selected: HashSet<_> = hub.policies.values(&POLICIES_BY_TYPE).into_iter().collect();
        if !hub.shared_services.keys(None).is_empty() {
            selected.insert(type_name("v1", "Service"));
        }
        let bound = hub.bindings.values(&BINDINGS_BY_TYPE).into_iter().collect();
        let wanted = choose_versions(catalog.kinds(), &selected, &bound);

        let mut watched = hub.templates.watched.write();
        watched.retain(|kind, watch| {
            wanted.get(kind).is_some_and(|served| {
                served.resource == *watch.store.endpoint().resource()
                    && api_versions(catalog, kind) == watch.api_versions
            })
        });
        for (kind, served) in wanted {
            watched
                .entry(kind)
                .or_insert_with_key(|kind| Arc::new(self.watch(kind, served, catalog)));
        }
    }

    /// While a kind is watched, its own cache and API say which templates are gone.
    fn confirm_losses(&self, catalog: &Catalog) {
        let Some(discovered_at) = *self.fetched_at.lock() else {
            return;
        };
        let templates = &self.hub.templates;
        let may_be_served = |kind: &GroupKind| {
            templates.kind(kind).is_some() || catalog.is_unavailable(&kind.group)
        };
        let lost = templates.losses.lock().confirm(may_be_served, discovered_at);
        self.hub.propagation.add_all(lost, Priority::Bulk);
    }

    fn watch(&self, kind: &GroupKind, served: &ServedKind, catalog: &Catalog) -> WatchedKind {
        tracing::info!(%kind, version = served.resource.version, "watching templates");
        let endpoint = Endpoint::new(self.hub.client.clone(), served.resource.clone());
        let store = Store::new(endpoint, vec![TEMPLATES_BY_LABEL]).packed(RECENT_OBJECTS);
        let (queue, changed) = (self.hub.propagation.clone(), kind.clone());
        store.subscribe(move |change| {
            if !change.initial {
                queue.add(template_key(&changed, change.key.clone()), change.priority());
            }
        });

        let mut tasks = JoinSet::new();
        tasks.spawn(store.follow(Selection::default()));
        let (hub, listed, backlog) = (self.hub.clone(), store.clone(), kind.clone());
        let types: Vec<String> = (api_versions(catalog, kind).iter())
            .map(|version| type_name(version, &kind.kind))
            .collect();
        tasks.spawn(async move {
            listed.synced().await;
            let present = listed.keys(None).into_iter().map(|key| template_key(&backlog, key));
            // These may have been created while nobody watched, and somebody be waiting for them.
            hub.propagation.add_all(present.filter(|key| !hub.is_bound(key)), Priority::Bulk);
            hub.synced().await;
            // The others are found by their bindings, since a template may have gone meanwhile. And a
            // workload may be waiting to learn which dependencies exist.
            let bound = hub.bindings.within(None).filter_map(|binding| {
                let key = TemplateKey::of(&binding.spec.resource);
                let needed = (BINDINGS_BY_TYPE.values)(&binding);
                (key.kind == backlog || needed.iter().any(|one| types.contains(one))).then_some(key)
            });
            hub.propagation.add_all(bound, Priority::Backlog);
        });
        WatchedKind { store, api_versions: api_versions(catalog, kind), _tasks: tasks }
    }
}

fn suspect_templates(hub: &Hub, deleted: &Definition) {
    let Some(kind) = deleted.kind() else {
        return;
    };
    // First, so that a binding which goes meanwhile is forgotten after this and not before.
    let mut losses = hub.templates.losses.lock();
    let templates = (hub.bindings.values(&BINDINGS_BY_TYPE).into_iter())
        .filter(|name| parse_type(name).is_some_and(|(_, named)| named == kind))
        .flat_map(|name| hub.bindings.find(&BINDINGS_BY_TYPE, &name))
        .map(|binding| (template_uid(&binding).to_owned(), TemplateKey::of(&binding.spec.resource)))
        .filter(|(_, key)| key.kind == kind)
        .collect();
    losses.suspect(kind, templates, Instant::now());
}

/// Somebody waits only if one of these [types](type_name) has no watch yet.
fn urgency(hub: &Hub, named: Option<Vec<String>>) -> Priority {
    let is_watched = |name: String| {
        parse_type(&name).is_some_and(|(version, kind)| {
            let watched = hub.templates.kind(&kind);
            watched.is_some_and(|it| it.store.endpoint().resource().api_version == version)
        })
    };
    if named.into_iter().flatten().all(is_watched) { Priority::Routine } else { Priority::Edit }
}

fn needs(binding: &Binding) -> Option<&str> {
    binding.metadata.annotation(keys::DEPENDENCIES_ANNOTATION)
}

/// The one version in which each kind is read: the most preferred that a policy names, or else
/// that a binding does.
pub fn choose_versions<'a, S: BuildHasher>(
    served: &'a [ServedKind],
    selected: &HashSet<String, S>,
    bound: &HashSet<String, S>,
) -> HashMap<GroupKind, &'a ServedKind> {
    let mut chosen = HashMap::new();
    for named in [selected, bound] {
        for candidate in served {
            let resource = &candidate.resource;
            let kind = GroupKind::new(&resource.api_version, &resource.kind);
            if named.contains(&type_name(&resource.api_version, &resource.kind))
                && can_watch(candidate)
            {
                chosen.entry(kind).or_insert(candidate);
            }
        }
    }
    chosen
}

fn api_versions(catalog: &Catalog, kind: &GroupKind) -> Vec<String> {
    let resources = catalog.kinds().iter().map(|served| &served.resource);
    resources
        .filter(|resource| resource.group == kind.group && resource.kind == kind.kind)
        .map(|resource| resource.api_version.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use kube::api::{ApiResource, GroupVersionKind};

    use super::*;

    fn served(group: &str, version: &str, kind: &str, verbs: &[&str]) -> ServedKind {
        ServedKind {
            resource: ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
            namespaced: true,
            verbs: verbs.iter().map(ToString::to_string).collect(),
        }
    }

    #[test]
    fn only_named_kinds_that_can_be_templates_are_watched_and_each_once() {
        let all = ["delete", "list", "watch"];
        let catalog = [
            served("example.io", "v2", "Widget", &all),
            served("example.io", "v1", "Widget", &all),
            served("example.io", "v1", "Unnamed", &all),
            served("example.io", "v1", "Review", &["create"]),
            served("work.karmada.io", "v1alpha1", "Work", &all),
        ];
        let choose = |selected: &[&str], bound: &[&str]| -> Vec<String> {
            let set =
                |names: &[&str]| names.iter().map(ToString::to_string).collect::<HashSet<_>>();
            let chosen = choose_versions(&catalog, &set(selected), &set(bound));
            chosen.values().map(|served| served.resource.version.clone()).collect()
        };
        assert_eq!(choose(&["example.io/v1 Widget", "example.io/v2 Widget"], &[]), ["v2"]);
        assert_eq!(choose(&["example.io/v1 Widget"], &["example.io/v2 Widget"]), ["v1"]);
        assert!(
            choose(&["example.io/v1 Review", "work.karmada.io/v1alpha1 Work", "v1 Missing"], &[])
                .is_empty()
        );
    }
}

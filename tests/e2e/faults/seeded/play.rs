//! Making a script's edits while its troubles strike.

use std::{
    sync::{Arc, OnceLock},
    thread::{self, Scope, ScopedJoinHandle, sleep},
    time::{Duration, Instant},
};

use flotilla_runtime::{Endpoint, ObjectKey};
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::{
    HUB_FLAGS,
    script::{Edit, Script, Server, Trouble},
    world::{GROUPS, SLOTS, Template, World},
};
use crate::harness::{
    Fault, Flow, MEMBERS, Proxy, RUNTIME, Requests, Scenario, eventually, objects::with,
};

/// A kill that has not met its write this long after the last edit is called off.
const LAST_CHANCE: Duration = Duration::from_millis(300);
const WATCHED: [&str; 5] =
    ["/configmaps", "/deployments", "policies", "/resourcebindings", "/works"];

/// Gives the kind of each trouble that struck.
pub fn play(s: &Scenario, script: &Script) -> Vec<&'static str> {
    let (mut world, edited) = (script.first.clone(), Arc::new(OnceLock::new()));
    thread::scope(|scope| {
        let mut troubles = Vec::new();
        // Set even if an edit fails, or the scope would wait for ever.
        let editing = Ending(edited.clone());
        for step in &script.steps {
            troubles.extend(step.trouble.map(|trouble| cause(scope, s, trouble, edited.clone())));
            step.edit.change(&mut world);
            make(s, &step.edit, &world);
            sleep(step.pause);
        }
        drop(editing);
        troubles.into_iter().filter_map(|trouble| trouble.join().unwrap()).collect()
    })
}

struct Ending(Arc<OnceLock<Instant>>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.get_or_init(Instant::now);
    }
}

fn cause<'scope>(
    scope: &'scope Scope<'scope, '_>,
    s: &'scope Scenario,
    trouble: Trouble,
    edited: Arc<OnceLock<Instant>>,
) -> ScopedJoinHandle<'scope, Option<&'static str>> {
    match trouble {
        Trouble::Kill { on, nth, lands } => {
            let fault = if lands { Fault::Hold } else { Fault::Swallow };
            let write =
                proxy(s, on).inject(fault, Requests::mentioning(s.namespace).writes().nth(nth));
            scope.spawn(move || {
                while !write.has_struck() {
                    if edited.get().is_some_and(|at| at.elapsed() > LAST_CHANCE) {
                        return None;
                    }
                    sleep(Duration::from_millis(2));
                }
                s.fleet.spawn_hub(HUB_FLAGS);
                Some("kill")
            })
        }
        Trouble::Watches { on, which, stalled, end } => {
            let mut watches = proxy(s, on).watches();
            watches.retain(|watch| WATCHED.iter().any(|kind| watch.path.ends_with(kind)));
            let mut bits = (0..).map(|bit| which.rotate_right(bit) & 1 == 1);
            watches.retain(|watch| bits.next().unwrap() && watch.stall());
            scope.spawn(move || {
                sleep(stalled);
                watches.retain(|watch| watch.set(end));
                (!watches.is_empty()).then_some(if end == Flow::Cut {
                    "watch cut"
                } else {
                    "watch expired"
                })
            })
        }
        Trouble::Restart(server) => scope.spawn(move || {
            let (cluster, kind) = match server {
                Server::Hub => ("hub", "hub API restart"),
                Server::Member(member) => (MEMBERS[member], "member API restart"),
            };
            s.fleet.restart_api_server(cluster);
            Some(kind)
        }),
        Trouble::Refuse { member, fault, lasting } => {
            let refusal = s.fleet.member_proxies[member].inject(fault, Requests::all());
            scope.spawn(move || {
                sleep(lasting);
                // An idle hub would never notice, until its next probe.
                eventually(true, || refusal.has_struck());
                Some(match fault {
                    Fault::Fail(429) => "429",
                    Fault::Fail(_) => "500",
                    _ => "hang",
                })
            })
        }
    }
}

fn proxy(s: &Scenario, server: Server) -> &Proxy {
    match server {
        Server::Hub => &s.fleet.hub_proxy,
        Server::Member(member) => &s.fleet.member_proxies[member],
    }
}

pub fn create(s: &Scenario, world: &World) {
    (0..GROUPS).for_each(|group| put(s, &world.policy(group)));
    for (slot, template) in world.templates.iter().enumerate() {
        if let Some(template) = *template {
            put(s, &world.template(slot, template));
        }
    }
}

pub fn destroy(s: &Scenario, world: &World) {
    (0..SLOTS).for_each(|slot| make(s, &Edit::Remove(slot), world));
    (0..GROUPS).for_each(|group| remove(s, &world.policy(group)));
    remove(s, &world.marking(0));
}

/// `world` has the edit already.
fn make(s: &Scenario, edit: &Edit, world: &World) {
    match *edit {
        Edit::Put(slot, template) => put(s, &world.template(slot, template)),
        Edit::Remove(slot) => {
            remove(s, &world.template(slot, Template { group: 0, revision: 0, replicas: 0 }));
        }
        Edit::Recreate(slot, template) => {
            remove(s, &world.template(slot, template));
            put(s, &world.template(slot, template));
        }
        Edit::Place(group, _) => put(s, &world.policy(group)),
        Edit::Replace(group, _) => {
            remove(s, &world.policy(group));
            put(s, &world.policy(group));
        }
        Edit::Mark(Some(member)) => put(s, &world.marking(member)),
        Edit::Mark(None) => remove(s, &world.marking(0)),
    }
}

/// Tries until it is admitted, since the API server or the webhooks may be down.
fn put(s: &Scenario, object: &Value) {
    let (version, plural) = (&object["apiVersion"], resource(object).plural);
    let path = format!("{}/{plural}", version.as_str().unwrap());
    let object = with(object, json!({"metadata": {"namespace": s.namespace}}));
    eventually(Ok::<(), String>(()), || s.hub.try_server_side_apply(&path, &object));
}

/// Waits until it is gone.
fn remove(s: &Scenario, object: &Value) {
    let endpoint = Endpoint::new(s.hub.client(), resource(object));
    let key = ObjectKey::namespaced(s.namespace, object["metadata"]["name"].as_str().unwrap());
    let is_gone = async || {
        if let Some(live) = endpoint.get::<Value>(&key).await? {
            endpoint.delete(&key, live["metadata"]["uid"].as_str().unwrap()).await?;
            return endpoint.get::<Value>(&key).await.map(|live| live.is_none());
        }
        Ok(true)
    };
    eventually(Ok::<bool, String>(true), || {
        RUNTIME.block_on(is_gone()).map_err(|error| error.to_string())
    });
}

fn resource(object: &Value) -> ApiResource {
    let types: kube::core::TypeMeta = serde_json::from_value(object.clone()).unwrap();
    ApiResource::from_gvk(&GroupVersionKind::try_from(types).unwrap())
}

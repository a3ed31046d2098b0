//! Delivering new templates while a new leader is still listing the Works of all the others.
//!
//! Any other pass is put off. It must not simply wait, for it would hold a worker, and then act on
//! what it read long before.

use std::collections::{HashMap, HashSet};

use flotilla_api::names;
use flotilla_planner::{
    Binding, GroupKind, Stored, TemplateKey, dependencies::destinations, follows_automatically,
};
use flotilla_runtime::{ObjectKey, Priority};
use futures::future::try_join_all;
use parking_lot::Mutex;

use super::{Error, placement::is_outranked, works::refresh_missing_works};
use crate::state::Hub;

#[derive(Default)]
pub(super) struct HeadStart(Mutex<Templates>);

#[derive(Default)]
struct Templates {
    /// Those that this leader met without a binding. It has written whatever Works they have.
    new: HashSet<TemplateKey>,
    put_off: HashMap<TemplateKey, Priority>,
}

impl HeadStart {
    /// Whether a pass may begin.
    pub(super) fn admits(&self, hub: &Hub, key: &TemplateKey) -> bool {
        if hub.works.is_synced() || self.0.lock().new.contains(key) {
            return true;
        }
        if hub.is_bound(key) {
            self.put_off(hub, key);
            return false;
        }
        self.0.lock().new.insert(key.clone());
        true
    }

    /// Whether a pass may go on to store this binding. If so, the cache has the Works that it needs.
    pub(super) async fn clears(&self, hub: &Hub, binding: &Binding) -> Result<bool, Error> {
        if hub.works.is_synced() {
            return Ok(true);
        }
        if self.stands_alone(hub, binding) && has_namespace_everywhere(hub, binding).await? {
            // Its Works' names may be taken, by another object's or by an earlier binding's.
            refresh_missing_works(hub, binding).await?;
            return Ok(true);
        }
        self.put_off(hub, &TemplateKey::of(&binding.spec.resource));
        Ok(false)
    }

    /// Waits for the list, and gives a pass to what was put off and to every binding.
    pub(super) async fn end(&self, hub: &Hub) {
        hub.synced().await;
        let Templates { put_off, .. } = std::mem::take(&mut *self.0.lock());
        for (key, priority) in put_off {
            hub.propagation.add(key, priority);
        }
        let bound = hub.bindings.within(None).map(|it| TemplateKey::of(&it.spec.resource));
        hub.propagation.add_all(bound, Priority::Backlog);
    }

    /// Whether no older template has a say: as a user of this one, in its rollout, or over its room.
    fn stands_alone(&self, hub: &Hub, binding: &Binding) -> bool {
        let has_only_new_users = binding.spec.required_by.iter().all(|user| {
            let user = hub.binding(user.namespace.as_deref(), &user.name);
            user.is_some_and(|it| self.0.lock().new.contains(&TemplateKey::of(&it.spec.resource)))
        });
        has_only_new_users
            && hub.rollout_policies.count(binding.metadata.namespace.as_deref()) == 0
            && !is_outranked(hub, binding)
    }

    fn put_off(&self, hub: &Hub, key: &TemplateKey) {
        let (mut templates, priority) = (self.0.lock(), Priority::current());
        // Asked under the lock, so that `end` cannot have come and gone.
        if hub.works.is_synced() {
            drop(templates);
            hub.propagation.add(key.clone(), priority);
        } else {
            let earlier = templates.put_off.entry(key.clone()).or_insert(priority);
            *earlier = priority.min(*earlier);
        }
    }
}

/// A namespace gets its own Works only after the list, and a member would refuse copies until then.
async fn has_namespace_everywhere(hub: &Hub, binding: &Binding) -> Result<bool, Error> {
    let Some(name) = binding.metadata.namespace.clone() else {
        return Ok(true);
    };
    if hub.namespace(&name).is_some_and(|namespace| !follows_automatically(&namespace)) {
        return Ok(true);
    }
    let kind = GroupKind::new("v1", "Namespace");
    let [work, ..] = TemplateKey { kind, namespace: None, name }.work_names();
    let unseen: Vec<_> = (destinations(binding).into_iter())
        .filter(|cluster| hub.work(cluster, &work).is_none())
        .map(|cluster| ObjectKey::namespaced(&names::execution_namespace(cluster), &work))
        .collect();
    let found = try_join_all(unseen.iter().map(|key| hub.works.refresh(key))).await;
    Ok(found.map_err(Error::cannot("look for a Work"))?.iter().all(Option::is_some))
}

//! Warning Events about objects that have no binding to show a failure on.

use std::collections::HashMap;

use flotilla_runtime::{Event, ObjectKey, Recorder, Severity};
use kube::Resource;
use parking_lot::Mutex;

use crate::state::Hub;

/// Warns once of each failure, however many passes and processes find it.
pub(super) struct Warnings {
    events: Recorder,
    reason: &'static str,
    given: Mutex<HashMap<ObjectKey, String>>,
}

impl Warnings {
    pub(super) fn new(hub: &Hub, reason: &'static str) -> Self {
        Self { events: hub.events.clone(), reason, given: Mutex::default() }
    }

    pub(super) fn forget(&self, key: &ObjectKey) {
        self.given.lock().remove(key);
    }

    /// Takes all that is wrong with an object now.
    pub(super) fn update<K: Resource<DynamicType = ()>>(
        &self,
        key: &ObjectKey,
        object: Option<&K>,
        failures: &[String],
    ) {
        let Some(object) = object.filter(|_| !failures.is_empty()) else {
            return self.forget(key);
        };
        let message = failures.join("; ");
        if self.given.lock().insert(key.clone(), message.clone()).as_ref() != Some(&message) {
            let (about, reason) = (object.object_ref(&()), self.reason);
            self.events.record_once(Event { about, severity: Severity::Warning, reason, message });
        }
    }
}

//! The scheduler's ledger, shared by passes that run side by side.

use std::collections::HashSet;

use flotilla_api::{Metadata, work::ObjectReference};
use flotilla_planner::{Placed, TemplateKey};
use flotilla_runtime::Priority;
use flotilla_scheduler::{Consequences, Ledger};

use super::{Hub, indexes::BINDINGS_BY_TEMPLATE};

/// The only key of [`Hub::freed_room`].
const ANYWHERE: &str = "anywhere";

#[derive(Default)]
pub(crate) struct Books {
    ledger: Ledger,
    /// Templates whose entry is a placement that is being written, and so is ahead of the cache.
    promised: HashSet<TemplateKey>,
}

/// Holds a placement's room until it is dropped, when the stored binding takes over.
pub(crate) struct Promise<'a> {
    hub: &'a Hub,
    template: ObjectReference,
}

impl Hub {
    /// Decides a placement and enters it in one step, so that no two passes spend the same room.
    pub(crate) fn promise(&self, decide: impl FnOnce(&Ledger) -> Placed) -> (Placed, Promise<'_>) {
        let mut books = self.books.lock();
        let placed = decide(&books.ledger);
        let template = placed.binding.spec.resource.clone();
        books.promised.insert(TemplateKey::of(&template));
        let consequences = books.ledger.promise(&placed.binding);
        drop(books);
        self.wake(&consequences);
        (placed, Promise { hub: self, template })
    }

    /// Enters a template's stored binding, unless a promise stands for it.
    pub(crate) fn record_binding(&self, template: &ObjectReference) {
        let key = TemplateKey::of(template);
        let mut books = self.books.lock();
        if books.promised.contains(&key) {
            return;
        }
        let bindings = self.bindings.find(&BINDINGS_BY_TEMPLATE, &key.to_string());
        let binding = bindings.iter().find(|binding| !binding.metadata.is_deleting());
        let consequences = books.ledger.set_binding(template, binding.map(AsRef::as_ref));
        drop(books);
        self.wake(&consequences);
        if let Some(namespace) = &template.namespace {
            self.quota_use.add_all(self.quotas.keys(Some(namespace)), Priority::Routine);
        }
    }

    pub(crate) fn read_ledger<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.books.lock().ledger)
    }

    pub(crate) fn update_ledger(&self, change: impl FnOnce(&mut Ledger) -> Consequences) {
        let consequences = change(&mut self.books.lock().ledger);
        self.wake(&consequences);
    }

    fn wake(&self, consequences: &Consequences) {
        if consequences.frees_room {
            self.freed_room.add(ANYWHERE, Priority::Routine);
        }
        self.propagation
            .add_all(consequences.concerns.iter().map(TemplateKey::of), Priority::Routine);
    }
}

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        self.hub.books.lock().promised.remove(&TemplateKey::of(&self.template));
        self.hub.record_binding(&self.template);
    }
}

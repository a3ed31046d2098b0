//! The hub's passes over a world, until none changes anything.
//!
//! It takes the hub's part in storing what the planner decides, and the members' in answering. It
//! looks for where a change ends, so whatever is sent is accepted and turns healthy.

mod members;
mod pass;
mod staging;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use flotilla_api::{Metadata, work::ResourceBindingStatus};
use flotilla_hub::shared::indexes;
use flotilla_planner::{
    Binding, Stored, TemplateKey,
    brake::Removal,
    dependencies::{dependencies_of, refers_to},
    queue_priority,
};
use flotilla_runtime::ObjectKey;
use flotilla_scheduler::{Consequences, Ledger};
use jiff::Timestamp;

use crate::{plan::Staging, rules::Rules, world::World};

/// Far more than the longest chain of dependencies, handovers and evictions.
const MAX_ROUNDS: usize = 64;

/// Begins the UID of an object that the server has yet to give one.
pub(crate) const PLANNED_UID: &str = "planned-";

pub(crate) struct Simulation<'a> {
    pub(crate) world: World,
    /// One for each template that has had a pass.
    pub(crate) outcomes: BTreeMap<TemplateKey, Outcome>,
    rules: &'a Rules,
    ledger: Ledger,
    now: Timestamp,
    /// The templates of the next round.
    woken: BTreeSet<TemplateKey>,
    has_freed_room: bool,
    /// Each rewritten binding's status, as the hub had it.
    reported: BTreeMap<TemplateKey, Option<ResourceBindingStatus>>,
    /// Whether each rollout was paused before the simulation paused it.
    were_paused: BTreeMap<ObjectKey, bool>,
}

/// What a template's passes found, beyond what they stored.
#[derive(Clone, Default)]
pub(crate) struct Outcome {
    /// Whether any of them stored anything.
    pub(crate) has_written: bool,
    /// Why the last could make no plan.
    pub(crate) error: Option<String>,
    /// What the last left undone.
    pub(crate) problems: Vec<String>,
    /// The moves that the hub would announce.
    pub(crate) notices: Vec<String>,
    /// What the deletion brake would count.
    pub(crate) braked: Vec<Removal>,
    /// Whether its real UID may place it otherwise.
    pub(crate) has_tie: bool,
    /// The way of its new revision.
    pub(crate) staging: Option<Staging>,
}

impl<'a> Simulation<'a> {
    /// Gives these templates a pass, and then every one that is concerned by what those store.
    pub(crate) async fn run(
        world: World,
        rules: &'a Rules,
        first: BTreeSet<TemplateKey>,
        now: Timestamp,
    ) -> Self {
        let ledger = world.ledger();
        let mut this = Self {
            world,
            outcomes: BTreeMap::new(),
            rules,
            ledger,
            now,
            woken: first,
            has_freed_room: false,
            reported: BTreeMap::new(),
            were_paused: BTreeMap::new(),
        };
        for _ in 0..MAX_ROUNDS {
            let mut round = Vec::from_iter(std::mem::take(&mut this.woken));
            round.sort_by_cached_key(|key| Reverse(this.priority_of(key)));
            for key in round {
                this.woken.remove(&key);
                this.pass(&key).await;
            }
            if std::mem::take(&mut this.has_freed_room) {
                let waiting = this.world.bindings.find(&indexes::WAITING_BINDINGS, "");
                this.woken.extend(waiting.iter().map(|binding| template_of(binding)));
            }
        }
        if let Some(key) = this.woken.first() {
            let note = format!(
                "The plan for {key} never settles, so what is shown of it is one state of several."
            );
            this.world.notes.insert(note);
        }
        this
    }

    fn priority_of(&self, key: &TemplateKey) -> i32 {
        let world = &self.world;
        queue_priority(key, || world.policies_for(key), || world.template(key), world)
    }

    fn wake(&mut self, consequences: &Consequences) {
        self.has_freed_room |= consequences.frees_room;
        self.woken.extend(consequences.concerns.iter().map(TemplateKey::of));
    }

    fn outcome(&mut self, key: &TemplateKey) -> &mut Outcome {
        self.outcomes.entry(key.clone()).or_default()
    }
}

impl World {
    /// The templates that one depends on or did, and those that depend on it.
    pub(crate) fn relatives(&self, key: &TemplateKey) -> Vec<TemplateKey> {
        let mut bindings = self.possible_users(key);
        let mut keys = Vec::new();
        if let Some(binding) = self.binding_for(key) {
            let name = ObjectKey::new(key.namespace.as_deref(), binding.metadata.name());
            bindings.extend(self.bindings.find(&indexes::BINDINGS_BY_USER, &name.to_string()));
            for needed in dependencies_of(&binding.metadata) {
                let found = self.possible_dependencies(&needed).into_iter().flatten();
                keys.extend(found.filter(|it| refers_to(&needed, it)).map(|it| it.key().clone()));
            }
        }
        keys.extend(bindings.iter().map(|binding| template_of(binding)));
        keys
    }
}

fn template_of(binding: &Binding) -> TemplateKey {
    TemplateKey::of(&binding.spec.resource)
}

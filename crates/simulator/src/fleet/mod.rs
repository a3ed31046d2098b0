//! A hub and its members, which take steps in an order that a seed decides.

mod clusters;
mod journal;
mod steps;
mod users;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use flotilla_interpreter::Interpreter;
use flotilla_planner::{GroupKind, OnNoFit, TemplateKey};
use flotilla_propagation::world::{Notification, Storage};
use flotilla_runtime::ObjectKey;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) use self::journal::Journal;
pub use self::journal::Printer;
use crate::{
    Change,
    checks::Watch,
    faults::{Fault, Saboteur},
    hub::{Events, Process},
    member::Member,
    objects::{NAMESPACE, group_kind, key, object, replicas, taint_policy},
};

/// The first instant of every simulation.
const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// What the journal counts them as.
const DELETIONS: &str = "deletions on members";

/// What `flotilla hub` is started with.
#[derive(Clone, Debug)]
pub struct Flags {
    /// The most objects that may go without approval, unless the brake is off.
    pub brake: Option<usize>,
    /// The time between evictions.
    pub eviction_interval: Duration,
    /// What becomes of a workload that no cluster fits any more.
    pub on_no_fit: OnNoFit,
}

impl Default for Flags {
    fn default() -> Self {
        Self { brake: None, eviction_interval: Duration::from_secs(2), on_no_fit: OnNoFit::Keep }
    }
}

/// A hub and its members. Nothing happens in it until it is [settled](Self::settle).
pub struct Fleet {
    /// They take effect at the next [restart](Self::restart).
    pub flags: Flags,
    /// How many passes the hub has begun, in all its lives.
    pub passes: usize,
    pub(crate) hub: Process,
    pub(crate) members: Vec<Member>,
    pub(crate) now: Timestamp,
    pub(crate) saboteur: Arc<Mutex<Saboteur>>,
    pub(crate) events: Arc<Events>,
    pub(crate) watch: Watch,
    pub(crate) journal: Journal,
    rng: Rng,
    rules: Interpreter,
    /// Watch events on their way to the hub's caches.
    in_transit: VecDeque<Notification>,
    /// Until when each kind's watch is broken, and whether its events are lost meanwhile.
    broken_watches: BTreeMap<GroupKind, (Timestamp, bool)>,
    /// When the Works are listed, if a new leader has yet to.
    works_due: Timestamp,
    /// When each Work whose last pass failed gets its next.
    retries: BTreeMap<ObjectKey, Timestamp>,
    last_write: Timestamp,
    /// Time stops here.
    horizon: Timestamp,
}

impl Fleet {
    /// A hub with no members, that has the namespace [`NAMESPACE`] and evicts from clusters that are down.
    pub fn new(seed: u64, flags: Flags) -> Self {
        let (saboteur, events) = (Arc::default(), Arc::<Events>::default());
        let mut storage = Storage::default();
        (storage.name, storage.now) = (format!("hub {seed}"), START);
        let mut fleet = Self {
            passes: 0,
            hub: Process::start(storage, &flags, &saboteur, events.clone()),
            members: Vec::new(),
            now: START,
            watch: Watch::default(),
            journal: Journal::default(),
            rng: Rng::with_seed(!seed),
            rules: Interpreter::default(),
            in_transit: VecDeque::new(),
            broken_watches: BTreeMap::new(),
            works_due: START,
            retries: BTreeMap::new(),
            last_write: START,
            horizon: Timestamp::MAX,
            flags,
            saboteur,
            events,
        };
        let urgent = object("PriorityClass", "urgent", &json!({"value": 100}));
        for object in [object("Namespace", NAMESPACE, &json!({})), taint_policy(), urgent] {
            fleet.change(&Change::Apply(object));
        }
        fleet
    }

    /// Prints all that happens from now on.
    pub fn print_journal(&mut self, printer: Printer) {
        self.journal.printer = Some(printer);
    }

    /// An object of the hub.
    pub fn get(&self, key: &TemplateKey) -> Option<Value> {
        self.hub.world.storage().get(key)
    }

    /// A member's object.
    pub fn get_on(&self, cluster: &str, key: &TemplateKey) -> Option<Value> {
        self.member(cluster)?.storage.get(key)
    }

    /// The replicas of a Deployment's copy on each member that has one.
    pub fn shares(&self, name: &str) -> BTreeMap<&str, i64> {
        let key = key("Deployment", name);
        self.members.iter().filter_map(|it| Some((&*it.name, replicas(&it.copy(&key)?)))).collect()
    }

    /// The reason and the message of every Event so far.
    pub fn events(&self) -> Vec<(&'static str, String)> {
        self.events.0.lock().iter().map(|event| (event.reason, event.message.clone())).collect()
    }

    /// How many objects the hub has deleted on members so far.
    pub fn deletions(&self) -> u64 {
        self.journal.counts.get(DELETIONS).copied().unwrap_or_default()
    }

    /// Kills the hub's process, and starts another.
    pub fn restart(&mut self) {
        self.journal.note(self.now, || "the hub restarts".to_owned());
        self.collect_writes();
        self.saboteur.lock().has_crashed = false;
        let storage = self.hub.world.storage().clone();
        self.hub = Process::start(storage, &self.flags, &self.saboteur, self.events.clone());
        self.works_due = self.now + Duration::from_millis(self.rng.u64(0..2000));
        self.in_transit.clear();
        self.broken_watches.clear();
        self.retries.clear();
        self.members.iter_mut().for_each(|member| member.memory.clear());
    }

    pub(crate) fn inject(&mut self, fault: Fault) {
        self.journal.note(self.now, || format!("{fault:?}"));
        let (kind, millis, is_lossy) = match fault {
            Fault::AtWrite { after, fault } => {
                return self.saboteur.lock().armed = Some((after, fault));
            }
            Fault::Stale { kind, millis } => (kind, millis, false),
            Fault::Missed { kind, millis } => (kind, millis, true),
        };
        self.journal.count(if is_lossy { "faults: missed events" } else { "faults: stale events" });
        let end = self.now + Duration::from_millis(millis);
        self.broken_watches.entry(group_kind(kind)).or_insert((end, is_lossy));
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }
}

//! Which keys wait, run and sleep.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
};

use tokio::time::Instant;

use super::Priority;

/// Where a key stands in line, short of its order of arrival. The least goes first.
type Urgency = (Priority, Reverse<i32>);

pub(super) struct State<K> {
    /// Numbers arrivals and passes in one sequence.
    tickets: u64,
    line: BTreeMap<(Urgency, u64), K>,
    waiting: HashMap<K, Waiting>,
    running: HashMap<K, Running>,
    timers: BTreeSet<(Instant, K)>,
    due: HashMap<K, (Instant, Reverse<i32>)>,
    pub(super) failures: HashMap<K, u32>,
}

struct Waiting {
    place: (Urgency, u64),
    /// The ticket of the pass that it has just had, if it was added during that.
    last_pass: Option<u64>,
}

struct Running {
    ticket: u64,
    rank: Reverse<i32>,
    last_pass: Option<u64>,
    /// The urgency with which it was added meanwhile.
    again: Option<Urgency>,
}

impl<K> Default for State<K> {
    fn default() -> Self {
        Self {
            tickets: 0,
            line: BTreeMap::new(),
            waiting: HashMap::new(),
            running: HashMap::new(),
            timers: BTreeSet::new(),
            due: HashMap::new(),
            failures: HashMap::new(),
        }
    }
}

impl<K: Clone + Hash + Ord> State<K> {
    pub(super) fn next_ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }

    pub(super) fn add(&mut self, key: K, urgency: Urgency) {
        if let Some(Running { again, .. }) = self.running.get_mut(&key) {
            *again = Some(again.map_or(urgency, |earlier| earlier.min(urgency)));
            return;
        }
        match self.waiting.get(&key) {
            Some(current) if current.place.0 <= urgency => {}
            Some(&Waiting { place, last_pass }) => {
                self.line.remove(&place);
                self.enqueue(key, urgency, last_pass);
            }
            None => self.enqueue(key, urgency, None),
        }
    }

    fn enqueue(&mut self, key: K, urgency: Urgency, last_pass: Option<u64>) {
        if let Some((at, _)) = self.due.remove(&key) {
            self.timers.remove(&(at, key.clone()));
        }
        let place = (urgency, self.next_ticket());
        self.waiting.insert(key.clone(), Waiting { place, last_pass });
        self.line.insert(place, key);
    }

    pub(super) fn take(&mut self, now: Instant) -> Option<(K, u32)> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            let (_, key) = self.timers.pop_first()?;
            let (_, rank) = self.due.remove(&key)?;
            self.add(key, (Priority::Routine, rank));
        }
        let (((_, rank), _), key) = self.line.pop_first()?;
        let last_pass = self.waiting.remove(&key)?.last_pass;
        let ticket = self.next_ticket();
        self.running.insert(key.clone(), Running { ticket, rank, last_pass, again: None });
        let failures = self.failures.get(&key).copied().unwrap_or_default();
        Some((key, failures))
    }

    pub(super) fn finish(&mut self, key: K, next_pass: Option<Instant>) {
        let Some(pass) = self.running.remove(&key) else {
            return;
        };
        match (pass.again, next_pass) {
            (Some(urgency), _) => self.enqueue(key, urgency, Some(pass.ticket)),
            (None, Some(at)) => {
                self.due.insert(key.clone(), (at, pass.rank));
                self.timers.insert((at, key));
            }
            (None, None) => {}
        }
    }

    /// Whether a key that was added after `ticket` was drawn has had a whole pass since.
    pub(super) fn has_run_since(&self, key: &K, ticket: u64) -> bool {
        let waiting = self.waiting.get(key).map(|waiting| waiting.last_pass);
        let busy = waiting.or_else(|| self.running.get(key).map(|pass| pass.last_pass));
        busy.is_none_or(|last_pass| last_pass > Some(ticket))
    }

    /// How many keys wait, and when the next timer fires.
    pub(super) fn outlook(&self) -> (usize, Option<Instant>) {
        (self.waiting.len(), self.timers.first().map(|(at, _)| *at))
    }
}

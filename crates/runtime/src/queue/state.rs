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
    asked_at: Instant,
}

struct Running {
    asked_at: Instant,
    ticket: u64,
    rank: Reverse<i32>,
    last_pass: Option<u64>,
    /// The urgency with which it was added meanwhile, and when it first was.
    again: Option<(Urgency, Instant)>,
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
            let (earlier, _) = again.get_or_insert_with(|| (urgency, Instant::now()));
            *earlier = urgency.min(*earlier);
            return;
        }
        match self.waiting.get(&key) {
            Some(current) if current.place.0 <= urgency => {}
            Some(&Waiting { place, last_pass, asked_at }) => {
                self.line.remove(&place);
                self.enqueue(key, urgency, last_pass, asked_at);
            }
            None => self.enqueue(key, urgency, None, Instant::now()),
        }
    }

    fn enqueue(&mut self, key: K, urgency: Urgency, last_pass: Option<u64>, asked_at: Instant) {
        if let Some((at, _)) = self.due.remove(&key) {
            self.timers.remove(&(at, key.clone()));
        }
        let place = (urgency, self.next_ticket());
        self.waiting.insert(key.clone(), Waiting { place, last_pass, asked_at });
        self.line.insert(place, key);
    }

    pub(super) fn take(&mut self, now: Instant) -> Option<(K, u32)> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            let (_, key) = self.timers.pop_first()?;
            let (_, rank) = self.due.remove(&key)?;
            self.add(key, (Priority::Routine, rank));
        }
        let (((_, rank), _), key) = self.line.pop_first()?;
        let Waiting { last_pass, asked_at, .. } = self.waiting.remove(&key)?;
        let ticket = self.next_ticket();
        self.running
            .insert(key.clone(), Running { asked_at, ticket, rank, last_pass, again: None });
        let failures = self.failures.get(&key).copied().unwrap_or_default();
        Some((key, failures))
    }

    pub(super) fn finish(&mut self, key: K, next_pass: Option<Instant>) {
        let Some(pass) = self.running.remove(&key) else {
            return;
        };
        match (pass.again, next_pass) {
            (Some((urgency, at)), _) => self.enqueue(key, urgency, Some(pass.ticket), at),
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

    pub(super) fn busy_keys(&self) -> Vec<K> {
        self.waiting.keys().chain(self.running.keys()).cloned().collect()
    }

    pub(super) fn asked_at(&self, key: &K) -> Option<Instant> {
        self.running.get(key).map(|pass| pass.asked_at)
    }

    /// How many keys wait, and when the next timer fires.
    pub(super) fn outlook(&self) -> (usize, Option<Instant>) {
        (self.waiting.len(), self.timers.first().map(|(at, _)| *at))
    }
}

//! Which keys wait, run and sleep.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
};

use tokio::{task, time::Instant};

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

/// A key whose turn has come.
pub(super) struct Pass<K> {
    pub(super) key: K,
    pub(super) priority: Priority,
    pub(super) failures: u32,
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
    /// When news that was gathered meanwhile is due.
    due: Option<Instant>,
    /// Likewise, what the pass has added itself.
    echo: Option<Instant>,
    task: Option<task::Id>,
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

    /// Makes sure that a key which already waits, runs or sleeps has a pass by `at`, as far as its
    /// priority allows. Gives whether it was such a key.
    pub(super) fn hasten(&mut self, key: &K, at: Instant) -> bool {
        if let Some(Running { due, .. }) = self.running.get_mut(key) {
            *due = Some(due.map_or(at, |due| due.min(at)));
        } else if let Some(&Waiting { place: ((_, rank), _), .. }) = self.waiting.get(key) {
            self.add(key.clone(), (Priority::Routine, rank));
        } else if let Some(&(due, rank)) = self.due.get(key) {
            self.timers.remove(&(due, key.clone()));
            self.set_timer(key.clone(), due.min(at), rank);
        } else {
            return false;
        }
        true
    }

    pub(super) fn add_at(&mut self, key: K, at: Instant, rank: Reverse<i32>) {
        if !self.hasten(&key, at) {
            self.set_timer(key, at, rank);
        }
    }

    fn set_timer(&mut self, key: K, at: Instant, rank: Reverse<i32>) {
        self.due.insert(key.clone(), (at, rank));
        self.timers.insert((at, key));
    }

    fn enqueue(&mut self, key: K, urgency: Urgency, last_pass: Option<u64>, asked_at: Instant) {
        if let Some((at, _)) = self.due.remove(&key) {
            self.timers.remove(&(at, key.clone()));
        }
        let place = (urgency, self.next_ticket());
        self.waiting.insert(key.clone(), Waiting { place, last_pass, asked_at });
        self.line.insert(place, key);
    }

    /// The most urgent key, unless its priority is below `lowest`.
    pub(super) fn take(&mut self, now: Instant, lowest: Priority) -> Option<Pass<K>> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            let (_, key) = self.timers.pop_first()?;
            let (_, rank) = self.due.remove(&key)?;
            self.add(key, (Priority::Routine, rank));
        }
        let first = self.line.first_entry().filter(|first| first.key().0.0 <= lowest)?;
        let (((priority, rank), _), key) = first.remove_entry();
        let Waiting { last_pass, asked_at, .. } = self.waiting.remove(&key)?;
        let ticket = self.next_ticket();
        let running = Running {
            asked_at,
            ticket,
            rank,
            last_pass,
            again: None,
            due: None,
            echo: None,
            task: None,
        };
        self.running.insert(key.clone(), running);
        let failures = self.failures.get(&key).copied().unwrap_or_default();
        Some(Pass { key, priority, failures })
    }

    pub(super) fn begin(&mut self, key: &K, task: task::Id) {
        if let Some(pass) = self.running.get_mut(key) {
            pass.task = Some(task);
        }
    }

    /// If the caller is the pass over this very key, notes that it wants another at `at`.
    pub(super) fn take_as_echo(&mut self, key: &K, at: Instant) -> bool {
        let is_caller = |pass: &&mut Running| pass.task.is_some() && pass.task == task::try_id();
        self.running.get_mut(key).filter(is_caller).map(|pass| pass.echo = Some(at)).is_some()
    }

    pub(super) fn has_echo(&self, key: &K) -> bool {
        self.running.get(key).is_some_and(|pass| pass.echo.is_some())
    }

    pub(super) fn drop_echo(&mut self, key: &K) {
        if let Some(pass) = self.running.get_mut(key) {
            pass.echo = None;
        }
    }

    pub(super) fn finish(&mut self, key: K, next_pass: Option<Instant>) {
        let Some(pass) = self.running.remove(&key) else {
            return;
        };
        match (pass.again, next_pass.into_iter().chain(pass.due).chain(pass.echo).min()) {
            (Some((urgency, at)), _) => self.enqueue(key, urgency, Some(pass.ticket), at),
            (None, Some(at)) => self.set_timer(key, at, pass.rank),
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

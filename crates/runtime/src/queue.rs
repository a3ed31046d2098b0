use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    error::Error,
    fmt::Display,
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::{self, JoinSet},
    time::Instant,
};

use crate::{Backoff, metrics::QueueMetrics, with_causes};

const RETRY: Backoff = Backoff { first: Duration::from_millis(50), limit: Duration::from_secs(30) };

/// The first retries are mostly races with another writer, and not worth a warning.
const QUIET_FAILURES: u32 = 2;

/// Which keys are served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Somebody changed something and is waiting for it.
    Edit,
    /// Status, retries and timers.
    Routine,
    /// Found at start-up, and most likely settled.
    Backlog,
}

impl Priority {
    /// This priority, or `Backlog` for a change that comes from a first list.
    #[must_use]
    pub fn unless_initial(self, initial: bool) -> Self {
        if initial { Self::Backlog } else { self }
    }
}

/// What follows a successful pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Nothing, until the key is added again.
    Idle,
    /// Another pass after this long, at the latest.
    After(Duration),
}

/// A work queue. A key waits at most once and runs in one pass at a time; added while running, it
/// runs again. Failures and panics are retried with back-off. Clones share the queue.
pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    state: Mutex<State<K>>,
    added: Notify,
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self(Arc::new(Shared { state: Mutex::default(), added: Notify::new() }))
    }
}

impl<K: Clone + Display + Hash + Ord + Send + 'static> Queue<K> {
    /// Asks for a pass over `key`, cutting short any back-off.
    pub fn add(&self, key: K, priority: Priority) {
        self.0.state.lock().add(key, priority);
        self.0.added.notify_one();
    }

    /// Asks for a pass over each of `keys`.
    pub fn add_all(&self, keys: impl IntoIterator<Item = K>, priority: Priority) {
        for key in keys {
            self.add(key, priority);
        }
    }

    /// Runs up to `workers` passes at once, until dropped. `reconcile` gets a key and the number of
    /// passes over it that have just failed in a row.
    pub async fn run<F, E>(
        &self,
        metrics: QueueMetrics,
        workers: usize,
        reconcile: impl Fn(K, u32) -> F,
    ) where
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: Error + Send + 'static,
    {
        let mut passes = JoinSet::new();
        let mut running: HashMap<task::Id, (K, Instant)> = HashMap::new();
        loop {
            while passes.len() < workers {
                let Some((key, failures)) = self.0.state.lock().take(Instant::now()) else {
                    break;
                };
                let id = passes.spawn(reconcile(key.clone(), failures)).id();
                running.insert(id, (key, Instant::now()));
            }
            let (depth, next_timer) = self.0.state.lock().outlook();
            metrics.set_depth(depth);
            let timer = next_timer.filter(|_| passes.len() < workers);
            tokio::select! {
                () = self.0.added.notified() => {}
                () = tokio::time::sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
                Some(joined) = passes.join_next_with_id() => {
                    let (id, outcome) = match joined {
                        Ok((id, outcome)) => (id, outcome.map_err(|error| with_causes(&error))),
                        Err(panic) => (panic.id(), Err(panic.to_string())),
                    };
                    if let Some((key, started)) = running.remove(&id) {
                        metrics.observe(started.elapsed(), outcome.is_ok());
                        self.finish(metrics.name(), key, outcome);
                    }
                }
            }
        }
    }

    fn finish(&self, controller: &str, key: K, outcome: Result<Next, String>) {
        let mut state = self.0.state.lock();
        let delay = match outcome {
            Ok(next) => {
                state.failures.remove(&key);
                match next {
                    Next::Idle => None,
                    Next::After(delay) => Some(delay),
                }
            }
            Err(cause) => {
                let count = state.failures.entry(key.clone()).or_default();
                let earlier = std::mem::replace(count, count.saturating_add(1));
                // A lasting fault is logged ever more rarely.
                if earlier >= QUIET_FAILURES && earlier.is_power_of_two() {
                    tracing::warn!(controller, %key, "will retry: {cause}");
                } else {
                    tracing::debug!(controller, %key, "will retry: {cause}");
                }
                Some(RETRY.delay(earlier))
            }
        };
        state.finish(key, delay.map(|delay| Instant::now() + delay));
    }
}

struct State<K> {
    /// One line a priority. A promoted key stays in its old line too, and is skipped there.
    lines: [VecDeque<K>; 3],
    waiting: HashMap<K, Priority>,
    /// With the priority at which each was added meanwhile.
    running: HashMap<K, Option<Priority>>,
    timers: BTreeSet<(Instant, K)>,
    due: HashMap<K, Instant>,
    failures: HashMap<K, u32>,
}

impl<K> Default for State<K> {
    fn default() -> Self {
        Self {
            lines: Default::default(),
            waiting: HashMap::new(),
            running: HashMap::new(),
            timers: BTreeSet::new(),
            due: HashMap::new(),
            failures: HashMap::new(),
        }
    }
}

impl<K: Clone + Hash + Ord> State<K> {
    fn add(&mut self, key: K, priority: Priority) {
        if let Some(again) = self.running.get_mut(&key) {
            *again = Some(again.map_or(priority, |earlier| earlier.min(priority)));
        } else if self.waiting.get(&key).is_none_or(|&current| priority < current) {
            if let Some(at) = self.due.remove(&key) {
                self.timers.remove(&(at, key.clone()));
            }
            self.waiting.insert(key.clone(), priority);
            self.lines[priority as usize].push_back(key);
        }
    }

    fn take(&mut self, now: Instant) -> Option<(K, u32)> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            let (_, key) = self.timers.pop_first()?;
            self.add(key, Priority::Routine);
        }
        let key = loop {
            let key = self.lines.iter_mut().find_map(VecDeque::pop_front)?;
            if self.waiting.remove(&key).is_some() {
                break key;
            }
        };
        self.running.insert(key.clone(), None);
        let failures = self.failures.get(&key).copied().unwrap_or_default();
        Some((key, failures))
    }

    fn finish(&mut self, key: K, next_pass: Option<Instant>) {
        match (self.running.remove(&key).flatten(), next_pass) {
            (Some(priority), _) => self.add(key, priority),
            (None, Some(at)) => {
                self.due.insert(key.clone(), at);
                self.timers.insert((at, key));
            }
            (None, None) => {}
        }
    }

    /// How many keys wait, and when the next timer fires.
    fn outlook(&self) -> (usize, Option<Instant>) {
        (self.waiting.len(), self.timers.first().map(|(at, _)| *at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metrics;

    fn drain(state: &mut State<&'static str>) -> Vec<&'static str> {
        std::iter::from_fn(|| state.take(Instant::now())).map(|(key, _)| key).collect()
    }

    #[test]
    fn edits_overtake_the_backlog_and_no_key_waits_twice() {
        let mut state = State::default();
        for key in ["a", "b", "c", "a"] {
            state.add(key, Priority::Backlog);
        }
        state.add("d", Priority::Routine);
        state.add("c", Priority::Edit);
        assert_eq!(drain(&mut state), ["c", "d", "a", "b"]);
    }

    #[test]
    fn a_key_added_while_it_runs_runs_once_more() {
        let mut state = State::default();
        state.add("a", Priority::Edit);
        assert_eq!(drain(&mut state), ["a"]);
        state.add("a", Priority::Edit);
        state.add("a", Priority::Routine);
        assert!(drain(&mut state).is_empty());
        state.finish("a", None);
        assert_eq!(drain(&mut state), ["a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn errors_and_panics_are_retried_with_back_off() {
        let queue = Queue::default();
        queue.add("a", Priority::Edit);
        let (start, passes) = (Instant::now(), Mutex::new(Vec::new()));
        let run = queue.run(Metrics::default().queue("test"), 1, |_, failures| {
            passes.lock().push(start.elapsed().as_millis());
            async move {
                match failures {
                    0 => Err(std::fmt::Error),
                    1 => panic!("confined to this pass"),
                    _ => Ok(Next::Idle),
                }
            }
        });
        assert!(tokio::time::timeout(Duration::from_mins(1), run).await.is_err());
        assert_eq!(*passes.lock(), [0, 50, 150]);
    }
}

mod priority;
mod state;

use std::{
    cmp::Reverse,
    collections::HashMap,
    error::Error,
    fmt::Display,
    hash::Hash,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::{self, JoinSet},
    time::Instant,
};

pub use self::priority::Priority;
use self::state::{Pass, State};
use crate::{Backoff, metrics::QueueMetrics, with_causes};

const RETRY: Backoff = Backoff { first: Duration::from_millis(50), limit: Duration::from_secs(30) };

/// The first retries are mostly races with another writer, and not worth a warning.
const QUIET_FAILURES: u32 = 2;

/// One change that concerns more keys than this is no longer a single [`Priority::Edit`].
const MOST_EDITS: usize = 16;

/// What follows a successful pass. Of two, the lesser comes sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Next {
    /// Another pass after this long, at the latest.
    After(Duration),
    /// Nothing, until the key is added again.
    Idle,
}

/// A work queue. A key waits at most once and runs in one pass at a time; added while running, it
/// runs again. Failures and panics are retried with back-off. Clones share the queue.
pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    state: Mutex<State<K>>,
    added: Notify,
    finished: Notify,
    rank: OnceLock<Rank<K>>,
    /// Set for a queue that [puts deliveries first](Queue::gathering).
    gather: Option<Duration>,
}

type Rank<K> = Box<dyn Fn(&K) -> i32 + Send + Sync>;

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self::new(None)
    }
}

impl<K> Queue<K> {
    /// A queue that puts first what somebody waits for. Routine news, and whatever a pass adds about
    /// its own key, is gathered for `period`, and such passes get half of the workers at most.
    pub fn gathering(period: Duration) -> Self {
        Self::new(Some(period))
    }

    fn new(gather: Option<Duration>) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::default(),
            added: Notify::new(),
            finished: Notify::new(),
            rank: OnceLock::new(),
            gather,
        }))
    }
}

impl<K: Clone + Display + Hash + Ord + Send + 'static> Queue<K> {
    /// Serves keys of one [`Priority`] by this rank, the highest first. Only the first call counts.
    pub fn rank_by(&self, rank: impl Fn(&K) -> i32 + Send + Sync + 'static) {
        self.0.rank.get_or_init(|| Box::new(rank));
    }

    /// Asks for a pass over `key`, cutting short any back-off.
    pub fn add(&self, key: K, priority: Priority) {
        match self.0.gather.map(|period| Instant::now() + period) {
            Some(at) if self.0.state.lock().take_as_echo(&key, at) => {}
            Some(at) if priority == Priority::Routine => self.add_at(key, at),
            _ => self.add_now(key, priority),
        }
    }

    /// Whether the running pass over `key` has added that key, as its own writes do.
    pub fn has_echo(&self, key: &K) -> bool {
        self.0.state.lock().has_echo(key)
    }

    /// Withdraws what the running pass over `key` has added about that key. For a pass that knows
    /// that its own writes call for nothing more.
    pub fn drop_echo(&self, key: &K) {
        self.0.state.lock().drop_echo(key);
    }

    /// Asks for a pass over each of `keys`. Many edits at once count as [`Priority::Bulk`].
    pub fn add_all(&self, keys: impl IntoIterator<Item = K>, priority: Priority) {
        let mut keys = keys.into_iter();
        let first: Vec<K> = keys.by_ref().take(MOST_EDITS + 1).collect();
        let least = if first.len() > MOST_EDITS { Priority::Bulk } else { Priority::Edit };
        for key in first.into_iter().chain(keys) {
            self.add(key, priority.max(least));
        }
    }

    fn add_now(&self, key: K, priority: Priority) {
        let rank = self.rank(&key);
        self.0.state.lock().add(key, (priority, rank));
        self.0.added.notify_one();
    }

    fn add_at(&self, key: K, at: Instant) {
        if !self.0.state.lock().hasten(&key, at) {
            let rank = self.rank(&key);
            self.0.state.lock().add_at(key, at, rank);
        }
        self.0.added.notify_one();
    }

    /// Asks for a pass over each of `keys`, and waits until each has had one that began after that.
    pub async fn add_and_wait(&self, keys: Vec<K>, priority: Priority) {
        let asked = self.0.state.lock().next_ticket();
        for key in &keys {
            self.add_now(key.clone(), priority);
        }
        self.wait_for(keys, asked).await;
    }

    /// Waits until every key that now waits or runs is done, or has had a later pass.
    pub async fn catch_up(&self) {
        let (keys, asked) = {
            let mut state = self.0.state.lock();
            (state.busy_keys(), state.next_ticket())
        };
        self.wait_for(keys, asked).await;
    }

    async fn wait_for(&self, keys: Vec<K>, asked: u64) {
        for key in keys {
            loop {
                let finished = self.0.finished.notified();
                if self.0.state.lock().has_run_since(&key, asked) {
                    break;
                }
                finished.await;
            }
        }
    }

    /// When the pass that is now running over `key` was first asked for.
    pub fn asked_at(&self, key: &K) -> Option<Instant> {
        self.0.state.lock().asked_at(key)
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
        let mut running: HashMap<task::Id, (K, Priority, Instant)> = HashMap::new();
        let most_routine = if self.0.gather.is_some() { workers.div_ceil(2) } else { workers };
        loop {
            while passes.len() < workers {
                let routine = running.values().filter(|(_, priority, _)| priority.can_wait());
                let lowest =
                    if routine.count() < most_routine { Priority::Backlog } else { Priority::Bulk };
                let Some(Pass { key, priority, failures }) =
                    self.0.state.lock().take(Instant::now(), lowest)
                else {
                    break;
                };
                // A pass takes tens of kilobytes, which each wrapper and the spawning would copy.
                let pass = Box::pin(reconcile(key.clone(), failures));
                let (queue, own) = (self.clone(), key.clone());
                let task = passes.spawn(priority.scope(async move {
                    queue.0.state.lock().begin(&own, task::id());
                    pass.await
                }));
                running.insert(task.id(), (key, priority, Instant::now()));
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
                    if let Some((key, _, started)) = running.remove(&id) {
                        metrics.observe(started.elapsed(), outcome.is_ok());
                        self.finish(metrics.name(), key, outcome);
                    }
                }
            }
        }
    }

    fn rank(&self, key: &K) -> Reverse<i32> {
        Reverse(self.0.rank.get().map_or(0, |rank| rank(key)))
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
        self.0.finished.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metrics;

    fn drain(state: &mut State<&'static str>) -> Vec<&'static str> {
        std::iter::from_fn(|| state.take(Instant::now(), Priority::Backlog))
            .map(|pass| pass.key)
            .collect()
    }

    #[test]
    fn edits_overtake_the_backlog_and_no_key_waits_twice() {
        let mut state = State::default();
        for key in ["a", "b", "c", "a"] {
            state.add(key, (Priority::Backlog, Reverse(0)));
        }
        state.add("d", (Priority::Routine, Reverse(0)));
        state.add("c", (Priority::Edit, Reverse(0)));
        assert_eq!(drain(&mut state), ["c", "d", "a", "b"]);
    }

    #[test]
    fn a_key_added_while_it_runs_runs_once_more() {
        let mut state = State::default();
        state.add("a", (Priority::Edit, Reverse(0)));
        assert_eq!(drain(&mut state), ["a"]);
        state.add("a", (Priority::Edit, Reverse(0)));
        state.add("a", (Priority::Routine, Reverse(0)));
        assert!(drain(&mut state).is_empty());
        state.finish("a", None);
        assert_eq!(drain(&mut state), ["a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_higher_rank_goes_first_and_its_pass_can_be_awaited() {
        let (queue, passes) = (Queue::default(), Arc::new(Mutex::new(Vec::new())));
        queue.rank_by(|key: &i32| *key);
        queue.add(1, Priority::Edit);
        let run = queue.run(Metrics::default().queue("test"), 1, |key, _| {
            let (queue, passes) = (queue.clone(), passes.clone());
            async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                passes.lock().push(key);
                // A key that is never idle must not keep its waiter waiting.
                queue.add_all((key == 5).then_some(key), Priority::Backlog);
                Ok::<_, std::fmt::Error>(Next::Idle)
            }
        });
        tokio::select! {
            biased;
            () = queue.add_and_wait(vec![5, -2, 9], Priority::Routine) => {}
            () = run => {}
        }
        assert_eq!(*passes.lock(), [1, 9, 5, -2]);
    }

    #[test]
    fn one_edit_overtakes_a_change_that_concerns_many() {
        let queue = Queue::default();
        queue.add_all(0..100, Priority::Edit);
        queue.add_all([500, 501], Priority::Edit);
        let next = || queue.0.state.lock().take(Instant::now(), Priority::Backlog).unwrap().key;
        assert_eq!([next(), next(), next()], [500, 501, 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn routine_news_and_echoes_are_gathered_and_leave_workers_free() {
        let queue = Queue::gathering(Duration::from_millis(100));
        let (start, passes) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
        let run = queue.run(Metrics::default().queue("test"), 2, |key, _| {
            let (queue, passes) = (queue.clone(), passes.clone());
            async move {
                passes.lock().push((key, start.elapsed().as_millis()));
                match Priority::current() {
                    Priority::Edit => queue.add(key, Priority::Edit),
                    Priority::Bulk => {
                        queue.add(key, Priority::Edit);
                        queue.drop_echo(&key);
                    }
                    _ => tokio::time::sleep(Duration::from_secs(1)).await,
                }
                Ok::<_, std::fmt::Error>(Next::Idle)
            }
        });
        let news = async {
            for key in ["a", "b", "a", "b"] {
                queue.add(key, Priority::Routine);
                tokio::time::sleep(Duration::from_millis(30)).await;
            }
            tokio::time::sleep(Duration::from_millis(80)).await;
            queue.add("edit", Priority::Edit);
            queue.add("new", Priority::Bulk);
        };
        let _ = tokio::join!(tokio::time::timeout(Duration::from_mins(1), run), news);
        assert_eq!(
            *passes.lock(),
            [("a", 100), ("edit", 200), ("new", 200), ("b", 1100), ("edit", 2100)]
        );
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

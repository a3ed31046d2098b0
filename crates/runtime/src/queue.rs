mod agenda;
mod freight;
mod outbox;
mod priority;
mod rest;

use std::{
    collections::HashMap,
    error::Error,
    fmt::Display,
    hash::Hash,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::{self, JoinSet},
    time::Instant,
};

use self::freight::Freight;
pub use self::{
    agenda::{Agenda, Next, Turn},
    outbox::Outbox,
    priority::Priority,
    rest::with_rest,
};
use crate::{metrics::QueueMetrics, with_causes};

/// The first retries are mostly races with another writer, and not worth a warning.
const QUIET_FAILURES: u32 = 2;

/// An [`Agenda`] and the workers that serve it. Failures and panics are retried with back-off. Clones
/// share the queue.
pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    agenda: Mutex<Agenda<K>>,
    /// The agenda's times are counted from this.
    origin: Instant,
    added: Notify,
    finished: Notify,
    rank: OnceLock<Measure<K, i32>>,
    bulk: OnceLock<Measure<K, usize>>,
    outbox: Option<Outbox>,
}

type Pass = BoxFuture<'static, Result<Next, String>>;
type Measure<K, T> = Box<dyn Fn(&K) -> T + Send + Sync>;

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
    /// A queue whose routine passes go through `outbox`.
    pub fn with_outbox(outbox: Outbox) -> Self {
        Self::new(Some(outbox))
    }

    fn new(outbox: Option<Outbox>) -> Self {
        let gathering = outbox.as_ref().map_or(Duration::ZERO, |outbox| outbox.gathering);
        Self(Arc::new(Shared {
            agenda: Mutex::new(Agenda::new(gathering)),
            origin: Instant::now(),
            added: Notify::new(),
            finished: Notify::new(),
            rank: OnceLock::new(),
            bulk: OnceLock::new(),
            outbox,
        }))
    }

    fn now(&self) -> Duration {
        self.0.origin.elapsed()
    }
}

impl<K: Clone + Display + Hash + Ord + Send + 'static> Queue<K> {
    /// Serves keys of one [`Priority`] by this rank, the highest first. Only the first call counts.
    pub fn rank_by(&self, rank: impl Fn(&K) -> i32 + Send + Sync + 'static) {
        self.0.rank.get_or_init(|| Box::new(rank));
    }

    /// Has keys with any [`bulk`](crate::AnyCache::bulk) take turns, on workers of their own, so that few
    /// large objects are in memory at once. Only the first call counts.
    pub fn weigh_by(&self, bulk: impl Fn(&K) -> usize + Send + Sync + 'static) {
        self.0.bulk.get_or_init(|| Box::new(bulk));
    }

    /// Asks for a pass over `key`, cutting short any back-off.
    pub fn add(&self, key: K, priority: Priority) {
        // A rank can be costly, and most routine news is about a key that has one.
        let may_gather = priority == Priority::Routine && self.0.outbox.is_some();
        if !(may_gather && self.0.agenda.lock().gather(&key, self.now())) {
            let rank = self.rank(&key);
            self.0.agenda.lock().add(key, priority, rank, self.now());
        }
        self.0.added.notify_one();
    }

    /// Asks for a pass over each of `keys`. Many edits at once count as [`Priority::Bulk`].
    pub fn add_all(&self, keys: impl IntoIterator<Item = K>, priority: Priority) {
        let keys = Vec::from_iter(keys);
        let priority = priority.among(keys.len());
        for key in keys {
            self.add(key, priority);
        }
    }

    /// Asks for a pass over each of `keys`, and waits until each has had one that began after that.
    pub async fn add_and_wait(&self, keys: Vec<K>, priority: Priority) {
        let asked = self.0.agenda.lock().next_ticket();
        for key in &keys {
            let rank = self.rank(key);
            self.0.agenda.lock().add_now(key.clone(), priority, rank, self.now());
            self.0.added.notify_one();
        }
        self.wait_for(keys, asked).await;
    }

    /// Waits until every key that now waits or runs is done, or has had a later pass.
    pub async fn catch_up(&self) {
        let (keys, asked) = {
            let mut agenda = self.0.agenda.lock();
            (agenda.busy_keys(), agenda.next_ticket())
        };
        self.wait_for(keys, asked).await;
    }

    async fn wait_for(&self, keys: Vec<K>, asked: u64) {
        for key in keys {
            loop {
                let finished = self.0.finished.notified();
                if self.0.agenda.lock().has_run_since(&key, asked) {
                    break;
                }
                finished.await;
            }
        }
    }

    /// When the pass that is now running over `key` was first asked for.
    pub fn asked_at(&self, key: &K) -> Option<Instant> {
        self.0.agenda.lock().asked_at(key).map(|at| self.0.origin + at)
    }

    /// Runs up to `workers` passes at once, until dropped.
    pub async fn run<F, E>(
        &self,
        metrics: QueueMetrics,
        workers: usize,
        reconcile: impl Fn(K, Turn) -> F + Sync,
    ) where
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: Error + Send + 'static,
    {
        // Boxed, since a pass takes tens of kilobytes, and the loop is then compiled once for each `K`.
        let begin = |key, turn| reconcile(key, turn).map_err(|error| with_causes(&error)).boxed();
        self.serve(metrics, workers, &begin).await;
    }

    async fn serve(
        &self,
        metrics: QueueMetrics,
        workers: usize,
        begin: &(dyn Fn(K, Turn) -> Pass + Sync),
    ) {
        let mut passes = Passes { make: begin, tasks: JoinSet::new(), running: HashMap::new() };
        let (outbox, mut last_routine) = (self.0.outbox.as_ref(), Instant::now());
        let mut freight = Freight::new();
        loop {
            let mut hold = None;
            while passes.len() < workers + freight.under_way() {
                hold = outbox.and_then(|outbox| outbox.hold(last_routine.elapsed()));
                let routine = passes
                    .running
                    .values()
                    .filter(|(key, turn, _)| turn.priority.can_wait() && !freight.carries(key));
                let is_open =
                    hold.is_none() && (outbox.is_none() || routine.count() < workers.div_ceil(2));
                let lowest = if is_open { Priority::Backlog } else { Priority::Bulk };
                let Some((key, turn)) = self.0.agenda.lock().take(self.now(), lowest) else {
                    break;
                };
                if turn.priority.can_wait() {
                    last_routine = Instant::now();
                }
                let turn = Turn { is_busy: outbox.is_some_and(Outbox::is_busy), ..turn };
                match self.0.bulk.get().map_or(0, |bulk| bulk(&key)) {
                    0 => passes.begin(key, turn),
                    bytes => freight.add(key, turn, bytes),
                }
            }
            while let Some((key, turn)) = freight.take(self.now(), workers) {
                passes.begin(key, turn);
            }
            let (depth, timer) = {
                let agenda = self.0.agenda.lock();
                (agenda.depth(), agenda.next_timer().map(|at| at.saturating_sub(self.now())))
            };
            metrics.set_depth(depth + freight.depth());
            let pause = timer.into_iter().chain(hold.filter(|_| depth > 0)).min();
            let pause = pause.filter(|_| passes.len() < workers + freight.under_way());
            let now = self.now();
            let pause = freight
                .next_timer(now)
                .map(|at| at.saturating_sub(now))
                .into_iter()
                .chain(pause)
                .min();
            tokio::select! {
                () = self.0.added.notified() => {}
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                Some(((key, turn, started), outcome)) = passes.next_to_end() => {
                    freight.finish(&key);
                    metrics.observe(started.elapsed(), outcome.is_ok());
                    self.finish(&metrics.name, key, turn, outcome);
                }
            }
        }
    }

    fn rank(&self, key: &K) -> i32 {
        self.0.rank.get().map_or(0, |rank| rank(key))
    }

    fn finish(&self, controller: &str, key: K, turn: Turn, outcome: Result<Next, String>) {
        match &outcome {
            // A lasting fault is logged ever more rarely.
            Err(cause) if turn.failures >= QUIET_FAILURES && turn.failures.is_power_of_two() => {
                tracing::warn!(controller, %key, "will retry: {cause}");
            }
            Err(cause) => tracing::debug!(controller, %key, "will retry: {cause}"),
            Ok(_) => {}
        }
        self.0.agenda.lock().finish(key, outcome.ok(), self.now());
        self.0.finished.notify_waiters();
    }
}

/// The passes that are under way.
struct Passes<'a, K> {
    make: &'a (dyn Fn(K, Turn) -> Pass + Sync),
    tasks: JoinSet<Result<Next, String>>,
    running: HashMap<task::Id, Running<K>>,
}

/// A pass's key and turn, and when it began.
type Running<K> = (K, Turn, Instant);

impl<K: Clone> Passes<'_, K> {
    fn len(&self) -> usize {
        self.running.len()
    }

    fn begin(&mut self, key: K, turn: Turn) {
        let task = self.tasks.spawn((self.make)(key.clone(), turn));
        self.running.insert(task.id(), (key, turn, Instant::now()));
    }

    async fn next_to_end(&mut self) -> Option<(Running<K>, Result<Next, String>)> {
        let joined = self.tasks.join_next_with_id().await?;
        let (id, outcome) = joined.unwrap_or_else(|it| (it.id(), Err(it.to_string())));
        Some((self.running.remove(&id)?, outcome))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Metrics, Throttle, Transport};

    const NOW: Duration = Duration::ZERO;

    fn drain<K: Clone + Hash + Ord>(agenda: &mut Agenda<K>) -> Vec<K> {
        std::iter::from_fn(|| agenda.take(NOW, Priority::Backlog)).map(|(key, _)| key).collect()
    }

    #[test]
    fn edits_overtake_the_backlog_and_no_key_waits_twice() {
        let mut agenda = Agenda::new(NOW);
        for key in ["a", "b", "c", "a"] {
            agenda.add(key, Priority::Backlog, 0, NOW);
        }
        agenda.add("d", Priority::Routine, 0, NOW);
        agenda.add("c", Priority::Edit, 0, NOW);
        assert_eq!(drain(&mut agenda), ["c", "d", "a", "b"]);
    }

    #[test]
    fn a_key_added_while_it_runs_runs_once_more() {
        let mut agenda = Agenda::new(NOW);
        agenda.add("a", Priority::Edit, 0, NOW);
        assert_eq!(drain(&mut agenda), ["a"]);
        agenda.add("a", Priority::Edit, 0, NOW);
        agenda.add("a", Priority::Routine, 0, NOW);
        assert!(drain(&mut agenda).is_empty());
        agenda.finish("a", Some(Next::Idle), NOW);
        assert_eq!(drain(&mut agenda), ["a"]);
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
        assert_eq!(drain(&mut queue.0.agenda.lock())[..3], [500, 501, 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn routine_news_and_reports_are_gathered_and_leave_workers_free() {
        let queue =
            Queue::with_outbox(Outbox::new(Duration::from_millis(100), &Throttle::default()));
        let (start, passes) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
        let run = queue.run(Metrics::default().queue("test"), 2, |key, turn| {
            passes.lock().push((key, start.elapsed().as_millis()));
            async move {
                if turn.priority.can_wait() {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                Ok::<_, std::fmt::Error>(if turn.defers_report() {
                    Next::Report
                } else {
                    Next::Idle
                })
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
            [("a", 100), ("edit", 200), ("new", 200), ("b", 1100), ("new", 2100)]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn status_trickles_while_deliveries_fill_the_server_and_then_follows() {
        let answer = async |_| {
            tokio::time::sleep(Duration::from_millis(500)).await;
            Ok::<_, std::fmt::Error>(http::Response::new(kube::client::Body::empty()))
        };
        let throttle = Throttle::default();
        let client = throttle.guard(Transport::new(tower::service_fn(answer), "")).client();
        let write = |_| client.send(http::Request::post("/").body(Vec::new().into()).unwrap());
        let queue = Queue::with_outbox(Outbox::new(Duration::from_millis(10), &throttle));
        queue.add_all(0..5, Priority::Routine);
        let (start, passes) = (Instant::now(), Mutex::new(Vec::new()));
        let run = queue.run(Metrics::default().queue("test"), 2, |_, _| {
            passes.lock().push(start.elapsed().as_millis());
            async { Ok::<_, std::fmt::Error>(Next::Idle) }
        });
        let flood = futures::future::join_all((0..16).map(write));
        let _ = tokio::join!(flood, tokio::time::timeout(Duration::from_mins(1), run));
        assert_eq!(*passes.lock(), [200, 400, 600, 600, 600]);
    }

    #[tokio::test(start_paused = true)]
    async fn large_objects_take_turns_and_a_stuck_one_holds_up_nothing_for_long() {
        let queue = Queue::default();
        queue.weigh_by(|key: &&str| if *key == "small" { 0 } else { 1 << 20 });
        queue.add_all(["a", "stuck", "b", "small"], Priority::Bulk);
        let (start, passes) = (Instant::now(), Mutex::new(Vec::new()));
        let run = queue.run(Metrics::default().queue("test"), 2, |key, _| {
            passes.lock().push((key, start.elapsed().as_millis()));
            async move {
                let length = if key == "stuck" { 50_000 } else { 100 };
                tokio::time::sleep(Duration::from_millis(length)).await;
                Ok::<_, std::fmt::Error>(Next::Idle)
            }
        });
        let edit = async {
            tokio::time::sleep(Duration::from_millis(50)).await;
            queue.add("edit", Priority::Edit);
        };
        let _ = tokio::join!(tokio::time::timeout(Duration::from_mins(1), run), edit);
        assert_eq!(
            *passes.lock(),
            [("small", 0), ("a", 0), ("edit", 100), ("stuck", 200), ("b", 2200)]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn errors_and_panics_are_retried_with_back_off() {
        let queue = Queue::default();
        queue.add("a", Priority::Edit);
        let (start, passes) = (Instant::now(), Mutex::new(Vec::new()));
        let run = queue.run(Metrics::default().queue("test"), 1, |_, turn| {
            passes.lock().push(start.elapsed().as_millis());
            async move {
                match turn.failures {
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

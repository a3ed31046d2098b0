//! Keeps one cluster's objects equal to its Works.

mod deliver;
mod drift;
mod examine;
mod fields;
mod kinds;
mod leftovers;
mod managed;
mod memory;
mod order;
mod pace;
mod removals;
mod withdraw;
mod write;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use flotilla_api::{
    Metadata, RawJson, keys,
    leftover::Leftover,
    names,
    work::{RemovalCause, Work, WorkStatus},
};
use flotilla_interpreter::api_group;
use flotilla_live_interpreter::{ChangedKinds, LiveInterpreter};
use flotilla_runtime::{
    Cache, Change, Index, Next, ObjectKey, Outbox, Priority, Queue, QueueMetrics, Store, Throttle,
    Transport, Turn,
};
use jiff::Timestamp;
use kube::{Client, core::TypeMeta};
use parking_lot::Mutex;

pub use self::order::AWAITED_WORKS;
use self::{
    examine::Examiner, kinds::Kinds, leftovers::Leftovers, memory::Memory, removals::Removals,
};
use crate::{
    Pods,
    copy::{
        self, Delivery, Error, ObjectId, ownership,
        status::{self, Finding},
    },
};

const WORKERS: usize = 16;
/// A copy's status often changes several times in quick succession.
const GATHER: Duration = Duration::from_millis(50);
/// A removal that is under way is looked at again after a part of the time that it has taken, within
/// these bounds. The watch tells of most, but not after a restart, nor of a namespace's contents.
const REMOVAL_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(30)];
/// A deletion that takes longer says on its Work what it waits for.
const SLOW_REMOVAL: Duration = Duration::from_secs(3);

/// By their namespace, the Works that are not applied or are being deleted.
pub const UNSETTLED_WORKS: Index<Work> = Index {
    name: "unsettled",
    values: |work| {
        let is_settled = work.is_applied() && !work.metadata.is_deleting();
        work.metadata.namespace.iter().filter(|_| !is_settled).cloned().collect()
    },
};

/// Applies the Works of one cluster, restores what others change, and reports status on the Works.
#[derive(Clone)]
pub struct Executor(Arc<Shared>);

struct Shared {
    namespace: String,
    works: Cache<Work>,
    kinds: Kinds,
    examiner: Examiner,
    /// For lists of every kind. It is outside the throttle, which one overloaded kind would close.
    searcher: Client,
    leftovers: Arc<Leftovers>,
    removals: Removals,
    interpreter: LiveInterpreter,
    queue: Queue<ObjectKey>,
    memories: Mutex<HashMap<ObjectKey, Memory>>,
    /// Whether it has met every Work that an earlier process may have left half delivered.
    has_taken_stock: AtomicBool,
}

impl Executor {
    /// An executor for `cluster`, which `transport` reaches. The stores must hold at least its
    /// objects, and `works` have the indexes [`UNSETTLED_WORKS`] and [`AWAITED_WORKS`].
    /// Reports wait for room in the `hub`'s throttle.
    pub fn new(
        cluster: &str,
        transport: Transport,
        works: Cache<Work>,
        leftovers: Store<Leftover>,
        pods: Pods,
        interpreter: LiveInterpreter,
        hub: &Throttle,
    ) -> Self {
        let namespace = names::execution_namespace(cluster);
        let queue = Queue::with_outbox(Outbox::new(GATHER, hub));
        let weighed = works.clone();
        queue.weigh_by(move |key| weighed.bulk(key));
        let (searcher, client) =
            (transport.client(), Throttle::default().guard(transport).client());
        let (leftovers, space) = (Leftovers::new(leftovers, namespace.clone()), namespace.clone());
        Self(Arc::new(Shared {
            removals: Removals::new(&client, cluster),
            examiner: Examiner::new(client.clone(), pods, queue.clone()),
            kinds: Kinds::new(client, space, queue.clone(), works.clone(), leftovers.clone()),
            searcher,
            leftovers,
            namespace,
            works,
            interpreter,
            queue,
            memories: Mutex::default(),
            has_taken_stock: AtomicBool::new(false),
        }))
    }

    /// Tells it of a change to one of its Works.
    pub fn notice(&self, change: &Change<Work>) {
        // Not status: a failure's own report would cut its back-off short.
        let is_news = change.affects(|work| {
            (
                work.metadata.uid(),
                work.metadata.generation,
                work.metadata.is_deleting(),
                &work.metadata.finalizers,
                copy::drift::mode(work),
                copy::pod_security::required(work),
                work.metadata.annotation(keys::APPROVED_RESTORE_ANNOTATION),
                work.metadata.is_deleting().then(|| work.removal_cause()),
            )
        });
        if is_news && !change.initial {
            let is_deleting = change.states().any(|work| work.metadata.is_deleting());
            let least = if is_deleting { Priority::Bulk } else { Priority::Edit };
            self.0.queue.add(change.key.clone(), change.priority().max(least));
        }
    }

    /// Tells it of a change to one of its Leftovers.
    pub fn notice_leftover(&self, change: &Change<Leftover>) {
        if change.new.as_ref().is_some_and(|leftover| leftover.spec.request.is_some()) {
            self.0.leftovers.recheck();
        }
    }

    /// Works until dropped. Before it has the list of all Works, it neither removes an object nor
    /// touches one that is not its Work's.
    pub async fn run(self, metrics: QueueMetrics) {
        let shared = &self.0;
        let weak = Arc::downgrade(shared);
        let _subscription = shared.interpreter.subscribe(move |changed| {
            if let Some(shared) = weak.upgrade() {
                shared.reinterpret(changed);
            }
        });
        shared.interpreter.synced().await;
        let reconcile = |key, turn| shared.clone().reconcile(key, turn);
        let keep_books = async {
            shared.take_stock().await;
            shared.queue.catch_up().await;
            Box::pin(shared.list_leftovers()).await;
        };
        tokio::join!(
            keep_books,
            shared.examiner.catch_up(),
            shared.removals.maintain(),
            shared.queue.run(metrics, WORKERS, reconcile)
        );
    }
}

impl Shared {
    fn cluster(&self) -> &str {
        names::cluster_of(&self.namespace).unwrap_or_default()
    }

    /// Ends by giving every Work a pass, also those whose last was cut short for want of the list.
    async fn take_stock(&self) {
        if !self.works.is_synced() {
            self.inherit_unsettled();
            self.works.synced().await;
        }
        self.inherit_unsettled();
        self.has_taken_stock.store(true, Ordering::SeqCst);
        self.queue.add_all(self.works.keys(Some(&self.namespace)), Priority::Backlog);
    }

    fn inherit_unsettled(&self) {
        for work in self.works.find(&UNSETTLED_WORKS, &self.namespace) {
            let key = ObjectKey::of(&work.metadata);
            self.memories.lock().entry(key.clone()).or_insert_with(|| Memory::inherited(&work));
            self.queue.add(key, Priority::Bulk);
        }
    }

    fn reinterpret(&self, changed: &ChangedKinds) {
        let is_changed = |manifest: &RawJson| {
            serde_json::from_str::<TypeMeta>(manifest.as_str())
                .is_ok_and(|meta| changed.contains(api_group(&meta.api_version), &meta.kind))
        };
        for work in self.works.scan(Some(&self.namespace)) {
            if work.manifests().iter().any(is_changed) {
                self.queue.add(ObjectKey::of(&work.metadata), Priority::Backlog);
            }
        }
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey, turn: Turn) -> Result<Next, Error> {
        let has_taken_stock = self.has_taken_stock.load(Ordering::SeqCst);
        let first_memory = if has_taken_stock { Memory::new } else { Memory::inherited };
        let memory = self.memories.lock().remove(&key);
        let Some(work) = self.works.get(&key) else {
            // A Work that went without being finalized has left its objects.
            let objects = memory.iter().flat_map(Memory::delivered_objects);
            objects.for_each(|id| self.leftovers.look_at(id));
            return Ok(Next::Idle);
        };
        let mut memory =
            memory.filter(|memory| memory.is_of(&work)).unwrap_or_else(|| first_memory(&work));
        let waited = memory.time_in_line(order::has_to_wait(&work, &self.works));
        let outcome = if let Some(time) = waited.filter(|it| *it < order::LONGEST_WAIT) {
            Ok(Next::After((time / 4).clamp(GATHER, Duration::from_secs(1))))
        } else if work.metadata.is_deleting() {
            self.finalize(&work, &mut memory, turn).await
        } else if work.metadata.has_finalizer(keys::WORK_FINALIZER) {
            self.synchronize(&work, &mut memory, turn).await
        } else {
            // Ownership is recorded before the member is written. The write brings the next pass.
            let added = self.works.add_finalizer(&work.metadata, keys::WORK_FINALIZER).await;
            added.map(|()| Next::Idle).map_err(Error::Hub)
        };
        self.memories.lock().insert(key, memory);
        match outcome {
            // Taking stock brings the next pass.
            Err(Error::NotKnownYet(_)) => Ok(Next::Idle),
            outcome => outcome,
        }
    }

    async fn synchronize(
        &self,
        work: &Work,
        memory: &mut Memory,
        turn: Turn,
    ) -> Result<Next, Error> {
        let (mut findings, mut next) = (Vec::new(), Next::Idle);
        for manifest in work.manifests() {
            let delivery = Delivery::new(work, manifest.to_value());
            let record = memory.record(&delivery.id);
            let (mut finding, copy) = self.deliver(work, delivery, record, turn).await?;
            // A Work has room for one cause, and a binding's Work has one object.
            if let Some(copy) = copy.filter(|_| findings.is_empty()) {
                let (is_healthy, kept) = (finding.is_healthy(), &mut record.examination);
                (finding.cause, next) = self.examiner.examine(work, &copy, is_healthy, kept).await;
            }
            findings.push(finding);
        }
        let mut dropped = memory.met_objects(work);
        dropped.retain(|id| findings.iter().all(|finding| finding.id != *id));
        let cause = if work.is_hand_written() {
            RemovalCause::TemplateDeleted
        } else {
            RemovalCause::PlacementChanged
        };
        // A renamed copy keeps its old object until the new one is there, and as healthy.
        let is_incomplete = findings.iter().any(|finding| finding.error.is_some());
        let is_starting = !work.is_hand_written() && !findings.iter().all(Finding::is_healthy);
        for id in dropped {
            if is_incomplete
                || (is_starting && status::was_healthy(work, &id))
                || work.spec.suspend_dispatching == Some(true)
            {
                findings.push(Finding::unknown(id, None));
            } else if let Err(error) = self.withdraw(work, &id, cause, memory).await? {
                next = next.min(pause_after(memory.record(&id).time_leaving()));
                findings
                    .push(Finding::unknown(id, Some(error).filter(|error| !error.is_pending())));
            }
        }

        if turn.defers_report() && findings.iter().all(|finding| finding.error.is_none()) {
            return Ok(Next::Report);
        }
        let status = status::of(work, &findings, turn.failures, Timestamp::now());
        match memory.pace.wait(work, &status, Instant::now()) {
            Some(wait) => next = next.min(Next::After(wait)),
            None => self.report(work, &status).await.inspect_err(|_| memory.pace.forget())?,
        }
        findings.into_iter().find_map(Finding::into_error).map_or(Ok(next), Err)
    }

    async fn report(&self, work: &Work, status: &WorkStatus) -> Result<(), Error> {
        if work.status.as_ref().unwrap_or(&status::EMPTY) != status {
            self.works.replace_status(&work.metadata, status).await.map_err(Error::Hub)?;
        }
        Ok(())
    }

    async fn finalize(&self, work: &Work, memory: &mut Memory, turn: Turn) -> Result<Next, Error> {
        // Without our finalizer, the objects are gone already or were given up on purpose.
        if !work.metadata.has_finalizer(keys::WORK_FINALIZER) {
            return Ok(Next::Idle);
        }
        let Some(cause) = work.removal_cause() else {
            return Ok(Next::Idle);
        };
        if !memory.is_emptied {
            // Each is tried whatever became of the last, since a namespace waits for what is in it.
            let mut unfinished = Vec::new();
            for id in memory.known_objects(work) {
                if let Err(error) = self.withdraw(work, &id, cause, memory).await? {
                    unfinished.push((error, memory.record(&id).time_leaving()));
                }
            }
            if let Some((error, time)) =
                unfinished.into_iter().min_by_key(|(it, _)| it.is_pending())
            {
                if !error.is_pending() || time > SLOW_REMOVAL {
                    let status = status::of_deletion(work, &error, turn.failures, Timestamp::now());
                    self.report(work, &status).await?;
                }
                return if error.is_pending() { Ok(pause_after(time)) } else { Err(error) };
            }
            memory.is_emptied = true;
            self.removals.note(work, true);
            if turn.defers_report() {
                return Ok(Next::Report);
            }
        }
        let released = self.works.remove_finalizer(&work.metadata, keys::WORK_FINALIZER).await;
        released.map(|()| Next::Idle).map_err(Error::Hub)
    }
}

fn pause_after(time_leaving: Duration) -> Next {
    let [shortest, longest] = REMOVAL_PAUSES;
    Next::After((time_leaving / 2).clamp(shortest, longest))
}

//! Work that outlasts a pass, and how it asks for the next one.

use std::collections::BTreeSet;
use std::sync::Arc;

use flotilla_runtime::ObjectKey;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

/// The pods that need another pass.
#[derive(Default)]
pub(super) struct Wakeups {
    pods: Mutex<BTreeSet<ObjectKey>>,
    added: Notify,
}

impl Wakeups {
    pub(super) fn add(&self, pod: ObjectKey) {
        self.pods.lock().insert(pod);
        self.added.notify_one();
    }

    pub(super) async fn next(&self) -> Vec<ObjectKey> {
        self.added.notified().await;
        std::mem::take(&mut *self.pods.lock()).into_iter().collect()
    }
}

/// Asks for a pass over one pod.
#[derive(Clone)]
pub(super) struct Waker {
    pub(super) wakeups: Arc<Wakeups>,
    pub(super) pod: ObjectKey,
}

impl Waker {
    pub(super) fn wake(&self) {
        self.wakeups.add(self.pod.clone());
    }
}

/// A task that wakes its pod when it ends. Dropping it cancels it.
pub(super) struct Job<T> {
    outcome: oneshot::Receiver<T>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> Job<T> {
    pub(super) fn spawn(waker: Waker, work: impl Future<Output = T> + Send + 'static) -> Self {
        let (sender, outcome) = oneshot::channel();
        let task = tokio::spawn(async move {
            if sender.send(work.await).is_ok() {
                waker.wake();
            }
        });
        Self { outcome, _task: AbortOnDropHandle::new(task) }
    }

    /// The outcome, the first time that it is asked for after the end.
    pub(super) fn take_outcome(&mut self) -> Option<T> {
        self.outcome.try_recv().ok()
    }
}

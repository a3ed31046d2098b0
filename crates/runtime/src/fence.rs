//! Clients that can write only for as long as a term of leadership lasts.

use std::{
    future::poll_fn,
    sync::Arc,
    task::Poll,
    time::{Duration, SystemTime},
};

use http::{Method, Request};
use kube::client::Body;
use tokio::{
    sync::{OwnedRwLockWriteGuard, RwLock, watch},
    time::Instant,
};

use crate::transport::{Answer, Transport};

/// A write was stopped by its [`Fence`].
#[derive(Debug, thiserror::Error)]
#[error("this process is no longer the leader")]
struct Deposed;

/// A moment on both clocks. The monotonic one stands still while the machine sleeps, and the wall
/// clock can be set back, so a deadline has passed once either says so.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    monotonic: Instant,
    wall: SystemTime,
}

impl Deadline {
    pub(crate) fn after(duration: Duration) -> Self {
        Self { monotonic: Instant::now() + duration, wall: SystemTime::now() + duration }
    }

    fn has_passed(self) -> bool {
        Instant::now() >= self.monotonic || SystemTime::now() >= self.wall
    }
}

/// One term's permission to write. It reads the clock at each write, so it also stops a process
/// that was frozen and has yet to learn of its successor. Once closed, it stays closed.
#[derive(Clone)]
pub struct Fence(Arc<Shared>);

struct Shared {
    open_until: watch::Sender<Option<Deadline>>,
    /// Each write holds it for reading.
    in_flight: Arc<RwLock<()>>,
}

impl Fence {
    pub(crate) fn open_until(deadline: Deadline) -> Self {
        let open_until = watch::Sender::new(Some(deadline));
        Self(Arc::new(Shared { open_until, in_flight: Arc::default() }))
    }

    /// Whether the term lasts.
    pub fn is_open(&self) -> bool {
        let mut is_open = false;
        self.0.open_until.send_if_modified(|until| {
            let has_expired = until.take_if(|deadline| deadline.has_passed()).is_some();
            is_open = until.is_some();
            has_expired
        });
        is_open
    }

    /// A transport like this one, whose writes fail once the term is over. Reads go on.
    pub fn guard(&self, transport: Transport) -> Transport {
        let fence = self.clone();
        transport.through(move |inner, request| fence.clone().send(inner, request))
    }

    async fn send(self, inner: Transport, request: Request<Body>) -> Answer {
        if request.method() == Method::GET {
            return inner.send(request).await;
        }
        let _in_flight = self.0.in_flight.read().await;
        let mut answer = inner.send(request);
        // Checked at every step, since a write may wait long for its connection.
        poll_fn(|context| {
            if self.is_open() {
                answer.as_mut().poll(context)
            } else {
                Poll::Ready(Err(Deposed.into()))
            }
        })
        .await
    }

    pub(crate) fn extend(&self, deadline: Deadline) {
        self.0.open_until.send_modify(|until| {
            *until = until.filter(|current| !current.has_passed()).map(|_| deadline);
        });
    }

    pub(crate) fn close(&self) {
        self.0.open_until.send_replace(None);
    }

    /// Waits a while for the writes under way to be answered. No other starts meanwhile, nor for as
    /// long as the result is held.
    pub(crate) async fn drain(&self, patience: Duration) -> Option<OwnedRwLockWriteGuard<()>> {
        tokio::time::timeout(patience, self.0.in_flight.clone().write_owned()).await.ok()
    }

    pub(crate) async fn closed(&self) {
        let mut until = self.0.open_until.subscribe();
        while self.is_open() {
            let Some(deadline) = *until.borrow_and_update() else {
                return;
            };
            let _ = tokio::time::timeout_at(deadline.monotonic, until.changed()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Sends a request that needs two seconds to get under way.
    async fn send(fence: &Fence, method: Method) -> bool {
        let slow = tower::service_fn(async |_| {
            tokio::time::sleep(2 * SECOND).await;
            Ok::<_, Infallible>(http::Response::new(Body::empty()))
        });
        let request = Request::builder().method(method).body(Body::empty()).unwrap();
        fence.guard(Transport::new(slow, "")).send(request).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn writes_stop_at_the_deadline_and_a_late_renewal_does_not_revive_them() {
        let fence = Fence::open_until(Deadline::after(3 * SECOND));
        assert!(send(&fence, Method::PATCH).await);
        assert!(!send(&fence, Method::PATCH).await);
        fence.extend(Deadline::after(60 * SECOND));
        assert!(!send(&fence, Method::DELETE).await);
        assert!(send(&fence, Method::GET).await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_term_ends_while_the_machine_sleeps() {
        let fence =
            Fence::open_until(Deadline { wall: SystemTime::now(), ..Deadline::after(SECOND) });
        assert!(!fence.is_open());
    }

    #[tokio::test(start_paused = true)]
    async fn draining_finishes_the_writes_under_way_and_starts_no_more() {
        let fence = Fence::open_until(Deadline::after(60 * SECOND));
        let after = async |seconds: f32| tokio::time::sleep(SECOND.mul_f32(seconds)).await;
        let (early, (), late) = tokio::join!(
            send(&fence, Method::POST),
            async {
                after(0.5).await;
                let _drained = fence.drain(30 * SECOND).await;
                fence.close();
            },
            async {
                after(1.0).await;
                send(&fence, Method::POST).await
            }
        );
        assert_eq!((early, late), (true, false));
    }
}

//! Watches that are open through a proxy, and the ways in which they go wrong.

use std::io;

use axum::body::{Body, Bytes};
use futures::StreamExt;
use serde_json::json;
use tokio::sync::watch;

/// What a watch passes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Events,
    /// Nothing, though it stays open.
    Stalled,
    /// The connection breaks.
    Cut,
    /// It ends with 410 Gone, as when the server no longer has its history.
    Expired,
}

#[derive(Clone)]
pub struct Watch {
    pub path: String,
    flow: watch::Sender<Flow>,
}

impl Watch {
    /// The watch, and the body that obeys it. `edit` sees only whole events.
    pub(super) fn relay(
        path: String,
        events: Body,
        edit: impl Fn(Bytes) -> Bytes + Send + 'static,
    ) -> (Self, Body) {
        let (flow, orders) = watch::channel(Flow::Events);
        let start = Some((events.into_data_stream(), orders, Vec::new()));
        let lines = futures::stream::unfold(start, |state| async move {
            let (mut chunks, mut orders, mut buffer) = state?;
            loop {
                let flow = *orders.borrow_and_update();
                match flow {
                    Flow::Cut => return Some((Err(io::Error::other("injected fault")), None)),
                    Flow::Expired => return Some((Ok(expiry()), None)),
                    Flow::Events if buffer.ends_with(b"\n") => {
                        return Some((Ok(buffer.into()), Some((chunks, orders, Vec::new()))));
                    }
                    Flow::Events | Flow::Stalled => {}
                }
                tokio::select! {
                    Ok(()) = orders.changed() => {}
                    chunk = chunks.next() => match chunk? {
                        Ok(chunk) => buffer.extend_from_slice(&chunk),
                        Err(error) => return Some((Err(io::Error::other(error)), None)),
                    },
                }
            }
        });
        (Self { path, flow }, Body::from_stream(lines.map(move |line| line.map(&edit))))
    }

    /// Stalls it, unless it is closed or in trouble already.
    pub fn stall(&self) -> bool {
        let is_sound = *self.flow.borrow() == Flow::Events;
        is_sound && self.set(Flow::Stalled)
    }

    /// Says whether the watch was still open.
    pub fn set(&self, flow: Flow) -> bool {
        self.flow.send(flow).is_ok()
    }

    pub(super) fn is_open(&self) -> bool {
        !self.flow.is_closed()
    }
}

fn expiry() -> Bytes {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 410,
        "reason": "Expired", "message": "injected fault"});
    format!("{}\n", json!({"type": "ERROR", "object": status})).into()
}

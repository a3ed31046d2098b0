use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{self as core, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::Client;
use tokio::sync::mpsc;

use crate::{Endpoint, FIELD_MANAGER, Priority, with_causes};

/// Events wait for a flood of deliveries to end, each of which may bring one.
const BUFFER: usize = 32_768;
const CONCURRENT_WRITES: usize = 4;
/// The API server's limit for an Event's note.
const MESSAGE_BYTES: usize = 1024;

/// Whether an Event calls for attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Things went as asked.
    Normal,
    /// Somebody should look.
    Warning,
}

/// Something to show in `kubectl describe`.
#[derive(Clone, Debug)]
pub struct Event {
    /// The object that it is shown with.
    pub about: ObjectReference,
    /// Whether it calls for attention.
    pub severity: Severity,
    /// One CamelCase word.
    pub reason: &'static str,
    /// A sentence for people.
    pub message: String,
}

/// Writes Events in the background. They are best effort: a controller never waits for one, and
/// they are dropped rather than hoarded when the server falls behind.
#[derive(Clone)]
pub struct Recorder(mpsc::Sender<Box<(Event, Timestamp)>>);

impl Recorder {
    /// A recorder, and the future that does its writing.
    pub fn new(client: &Client) -> (Self, impl Future<Output = ()> + Send + use<>) {
        let (sender, mut receiver) = mpsc::channel(BUFFER);
        let endpoint = Endpoint::of::<core::Event>(client);
        let events = futures::stream::poll_fn(move |context| receiver.poll_recv(context));
        let writer = events.for_each_concurrent(CONCURRENT_WRITES, move |queued: Box<_>| {
            let (endpoint, (event, at)) = (endpoint.clone(), *queued);
            async move {
                if let Err(error) = endpoint.create(&to_object(event, at)).await {
                    tracing::debug!("dropped an Event: {}", with_causes(&error));
                }
            }
        });
        (Self(sender), Priority::Routine.scope(writer))
    }

    /// Queues an Event.
    pub fn record(&self, event: Event) {
        if self.0.try_send(Box::new((event, Timestamp::now()))).is_err() {
            tracing::debug!("dropped an Event: too many are waiting");
        }
    }
}

fn to_object(mut event: Event, now: Timestamp) -> core::Event {
    event.message.truncate(event.message.floor_char_boundary(MESSAGE_BYTES));
    core::Event {
        metadata: ObjectMeta {
            // Not built from the object's name, which may hold characters that an Event's may not.
            generate_name: Some(format!("{FIELD_MANAGER}-{:x}-", now.as_millisecond())),
            namespace: Some(event.about.namespace.clone().unwrap_or_else(|| "default".to_owned())),
            ..Default::default()
        },
        involved_object: event.about,
        type_: Some(format!("{:?}", event.severity)),
        reason: Some(event.reason.to_owned()),
        message: Some(event.message),
        source: Some(EventSource { component: Some(FIELD_MANAGER.to_owned()), host: None }),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        count: Some(1),
        ..Default::default()
    }
}

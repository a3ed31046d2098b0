//! Clients, caches, work queues, leader election and TLS for Kubernetes controllers.
//!
//! A controller reads from [`Cache`]s, whose changes put keys on a [`Queue`]. It writes through the
//! same caches, so its next pass sees those writes without waiting for the watch. Nothing here
//! knows a federation kind.

pub mod aggregation;
mod backoff;
mod cache;
mod callout;
pub mod connect;
mod contention;
mod discovery;
pub mod election;
mod endpoint;
mod error;
mod events;
mod fence;
mod key;
mod metrics;
mod mirror;
mod queue;
mod server;
mod shutdown;
mod store;
mod throttle;
pub mod tls;
mod transport;
mod trust;

pub use backoff::Backoff;
pub use cache::{AnyCache, Cache, NotKnownYet, Received, Still, split_managed_fields};
pub use callout::{Callout, CalloutError, HubService};
pub use contention::Contention;
pub use discovery::{Catalog, ServedKind};
pub use endpoint::{Endpoint, FIELD_MANAGER};
pub use error::{RequestError, unless_gone, with_causes, within};
pub use events::{Event, Recorder, Severity};
pub use fence::Fence;
pub use key::ObjectKey;
pub use metrics::{Metrics, QueueMetrics};
pub use mirror::{Change, Index};
pub use queue::{Agenda, Next, Outbox, Priority, Queue, Turn, with_rest};
pub use server::{Edit, Request, Server};
pub use shutdown::shutdown_signal;
pub use store::{Selection, Sieve, Store, follow, follow_some};
pub use throttle::Throttle;
pub use transport::Transport;

//! Clients, caches, work queues, leader election and TLS for Kubernetes controllers.
//!
//! A controller reads from [`Store`]s, whose changes put keys on a [`Queue`]. It writes through the
//! same stores, so its next pass sees those writes without waiting for the watch. Nothing here
//! knows a federation kind.

pub mod aggregation;
mod backoff;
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
mod moderation;
mod queue;
mod shutdown;
mod store;
mod throttle;
pub mod tls;
mod transport;
mod trust;

pub use backoff::Backoff;
pub use callout::{Callout, CalloutError};
pub use contention::Contention;
pub use discovery::{Catalog, ServedKind};
pub use endpoint::{Edit, Endpoint, FIELD_MANAGER};
pub use error::{RequestError, with_causes, within};
pub use events::{Event, Recorder, Severity};
pub use fence::Fence;
pub use key::ObjectKey;
pub use metrics::{Metrics, QueueMetrics};
pub use mirror::{Change, Index};
pub use moderation::rest_if_flooded;
pub use queue::{Next, Priority, Queue};
pub use shutdown::shutdown_signal;
pub use store::{Selection, Still, Store, split_managed_fields};
pub use throttle::Throttle;
pub use transport::Transport;

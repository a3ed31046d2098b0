//! The member side of a federation: applies Works to one cluster, and reports that cluster's state
//! and its Services' endpoints.
//!
//! Each part takes a client for the member and a store from the hub, and does not care which side of
//! the network it runs on. Each member has its own queue, watches and back-off, so a slow one
//! delays nobody else.

mod collector;
pub mod copy;
mod diagnosis;
mod executor;
mod identity;
mod monitor;
mod pods;
pub mod verdict;

pub use collector::Collector;
pub use executor::{AWAITED_WORKS, Executor, UNSETTLED_WORKS};
pub use identity::cluster_id;
pub use monitor::{HubCaches, Monitor, Probing};
pub use pods::Pods;

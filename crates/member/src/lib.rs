//! The member side of a federation: applies Works to one cluster, and reports that cluster's state.
//!
//! Both halves take a client for the member and a store from the hub, and do not care which side of
//! the network they run on. Each member has its own queue, watches and back-off, so a slow one
//! delays nobody else.

mod executor;
mod identity;
mod monitor;

pub use executor::Executor;
pub use identity::cluster_id;
pub use monitor::{HubStores, Monitor, Probing};

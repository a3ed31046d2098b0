//! Flotilla's node agent: the kubelet's side of the Kubernetes API.
//!
//! [`run`] registers each [`Host`] as a Node, renews its Lease, admits the pods bound to it and
//! reports their status. What happens on the machine is up to the host's [`Runtime`] and
//! [`ContainerManager`]. The [`simulated`] ones run nothing; a [`real`] node runs containers through
//! a CRI runtime, in [`cgroup`]s.
//!
//! The agent's only state of its own is a checkpoint of which pod holds which hardware. It writes
//! only what differs: a settled node writes its Lease every 10 seconds and its status every 5 minutes,
//! and a restart changes nothing.

mod agent;
pub mod cgroup;
mod cri;
mod files;
mod hardware;
mod host;
mod manager;
pub mod metrics_api;
mod network;
mod node;
mod pod;
pub mod real;
mod server;
pub mod simulated;
mod upkeep;

pub use agent::{Error, run};
pub use host::{ContainerManager, Host, HostError, Obstacle, PodState, Refusal, Runtime};
/// The types in which a [`ContainerManager`] states capacity.
pub use lifted::quantity;

//! Reaches member clusters through the hub's API server, one by one or as one fleet.
//!
//! ```text
//! kubectl --> hub API server --> flotilla hub --> member API server
//!             authenticates      impersonates     authorises by its own roles
//! ```
//!
//! [`Proxy`] is the aggregated API that a hub serves. [`through`] is a client of one member, and
//! [`fleet`] of them all. A pull member is reached through a [`tunnel`] that its agent opens.

mod call;
mod client;
mod discovery;
mod error;
mod fleet;
mod headers;
mod identity;
mod member;
mod members;
mod server;
pub mod tunnel;
mod visit;

pub use self::{
    client::{
        VisibleMember, api_path, cluster_path, fleet, fleet_path, in_fleet, through,
        visible_members,
    },
    error::Unreachable,
    fleet::names::{ANY_CLUSTER, Place, qualified, unqualified},
    member::Member,
    members::{Listed, Members, Reach, Registration},
    server::Proxy,
};

/// The API group.
pub const GROUP: &str = "proxy.flotilla.dev";
/// Its only version.
pub const VERSION: &str = "v1alpha1";

const CLUSTERS: &str = "clusters";
const FLEETS: &str = "fleets";
const TUNNELS: &str = "tunnels";
/// An API server lets a request run for any time only if its subresource has this name.
const SUBRESOURCE: &str = "proxy";

//! Reaches member clusters through the hub's API server, as the caller.
//!
//! ```text
//! kubectl --> hub API server --> flotilla hub --> member API server
//!             authenticates      impersonates     authorises by its own roles
//! ```
//!
//! [`Proxy`] is the aggregated API that a hub serves, and [`through`] is a client of it.

mod call;
mod client;
mod discovery;
mod error;
mod headers;
mod identity;
mod member;
mod server;

pub use self::{
    client::{api_path, cluster_path, through},
    error::Unreachable,
    member::Member,
    server::{Members, Proxy},
};

/// The API group.
pub const GROUP: &str = "proxy.flotilla.dev";
/// Its only version.
pub const VERSION: &str = "v1alpha1";

const RESOURCE: &str = "clusters";
const SUBRESOURCE: &str = "proxy";

//! The way to a pull member, which its agent opens.
//!
//! The agent upgrades a request to the hub's API server, which passes it to one replica of the hub. That
//! replica then speaks HTTP/2 on it as the client. Each `CONNECT` stream stands for one connection to the
//! member's API server, so whatever a push member can be asked crosses unchanged, sessions included.

mod agent_end;
mod hub_end;

use std::time::Duration;

use http::HeaderName;

pub use self::{
    agent_end::{Opened, open},
    hub_end::Tunnels,
};

const PROTOCOL: &str = "flotilla-tunnel/1";
/// In the request, each replica that the agent has a tunnel to. In the answer, the one that it reached.
const REPLICA: HeaderName = HeaderName::from_static("flotilla-replica");
/// Each end pings this often, and gives up when as long again has passed with no answer.
const PING_PERIOD: Duration = Duration::from_secs(10);
const STREAM_WINDOW: u32 = 1 << 20;
/// The largest that there is, so that a reader who stalls holds up no other stream.
const CONNECTION_WINDOW: u32 = u32::MAX >> 1;

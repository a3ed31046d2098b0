//! Adding and removing members, and lifting their objects into the hub.
//!
//! Each operation is safe to repeat, and finishes what an interrupted run began.

pub(crate) mod account;
mod drain;
mod join;
pub mod promote;
mod route;
mod taints;
pub mod token;
mod unjoin;

use std::time::Duration;

use flotilla_api::cluster::is_valid_name;
use flotilla_hub::access::credentials;
use flotilla_runtime::{ObjectKey, RequestError, connect};
use kube::Client;
use tokio::time::Instant;

pub use self::{
    drain::{Copies, DrainWatch},
    join::{Address, join},
    taints::{TaintError, begin_drain, cordon, taint, uncordon},
    unjoin::{Departure, Farewell, unjoin},
};

const POLL: Duration = Duration::from_millis(200);

/// A cluster could not be added or removed.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum Error {
    #[error(
        "{0:?} cannot name a cluster: use at most 48 lower-case letters, digits and inner hyphens"
    )]
    Name(String),
    #[error(transparent)]
    Connect(#[from] connect::Error),
    #[error(transparent)]
    Credentials(#[from] credentials::Error),
    #[error("cannot {0}")]
    Request(&'static str, #[source] RequestError),
    #[error("this API server has no Cluster API; check --kubeconfig, or run `flotilla init` first")]
    NotInstalled,
    #[error(
        "{0} is another cluster than the one in --cluster-kubeconfig. If that one was rebuilt in its \
         place, run `flotilla unjoin {0}` without --cluster-kubeconfig, and then join it"
    )]
    OtherCluster(String),
    #[error(
        "another hub knows this cluster as {0}; choose another name, or unjoin it from that hub with \
         --cluster-kubeconfig. If that hub is gone, delete the ServiceAccount {1} on the cluster"
    )]
    NameInUse(String, ObjectKey),
    #[error(
        "this cluster's agent serves another hub as {0}; choose another name, or unjoin it from that hub \
         with --cluster-kubeconfig. If that hub is gone, unjoin it from this one in the same way"
    )]
    NameInUseByAgent(String),
    #[error("this cluster has already joined as {0}")]
    AlreadyJoined(String),
    #[error("the hub did not reach the member at {0}, so it keeps its earlier address")]
    Unreached(String),
    #[error("--cluster-kubeconfig names the hub itself, which cannot be its own member")]
    IsHub,
    #[error("no cluster named {0} has joined")]
    NotJoined(String),
    #[error(
        "the deletion brake keeps {1} objects on {0}; run `flotilla approve --cluster {0}`, and then this again"
    )]
    Braked(String, usize),
    #[error(transparent)]
    Agent(#[from] flotilla_agent::Error),
    #[error(
        "neither the kubeconfig nor kube-public/cluster-info gives a usable authority for agents to pin"
    )]
    NoAuthority,
    /// The text names no token. It is not quoted, since it may be most of one.
    #[error("expected a token, or its first 6 characters")]
    TokenId,
    #[error("there is no token {0}")]
    NoToken(String),
    #[error("the system gave no random bytes")]
    NoRandomness,
    #[error("gave up waiting: {0}")]
    TimedOut(String),
}

impl Error {
    fn cannot(action: &'static str) -> impl FnOnce(RequestError) -> Self {
        move |cause| Self::Request(action, cause)
    }
}

/// One look at something awaited.
enum Poll<T> {
    Ready(T),
    /// With what to tell the user if this was the last look.
    Pending(String),
}

/// Looks until it is ready or `deadline` passes. A transient error counts as pending.
async fn wait<T, F>(deadline: Instant, look: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<Poll<T>, Error>>,
{
    loop {
        let pending = match look().await {
            Ok(Poll::Ready(value)) => return Ok(value),
            Ok(Poll::Pending(reason)) => Error::TimedOut(reason),
            Err(Error::Request(action, cause)) if cause.is_transient() => {
                Error::Request(action, cause)
            }
            Err(error) => return Err(error),
        };
        if Instant::now() + POLL >= deadline {
            return Err(pending);
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn cluster_id(member: &Client) -> Result<Option<String>, Error> {
    flotilla_member::cluster_id(member).await.map_err(Error::cannot("identify the cluster"))
}

/// Refuses a name that no Cluster can have.
pub fn check_name(name: &str) -> Result<(), Error> {
    if !is_valid_name(name) {
        return Err(Error::Name(name.to_owned()));
    }
    Ok(())
}

//! Pull mode: the member side, run from inside a cluster that the hub cannot reach.
//!
//! [`register`] trades a bootstrap [`Token`] for a client certificate, which it keeps in the member.
//! [`run`] is the agent. It has no state elsewhere, and may be killed at any point.

mod certificate;
mod credentials;
mod discovery;
mod error;
mod heartbeat;
mod installation;
mod registration;
mod session;
mod token;
mod tunnels;

use std::time::Duration;

use flotilla_api::names::HUB_NAMESPACE;
use flotilla_member::Probing;
use flotilla_runtime::{
    Fence, Metrics, ObjectKey, Transport, connect,
    election::{Candidate, Election, Identity},
    with_causes,
};
use kube::Config;

use self::credentials::Vault;
pub use self::{
    certificate::fingerprint,
    discovery::{CLUSTER_INFO, InvalidPin, PUBLIC_NAMESPACE, Pin, published_authorities},
    error::Error,
    installation::{install, is_dismissed, uninstall},
    registration::{Registration, register},
    token::{InvalidToken, Token},
};

/// The name of each of the agent's objects on the member.
const NAME: &str = "flotilla-agent";
/// Where they are. No template can be in this namespace.
const NAMESPACE: &str = HUB_NAMESPACE;

/// How the agent runs.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How the cluster's health is judged. The heartbeat has the probes' period.
    pub probing: Probing,
    /// How long other agents of this cluster wait for a leader that has fallen silent.
    pub lease_duration: Duration,
    /// Whether deletions on the cluster wait, as they should after the hub was restored.
    pub hold_deletions: bool,
    /// Whether it opens no tunnel, even if the hub allows one.
    pub refuse_tunnel: bool,
}

/// Serves the registered cluster that `member` names, until `stop` resolves. Of several agents, one
/// works at a time.
pub async fn run(
    member: Config,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let transport = connect::transport(member.clone())?;
    Vault::open(&transport.client()).await?.credentials.ok_or(Error::NotRegistered)?;
    let candidate = Candidate {
        lease: ObjectKey::namespaced(NAMESPACE, NAME),
        identity: Identity::unique(),
        duration: options.lease_duration,
    };
    let election = Election::new(member, candidate)?;
    election.run(stop, |fence| lead(&transport, options, fence)).await;
    Ok(())
}

/// Each session reads the credentials afresh, so it finds a renewal or a new registration.
async fn lead(member: &Transport, options: Options, fence: Fence) {
    let (member, metrics) = (fence.guard(member.clone()), Metrics::default());
    let mut reported = None;
    loop {
        let outcome = Box::pin(session::serve(&member, options, &fence, &metrics)).await;
        let cause = outcome.err().map(|error| with_causes(&error));
        if let Some(cause) = &cause {
            if reported.as_ref() != Some(cause) {
                tracing::warn!("leaving the cluster as it is: {cause}");
            }
            tokio::time::sleep(options.probing.period).await;
        }
        reported = cause;
    }
}

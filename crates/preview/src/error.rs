use flotilla_planner::TemplateKey;
use flotilla_runtime::RequestError;

/// No preview could be made. No message quotes a Secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server lacks the federation's kinds.
    #[error("this API server is not a hub; check --kubeconfig, or run `flotilla init` first")]
    NotAHub,
    /// The API server is unreachable, or refuses the user.
    #[error("cannot read {0}")]
    Read(String, #[source] RequestError),
    /// The hub does not have the object that was asked about.
    #[error("the hub has no {0}")]
    NotFound(TemplateKey),
    /// `kubectl apply` would fail on an object of the input.
    #[error("{origin}: {problem}")]
    Input {
        /// Where the object is.
        origin: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The cluster to do without is not in the fleet.
    #[error("the fleet has no cluster {name:?}; it has {}", if known.is_empty() { "none".to_owned() } else { known.join(", ") })]
    NoCluster {
        /// The name that was given.
        name: String,
        /// Those of the fleet.
        known: Vec<String>,
    },
    /// A file is not a snapshot, for this reason.
    #[error("it is not a file of `flotilla snapshot`: {0}")]
    Snapshot(String),
    /// The key for secret values could be guessed.
    #[error(
        "a key needs at least {} random bytes; make one with `openssl rand -hex 32`",
        crate::secrets::MIN_KEY_BYTES
    )]
    ShortKey,
    /// The key is not the snapshot's.
    #[error("the snapshot was taken with another --key-file, or with none")]
    OtherKey,
    /// No key could be drawn.
    #[error("the system gives no random numbers")]
    NoRandomness,
    /// The hub runs plugins that this program lacks.
    #[error("cannot use the hub's scheduler configuration; use the hub's version of flotilla")]
    Settings(#[from] flotilla_scheduler::ConfigError),
}

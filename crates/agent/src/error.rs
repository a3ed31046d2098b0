use flotilla_runtime::{RequestError, connect, election};

/// A cluster could not be registered or served.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A client cannot be made.
    #[error(transparent)]
    Connect(#[from] connect::Error),
    /// The agent cannot stand for leader.
    #[error(transparent)]
    Election(#[from] election::Error),
    /// A request failed.
    #[error("cannot {0}")]
    Request(&'static str, #[source] RequestError),
    /// A key or a certificate request cannot be made.
    #[error("cannot make a certificate request")]
    Key(#[from] rcgen::Error),
    /// The server does not say who it is.
    #[error(
        "the server publishes no authority; is it the hub, does it allow anonymous requests, and was `flotilla token create` run?"
    )]
    NothingPublished,
    /// The server is not the expected one.
    #[error("the server's authority does not have the given hash; the token was not sent")]
    WrongAuthority,
    /// The hub does not accept the token.
    #[error(
        "the hub refuses the token; it may have expired, or the API server may lack --enable-bootstrap-token-auth"
    )]
    TokenRefused,
    /// The hub will not issue the certificate.
    #[error("the hub refuses: {0}")]
    Denied(String),
    /// Something awaited did not happen in time.
    #[error("gave up waiting: {0}")]
    TimedOut(&'static str),
    /// The hub's signer gave something unusable.
    #[error("the new certificate is unreadable, or near its end already; do the clocks agree?")]
    BadCertificate,
    /// The member has no credentials.
    #[error("this cluster is not registered with a hub; run `flotilla register` first")]
    NotRegistered,
    /// The member's credentials are unreadable.
    #[error("the Secret flotilla-system/flotilla-agent is damaged; delete it and register again")]
    Damaged,
    /// The member has working credentials for another name.
    #[error("this cluster has already joined as {0}")]
    AlreadyJoined(String),
    /// The member has credentials for another hub.
    #[error("this cluster is {0} of another hub; unjoin it there with --cluster-kubeconfig first")]
    OtherHub(String),
    /// The credentials were copied from another cluster.
    #[error("the credentials are those of {0}, which is another cluster")]
    OtherCluster(String),
    /// The hub no longer accepts the credentials.
    #[error(
        "the hub no longer accepts this agent as {0}; it was unjoined or replaced, or its certificate has expired"
    )]
    Dismissed(String),
    /// One of the agent's own loops has panicked.
    #[error("a task has stopped")]
    Stopped(#[from] tokio::task::JoinError),
}

impl Error {
    pub(crate) fn cannot(action: &'static str) -> impl FnOnce(RequestError) -> Self {
        move |cause| Self::Request(action, cause)
    }
}

/// Whether the server does not know the caller, or gives it no such right.
pub(crate) fn is_refusal(error: &RequestError) -> bool {
    error.status().is_some_and(|status| matches!(status.code, 401 | 403))
}

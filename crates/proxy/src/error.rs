use axum::{
    Json,
    response::{IntoResponse, Response},
};
use flotilla_api::keys::TUNNEL_ANNOTATION;
use flotilla_runtime::{RequestError, aggregation};
use http::StatusCode;
use kube::core::Status;
use lifted::request::ParseError;
use serde_json::{Value, json};

use crate::{CLUSTERS, FLEETS, GROUP, SUBRESOURCE};

/// Why the hub has no way to a cluster.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum Unreachable {
    #[error("no cluster named {0} has joined")]
    Unknown(String),
    #[error(
        "{0} is a pull member with no tunnel; to allow one, annotate its Cluster with {TUNNEL_ANNOTATION}=true"
    )]
    Pull(String),
    #[error("{0} has no tunnel open to this hub; is its agent running?")]
    Unconnected(String),
    #[error("{0} is not Ready")]
    Down(String),
    #[error("the hub has no usable credentials for {0}; see the conditions of that Cluster")]
    Credentials(String),
    #[error("cannot read how to reach {0}: {1}")]
    Unread(String, RequestError),
}

/// Why the proxy answers a request itself. As a response, it is a Status.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{GROUP} serves only {CLUSTERS}/NAME/{SUBRESOURCE} and {FLEETS}/all/{SUBRESOURCE}")]
    NoSuchPath,
    #[error(transparent)]
    Malformed(#[from] ParseError),
    #[error("a path may have no segment . or ..")]
    DotSegment,
    #[error("the proxy does not pass on the method {0}")]
    Method(http::Method),
    #[error("the proxy serves no anonymous caller")]
    Anonymous,
    #[error("the name {0:?} would not reach a member unchanged")]
    UnsendableName(String),
    #[error("user {user:?} may not {verb} {CLUSTERS}/{SUBRESOURCE} in {GROUP} for {cluster}")]
    Forbidden { user: String, verb: String, cluster: String },
    #[error("{0}")]
    Denied(String),
    #[error(
        "only the agent of {0} may open its tunnel, and only while its Cluster has {TUNNEL_ANNOTATION}=true"
    )]
    NoTunnel(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0} {1:?} not found")]
    NotFound(String, String),
    #[error("several clusters have an object of that name: {}", .0.join(", "))]
    Ambiguous(Vec<String>),
    #[error("send a member's object as JSON")]
    NotJson,
    #[error("{0}, so the objects must be listed again")]
    Expired(&'static str),
    #[error(
        "{0}. The list would lack its objects, which the client already has, so they would look deleted"
    )]
    Incomplete(String),
    #[error("cannot read from the hub: {0}")]
    Unread(RequestError),
    #[error("cannot check the caller's rights: {0}")]
    Undecided(RequestError),
    #[error("a request's body may have at most {0} MiB")]
    TooLarge(usize),
    #[error("the request's body broke off")]
    BrokenBody,
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error("{0} {1}")]
    Member(String, MemberFault),
}

/// What a member did wrong, in words that follow its name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum MemberFault {
    #[error("failed: {0}")]
    Request(#[from] RequestError),
    #[error("refused: {}", .0.message)]
    Refusal(Box<Status>),
    #[error("does not answer")]
    Silent,
    #[error("gave an answer that is broken or too large")]
    Garbled,
    #[error("refuses the hub's credentials; run `flotilla join` for it again")]
    Credentials,
    #[error("cannot be shown to honour impersonation: {0}")]
    Impersonation(String),
    #[error("answered with a redirect, which the proxy does not pass on")]
    Redirect,
    #[error("switched protocols unasked")]
    Upgrade,
}

impl MemberFault {
    /// The status code of a refusal.
    pub(crate) fn code(&self) -> Option<u16> {
        if let Self::Refusal(status) = self { Some(status.code) } else { None }
    }
}

impl Error {
    pub(crate) fn on(cluster: &str) -> impl FnOnce(MemberFault) -> Self {
        move |fault| Self::Member(cluster.to_owned(), fault)
    }

    /// As an API server would give it. A member's own refusal keeps its words.
    pub(crate) fn status(&self) -> Value {
        let mut status = aggregation::status(self.code(), &self.to_string());
        match self {
            Self::Member(_, MemberFault::Refusal(own)) => {
                (status["message"], status["reason"]) = (json!(own.message), json!(own.reason));
            }
            Self::Expired(_) => status["reason"] = "Expired".into(),
            _ => {}
        }
        status
    }

    pub(crate) fn code(&self) -> StatusCode {
        match self {
            Self::NoSuchPath | Self::NotFound(..) | Self::Unreachable(Unreachable::Unknown(_)) => {
                StatusCode::NOT_FOUND
            }
            Self::Malformed(_)
            | Self::DotSegment
            | Self::BrokenBody
            | Self::Invalid(_)
            | Self::Unreachable(Unreachable::Pull(_)) => StatusCode::BAD_REQUEST,
            Self::Method(_) => StatusCode::METHOD_NOT_ALLOWED,
            Self::Anonymous
            | Self::Denied(_)
            | Self::NoTunnel(_)
            | Self::UnsendableName(_)
            | Self::Forbidden { .. } => StatusCode::FORBIDDEN,
            Self::Ambiguous(..) => StatusCode::CONFLICT,
            Self::Expired(_) => StatusCode::GONE,
            Self::NotJson => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::Member(_, MemberFault::Refusal(status)) => {
                StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_GATEWAY)
            }
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Member(_, MemberFault::Request(RequestError::TimedOut(_))) => {
                StatusCode::GATEWAY_TIMEOUT
            }
            Self::Undecided(_)
            | Self::Unread(_)
            | Self::Incomplete(_)
            | Self::Unreachable(_)
            | Self::Member(..) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.code(), Json(self.status())).into_response()
    }
}

//! Serving an aggregated API, behind a Kubernetes API server.
//!
//! That server, the *front proxy*, authenticates the caller and names them in headers. It proves
//! itself with a client certificate, so serve with [`Server::asking_for_certificates`], and pass
//! each request to [`FrontProxy::authenticate`].
//!
//! [`Server::asking_for_certificates`]: crate::tls::Server::asking_for_certificates

mod trust;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use axum_server::tls::TlsInfo;
use http::{StatusCode, request::Parts};
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SubjectAccessReview},
    core::v1::ConfigMap,
};
use kube::Client;
use rustls::pki_types::UnixTime;
use serde::Deserialize;
use serde_json::json;

use self::trust::Trust;
use crate::{Endpoint, ObjectKey, RequestError, Selection, Store};

/// The ConfigMap in which an API server says how to recognise it.
const NAMESPACE: &str = "kube-system";
const NAME: &str = "extension-apiserver-authentication";
/// How long a request waits for the first reading of it.
const FIRST_READ: Duration = Duration::from_secs(10);

/// On whose behalf the front proxy asks. It decodes from the `UserInfo` of a review.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Caller {
    /// Never empty.
    #[serde(rename = "username")]
    pub user: String,
    /// In the order given.
    pub groups: Vec<String>,
    /// What else the authenticator knows, such as a token's scopes.
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Caller {
    /// Asks an API server whether this caller may do something. The client's own identity needs
    /// the right to create SubjectAccessReviews.
    pub async fn may(
        &self,
        client: &Client,
        action: &ResourceAttributes,
    ) -> Result<bool, RequestError> {
        self.review(client, "resourceAttributes", json!(action)).await
    }

    /// Likewise, whether it may read a path that is no resource's.
    pub async fn may_get(&self, client: &Client, path: &str) -> Result<bool, RequestError> {
        self.review(client, "nonResourceAttributes", json!({"verb": "get", "path": path})).await
    }

    async fn review(
        &self,
        client: &Client,
        field: &str,
        action: serde_json::Value,
    ) -> Result<bool, RequestError> {
        let review = json!({"spec": {"user": self.user, "groups": self.groups, "extra": self.extra, field: action}});
        let answer = Endpoint::of::<SubjectAccessReview>(client).create(&review).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}

/// Why a request has no caller. As a response, it is a Status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum Unauthenticated {
    #[error("the ConfigMap {NAMESPACE}/{NAME} has not been read yet")]
    Unread,
    #[error(
        "the API server has no front proxy: {0} is missing or malformed in the ConfigMap {NAMESPACE}/{NAME}"
    )]
    Unconfigured(&'static str),
    #[error("this API is served only through the API server, whose certificate the client lacks")]
    Stranger,
    #[error("the API server named no readable user")]
    Nameless,
}

impl IntoResponse for Unauthenticated {
    fn into_response(self) -> Response {
        let code = match self {
            Self::Unread | Self::Unconfigured(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Stranger | Self::Nameless => StatusCode::UNAUTHORIZED,
        };
        failure(code, &self.to_string())
    }
}

/// An error as API servers give it, which kubectl shows.
pub fn failure(code: StatusCode, message: &str) -> Response {
    (code, Json(status(code, message))).into_response()
}

/// The body of a [`failure`].
pub fn status(code: StatusCode, message: &str) -> serde_json::Value {
    let reason = match code {
        StatusCode::PAYLOAD_TOO_LARGE => "RequestEntityTooLarge".to_owned(),
        StatusCode::INTERNAL_SERVER_ERROR => "InternalError".to_owned(),
        StatusCode::GATEWAY_TIMEOUT => "Timeout".to_owned(),
        _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code.as_u16(), "reason": reason, "message": message,
    })
}

/// Recognises one API server's requests. Clones share everything.
#[derive(Clone)]
pub struct FrontProxy(Store<Published>);

/// A ConfigMap that turns unusable must end the trust in the one before, so it always decodes.
#[derive(Deserialize)]
#[serde(from = "ConfigMap")]
struct Published(Result<Trust, Unauthenticated>);

impl From<ConfigMap> for Published {
    fn from(map: ConfigMap) -> Self {
        Self(Trust::read(&map.data.unwrap_or_default()))
    }
}

impl FrontProxy {
    /// Trusts nobody until [`follow`](Self::follow) runs.
    pub fn new(client: &Client) -> Self {
        Self(Store::of::<ConfigMap>(client))
    }

    /// Keeps up with the API server's settings. Never finishes; drop it to stop.
    pub fn follow(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.follow(Selection::only(ObjectKey::namespaced(NAMESPACE, NAME)))
    }

    /// Reads the settings once, and tells what is wrong with them, if anything.
    pub async fn fault(&self) -> Result<Option<Unauthenticated>, RequestError> {
        let published = self.0.refresh(&ObjectKey::namespaced(NAMESPACE, NAME)).await?;
        Ok(trust_in(published.as_deref()).err())
    }

    /// Who sent a request, if it came by way of the front proxy.
    pub async fn authenticate(&self, request: &Parts) -> Result<Caller, Unauthenticated> {
        let tls = request.extensions.get::<Arc<TlsInfo>>();
        let chain = tls.map(|tls| &tls.peer_certificates).filter(|chain| !chain.is_empty());
        let chain = chain.ok_or(Unauthenticated::Stranger)?;
        let synced = tokio::time::timeout(FIRST_READ, self.0.synced()).await;
        synced.map_err(|_| Unauthenticated::Unread)?;
        let published = self.0.get(&ObjectKey::namespaced(NAMESPACE, NAME));
        trust_in(published.as_deref())?.caller(chain, &request.headers, UnixTime::now())
    }
}

fn trust_in(published: Option<&Published>) -> Result<&Trust, Unauthenticated> {
    let Published(trust) = published.ok_or(Unauthenticated::Unconfigured(trust::AUTHORITIES))?;
    trust.as_ref().map_err(Clone::clone)
}

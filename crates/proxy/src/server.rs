//! The aggregated API: who is calling, and which of its three resources they mean.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::any,
};
use bytes::Bytes;
use flotilla_runtime::aggregation::{Caller, FrontProxy};
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::Client;
use tokio::sync::Notify;

use crate::{
    CLUSTERS, FLEETS, GROUP, Member, Members, TUNNELS, api_path, call::Call, discovery,
    error::Error, fleet, headers, tunnel::Tunnels, visit::Visit,
};

/// An API server's own limit.
const BODY_LIMIT_MIB: usize = 3;

/// The cluster proxy of one hub replica.
pub struct Proxy {
    pub(crate) reviewer: Client,
    pub(crate) hub: Arc<Member>,
    pub(crate) members: Arc<dyn Members>,
    tunnels: Arc<Tunnels>,
    callers: FrontProxy,
    first_call: Notify,
}

impl Proxy {
    /// `reviewer` must have the right to create SubjectAccessReviews on the hub's API server, and
    /// `hub` to impersonate there.
    pub fn new(
        reviewer: &Client,
        hub: Member,
        members: Arc<dyn Members>,
        tunnels: Arc<Tunnels>,
    ) -> Arc<Self> {
        Arc::new(Self {
            reviewer: reviewer.clone(),
            hub: Arc::new(hub),
            members,
            tunnels,
            callers: FrontProxy::new(reviewer),
            first_call: Notify::new(),
        })
    }

    /// Must run for as long as the routes are served. A proxy that nobody calls watches nothing.
    pub async fn run(self: Arc<Self>) {
        self.first_call.notified().await;
        self.callers.follow().await;
    }

    /// For a server that asks for client certificates.
    pub fn routes(self: Arc<Self>) -> Router {
        Router::new()
            .route(&format!("{}/{{*rest}}", api_path()), any(Self::serve))
            .with_state(self)
            .merge(discovery::routes())
    }

    async fn serve(State(proxy): State<Arc<Self>>, request: Request) -> Response {
        proxy.first_call.notify_one();
        let (request, body) = request.into_parts();
        let caller = match proxy.callers.authenticate(&request).await {
            Ok(caller) => caller,
            Err(refusal) => return refusal.into_response(),
        };
        let is_discovery = headers::ask_for_discovery(&request.headers);
        match Box::pin(proxy.answer(caller, request, body)).await {
            // kubectl begins with discovery, where it shows warnings but not a Status's message.
            Err(error) if is_discovery => (headers::warning(&error), error).into_response(),
            outcome => outcome.into_response(),
        }
    }

    async fn answer(
        self: Arc<Self>,
        caller: Caller,
        request: Parts,
        body: Body,
    ) -> Result<Response, Error> {
        let call = Call::new(request, read(body).await?)?;
        if let Some((cluster, _)) = call.beyond(&collection(TUNNELS)) {
            if !self.members.admits_tunnel(&cluster, &caller.user) {
                return Err(Error::NoTunnel(cluster));
            }
            return self.tunnels.accept(cluster, caller.user, &call);
        }
        let visit = Visit::new(self, caller)?;
        if let Some((cluster, call)) = call.beyond(&collection(CLUSTERS)) {
            return visit.pass_on(&cluster, &call, &[GROUP]).await;
        }
        let (_, call) = call.beyond(&collection(FLEETS)).ok_or(Error::NoSuchPath)?;
        fleet::serve(visit, call).await
    }
}

/// The path of one of this API's resources.
pub(crate) fn collection(resource: &str) -> String {
    format!("{}/{resource}", api_path())
}

pub(crate) async fn read(body: Body) -> Result<Bytes, Error> {
    match Limited::new(body, BODY_LIMIT_MIB << 20).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge(BODY_LIMIT_MIB)),
        Err(_) => Err(Error::BrokenBody),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_past_the_limit_is_refused() {
        assert_eq!(read(vec![0; 3 << 20].into()).await.unwrap().len(), 3 << 20);
        assert_eq!(read(vec![0; (3 << 20) + 1].into()).await.unwrap_err().code(), 413);
    }
}

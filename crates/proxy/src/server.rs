//! The aggregated API: who is calling, whether they may, and which member they mean.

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
    Member, Unreachable, api_path, call::Call, discovery, error::Error, headers, identity,
};

/// An API server's own limit.
const BODY_LIMIT_MIB: usize = 3;

/// The clusters that a [`Proxy`] leads to.
pub trait Members: Send + Sync + 'static {
    /// The member of this name, with its current credentials.
    fn find(&self, name: &str) -> impl Future<Output = Result<Arc<Member>, Unreachable>> + Send;
}

/// The cluster proxy of one hub replica.
pub struct Proxy<M> {
    hub: Client,
    members: M,
    callers: FrontProxy,
    first_call: Notify,
}

impl<M: Members> Proxy<M> {
    /// `hub` must have the right to create SubjectAccessReviews.
    pub fn new(hub: &Client, members: M) -> Arc<Self> {
        let callers = FrontProxy::new(hub);
        Arc::new(Self { hub: hub.clone(), members, callers, first_call: Notify::new() })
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
        match proxy.pass_on(caller, request, body).await {
            // kubectl begins with discovery, where it shows warnings but not a Status's message.
            Err(error) if is_discovery => (headers::warning(&error), error).into_response(),
            outcome => outcome.into_response(),
        }
    }

    async fn pass_on(&self, caller: Caller, request: Parts, body: Body) -> Result<Response, Error> {
        let call = Call::read(&request)?;
        let impersonation = identity::impersonation(&caller)?;
        // The API server has checked too, but it cannot tell a session from a read.
        if !caller.may(&self.hub, &call.right()).await.map_err(Error::Undecided)? {
            let verb = call.verb().to_owned();
            return Err(Error::Forbidden { user: caller.user, verb, cluster: call.cluster });
        }
        let member = self.members.find(&call.cluster).await?;
        let answer = member.relay(&call, impersonation, request, read(body).await?).await;
        answer.map_err(|fault| Error::Member(call.cluster, fault))
    }
}

async fn read(body: Body) -> Result<Bytes, Error> {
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

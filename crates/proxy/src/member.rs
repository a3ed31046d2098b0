//! Passing one request to a member, and its answer back.

use std::time::Duration;

use axum::{body::Body, response::Response};
use bytes::Bytes;
use flotilla_runtime::{RequestError, within};
use http::{
    HeaderMap, Request, StatusCode,
    header::{CONTENT_TYPE, LOCATION},
    request::Parts,
};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{call::Call, error::MemberFault, headers, identity};

/// An API server gives up after a minute, and its own verdict should arrive first.
const DEADLINE: Duration = Duration::from_secs(65);
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

/// One member, as the hub's own account reaches it.
pub struct Member {
    client: Client,
    impersonates: OnceCell<()>,
}

impl Member {
    /// `client` must have the right to impersonate any user and group.
    pub fn new(client: Client) -> Self {
        Self { client, impersonates: OnceCell::new() }
    }

    pub(crate) async fn relay(
        &self,
        call: &Call,
        impersonation: HeaderMap,
        mut request: Parts,
        body: Bytes,
    ) -> Result<Response, MemberFault> {
        // Not `get_or_try_init`, whose callers would each wait out the others' failures in turn.
        if !self.impersonates.initialized() {
            self.check_impersonation().await?;
            let _ = self.impersonates.set(());
        }
        let mut onward = Request::new(body.into());
        (*onward.method_mut(), *onward.uri_mut()) = (request.method, call.uri.clone());
        *onward.headers_mut() = headers::to_member(&request.headers);
        onward.headers_mut().extend(impersonation);

        let answer = self.client.send(onward);
        let mut answer = if call.is_long_running() {
            answer.await.map_err(RequestError::from)?
        } else {
            within(DEADLINE, answer).await?
        };
        match answer.status() {
            StatusCode::SWITCHING_PROTOCOLS => {
                let caller = call.upgrade.as_ref().and(request.extensions.remove::<OnUpgrade>());
                tokio::spawn(splice(
                    caller.ok_or(MemberFault::Upgrade)?,
                    hyper::upgrade::on(&mut answer),
                ));
            }
            // The caller would take it to be about their own login.
            StatusCode::UNAUTHORIZED if !call.goes_further() => {
                return Err(MemberFault::Credentials);
            }
            // The caller would follow it with their credentials for the hub.
            status if status.is_redirection() && answer.headers().contains_key(LOCATION) => {
                return Err(MemberFault::Redirect);
            }
            _ => {}
        }
        let (head, body) = answer.into_parts();
        let mut response = Response::new(Body::new(body));
        *response.status_mut() = head.status;
        *response.headers_mut() = headers::to_caller(&head.headers);
        Ok(response)
    }

    /// Behind a gateway that drops the headers, every caller would have the hub's own rights.
    async fn check_impersonation(&self) -> Result<(), MemberFault> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let request = Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
            .header(CONTENT_TYPE, "application/json")
            .header(identity::USER, identity::PROBE)
            .body(review.to_string().into_bytes());
        let answer = async { self.client.request(request.map_err(kube::Error::HttpError)?).await };
        match within::<Value>(PROBE_DEADLINE, answer).await {
            Ok(review) if review["status"]["userInfo"]["username"] == identity::PROBE => Ok(()),
            Ok(_) => Err(MemberFault::Impersonation("it took a test user for another".to_owned())),
            Err(RequestError::Refused(status)) if status.code == 401 => {
                Err(MemberFault::Credentials)
            }
            Err(error) if error.is_transient() => Err(error.into()),
            Err(error) => Err(MemberFault::Impersonation(error.to_string())),
        }
    }
}

/// Carries a session's bytes, whatever its protocol, until either side hangs up.
async fn splice(caller: OnUpgrade, member: OnUpgrade) {
    if let Ok((caller, member)) = tokio::try_join!(caller, member) {
        let (mut caller, mut member) = (TokioIo::new(caller), TokioIo::new(member));
        if let Err(error) = tokio::io::copy_bidirectional(&mut caller, &mut member).await {
            tracing::debug!("a proxied session broke off: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the caller gets when whatever is behind `path` answers with this status and a `Location`.
    async fn relayed(path: &str, status: u16) -> Result<u16, MemberFault> {
        let answer = move |_| async move {
            Response::builder().status(status).header(LOCATION, "/api").body(Body::empty())
        };
        let client = Client::new(tower::service_fn(answer), "default");
        let member = Member { client, impersonates: OnceCell::new_with(Some(())) };
        let request = Request::get(crate::cluster_path("east") + path).body(()).unwrap();
        let (request, ()) = request.into_parts();
        let call = Call::read(&request).unwrap();
        let response = member.relay(&call, HeaderMap::new(), request, Bytes::new()).await?;
        Ok(response.status().as_u16())
    }

    #[tokio::test]
    async fn answers_that_would_mislead_the_caller_are_not_passed_on() {
        let service = "/api/v1/namespaces/shop/services/web/proxy/";
        assert!(matches!(relayed(service, 307).await, Err(MemberFault::Redirect)));
        assert!(matches!(relayed(service, 101).await, Err(MemberFault::Upgrade)));
        assert!(matches!(relayed("/api", 401).await, Err(MemberFault::Credentials)));
        assert_eq!(relayed(service, 401).await.unwrap(), 401);
    }
}

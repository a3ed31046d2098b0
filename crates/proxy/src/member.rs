//! Asking one API server, for the caller or for the hub itself.

use std::time::Duration;

use axum::{body::Body, response::Response};
use bytes::Bytes;
use flotilla_runtime::{RequestError, within};
use http::{
    HeaderMap, HeaderValue, Request, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, LOCATION},
};
use http_body_util::{BodyExt, Limited};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use kube::{Client, core::Status};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    sync::OnceCell,
    time::{sleep, timeout},
};

use crate::{call::Call, error::MemberFault, headers, identity};

/// An API server gives up after a minute, and its own verdict should arrive first.
const DEADLINE: Duration = Duration::from_secs(65);
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

/// While an answer is awaited, the server is asked this often whether it is still there.
const PULSE_PERIOD: Duration = Duration::from_millis(500);
const PULSE_DEADLINE: Duration = Duration::from_secs(2);
/// No page of a list comes near this.
const LARGEST_ANSWER: usize = 256 << 20;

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

    /// A client with the hub's own rights there.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Passes a call on with the headers of an `identity`, and its answer back.
    pub(crate) async fn relay(
        &self,
        call: &Call,
        identity: &HeaderMap,
    ) -> Result<Response, MemberFault> {
        self.expect_to_honour(identity).await?;
        let mut onward = Request::new(call.body.clone().into());
        (*onward.method_mut(), *onward.uri_mut()) = (call.method.clone(), call.uri.clone());
        *onward.headers_mut() = headers::to_member(&call.headers);
        onward.headers_mut().extend(identity.clone());

        let answer = self.client.send(onward);
        let mut answer = if call.is_long_running() {
            answer.await.map_err(RequestError::from)?
        } else {
            within(DEADLINE, answer).await?
        };
        match answer.status() {
            StatusCode::SWITCHING_PROTOCOLS => {
                let caller = call.upgrade.clone();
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

    /// Begins a read, and gives the body of its answer.
    pub(crate) async fn open(
        &self,
        uri: &str,
        accept: &'static str,
        identity: &HeaderMap,
    ) -> Result<Body, MemberFault> {
        self.expect_to_honour(identity).await?;
        let mut request = Request::new(Bytes::new().into());
        *request.uri_mut() = uri.parse().map_err(|_| MemberFault::Garbled)?;
        *request.headers_mut() = identity.clone();
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
        let answer = self.client.send(request).await.map_err(RequestError::from)?;
        let (code, body) = (answer.status(), Body::new(answer.into_body()));
        if code.is_success() {
            return Ok(body);
        }
        if code == StatusCode::UNAUTHORIZED {
            return Err(MemberFault::Credentials);
        }
        let plain = || Status::failure(code.canonical_reason().unwrap_or_default(), "");
        let status: Status = decode(body).await.unwrap_or_else(|_| plain());
        Err(MemberFault::Refusal(Box::new(status.with_code(code.as_u16()))))
    }

    /// Reads JSON as a `T`.
    pub(crate) async fn read<T: DeserializeOwned>(
        &self,
        uri: &str,
        identity: &HeaderMap,
    ) -> Result<T, MemberFault> {
        let text = self.fetch(uri, "application/json", identity).await?;
        serde_json::from_slice(&text).map_err(|_| MemberFault::Garbled)
    }

    /// Reads a whole answer. A server that is slow is waited for, but not one that has fallen silent.
    pub(crate) async fn fetch(
        &self,
        uri: &str,
        accept: &'static str,
        identity: &HeaderMap,
    ) -> Result<Bytes, MemberFault> {
        let answer = async { collect(self.open(uri, accept, identity).await?).await };
        tokio::select! {
            answer = timeout(DEADLINE, answer) => answer.map_err(|_| RequestError::TimedOut(DEADLINE))?,
            () = self.silence() => Err(MemberFault::Silent),
        }
    }

    async fn silence(&self) {
        loop {
            sleep(PULSE_PERIOD).await;
            if timeout(PULSE_DEADLINE, self.client.apiserver_version()).await.is_err() {
                return;
            }
        }
    }

    async fn expect_to_honour(&self, identity: &HeaderMap) -> Result<(), MemberFault> {
        // Not `get_or_try_init`, whose callers would each wait out the others' failures in turn.
        if !identity.is_empty() && !self.impersonates.initialized() {
            self.check_impersonation().await?;
            let _ = self.impersonates.set(());
        }
        Ok(())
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

pub(crate) async fn decode<T: DeserializeOwned>(body: Body) -> Result<T, MemberFault> {
    serde_json::from_slice(&collect(body).await?).map_err(|_| MemberFault::Garbled)
}

pub(crate) async fn collect(body: Body) -> Result<Bytes, MemberFault> {
    let whole = Limited::new(body, LARGEST_ANSWER).collect().await;
    Ok(whole.map_err(|_| MemberFault::Garbled)?.to_bytes())
}

/// Carries a session's bytes, whatever its protocol, until either side hangs up.
pub(crate) async fn splice(caller: OnUpgrade, member: OnUpgrade) {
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
        let (request, ()) = Request::get(path).body(()).unwrap().into_parts();
        let response =
            member.relay(&Call::new(request, Bytes::new()).unwrap(), &HeaderMap::new()).await?;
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

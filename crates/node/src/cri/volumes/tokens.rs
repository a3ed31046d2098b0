//! Service account tokens, bound to their pod.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use flotilla_runtime::{RequestError, within};
use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount, ServiceAccountTokenProjection};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};

use crate::agent::REQUEST_DEADLINE;

const DEFAULT_SECONDS: i64 = 3600;
const LONGEST_USE: Duration = Duration::from_hours(24);
const RETRY: Duration = Duration::from_secs(10);

/// One pod's, by audience and lifetime.
#[derive(Default)]
pub(in crate::cri) struct Tokens(HashMap<(Option<String>, Option<i64>), Token>);

struct Token {
    text: String,
    renew_at: Instant,
}

impl Tokens {
    pub(super) fn get(&self, request: &ServiceAccountTokenProjection) -> Option<&str> {
        self.0.get(&key(request)).map(|token| token.text.as_str())
    }

    /// Gets a token if there is none or it is due. One that cannot be renewed is kept.
    pub(super) async fn ensure(
        &mut self,
        client: &Client,
        pod: &Pod,
        request: &ServiceAccountTokenProjection,
    ) -> Result<(), String> {
        let key = key(request);
        if self.0.get(&key).is_some_and(|token| Instant::now() < token.renew_at) {
            return Ok(());
        }
        match (issue(client, pod, request).await, self.0.get_mut(&key)) {
            (Ok(token), _) => drop(self.0.insert(key, token)),
            (Err(_), Some(old)) => old.renew_at = Instant::now() + RETRY,
            (Err(error), None) => return Err(format!("cannot get a token: {error}")),
        }
        Ok(())
    }

    pub(super) fn until_renewal(&self) -> Option<Duration> {
        let first = self.0.values().map(|token| token.renew_at).min()?;
        Some(first.saturating_duration_since(Instant::now()).max(RETRY))
    }
}

fn key(request: &ServiceAccountTokenProjection) -> (Option<String>, Option<i64>) {
    (request.audience.clone(), request.expiration_seconds)
}

async fn issue(
    client: &Client,
    pod: &Pod,
    request: &ServiceAccountTokenProjection,
) -> Result<Token, RequestError> {
    let account = pod.spec.as_ref().and_then(|spec| spec.service_account_name.as_deref());
    let spec = TokenRequestSpec {
        audiences: request.audience.iter().cloned().collect(),
        expiration_seconds: request.expiration_seconds,
        bound_object_ref: Some(BoundObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Pod".to_owned()),
            name: Some(pod.name_any()),
            uid: pod.uid(),
        }),
    };
    let accounts: Api<ServiceAccount> =
        Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let (parameters, question) =
        (PostParams::default(), TokenRequest { spec, ..Default::default() });
    let asking =
        accounts.create_token_request(account.unwrap_or("default"), &parameters, &question);
    let answer = within(REQUEST_DEADLINE, asking).await?;
    // The server may have shortened it. It is renewed with a fifth of its life left.
    let seconds = answer.spec.expiration_seconds.unwrap_or(DEFAULT_SECONDS).unsigned_abs();
    Ok(Token {
        text: answer.status.map(|status| status.token).unwrap_or_default(),
        renew_at: Instant::now() + Duration::from_secs(seconds / 5 * 4).min(LONGEST_USE),
    })
}

//! A port of its own for each Cluster that shares an API server, through which it sees only its namespace.
//!
//! A control plane watches a kind in all namespaces. Without a window, each Cluster would be sent the copies
//! of all the others on its server, which no real fleet has to bear.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use flotilla_runtime::tls::{self, Identity};
use http::{StatusCode, Uri, Version, header};
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use tokio::task::JoinSet;

use crate::{bare_client::Target, objects::collection};

const LIFETIME: SignedDuration = SignedDuration::from_hours(24);
/// More than an API server takes.
const MOST_BYTES: usize = 16 << 20;

/// Dropping it closes them.
pub struct Windows {
    /// In the order of their targets.
    pub addresses: Vec<SocketAddr>,
    _serving: JoinSet<std::io::Result<()>>,
}

impl Windows {
    pub async fn open(targets: &[Target<'_>]) -> Result<Self> {
        let authority = Identity::authority("flotilla-load", Timestamp::now(), LIFETIME)?;
        let identity = authority.issue(&["127.0.0.1"], Timestamp::now(), LIFETIME)?;
        let server = tls::Server::new(identity).await?;
        let (mut addresses, mut serving) = (Vec::new(), JoinSet::new());
        for Target { member, namespace, .. } in targets {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
            let listener = listener.context("cannot listen on loopback")?;
            addresses.push(listener.local_addr()?);
            let state = (member.without_credentials()?, namespace.clone());
            let (server, routes) =
                (server.clone(), Router::new().fallback(pass_on).with_state(state));
            serving.spawn(async move { server.serve(listener, routes).await });
        }
        Ok(Self { addresses, _serving: serving })
    }
}

/// The request keeps its own token, so a window lends no rights.
async fn pass_on(
    State((member, namespace)): State<(Client, String)>,
    request: Request,
) -> Response {
    let answer = async {
        let (mut head, body) = request.into_parts();
        (head.uri, head.version) = (narrowed(&head.uri, &namespace).parse()?, Version::HTTP_11);
        head.headers.remove(header::HOST);
        let body = to_bytes(body, MOST_BYTES).await?;
        let mut answer = member.send(http::Request::from_parts(head, body.into())).await?;
        answer.headers_mut().remove(header::TRANSFER_ENCODING);
        anyhow::Ok(answer.map(Body::new))
    };
    answer
        .await
        .unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, error.to_string()).into_response())
}

fn narrowed(uri: &Uri, namespace: &str) -> String {
    let [all, own] =
        [None, Some(namespace)].map(|it| collection("apps/v1", it, "deployments").path);
    let path = if uri.path() == all { &own } else { uri.path() };
    uri.query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_for_all_deployments_is_narrowed() {
        let of = |uri: &str| narrowed(&uri.parse().unwrap(), "a");
        let watch = "https://127.0.0.1:1/apis/apps/v1/deployments?watch=true";
        assert_eq!(of(watch), "/apis/apps/v1/namespaces/a/deployments?watch=true");
        for other in ["/apis/apps/v1/namespaces/b/deployments", "/api/v1/nodes?limit=1"] {
            assert_eq!(of(other), other);
        }
    }
}

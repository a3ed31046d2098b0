//! Opening a tunnel, and passing what comes through it to the member's API server.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use flotilla_runtime::{RequestError, aggregation::failure, within};
use http::{
    Request, StatusCode,
    header::{CONNECTION, HOST, UPGRADE},
};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::{Client, core::Status};

use super::{CONNECTION_WINDOW, PING_PERIOD, PROTOCOL, REPLICA, STREAM_WINDOW};
use crate::{
    SUBRESOURCE, TUNNELS,
    member::{decode, splice},
    server::{collection, read},
};

const DEADLINE: Duration = Duration::from_secs(15);

/// A tunnel that has reached a replica of the hub.
pub struct Opened {
    /// Which one.
    pub replica: String,
    upgrade: OnUpgrade,
}

/// Opens a cluster's tunnel, unless it reaches one of the replicas that it has `held` one to.
pub async fn open(
    hub: &Client,
    cluster: &str,
    held: impl IntoIterator<Item = &String>,
) -> Result<Option<Opened>, RequestError> {
    let request = Request::get(format!("{}/{cluster}/{SUBRESOURCE}", collection(TUNNELS)))
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, PROTOCOL);
    let request = held.into_iter().fold(request, |request, it| request.header(REPLICA, it));
    let request = request.body(Vec::new().into()).map_err(kube::Error::HttpError)?;
    let answer = within(DEADLINE, hub.send(request)).await?;
    match answer.status() {
        StatusCode::SWITCHING_PROTOCOLS => {
            let replica = answer.headers().get(REPLICA).and_then(|it| it.to_str().ok());
            let replica = replica.unwrap_or_default().to_owned();
            Ok(Some(Opened { replica, upgrade: hyper::upgrade::on(answer) }))
        }
        StatusCode::CONFLICT => Ok(None),
        code => {
            let plain = |_| Status::failure(&code.to_string(), "");
            let status = decode(Body::new(answer.into_body())).await.unwrap_or_else(plain);
            Err(RequestError::Refused(Box::new(status)))
        }
    }
}

impl Opened {
    /// Passes the hub's requests to `member` until the tunnel ends.
    pub async fn serve(self, member: Client) -> hyper::Result<()> {
        let connect = move |stream: Request<Incoming>| {
            tokio::spawn(serve_stream(hyper::upgrade::on(stream), member.clone()));
            async { Ok::<_, Infallible>(StatusCode::OK.into_response()) }
        };
        http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_PERIOD)
            .keep_alive_timeout(PING_PERIOD)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(None)
            .serve_connection(self.upgrade.await?, service_fn(connect))
            .await
    }
}

async fn serve_stream(stream: OnUpgrade, member: Client) -> hyper::Result<()> {
    let forward = move |request| {
        let member = member.clone();
        async move { Ok::<_, Infallible>(forward(&member, request).await) }
    };
    http1::Builder::new().serve_connection(stream.await?, service_fn(forward)).with_upgrades().await
}

async fn forward(member: &Client, request: Request<Incoming>) -> Response {
    let (mut head, body) = request.into_parts();
    let upgrade = head.extensions.remove::<OnUpgrade>();
    head.headers.remove(HOST);
    let body = match read(Body::new(body)).await {
        Ok(body) => body,
        Err(error) => return error.into_response(),
    };
    match member.send(Request::from_parts(head, body.into())).await {
        Ok(mut answer) => {
            if let Some(hub) =
                upgrade.filter(|_| answer.status() == StatusCode::SWITCHING_PROTOCOLS)
            {
                tokio::spawn(splice(hub, hyper::upgrade::on(&mut answer)));
            }
            answer.map(Body::new)
        }
        Err(error) => {
            let message = format!("the agent {}", RequestError::from(error));
            failure(StatusCode::SERVICE_UNAVAILABLE, &message)
        }
    }
}

//! The tunnels that lead to one replica of the hub.

use std::{collections::HashMap, sync::Arc};

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{
    HeaderValue, Request, StatusCode,
    header::{CONNECTION, HOST, UPGRADE},
};
use http_body_util::Empty;
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
    upgrade::OnUpgrade,
};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::{CONNECTION_WINDOW, PING_PERIOD, PROTOCOL, REPLICA, STREAM_WINDOW};
use crate::{Member, call::Call, error::Error};

/// The tunnels that lead to one replica of the hub.
pub struct Tunnels {
    replica: String,
    /// By cluster.
    open: Mutex<HashMap<String, Tunnel>>,
    opened: Notify,
}

struct Tunnel {
    agent: String,
    member: Arc<Member>,
    end: CancellationToken,
}

impl Default for Tunnels {
    fn default() -> Self {
        let replica = uuid::Uuid::new_v4().to_string();
        Self { replica, open: Mutex::default(), opened: Notify::new() }
    }
}

impl Tunnels {
    /// What agents know this replica by.
    pub fn replica(&self) -> &str {
        &self.replica
    }

    /// The member behind the tunnel that this agent has open for it.
    pub fn get(&self, cluster: &str, agent: &str) -> Option<Arc<Member>> {
        let open = self.open.lock();
        open.get(cluster).filter(|it| it.agent == agent).map(|it| it.member.clone())
    }

    /// Likewise, once there is one.
    pub async fn wait_for(&self, cluster: &str, agent: &str) -> Arc<Member> {
        loop {
            let opened = self.opened.notified();
            match self.get(cluster, agent) {
                Some(member) => return member,
                None => opened.await,
            }
        }
    }

    /// Ends a cluster's tunnel and all that crosses it, unless this agent has opened it.
    pub fn close_unless_of(&self, cluster: &str, agent: Option<&str>) {
        let open = self.open.lock();
        if let Some(tunnel) = open.get(cluster).filter(|it| Some(&*it.agent) != agent) {
            tunnel.end.cancel();
        }
    }

    pub(crate) fn accept(
        self: &Arc<Self>,
        cluster: String,
        agent: String,
        call: &Call,
    ) -> Result<Response, Error> {
        let is_ours = call.headers.get(UPGRADE).is_some_and(|it| it == PROTOCOL);
        let upgrade = call.upgrade.clone().filter(|_| is_ours);
        let upgrade = upgrade.ok_or_else(|| Error::Invalid(format!("upgrade to {PROTOCOL}")))?;
        let is_held = call.headers.get_all(REPLICA).iter().any(|it| *it == *self.replica);
        if is_held && self.get(&cluster, &agent).is_some() {
            return Ok(StatusCode::CONFLICT.into_response());
        }
        let tunnels = self.clone();
        tokio::spawn(async move {
            if let Err(error) = tunnels.carry(&cluster, agent, upgrade).await {
                tracing::debug!(cluster, "a tunnel broke off: {error}");
            }
        });
        let headers = [(CONNECTION, "Upgrade"), (UPGRADE, PROTOCOL), (REPLICA, &self.replica)];
        Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
    }

    async fn carry(&self, cluster: &str, agent: String, upgrade: OnUpgrade) -> hyper::Result<()> {
        let end = CancellationToken::new();
        let (sender, connection) = http2::Builder::new(Until(end.clone()))
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_PERIOD)
            .keep_alive_timeout(PING_PERIOD)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(upgrade.await?)
            .await?;
        let service = tower::service_fn(move |request| send(sender.clone(), request));
        let member = Arc::new(Member::new(Client::new(service, "default")));
        let tunnel = Tunnel { agent, member: member.clone(), end: end.clone() };
        if let Some(replaced) = self.open.lock().insert(cluster.to_owned(), tunnel) {
            replaced.end.cancel();
        }
        self.opened.notify_waiters();
        let outcome = end.run_until_cancelled(connection).await;
        end.cancel();
        self.open.lock().retain(|_, it| !Arc::ptr_eq(&it.member, &member));
        outcome.unwrap_or(Ok(()))
    }
}

/// Runs a connection's tasks until it is ended. They would otherwise last as long as any stream.
#[derive(Clone)]
struct Until(CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Until {
    fn execute(&self, task: F) {
        TokioExecutor::new().execute(self.0.clone().run_until_cancelled_owned(task));
    }
}

async fn send(
    mut tunnel: http2::SendRequest<Empty<Bytes>>,
    mut request: Request<Body>,
) -> Result<http::Response<Incoming>, BoxError> {
    let stream = tunnel.send_request(Request::connect("member:443").body(Empty::new())?).await?;
    let (mut sender, connection) = http1::handshake(hyper::upgrade::on(stream).await?).await?;
    tokio::spawn(connection.with_upgrades());
    request.headers_mut().insert(HOST, HeaderValue::from_static("member"));
    Ok(sender.send_request(request).await?)
}

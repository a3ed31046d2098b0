//! A proxy between the hub and a real API server, which logs writes and injects faults.

mod log;
mod watches;

use std::{
    io,
    net::TcpListener,
    path::Path,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use flotilla_runtime::{
    connect,
    tls::{Identity, Server},
};
use http::{Method, StatusCode, header};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use serde_json::json;

use self::log::Log;
pub use self::watches::{Flow, Watch};
use super::{Cluster, RUNTIME};

/// What happens to a request.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It is passed on late.
    Delay(Duration),
    /// It is passed on when the fault is lifted, even if its sender has given up.
    Hold,
    /// It never arrives, and the connection breaks when the fault is lifted.
    Swallow,
    /// It never arrives, and the connection breaks.
    DropRequest,
    /// It takes effect, and the connection breaks before the answer.
    DropResponse,
    /// It never arrives, and is answered with this HTTP status.
    Fail(u16),
}

/// Which requests a fault strikes.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    writes_only: bool,
    mentioning: String,
    nth: Option<usize>,
}

impl Requests {
    pub fn all() -> Self {
        Self::default()
    }

    /// Requests with this text in their path or body.
    pub fn mentioning(text: &str) -> Self {
        Self { mentioning: text.to_owned(), ..Self::default() }
    }

    pub fn writes(self) -> Self {
        Self { writes_only: true, ..self }
    }

    /// Only the nth of them, counting from 1.
    pub fn nth(self, n: usize) -> Self {
        Self { nth: Some(n), ..self }
    }
}

/// A fault in force. Dropping it lifts the fault.
pub struct Injected {
    requests: Requests,
    fault: Fault,
    seen: AtomicUsize,
}

impl Injected {
    pub fn has_struck(&self) -> bool {
        self.count() >= self.requests.nth.unwrap_or(1)
    }

    /// How many requests it has matched.
    pub fn count(&self) -> usize {
        self.seen.load(Ordering::SeqCst)
    }

    fn strikes(&self, is_write: bool, text: &str) -> bool {
        if (self.requests.writes_only && !is_write) || !text.contains(&self.requests.mentioning) {
            return false;
        }
        let count = self.seen.fetch_add(1, Ordering::SeqCst) + 1;
        self.requests.nth.is_none_or(|nth| nth == count)
    }
}

pub struct Proxy {
    /// Reaches the cluster through the proxy, as an administrator.
    pub kubeconfig: String,
    shared: Arc<Shared>,
}

struct Shared {
    /// Has no credentials of its own: callers' tokens are passed on.
    upstream: kube::Client,
    faults: Mutex<Vec<Weak<Injected>>>,
    writes: Mutex<Log>,
    watches: Mutex<Vec<Watch>>,
    rewriting: Mutex<Weak<(String, String)>>,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        cluster.kubectl("create serviceaccount test-admin");
        cluster.kubectl("create clusterrolebinding test-admin --clusterrole=cluster-admin --serviceaccount=default:test-admin");
        let token = cluster.kubectl("create token test-admin --duration=24h");
        Self::with_token(cluster, "proxied", &token)
    }

    /// One more proxy in front of a cluster that has one, for a command whose requests are counted.
    pub fn another(cluster: &Cluster, name: &str) -> Self {
        Self::with_token(cluster, name, &cluster.kubectl("create token test-admin -n default"))
    }

    /// One more proxy, whose kubeconfig has this token.
    pub fn with_token(cluster: &Cluster, name: &str, token: &str) -> Self {
        let (now, day) = (Timestamp::now(), SignedDuration::from_hours(24));
        let authority = Identity::authority("test proxy", now, day).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let kubeconfig = format!("{}.{name}", cluster.kubeconfig);
        let server = json!({
            "server": format!("https://{}", listener.local_addr().unwrap()),
            "certificate-authority-data": ByteString(authority.certificate.clone().into()),
        });
        let file = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": server}],
            "users": [{"name": "proxy", "user": {"token": token.trim()}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
        });
        std::fs::write(&kubeconfig, file.to_string()).unwrap();

        let shared = RUNTIME.block_on(async {
            let mut config =
                connect::config(Some(Path::new(&cluster.kubeconfig)), None).await.unwrap();
            config.auth_info = kube::config::AuthInfo::default();
            let upstream = connect::client(config).unwrap();
            let shared = Arc::new(Shared {
                upstream,
                faults: Mutex::default(),
                writes: Mutex::default(),
                watches: Mutex::default(),
                rewriting: Mutex::default(),
            });
            let server =
                Server::new(authority.issue(&["127.0.0.1"], now, day).unwrap()).await.unwrap();
            // Spawned, so that a request outlives a sender that is killed.
            let detached = async |State(shared): State<Arc<Shared>>, request| {
                tokio::spawn(shared.handle(request)).await.unwrap()
            };
            let routes = Router::new().fallback(detached).with_state(shared.clone());
            tokio::spawn(async move { server.serve(listener, routes).await });
            shared
        });
        Self { kubeconfig, shared }
    }

    #[must_use]
    pub fn inject(&self, fault: Fault, requests: Requests) -> Arc<Injected> {
        let injected = Arc::new(Injected { requests, fault, seen: AtomicUsize::new(0) });
        self.shared.faults.lock().push(Arc::downgrade(&injected));
        injected
    }

    /// Counts requests, and passes them on.
    #[must_use]
    pub fn count(&self, requests: Requests) -> Arc<Injected> {
        self.inject(Fault::Delay(Duration::ZERO), requests)
    }

    /// `METHOD path` of each write that reached the server and mentions `text`, refused or not.
    /// The federation's own Leases are left out.
    pub fn writes(&self, text: &str) -> Vec<String> {
        self.shared.writes.lock().search(text)
    }

    /// The watches that are open now, in order of path.
    pub fn watches(&self) -> Vec<Watch> {
        let mut watches = self.shared.watches.lock();
        watches.retain(Watch::is_open);
        watches.sort_by(|one, other| one.path.cmp(&other.path));
        watches.clone()
    }

    /// Replaces a text in every answer and event, until the result is dropped.
    #[must_use]
    pub fn rewrite(&self, from: &str, to: &str) -> Arc<(String, String)> {
        let rule = Arc::new((from.to_owned(), to.to_owned()));
        *self.shared.rewriting.lock() = Arc::downgrade(&rule);
        rule
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, request: Request) -> Response {
        let (mut head, body) = request.into_parts();
        let Ok(body) = to_bytes(body, usize::MAX).await else {
            return broken();
        };
        let is_write = head.method != Method::GET;
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        let path = head.uri.path().to_owned();
        let line = format!("{} {path}", head.method);
        let text = format!("{line} {}", String::from_utf8_lossy(&body));

        let (fault, in_force) = {
            let faults = self.faults.lock();
            let struck = faults
                .iter()
                .filter_map(Weak::upgrade)
                .find(|injected| injected.strikes(is_write, &text));
            struck.map(|injected| (injected.fault, Arc::downgrade(&injected))).unzip()
        };
        match fault {
            Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
            Some(kept @ (Fault::Hold | Fault::Swallow)) => {
                while in_force.as_ref().is_some_and(|injected| injected.strong_count() > 0) {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                if matches!(kept, Fault::Swallow) {
                    return broken();
                }
            }
            Some(Fault::DropRequest) => return broken(),
            Some(Fault::Fail(code)) => {
                let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "injected fault"});
                return (StatusCode::from_u16(code).unwrap(), status.to_string()).into_response();
            }
            Some(Fault::DropResponse) | None => {}
        }

        head.uri = head.uri.path_and_query().unwrap().as_str().parse().unwrap();
        head.version = http::Version::HTTP_11;
        head.headers.remove(header::HOST);
        let Ok(response) = self.upstream.send(http::Request::from_parts(head, body.into())).await
        else {
            return broken();
        };
        let (mut head, mut body) = response.map(Body::new).into_parts();
        head.headers.remove(header::TRANSFER_ENCODING);
        head.headers.remove(header::CONTENT_LENGTH);
        if is_watch && head.status.is_success() {
            let shared = self.clone();
            let watch;
            (watch, body) = Watch::relay(path, body, move |event| shared.rewritten(event));
            self.watches.lock().push(watch);
        } else {
            let answer = to_bytes(body, usize::MAX).await;
            if is_write {
                let answer = String::from_utf8_lossy(answer.as_deref().unwrap_or_default());
                self.writes.lock().record(line, text + &answer);
            }
            let Ok(answer) = answer else {
                return broken();
            };
            body = self.rewritten(answer).into();
        }
        if matches!(fault, Some(Fault::DropResponse)) {
            broken()
        } else {
            Response::from_parts(head, body)
        }
    }

    fn rewritten(&self, text: Bytes) -> Bytes {
        match self.rewriting.lock().upgrade() {
            Some(rule) => String::from_utf8_lossy(&text).replace(&rule.0, &rule.1).into(),
            None => text,
        }
    }
}

/// A body that fails makes the server close the connection.
fn broken() -> Response {
    let failure =
        futures::stream::once(async { Err::<Vec<u8>, _>(io::Error::other("injected fault")) });
    Body::from_stream(failure).into_response()
}

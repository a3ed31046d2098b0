//! A mutating and a validating webhook that allow everything, served on loopback over TLS.

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::{Context, Result};
use axum::{Json, Router, extract::State, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_runtime::tls::{self, Identity};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{runtime, sync::oneshot};

use crate::{
    objects::collection,
    server::{Collection, Server},
};

const API: &str = "admissionregistration.k8s.io/v1";
const KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
const LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// Dropping it ends the server.
pub struct NoOpWebhooks {
    /// The API group that they admit, after which they are named.
    group: String,
    was_called: [Arc<AtomicBool>; 2],
    _stop: oneshot::Sender<()>,
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
}

impl NoOpWebhooks {
    /// Puts them before every create in `group`.
    pub async fn install(hub: &Server, group: &str) -> Result<Self> {
        let authority = Identity::authority("flotilla-load", Timestamp::now(), LIFETIME)?;
        let identity = authority.issue(&["127.0.0.1"], Timestamp::now(), LIFETIME)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let listener = listener.context("cannot listen on loopback")?;
        let address = listener.local_addr()?;
        let was_called = KINDS.map(|_| Arc::default());
        let routes = KINDS.iter().zip(&was_called).fold(Router::new(), |routes, (kind, flag)| {
            routes.route(
                &format!("/{}", kind.to_lowercase()),
                post(allow).with_state(Arc::clone(flag)),
            )
        });
        let stop = serve(tls::Server::new(identity).await?, listener, routes)?;
        for kind in KINDS {
            let configuration = json!({
                "apiVersion": API,
                "kind": kind,
                "metadata": {"name": group},
                "webhooks": [{
                    "name": group,
                    "clientConfig": {
                        "url": format!("https://{address}/{}", kind.to_lowercase()),
                        "caBundle": BASE64_STANDARD.encode(&authority.certificate),
                    },
                    "rules": [{
                        "operations": ["CREATE"],
                        "apiGroups": [group], "apiVersions": ["*"], "resources": ["*"],
                    }],
                    "sideEffects": "None",
                    "admissionReviewVersions": ["v1"],
                }],
            });
            hub.create(&configurations(kind), &configuration).await?;
        }
        Ok(Self { group: group.to_owned(), was_called, _stop: stop })
    }

    /// An API server takes a moment to notice new webhooks.
    pub fn are_in_use(&self) -> bool {
        self.was_called.iter().all(|flag| flag.load(Ordering::Relaxed))
    }

    pub async fn remove(self, hub: &Server) -> Result<()> {
        for kind in KINDS {
            hub.delete(&configurations(kind), &self.group).await?;
        }
        Ok(())
    }
}

fn configurations(kind: &str) -> Collection {
    collection(API, None, &format!("{}s", kind.to_lowercase()))
}

/// On a thread of its own, or each answer would wait for the generator's requests.
fn serve(
    server: tls::Server,
    listener: TcpListener,
    routes: Router,
) -> Result<oneshot::Sender<()>> {
    let (stop, stopped) = oneshot::channel();
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let serving = async move {
        tokio::select! {
            _ = stopped => {}
            Err(error) = server.serve(listener, routes) => {
                eprintln!("warning: the webhooks that do nothing have stopped: {error}");
            }
        }
    };
    thread::Builder::new().spawn(move || runtime.block_on(serving))?;
    Ok(stop)
}

async fn allow(
    State(was_called): State<Arc<AtomicBool>>,
    Json(review): Json<Review>,
) -> Json<Value> {
    was_called.store(true, Ordering::Relaxed);
    Json(json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": review.request.uid, "allowed": true},
    }))
}

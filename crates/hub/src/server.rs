//! The hub's HTTPS routes, which every replica serves.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use flotilla_runtime::Metrics;

use crate::replica::Replica;

pub(crate) fn routes(replica: &Arc<Replica>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(replica.clone())
        .merge(flotilla_admission::routes(replica.clone()))
        .merge(replica.proxy.clone().routes())
}

async fn ready(State(replica): State<Arc<Replica>>) -> impl IntoResponse {
    if replica.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "still reading from the API server\n")
    }
}

async fn metrics(State(replica): State<Arc<Replica>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], replica.scrape())
}

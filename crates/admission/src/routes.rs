//! The webhooks' HTTP endpoints.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::{Bytes, HttpBody},
    extract::{DefaultBodyLimit, FromRequest, Request, State},
    http::StatusCode,
    routing::post,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Fleet, NoFleet, review};

pub(crate) const MUTATE_PATH: &str = "/mutate";
pub(crate) const VALIDATE_PATH: &str = "/validate";
pub(crate) const PROTECT_PATH: &str = "/protect";

/// A review holds two versions of an object, each of which the API server limits to 3 MiB.
const MAX_REVIEW_MIB: usize = 16;
const MAX_REVIEW_BYTES: usize = MAX_REVIEW_MIB << 20;
/// Answering such a review takes about as long as handing it to another thread.
const SMALL_REVIEW_BYTES: usize = 8 << 10;

type Handler = fn(&review::Request, &dyn Fleet) -> review::Response;
type Failure = (StatusCode, String);

/// The endpoints that [`webhook_configurations`](crate::webhook_configurations) points at.
pub fn routes(fleet: Arc<dyn Fleet>) -> Router {
    let endpoint =
        |handler: Handler| post(move |State(fleet), request| serve(handler, fleet, request));
    Router::new()
        .route(MUTATE_PATH, endpoint(review::mutate))
        .route(VALIDATE_PATH, endpoint(review::validate))
        .route(PROTECT_PATH, endpoint(review::protect))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .with_state(fleet)
}

#[derive(Deserialize)]
struct Review {
    request: review::Request,
}

async fn serve(
    handler: Handler,
    fleet: Arc<dyn Fleet>,
    request: Request,
) -> Result<Json<Value>, Failure> {
    let body = read(request).await?;
    let is_small = body.len() <= SMALL_REVIEW_BYTES;
    let answer = move || {
        let review: Review = serde_json::from_slice(&body).map_err(|error| {
            let message = format!("the body is not an AdmissionReview with a request: {error}");
            (StatusCode::BAD_REQUEST, message)
        })?;
        // Nobody whom the API server has not identified is told of the fleet.
        let fleet = if review.request.is_anonymous() { &NoFleet } else { &*fleet };
        Ok(Json(json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": handler(&review.request, fleet),
        })))
    };
    if is_small {
        return answer();
    }
    // A large object or script must not hold up the controllers that share this runtime.
    (tokio::task::spawn_blocking(answer).await)
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

async fn read(request: Request) -> Result<Bytes, Failure> {
    let too_large = || {
        let message = format!("an AdmissionReview may be at most {MAX_REVIEW_MIB} MiB");
        (StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if request.body().size_hint().lower() > MAX_REVIEW_BYTES as u64 {
        return Err(too_large());
    }
    (Bytes::from_request(request, &()).await).map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        status => (status, rejection.body_text()),
    })
}

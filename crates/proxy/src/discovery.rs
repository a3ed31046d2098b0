//! What the API tells of itself.
//!
//! It is open to all and depends on nothing, since no namespace can be deleted while it fails. Only
//! the subresource has a kind, so that `kubectl get clusters` keeps its meaning.

use axum::{Json, Router, response::IntoResponse, routing::get};
use http::header::CONTENT_TYPE;
use serde_json::json;

use crate::{CLUSTERS, FLEETS, GROUP, SUBRESOURCE, TUNNELS, VERSION, api_path};

const RESOURCES: [&str; 3] = [CLUSTERS, FLEETS, TUNNELS];
const KIND: &str = "ClusterProxyOptions";
const VERBS: [&str; 5] = ["create", "delete", "get", "patch", "update"];
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub(crate) fn routes() -> Router {
    // There are no schemas, but without these two the API server keeps logging errors.
    let v2 = json!({"swagger": "2.0", "info": {"title": GROUP, "version": VERSION}, "paths": {}});
    Router::new()
        .route("/apis", get(groups))
        .route(&api_path(), get(resources))
        .route("/openapi/v2", get(Json(v2)))
        .route("/openapi/v3", get(Json(json!({"paths": {}}))))
}

/// The API server would derive this from [`resources`], but with a null that some clients refuse.
async fn groups() -> impl IntoResponse {
    let kind = json!({"group": GROUP, "version": VERSION, "kind": KIND});
    let resource = |name| {
        json!({
            "resource": name, "scope": "Cluster", "singularResource": "", "verbs": [],
            "responseKind": {"group": "", "version": "", "kind": ""},
            "subresources": [{"subresource": SUBRESOURCE, "responseKind": kind, "verbs": VERBS}],
        })
    };
    let version =
        json!({"version": VERSION, "freshness": "Current", "resources": RESOURCES.map(resource)});
    let list = json!({
        "apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "metadata": {},
        "items": [{"metadata": {"name": GROUP}, "versions": [version]}],
    });
    ([(CONTENT_TYPE, AGGREGATED)], Json(list))
}

async fn resources() -> impl IntoResponse {
    let resource = |name| {
        json!({
            "name": format!("{name}/{SUBRESOURCE}"), "singularName": "", "namespaced": false,
            "kind": KIND, "verbs": VERBS,
        })
    };
    Json(json!({
        "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": format!("{GROUP}/{VERSION}"),
        "resources": RESOURCES.map(resource),
    }))
}

//! The hub's own API, to which the members' metrics are added.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, Method,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH},
};
use serde_json::{Value, json};

use super::kinds::METRICS_GROUP as GROUP;
use crate::{
    call::Call,
    error::Error,
    headers,
    member::decode,
    visit::{HUB, Visit},
};

const VERSION: &str = "v1beta1";
const VERBS: [&str; 2] = ["get", "list"];
/// With each one's kind, and whether it is namespaced.
const RESOURCES: [(&str, &str, bool); 2] =
    [("nodes", "NodeMetrics", false), ("pods", "PodMetrics", true)];

pub(super) async fn ask_hub(visit: &Visit, call: &Call) -> Result<Response, Error> {
    let segments: Vec<&str> = call.uri.path().trim_matches('/').split('/').take(4).collect();
    match segments[..] {
        ["apis"] if call.method == Method::GET => groups(visit, call.clone()).await,
        ["apis", GROUP] => Ok(Json(group()).into_response()),
        ["apis", GROUP, VERSION] => Ok(Json(resources()).into_response()),
        _ => visit.ask_hub(call).await,
    }
}

async fn groups(visit: &Visit, mut call: Call) -> Result<Response, Error> {
    call.headers.remove(ACCEPT_ENCODING);
    let accepted = call.headers.get(ACCEPT).map(HeaderValue::as_bytes).unwrap_or_default();
    if !headers::ask_for_discovery(&call.headers) || !accepted.starts_with(b"application/json") {
        call.headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    }
    let (mut head, body) = visit.ask_hub(&call).await?.into_parts();
    if head.status != 200 {
        return Ok(Response::from_parts(head, body));
    }
    let mut list: Value = decode(body).await.map_err(Error::on(HUB))?;
    for (field, name, ours) in
        [("groups", "/name", group()), ("items", "/metadata/name", aggregated())]
    {
        if let Some(Value::Array(groups)) = list.get_mut(field) {
            groups.retain(|it| it.pointer(name).is_none_or(|it| it != GROUP));
            groups.push(ours);
        }
    }
    head.headers.remove(CONTENT_LENGTH);
    Ok(Response::from_parts(head, list.to_string().into()))
}

fn group() -> Value {
    let version = json!({"groupVersion": format!("{GROUP}/{VERSION}"), "version": VERSION});
    json!({"apiVersion": "v1", "kind": "APIGroup", "name": GROUP, "versions": [version], "preferredVersion": version})
}

fn resources() -> Value {
    let resources = RESOURCES.map(|(name, kind, namespaced)| {
        json!({"name": name, "singularName": "", "namespaced": namespaced, "kind": kind, "verbs": VERBS})
    });
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": format!("{GROUP}/{VERSION}"), "resources": resources})
}

fn aggregated() -> Value {
    let resources = RESOURCES.map(|(name, kind, namespaced)| {
        let scope = if namespaced { "Namespaced" } else { "Cluster" };
        let kind = json!({"group": GROUP, "version": VERSION, "kind": kind});
        json!({"resource": name, "singularResource": "", "scope": scope, "responseKind": kind, "verbs": VERBS})
    });
    json!({"metadata": {"name": GROUP}, "versions": [{"version": VERSION, "freshness": "Current", "resources": resources}]})
}

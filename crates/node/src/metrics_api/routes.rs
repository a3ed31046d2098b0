//! The API's paths. Pods and nodes are listed anew for each request, so the API server applies its
//! selectors.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::extract::{Path, RawQuery, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use flotilla_runtime::aggregation::failure;
use flotilla_runtime::{ObjectKey, RequestError, with_causes, within};
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::figures::{self, Use};
use super::{API_VERSION, Backend};
use crate::agent::REQUEST_DEADLINE;
use crate::simulated;

/// A simulated figure holds at once, but a window cannot be empty.
const SIMULATED_WINDOW: Duration = Duration::from_secs(1);

/// What a path names.
#[derive(Deserialize)]
struct PathNames {
    namespace: Option<String>,
    name: Option<String>,
}

pub(super) fn all(backend: &Arc<Backend>) -> Router {
    let root = format!("/apis/{API_VERSION}");
    let figures = Router::new()
        .route("/nodes", get(nodes))
        .route("/nodes/{name}", get(nodes))
        .route("/pods", get(pods))
        .route("/namespaces/{namespace}/pods", get(pods))
        .route("/namespaces/{namespace}/pods/{name}", get(pods))
        .route_layer(middleware::from_fn_with_state(backend.clone(), guard));
    // Open to all. It tells nothing, and a starting API server asks before it can be recognised.
    let discovery = get(async || Json(resources()));
    Router::new()
        .route("/readyz", get(readiness))
        .route(&root, discovery)
        .nest(&root, figures)
        .with_state(backend.clone())
}

/// The API server has authorised whatever it passes on.
async fn guard(State(backend): State<Arc<Backend>>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    match backend.front_proxy.authenticate(&head).await {
        Ok(_) => next.run(Request::from_parts(head, body)).await,
        Err(stranger) => stranger.into_response(),
    }
}

async fn readiness(State(backend): State<Arc<Backend>>) -> StatusCode {
    let is_ready = backend.is_registered.load(Ordering::Relaxed);
    if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

fn resources() -> Value {
    let resource = |name: &str, kind: &str, namespaced: bool| {
        let verbs = ["get", "list"];
        json!({"name": name, "singularName": "", "kind": kind, "namespaced": namespaced, "verbs": verbs})
    };
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION,
        "resources": [resource("nodes", "NodeMetrics", false), resource("pods", "PodMetrics", true)]})
}

async fn pods(
    State(backend): State<Arc<Backend>>,
    Path(subject): Path<PathNames>,
    RawQuery(query): RawQuery,
) -> Response {
    let selection = subject.selection(query);
    subject
        .answer("PodMetrics", backend.pod_metrics(subject.namespace.as_deref(), &selection).await)
}

async fn nodes(
    State(backend): State<Arc<Backend>>,
    Path(subject): Path<PathNames>,
    RawQuery(query): RawQuery,
) -> Response {
    subject.answer("NodeMetrics", backend.node_metrics(&subject.selection(query)).await)
}

impl PathNames {
    fn selection(&self, query: Option<String>) -> ListParams {
        let query = query.unwrap_or_default();
        let parameter = |name: &str| {
            let mut pairs = url::form_urlencoded::parse(query.as_bytes());
            pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        let named = self.name.as_ref().map(|name| format!("metadata.name={name}"));
        ListParams {
            label_selector: parameter("labelSelector"),
            field_selector: named.or_else(|| parameter("fieldSelector")),
            ..ListParams::default().match_any()
        }
    }

    fn answer(&self, kind: &str, items: Result<Vec<Value>, RequestError>) -> Response {
        let mut items = match items {
            Ok(items) => items,
            Err(error) => {
                let code = error.status().and_then(|it| StatusCode::from_u16(it.code).ok());
                let code = code.unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
                return failure(code, &with_causes(&error));
            }
        };
        let (mut object, kind) = match &self.name {
            None => (json!({"metadata": {}, "items": items}), format!("{kind}List")),
            Some(name) => {
                let Some(item) = items.pop().filter(|item| item["metadata"]["name"] == **name)
                else {
                    let resource = kind.replace("Metrics", "s").to_lowercase();
                    return failure(
                        StatusCode::NOT_FOUND,
                        &format!("{resource} {name:?} not found"),
                    );
                };
                (item, kind.to_owned())
            }
        };
        (object["apiVersion"], object["kind"]) = (API_VERSION.into(), kind.into());
        Json(object).into_response()
    }
}

impl Backend {
    async fn pod_metrics(
        &self,
        namespace: Option<&str>,
        selection: &ListParams,
    ) -> Result<Vec<Value>, RequestError> {
        let simulated = ListParams::default().match_any().labels(simulated::LABEL);
        let nodes = Api::<Node>::all(self.client.clone());
        let (pods, nodes) = tokio::try_join!(
            self.pods(namespace, selection),
            within(REQUEST_DEADLINE, nodes.list_metadata(&simulated))
        )?;
        let simulated: HashSet<String> = nodes.iter().map(ResourceExt::name_any).collect();
        let describe = |pod: &Pod| {
            let node = node_of(pod)?;
            let (mut item, uses) = if simulated.contains(node) {
                (item(&pod.metadata, Timestamp::now(), SIMULATED_WINDOW), figures::simulated(pod)?)
            } else {
                let figures = self.scraper.figures(node)?;
                let uses = figures.pods.get(&ObjectKey::of(&pod.metadata))?.clone();
                (item(&pod.metadata, figures.time, figures.window), uses)
            };
            item["containers"] =
                uses.iter().map(|(name, usage)| json!({"name": name, "usage": usage})).collect();
            Some(item)
        };
        Ok(pods.iter().filter_map(describe).collect())
    }

    async fn node_metrics(&self, selection: &ListParams) -> Result<Vec<Value>, RequestError> {
        let nodes = Api::<Node>::all(self.client.clone());
        let nodes = within(REQUEST_DEADLINE, nodes.list_metadata(selection)).await?;
        let pods = self.pods(None, &ListParams::default().match_any()).await?;
        let mut sums: HashMap<Option<&str>, Use> = HashMap::new();
        for pod in &pods {
            let sum = sums.entry(node_of(pod)).or_default();
            *sum = figures::simulated(pod).iter().flatten().fold(*sum, |sum, (_, it)| sum + *it);
        }
        let describe = |node: &ObjectMeta| {
            let name = node.name.as_deref()?;
            let (mut item, usage) = if node.labels.as_ref()?.contains_key(simulated::LABEL) {
                let sum = sums.get(&Some(name)).copied().unwrap_or_default();
                (item(node, Timestamp::now(), SIMULATED_WINDOW), sum)
            } else {
                let figures = self.scraper.figures(name)?;
                (item(node, figures.time, figures.window), figures.node?)
            };
            item["usage"] = json!(usage);
            Some(item)
        };
        Ok(nodes.iter().filter_map(|node| describe(&node.metadata)).collect())
    }

    async fn pods(
        &self,
        namespace: Option<&str>,
        selection: &ListParams,
    ) -> Result<Vec<Pod>, RequestError> {
        let pods: Api<Pod> = match namespace {
            // It becomes part of a path.
            Some(name) if lifted::names::dns_label(name).is_err() => return Ok(Vec::new()),
            Some(name) => Api::namespaced(self.client.clone(), name),
            None => Api::all(self.client.clone()),
        };
        Ok(within(REQUEST_DEADLINE, pods.list(selection)).await?.items)
    }
}

/// What the metrics of pods and of nodes have in common.
fn item(of: &ObjectMeta, time: Timestamp, window: Duration) -> Value {
    let metadata = ObjectMeta {
        name: of.name.clone(),
        namespace: of.namespace.clone(),
        labels: of.labels.clone(),
        creation_timestamp: Some(Time(time)),
        ..ObjectMeta::default()
    };
    json!({"metadata": metadata, "timestamp": Time(time), "window": format!("{}s", window.as_secs_f64())})
}

fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

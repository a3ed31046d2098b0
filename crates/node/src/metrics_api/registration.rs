//! Tells the API server where the API is.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_runtime::{Catalog, Endpoint, ObjectKey, RequestError, with_causes};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::Client;
use serde_json::{Value, json};

use super::{API_VERSION, GROUP, VERSION};

/// Together they make [`SERVER_NAME`](super::SERVER_NAME).
const SERVICE: &str = "flotilla-metrics";
const NAMESPACE: &str = "kube-system";
const PAUSE: Duration = Duration::from_millis(200);
/// The first attempts fail while the API server starts.
const QUIET_ATTEMPTS: u32 = 256;

/// Returns once the API server's discovery offers the API, or if another server has the name.
pub(super) async fn register(client: &Client, port: u16, authority: &str) {
    for attempt in 1_u32.. {
        match try_register(client, port, authority).await {
            Ok(true) => return,
            Err(error) if attempt >= QUIET_ATTEMPTS && attempt.is_power_of_two() => {
                tracing::warn!("cannot register {API_VERSION}: {}", with_causes(&error));
            }
            Ok(false) | Err(_) => {}
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn try_register(client: &Client, port: u16, authority: &str) -> Result<bool, RequestError> {
    let (apis, name) = (Endpoint::of::<APIService>(client), format!("{VERSION}.{GROUP}"));
    let stored = apis.get::<Value>(&ObjectKey::global(&name)).await?;
    if stored.is_some_and(|api| api["spec"]["service"]["name"] != SERVICE) {
        tracing::warn!("the APIService {name} names another server, and is left as it is");
        return Ok(true);
    }
    // An Endpoints object may not hold a loopback address.
    let service = json!({
        "metadata": {"name": SERVICE, "namespace": NAMESPACE},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    });
    Endpoint::of::<Service>(client).apply(&service).await?;
    apis.apply(&json!({"metadata": {"name": name}, "spec": {
        "group": GROUP, "version": VERSION, "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"name": SERVICE, "namespace": NAMESPACE, "port": port},
        "caBundle": BASE64_STANDARD.encode(authority),
    }}))
    .await?;
    let catalog = Catalog::fetch(client).await?;
    Ok(catalog.find(API_VERSION, "PodMetrics").is_some() && !catalog.is_unavailable(GROUP))
}

//! The hub's HTTPS routes.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use flotilla_api::{cluster::Cluster, config::ResourceInterpreterCustomization};
use flotilla_runtime::Metrics;

use crate::state::Hub;

pub(crate) fn routes(hub: &Arc<Hub>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(hub.clone())
        .merge(flotilla_admission::routes(hub.clone()))
}

async fn ready(State(hub): State<Arc<Hub>>) -> impl IntoResponse {
    if hub.is_synced() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "still reading from the API server\n")
    }
}

async fn metrics(State(hub): State<Arc<Hub>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], hub.metrics.encode())
}

impl flotilla_admission::Fleet for Hub {
    fn clusters(&self) -> Option<Vec<Arc<Cluster>>> {
        self.clusters.is_synced().then(|| self.clusters.list(None))
    }

    fn kinds(&self) -> Option<Vec<(String, String)>> {
        let catalog = self.templates.catalog()?;
        let resources = catalog.kinds().iter().map(|served| &served.resource);
        Some(
            resources
                .map(|resource| (resource.api_version.clone(), resource.kind.clone()))
                .collect(),
        )
    }

    fn schedulers(&self) -> Option<Vec<String>> {
        Some(self.planner.schedulers.iter().map(|(name, _)| name.to_owned()).collect())
    }

    fn customizations(&self) -> Option<Vec<Arc<ResourceInterpreterCustomization>>> {
        let store = self.interpretation.customizations()?;
        store.is_synced().then(|| store.list(None))
    }
}

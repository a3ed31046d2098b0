//! What the page can ask for. Every route is a `GET`.

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    middleware::{from_fn, from_fn_with_state},
    routing::get,
};
use flotilla_planner::{GroupKind, TemplateKey};
use flotilla_preview::{Explanation, explain};
use flotilla_runtime::{Catalog, with_causes};
use kube::Client;

use crate::{
    assets,
    board::{Board, Source, Update},
    guard::{self, Token},
    rows::Identity,
};

pub(crate) fn all(hub: Client, board: Board, token: Token) -> Router {
    Router::new()
        .route("/api/updates", get(updates))
        .route("/api/updates/{cursor}", get(updates))
        .route("/api/explanations/{workload}", get(explanation))
        .route_layer(from_fn_with_state(token, guard::owner_only))
        .with_state((hub, board))
        .merge(assets::routes())
        .layer(from_fn(guard::local_only))
}

async fn updates(
    State((_, board)): State<(Client, Board)>,
    cursor: Option<Path<String>>,
) -> Json<Update> {
    Json(board.since(cursor.as_ref().map_or("", |cursor| cursor)))
}

/// Only for a workload on the board, so that no text of a request reaches the hub.
async fn explanation(
    State((hub, board)): State<(Client, Board)>,
    Path(workload): Path<String>,
) -> Result<Json<Explanation>, (StatusCode, String)> {
    let Identity { api_version, kind, namespace, name } =
        [Source::Workloads, Source::ClusterWorkloads]
            .into_iter()
            .find_map(|source| serde_json::from_str(board.row(source, &workload)?.get()).ok())
            .ok_or((StatusCode::NOT_FOUND, "The hub has no such workload.".to_owned()))?;
    let key = TemplateKey { kind: GroupKind::new(&api_version, &kind), namespace, name };
    let catalog = Catalog::fetch(&hub).await.map_err(|error| failure(&error))?;
    Box::pin(explain(&hub, &catalog, &key)).await.map(Json).map_err(|error| failure(&error))
}

fn failure(error: &(impl std::error::Error + 'static)) -> (StatusCode, String) {
    (StatusCode::BAD_GATEWAY, with_causes(error))
}

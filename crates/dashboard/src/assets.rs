//! The page's files, which are part of the binary.

use axum::{Router, http::header::CONTENT_TYPE, routing::get};

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's path, media type and content.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../assets/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../assets/style.css")),
    ("/address.js", SCRIPT, include_str!("../assets/address.js")),
    ("/app.js", SCRIPT, include_str!("../assets/app.js")),
    ("/attention.js", SCRIPT, include_str!("../assets/attention.js")),
    ("/clusters.js", SCRIPT, include_str!("../assets/clusters.js")),
    ("/copies.js", SCRIPT, include_str!("../assets/copies.js")),
    ("/detail.js", SCRIPT, include_str!("../assets/detail.js")),
    ("/dom.js", SCRIPT, include_str!("../assets/dom.js")),
    ("/fleet.js", SCRIPT, include_str!("../assets/fleet.js")),
    ("/grid.js", SCRIPT, include_str!("../assets/grid.js")),
    ("/notices.js", SCRIPT, include_str!("../assets/notices.js")),
    ("/prose.js", SCRIPT, include_str!("../assets/prose.js")),
    ("/rollouts.js", SCRIPT, include_str!("../assets/rollouts.js")),
    ("/server.js", SCRIPT, include_str!("../assets/server.js")),
    ("/views.js", SCRIPT, include_str!("../assets/views.js")),
];

pub(crate) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(path, media_type, content)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, media_type)], content)))
    })
}

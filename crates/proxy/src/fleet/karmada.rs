//! The paths that Karmada's clients use. Their groups are CRDs here, so only the fleet endpoint can serve them.
//!
//! Each takes the right on the hub that it takes in Karmada, and then the caller's own on each member.

use std::sync::Arc;

use axum::response::Response;
use http::{Method, header::USER_AGENT};
use k8s_openapi::api::authorization::v1::ResourceAttributes;

use super::{
    inquiry::{Inquiry, View},
    list, merged,
};
use crate::{GROUP, Registration, call::Call, error::Error, visit::Visit};

const CLUSTER_GROUP: &str = "cluster.karmada.io";
const SEARCH_GROUP: &str = "search.karmada.io";
const VERSION: &str = "v1alpha1";

/// `None` if the path is none of them.
pub(super) async fn serve(visit: &Arc<Visit>, call: &Call) -> Result<Option<Response>, Error> {
    let search_api = format!("/apis/{SEARCH_GROUP}/{VERSION}");
    let answer = if let Some((cluster, call)) =
        call.beyond(&format!("/apis/{CLUSTER_GROUP}/{VERSION}/clusters"))
    {
        visit.pass_on(&cluster, &call, &[CLUSTER_GROUP, GROUP]).await
    } else if let Some(call) = call.below(&format!("{search_api}/search/cache")) {
        search(visit, &call).await
    } else if let Some((name, call)) = call.beyond(&format!("{search_api}/proxying")) {
        proxying(visit, &name, &call).await
    } else {
        return Ok(None);
    };
    answer.map(Some)
}

/// karmadactl shows the hub and each member apart, so it would list a merged object twice.
pub(super) fn asks_members_itself(call: &Call) -> bool {
    let program = call.headers.get(USER_AGENT).and_then(|it| it.to_str().ok()?.split('/').next());
    matches!(program, Some("karmadactl" | "kubectl-karmada"))
}

/// Gives a list, even for one name.
async fn search(visit: &Arc<Visit>, call: &Call) -> Result<Response, Error> {
    if call.method != Method::GET || call.is_watch() {
        return Err(Error::Invalid("the search API only lists".to_owned()));
    }
    require(visit, call, "search", "cache", None).await?;
    let unknown = || Error::Invalid("the hub serves no kind at that path".to_owned());
    let inquiry = inquiry(visit, registration(visit, call).await?.ok_or_else(unknown)?, call)?;
    list::serve(Arc::new(inquiry), call).await
}

/// Serves registered kinds from the members, and all else from the hub.
async fn proxying(visit: &Arc<Visit>, name: &str, call: &Call) -> Result<Response, Error> {
    require(visit, call, "proxying", name, Some("proxy")).await?;
    match registration(visit, call).await?.filter(|it| !it.clusters.is_empty()) {
        Some(registration) => merged(inquiry(visit, registration, call)?, call).await,
        None => visit.ask_hub(call).await,
    }
}

fn inquiry(visit: &Arc<Visit>, registration: Registration, call: &Call) -> Result<Inquiry, Error> {
    let kind = registration.kind.clone();
    Inquiry::new(visit.clone(), View::Registered(registration), &kind, call)
}

async fn registration(visit: &Visit, call: &Call) -> Result<Option<Registration>, Error> {
    match call.target() {
        Some(target) => visit.proxy.members.registration(target).await.map_err(Error::Unread),
        None => Ok(None),
    }
}

async fn require(
    visit: &Visit,
    call: &Call,
    resource: &str,
    name: &str,
    subresource: Option<&str>,
) -> Result<(), Error> {
    let action = ResourceAttributes {
        verb: Some(call.verb().to_owned()),
        group: Some(SEARCH_GROUP.to_owned()),
        version: Some(VERSION.to_owned()),
        resource: Some(resource.to_owned()),
        name: Some(name.to_owned()),
        subresource: subresource.map(str::to_owned),
        ..ResourceAttributes::default()
    };
    if visit.may(&action).await? { Ok(()) } else { Err(visit.refusal(&action)) }
}

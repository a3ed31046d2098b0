//! The fleet as one cluster.
//!
//! Templates and policies are the hub's, so most requests go to its API server in the caller's name.
//! The [kinds that run](kinds) are read from every member at once and merged. Nothing is stored or cached:
//! where each member's list or watch stands travels with the client, in a [`cursor`].
//!
//! A member is read with the caller's *own* rights there, or else with the hub's, which are *lent* for
//! exactly the objects that [descend](lineage) from what the hub placed from the caller's namespace.

mod cursor;
mod discovery;
mod follower;
mod holders;
mod inquiry;
mod json;
mod karmada;
mod kinds;
mod lineage;
mod list;
pub(crate) mod names;
mod object;
mod printer;
mod protobuf;
mod query;
mod reader;
mod rewrite;
mod rollouts;
mod watch;

use std::sync::Arc;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::Method;

use self::{
    inquiry::{Inquiry, View},
    query::parameter,
};
use crate::{
    CLUSTERS, FLEETS, GROUP, Reach, Unreachable, VisibleMember, call::Call, client::MEMBERS,
    error::Error, server::collection, visit::Visit,
};

pub(crate) async fn serve(visit: Arc<Visit>, mut call: Call) -> Result<Response, Error> {
    // Our own commands add these paths to whichever kubeconfig they are given.
    while let Some((_, inner)) = call.beyond(&collection(FLEETS)) {
        call = inner;
    }
    if let Some((cluster, call)) = call.beyond(&collection(CLUSTERS)) {
        return visit.pass_on(&cluster, &call, &[GROUP]).await;
    }
    if let Some(cluster) = call.name_in(MEMBERS) {
        let inner = call.below(&format!("{MEMBERS}/{cluster}")).ok_or(Error::NoSuchPath)?;
        return one_member(visit, cluster, &inner).await;
    }
    if call.uri.path() == MEMBERS {
        return visible_members(visit, &call).await;
    }
    if let Some(answer) = karmada::serve(&visit, &call).await? {
        return Ok(answer);
    }
    match call.target().and_then(kinds::merged).filter(|_| !karmada::asks_members_itself(&call)) {
        Some(kind) => merged(Inquiry::new(visit, View::Fleet, kind, &call)?, &call).await,
        None => discovery::ask_hub(&visit, &call).await,
    }
}

/// Serves a request about a kind that members have.
async fn merged(inquiry: Inquiry, call: &Call) -> Result<Response, Error> {
    match &*call.info.verb {
        "list" | "watch" if inquiry.is_for_hub() => inquiry.visit.ask_hub(call).await,
        "list" => list::serve(Arc::new(inquiry), call).await,
        "watch" => watch::serve(Arc::new(inquiry), call).await,
        _ => object::serve(inquiry, call).await,
    }
}

async fn one_member(visit: Arc<Visit>, cluster: &str, call: &Call) -> Result<Response, Error> {
    if visit.members(None).await?.iter().all(|it| it.name != cluster) {
        return Err(Unreachable::Unknown(cluster.to_owned()).into());
    }
    if let Some(kind) = call.target().and_then(kinds::merged) {
        return merged(Inquiry::new(visit, View::Member(cluster.to_owned()), kind, call)?, call)
            .await;
    }
    let is_discovery = call.target().is_none() && call.method == Method::GET;
    if is_discovery && !visit.may_enter("get", Some(cluster)).await? {
        return discovery::ask_hub(&visit, call).await;
    }
    visit.pass_on(cluster, call, &[GROUP]).await
}

/// Those that a list of pods would ask.
async fn visible_members(visit: Arc<Visit>, call: &Call) -> Result<Response, Error> {
    let namespace = parameter(call, "namespace");
    let pods = names::path("v1", namespace.as_deref(), "pods", None);
    let pods = call.at(&pods).ok_or(Error::NoSuchPath)?;
    let sources = Inquiry::new(visit, View::Fleet, "Pod", &pods)?.sources().await?;
    let homes = sources.into_iter().filter(|source| source.moved_to.is_none());
    let members = homes.filter_map(|source| source.cluster);
    let members =
        members.map(|it| VisibleMember { name: it.name, is_closed: it.reach == Reach::Closed });
    Ok(Json(members.collect::<Vec<_>>()).into_response())
}

//! One caller's request: what they may do, and doing it in their name.

use std::sync::Arc;

use axum::response::Response;
use flotilla_runtime::aggregation::Caller;
use http::HeaderMap;
use k8s_openapi::api::authorization::v1::ResourceAttributes;

use crate::{
    CLUSTERS, GROUP, Listed, Proxy, SUBRESOURCE, VERSION, call::Call, error::Error, identity,
};

/// What errors call the hub's API server.
pub(crate) const HUB: &str = "the hub";

pub(crate) struct Visit {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) caller: Caller,
    /// The headers that make a member take a request for the caller's.
    pub(crate) on_member: HeaderMap,
    /// Likewise for the hub's API server.
    pub(crate) on_hub: HeaderMap,
}

impl Visit {
    pub(crate) fn new(proxy: Arc<Proxy>, caller: Caller) -> Result<Arc<Self>, Error> {
        let (on_member, on_hub) =
            (identity::impersonation(&caller)?, identity::unchanged(&caller)?);
        Ok(Arc::new(Self { proxy, caller, on_member, on_hub }))
    }

    pub(crate) async fn may(&self, action: &ResourceAttributes) -> Result<bool, Error> {
        self.caller.may(&self.proxy.reviewer, action).await.map_err(Error::Undecided)
    }

    /// Whether the caller may go to a cluster with their own rights there, or with no name to all.
    pub(crate) async fn may_enter(&self, verb: &str, cluster: Option<&str>) -> Result<bool, Error> {
        self.may(&entry(GROUP, verb, cluster)).await
    }

    pub(crate) async fn members(&self, namespace: Option<&str>) -> Result<Vec<Listed>, Error> {
        self.proxy.members.list(namespace).await.map_err(Error::Unread)
    }

    /// Relays a call to a member, if the caller has `clusters/proxy` for it in one of these API groups.
    pub(crate) async fn pass_on(
        &self,
        cluster: &str,
        call: &Call,
        groups: &[&str],
    ) -> Result<Response, Error> {
        // The API server may have checked too, but it cannot tell a session from a read.
        for group in groups {
            if self.may(&entry(group, call.verb(), Some(cluster))).await? {
                return self.relay(cluster, call, &self.on_member).await;
            }
        }
        let (user, verb) = (self.caller.user.clone(), call.verb().to_owned());
        Err(Error::Forbidden { user, verb, cluster: cluster.to_owned() })
    }

    /// With no `identity`, the member sees the hub's own account.
    pub(crate) async fn relay(
        &self,
        cluster: &str,
        call: &Call,
        identity: &HeaderMap,
    ) -> Result<Response, Error> {
        let member = self.proxy.members.find(cluster).await?;
        member.relay(call, identity).await.map_err(Error::on(cluster))
    }

    pub(crate) async fn ask_hub(&self, call: &Call) -> Result<Response, Error> {
        self.proxy.hub.relay(call, &self.on_hub).await.map_err(Error::on(HUB))
    }

    /// The refusal of an action, in an API server's words.
    pub(crate) fn refusal(&self, action: &ResourceAttributes) -> Error {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let subresource = action.subresource.as_ref().map(|it| format!("/{it}"));
        let scope = (action.namespace.as_ref())
            .map_or("at the cluster scope".to_owned(), |it| format!("in the namespace {it:?}"));
        Error::Denied(format!(
            "User {:?} cannot {} resource \"{}{}\" in API group {:?} {scope}",
            self.caller.user,
            text(&action.verb),
            text(&action.resource),
            subresource.unwrap_or_default(),
            text(&action.group),
        ))
    }
}

fn entry(group: &str, verb: &str, cluster: Option<&str>) -> ResourceAttributes {
    ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(group.to_owned()),
        version: Some(VERSION.to_owned()),
        resource: Some(CLUSTERS.to_owned()),
        subresource: Some(SUBRESOURCE.to_owned()),
        name: cluster.map(str::to_owned),
        ..Default::default()
    }
}

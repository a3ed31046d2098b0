//! Turning the cluster proxy on and off.
//!
//! It is on while its APIService exists, which is therefore written last and deleted first.

use std::time::Duration;

use flotilla_api::names::HUB_NAMESPACE;
use flotilla_hub::certificate::PROXY_SERVICE as NAME;
use flotilla_proxy::{GROUP, VERSION};
use flotilla_runtime::{Endpoint, ObjectKey, RequestError, aggregation::FrontProxy, within};
use k8s_openapi::{
    ByteString,
    api::{
        core::v1::Service,
        rbac::v1::{ClusterRole, ClusterRoleBinding},
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{Client, Resource};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Error, HubUrl, binding, put, stored_bundle};
use crate::membership::account::{metadata, remove_if_present};

const FLEET_ROLE: &str = "flotilla-fleet";
const POLL: Duration = Duration::from_millis(100);

fn api_key() -> ObjectKey {
    ObjectKey::global(&format!("{VERSION}.{GROUP}"))
}

/// Whether the proxy is registered with this API server.
pub async fn is_on(client: &Client) -> Result<bool, Error> {
    Ok(Endpoint::of::<APIService>(client).get::<IgnoredAny>(&api_key()).await?.is_some())
}

/// Waits until the API server passes requests to the proxy, which takes a running hub.
pub async fn served(client: &Client, timeout: Duration) -> Result<(), Error> {
    let (deadline, api) = (Instant::now() + timeout, format!("{GROUP}/{VERSION}"));
    loop {
        match within(timeout, client.list_api_group_resources(&api)).await {
            Ok(_) => return Ok(()),
            Err(cause) if Instant::now() > deadline => return Err(Error::ProxyNotServed(cause)),
            Err(_) => tokio::time::sleep(POLL).await,
        }
    }
}

/// Refuses a setup in which the proxy could never work.
pub(super) async fn check(client: &Client, url: &HubUrl) -> Result<(), Error> {
    if lifted::names::dns_subdomain(&external_name(url)).is_err() {
        return Err(Error::ProxyHost(url.host().to_owned()));
    }
    FrontProxy::new(client).fault().await?.map_or(Ok(()), |fault| Err(fault.into()))
}

/// Registers the proxy with an API server on which the hub is installed for `url`.
pub async fn turn_on(client: &Client, url: &HubUrl) -> Result<(), Error> {
    let authority = stored_bundle(client).await?.ok_or(Error::NotInstalled)?.authority.certificate;
    let reviews = json!({"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]});
    // The fleet endpoint reads and writes templates in its caller's name.
    let names = json!({"apiGroups": [""], "resources": ["users", "groups", "serviceaccounts"], "verbs": ["impersonate"]});
    let extras = json!({"apiGroups": ["authentication.k8s.io"], "resources": ["*"], "verbs": ["impersonate"]});
    let role = json!({"metadata": metadata(None, NAME), "rules": [reviews, names, extras]});
    put::<ClusterRole>(client, role.clone()).await?;
    put::<ClusterRoleBinding>(client, binding("ClusterRole", &role["metadata"])).await?;
    let (entry, everybody) = fleet_entry();
    put::<ClusterRole>(client, entry).await?;
    put::<ClusterRoleBinding>(client, everybody).await?;
    let service = json!({
        "metadata": metadata(Some(HUB_NAMESPACE), NAME),
        "spec": {"type": "ExternalName", "externalName": external_name(url)},
    });
    put::<Service>(client, service).await?;
    let api = json!({
        "metadata": metadata(None, &api_key().name),
        "spec": {
            "group": GROUP, "version": VERSION, "groupPriorityMinimum": 1000, "versionPriority": 10,
            "service": {"namespace": HUB_NAMESPACE, "name": NAME, "port": url.0.port_u16().unwrap_or(443)},
            "caBundle": ByteString(authority.into()),
        },
    });
    put::<APIService>(client, api).await
}

pub(super) async fn turn_off(client: &Client) -> Result<(), Error> {
    remove::<APIService>(client, api_key()).await?;
    remove::<Service>(client, ObjectKey::namespaced(HUB_NAMESPACE, NAME)).await?;
    for name in [FLEET_ROLE, NAME] {
        remove::<ClusterRoleBinding>(client, ObjectKey::global(name)).await?;
        remove::<ClusterRole>(client, ObjectKey::global(name)).await?;
    }
    Ok(())
}

/// A role and its binding that let every user call the fleet endpoint, which checks each request itself.
fn fleet_entry() -> (Value, Value) {
    let (metadata, rbac) = (metadata(None, FLEET_ROLE), "rbac.authorization.k8s.io");
    let verbs = ["get", "create", "update", "patch", "delete"];
    let rule = json!({"apiGroups": [GROUP], "resources": ["fleets/proxy"], "verbs": verbs});
    let everybody = json!({"apiGroup": rbac, "kind": "Group", "name": "system:authenticated"});
    (
        json!({"metadata": metadata, "rules": [rule]}),
        json!({"metadata": metadata, "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": FLEET_ROLE}, "subjects": [everybody]}),
    )
}

async fn remove<K: Resource<DynamicType = ()>>(
    client: &Client,
    key: ObjectKey,
) -> Result<(), Error> {
    let failed = |cause: RequestError| Error::Remove(format!("{} {key}", K::kind(&())), cause);
    remove_if_present(&Endpoint::of::<K>(client), &key).await.map(drop).map_err(failed)
}

fn external_name(url: &HubUrl) -> String {
    url.host().trim_end_matches('.').to_ascii_lowercase()
}

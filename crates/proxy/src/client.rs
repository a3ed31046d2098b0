//! Where the proxy is, for those who call it.

use flotilla_runtime::RequestError;
use http::Request;
use kube::{Client, client::Body};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::{CLUSTERS, FLEETS, GROUP, SUBRESOURCE, VERSION};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b':');
/// Within the fleet endpoint, the members that the caller can see. Below it is each by itself.
pub(crate) const MEMBERS: &str = "/members";

/// A member of which the caller can see something.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VisibleMember {
    /// Its name.
    pub name: String,
    /// It is a pull member that may have no tunnel.
    pub is_closed: bool,
}

/// The path on the hub's API server that answers if the proxy is on.
pub fn api_path() -> String {
    format!("/apis/{GROUP}/{VERSION}")
}

/// The path on the hub's API server that stands for a member's root.
pub fn cluster_path(cluster: &str) -> String {
    format!("{}/{CLUSTERS}/{}/{SUBRESOURCE}", api_path(), escaped(cluster))
}

/// The path on the hub's API server that stands for the root of the whole fleet.
pub fn fleet_path() -> String {
    format!("{}/{FLEETS}/all/{SUBRESOURCE}", api_path())
}

/// A client of a member, with the connections and credentials of a client of the hub.
pub fn through(hub: &Client, cluster: &str) -> Client {
    rooted_at(hub, cluster_path(cluster))
}

/// Likewise, a client of the fleet as one cluster.
pub fn fleet(hub: &Client) -> Client {
    rooted_at(hub, fleet_path())
}

/// Like [`through`], but rights in a namespace of the hub also show what runs for it on the member.
pub fn in_fleet(hub: &Client, cluster: &str) -> Client {
    rooted_at(hub, format!("{}{MEMBERS}/{}", fleet_path(), escaped(cluster)))
}

/// The members on which the caller can see something of a namespace, or of all.
pub async fn visible_members(
    hub: &Client,
    namespace: Option<&str>,
) -> Result<Vec<VisibleMember>, RequestError> {
    let uri = format!("{MEMBERS}?namespace={}", escaped(namespace.unwrap_or_default()));
    let request = Request::get(uri).body(Vec::new()).map_err(kube::Error::HttpError)?;
    Ok(fleet(hub).request(request).await?)
}

/// Text as one segment of a path.
pub(crate) fn escaped(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

fn rooted_at(hub: &Client, root: String) -> Client {
    let client = hub.clone();
    let send = move |mut request: Request<Body>| {
        let (client, path) = (client.clone(), format!("{root}{}", request.uri()));
        async move {
            let uri = path.parse::<http::Uri>();
            *request.uri_mut() = uri.map_err(|cause| kube::Error::HttpError(cause.into()))?;
            client.send(request).await
        }
    };
    Client::new(tower::service_fn(send), hub.default_namespace())
}

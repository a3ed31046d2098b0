//! Where the proxy is, for those who call it.

use http::Request;
use kube::{Client, client::Body};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{GROUP, RESOURCE, SUBRESOURCE, VERSION};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

/// The path on the hub's API server that answers if the proxy is on.
pub fn api_path() -> String {
    format!("/apis/{GROUP}/{VERSION}")
}

/// The path on the hub's API server that stands for a member's root.
pub fn cluster_path(cluster: &str) -> String {
    format!("{}/{RESOURCE}/{}/{SUBRESOURCE}", api_path(), utf8_percent_encode(cluster, ESCAPED))
}

/// A client of a member, with the connections and credentials of a client of the hub.
pub fn through(hub: &Client, cluster: &str) -> Client {
    let (client, root) = (hub.clone(), cluster_path(cluster));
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

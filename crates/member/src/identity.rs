use flotilla_runtime::{Endpoint, ObjectKey, RequestError};
use k8s_openapi::api::core::v1::Namespace;
use kube::Client;

/// A cluster is known by the UID of its `kube-system` namespace, which lasts as long as it does.
pub async fn cluster_id(cluster: &Client) -> Result<Option<String>, RequestError> {
    let namespace: Option<Namespace> =
        Endpoint::of::<Namespace>(cluster).get(&ObjectKey::global("kube-system")).await?;
    Ok(namespace.and_then(|namespace| namespace.metadata.uid))
}

//! The objects that run the agent inside its cluster.

use flotilla_api::keys;
use flotilla_runtime::{Endpoint, ObjectKey};
use k8s_openapi::api::{
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{Secret, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding},
};
use kube::Client;
use serde_json::{Value, json};

use crate::{
    Error, NAME, NAMESPACE,
    credentials::{Credentials, Vault},
};

/// Runs the agent from `image`, which has `flotilla` on its path. The agent may do anything on the
/// member, since any kind can be a template.
pub async fn install(member: &Client, image: &str, replicas: u16) -> Result<(), Error> {
    let global = json!({"name": NAME, "labels": {keys::SYSTEM_LABEL: "true"}});
    let mut metadata = global.clone();
    metadata["namespace"] = NAMESPACE.into();
    let role = json!({"metadata": global, "rules": [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
        {"nonResourceURLs": ["*"], "verbs": ["get"]},
    ]});
    let binding = json!({
        "metadata": global,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": NAME}],
    });
    let deployment = json!({"metadata": metadata, "spec": deployment_spec(image, replicas)});
    for (endpoint, object) in [
        (Endpoint::of::<ServiceAccount>(member), json!({"metadata": metadata})),
        (Endpoint::of::<ClusterRole>(member), role),
        (Endpoint::of::<ClusterRoleBinding>(member), binding),
        (Endpoint::of::<Deployment>(member), deployment),
    ] {
        endpoint.apply(&object).await.map_err(Error::cannot("install the agent on the member"))?;
    }
    Ok(())
}

fn deployment_spec(image: &str, replicas: u16) -> Value {
    let labels = json!({"app.kubernetes.io/name": NAME});
    json!({
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {
            "serviceAccountName": NAME,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "agent",
                "image": image,
                "command": ["flotilla", "agent"],
                "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
        }},
    })
}

/// Whether the member has no agent that a hub still accepts as `cluster`. `None` if it has one, and
/// that one's hub does not say.
pub async fn is_dismissed(member: &Client, cluster: &str) -> Result<Option<bool>, Error> {
    match credentials(member).await?.filter(|credentials| credentials.user.cluster == cluster) {
        Some(credentials) => Ok(credentials.cluster().await.ok().map(|found| found.is_none())),
        None => Ok(Some(true)),
    }
}

async fn credentials(member: &Client) -> Result<Option<Credentials>, Error> {
    match Vault::open(member).await {
        Err(Error::Damaged) => Ok(None),
        vault => Ok(vault?.credentials),
    }
}

/// Removes the agent and its credentials, unless they serve another name than `cluster`. Returns
/// whether there was anything.
pub async fn uninstall(member: &Client, cluster: &str) -> Result<bool, Error> {
    if credentials(member).await?.is_some_and(|credentials| credentials.user.cluster != cluster) {
        return Ok(false);
    }
    let (namespaced, global) = (ObjectKey::namespaced(NAMESPACE, NAME), ObjectKey::global(NAME));
    let mut found = false;
    for (endpoint, key) in [
        (Endpoint::of::<Deployment>(member), &namespaced),
        (Endpoint::of::<ClusterRoleBinding>(member), &global),
        (Endpoint::of::<ClusterRole>(member), &global),
        (Endpoint::of::<ServiceAccount>(member), &namespaced),
        (Endpoint::of::<Lease>(member), &namespaced),
        (Endpoint::of::<Secret>(member), &namespaced),
    ] {
        let failed = || Error::cannot("remove the agent from the member");
        let Some(object): Option<Value> = endpoint.get(key).await.map_err(failed())? else {
            continue;
        };
        let metadata = &object["metadata"];
        if metadata["labels"][keys::SYSTEM_LABEL] == "true" || object["kind"] == "Lease" {
            let uid = metadata["uid"].as_str().unwrap_or_default();
            endpoint.delete(key, uid).await.map_err(failed())?;
            found = true;
        }
    }
    Ok(found)
}

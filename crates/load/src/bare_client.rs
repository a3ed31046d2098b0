//! Delivers a Deployment with only the writes that a control plane cannot avoid.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    objects::{BINDING_API, REPLICAS, WORK_API, collection, name_of},
    server::{Collection, Server},
};

/// How many copies of one template are written at a time. That keeps a few API servers busy.
const DELIVERIES: usize = 8;

/// Where one copy of each template goes.
#[derive(Clone)]
pub struct Target<'a> {
    pub cluster: String,
    pub member: &'a Server,
    pub namespace: String,
}

pub struct BareClient<'a> {
    /// Writes in a control plane's place, so what it writes is counted.
    pub hub: Server,
    pub bindings: Collection,
    /// Beside their templates, since execution namespaces belong to a control plane.
    pub works: Collection,
    pub stores_works: bool,
    namespace: String,
    targets: Vec<Target<'a>>,
}

impl<'a> BareClient<'a> {
    pub fn new(hub: &Server, namespace: &str, targets: Vec<Target<'a>>) -> Self {
        Self {
            hub: hub.stand_in(),
            bindings: collection(BINDING_API, Some(namespace), "resourcebindings"),
            works: collection(WORK_API, Some(namespace), "works"),
            stores_works: true,
            namespace: namespace.to_owned(),
            targets,
        }
    }

    /// Claims a template that the hub has, binds it, and writes its copies.
    pub async fn deliver(&self, template: &Value) -> Result<()> {
        let name = name_of(template);
        let claim = json!({"metadata": {"annotations": {
            "propagationpolicy.karmada.io/namespace": self.namespace,
            "propagationpolicy.karmada.io/name": "all",
        }}});
        self.hub.patch(&deployments(&self.namespace), name, &claim).await?;
        self.hub.create(&self.bindings, &self.binding(name)).await?;
        let copy = |target| self.copy(template, target);
        stream::iter(&self.targets).map(Ok).try_for_each_concurrent(DELIVERIES, copy).await
    }

    async fn copy(&self, template: &Value, target: &Target<'_>) -> Result<()> {
        let mut manifest = template.clone();
        manifest["metadata"]["namespace"] = json!(target.namespace);
        if self.stores_works {
            let work = json!({
                "apiVersion": WORK_API,
                "kind": "Work",
                "metadata": {"name": work_name(name_of(template), &target.cluster)},
                "spec": {"workload": {"manifests": [manifest]}},
            });
            self.hub.create(&self.works, &work).await?;
        }
        target.member.create(&deployments(&target.namespace), &manifest).await
    }

    fn binding(&self, name: &str) -> Value {
        let share = |target: &Target<'_>| json!({"name": target.cluster, "replicas": REPLICAS});
        json!({
            "apiVersion": BINDING_API,
            "kind": "ResourceBinding",
            "metadata": {"name": name},
            "spec": {
                "resource": {
                    "apiVersion": "apps/v1", "kind": "Deployment",
                    "namespace": self.namespace, "name": name,
                },
                "replicas": REPLICAS,
                "clusters": self.targets.iter().map(share).collect::<Vec<_>>(),
            },
        })
    }
}

pub fn work_name(template: &str, cluster: &str) -> String {
    format!("{template}-{cluster}")
}

fn deployments(namespace: &str) -> Collection {
    collection("apps/v1", Some(namespace), "deployments")
}

//! Naming a container on the command line, as kubectl does.

use anyhow::{Context, Result};
use flotilla_api::Metadata;
use flotilla_runtime::{Endpoint, ObjectKey};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, Resource, core::Request};

use crate::object::namespace_name;

const DEFAULT_ANNOTATION: &str = "kubectl.kubernetes.io/default-container";

/// The arguments that name a container.
#[derive(clap::Args)]
pub struct ContainerName {
    /// The pod, such as web-0 or pod/web-0
    #[arg(value_parser = pod_name)]
    pub pod: String,
    /// The pod's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// The container [default: the one that the pod marks as its default, or its first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
}

impl ContainerName {
    /// The pods of its namespace, and the container's name.
    pub async fn resolve(&self, member: &Client) -> Result<(Request, String)> {
        let namespace = self.namespace.as_deref().unwrap_or(member.default_namespace());
        let pods = Request::new(Pod::url_path(&(), Some(namespace)));
        if let Some(container) = &self.container {
            return Ok((pods, container.clone()));
        }
        let key = ObjectKey::namespaced(namespace, &self.pod);
        let pod: Option<Pod> = Endpoint::of::<Pod>(member).get(&key).await?;
        let pod = pod.with_context(|| format!("there is no pod {key}"))?;
        Ok((pods, default_container(&pod).context("the pod has no container")?.to_owned()))
    }
}

fn default_container(pod: &Pod) -> Option<&str> {
    let spec = pod.spec.as_ref()?;
    let mut all = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let marked = all.find(|it| Some(&*it.name) == pod.metadata.annotation(DEFAULT_ANNOTATION));
    Some(&marked.or(spec.containers.first())?.name)
}

fn pod_name(text: &str) -> Result<String, &'static str> {
    let name = match text.split_once('/') {
        Some(("po" | "pod" | "pods", name)) => name,
        _ => text,
    };
    let checked = lifted::names::dns_subdomain(name).map(|()| name.to_owned());
    checked.map_err(|_| "expected a pod's name; `flotilla get pods` lists them")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_default_container_is_the_marked_one_if_it_exists() {
        for (marked, expected) in [("app", "app"), ("gone", "mesh")] {
            let pod = serde_json::from_value(json!({
                "metadata": {"annotations": {DEFAULT_ANNOTATION: marked}},
                "spec": {"containers": [{"name": "mesh"}, {"name": "app"}]},
            }));
            assert_eq!(default_container(&pod.unwrap()), Some(expected));
        }
    }

    #[test]
    fn only_a_pod_can_be_named() {
        assert_eq!(pod_name("pod/web-0").unwrap(), "web-0");
        assert!(["deployment/web", "..", "web?x", ""].iter().all(|text| pod_name(text).is_err()));
    }
}

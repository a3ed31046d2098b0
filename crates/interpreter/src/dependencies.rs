//! The objects that a built-in kind needs beside it.

use std::{collections::BTreeSet, convert::Infallible, ops::ControlFlow};

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::Value;

use crate::{Dependency, Error, group_kind, workload::field};

pub(crate) fn of(template: &Value) -> Result<Vec<Dependency>, Error> {
    let path = match group_kind(template) {
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet") | ("batch", "Job") => {
            "/spec/template/spec"
        }
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template/spec",
        ("", "Pod") => "/spec",
        _ => return Ok(Vec::new()),
    };
    let pod = field(template, path)?.unwrap_or_default();
    Ok(of_pod(&pod, template["metadata"]["namespace"].as_str()))
}

pub(crate) fn of_pod(pod: &PodSpec, namespace: Option<&str>) -> Vec<Dependency> {
    let mut found = BTreeSet::new();
    let mut add = |kind, name| {
        found.insert((kind, name));
        ControlFlow::<Infallible>::Continue(())
    };
    let _ = lifted::pods::visit_config_map_names(pod, |name| add("ConfigMap", name));
    let _ = lifted::pods::visit_secret_names(pod, |name| add("Secret", name));
    let claims =
        pod.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    found.extend(claims.map(|claim| ("PersistentVolumeClaim", claim.claim_name.as_str())));
    // Every namespace has a default account of its own.
    let account = pod.service_account_name.as_deref().filter(|name| *name != "default");
    found.extend(account.map(|name| ("ServiceAccount", name)));
    found.retain(|(_, name)| !name.is_empty());
    found.into_iter().map(|(kind, name)| named(kind, namespace, name)).collect()
}

fn named(kind: &str, namespace: Option<&str>, name: &str) -> Dependency {
    Dependency {
        api_version: "v1".to_owned(),
        kind: kind.to_owned(),
        namespace: namespace.map(str::to_owned),
        name: Some(name.to_owned()),
        label_selector: None,
    }
}

//! The pod that a controller would create.

use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::names;

/// The pod that the workload `parent` would create from `template`.
///
/// It has the template's spec, labels, annotations and finalizers. Its namespace and its
/// `generateName` come from the parent, whatever the template says.
///
/// Upstream: `controller.GetPodFromTemplate`.
pub fn from_template(
    template: &PodTemplateSpec,
    parent: &ObjectMeta,
    owner: Option<OwnerReference>,
) -> Pod {
    let stated = template.metadata.clone().unwrap_or_default();
    Pod {
        metadata: ObjectMeta {
            generate_name: parent.name.as_deref().filter(|name| !name.is_empty()).map(name_prefix),
            namespace: parent.namespace.clone().filter(|namespace| !namespace.is_empty()),
            labels: stated.labels.filter(|labels| !labels.is_empty()),
            annotations: stated.annotations.filter(|annotations| !annotations.is_empty()),
            finalizers: stated.finalizers.filter(|finalizers| !finalizers.is_empty()),
            owner_references: owner.map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: Some(template.spec.clone().unwrap_or_default()),
        status: None,
    }
}

fn name_prefix(parent: &str) -> String {
    let dashed = format!("{parent}-");
    match names::prefix(&dashed, names::pod_name) {
        Ok(()) => dashed,
        Err(_) => parent.to_owned(),
    }
}

//! Resizes that a runtime cannot carry out.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::{Container, Pod, ResourceRequirements};

use super::{container_status, containers};

/// The pod with the resources that its containers started with, which its status records.
pub(super) fn undone(pod: &Pod) -> Cow<'_, Pod> {
    let original = |container: &Container| -> Option<&ResourceRequirements> {
        let started_with = container_status(pod, &container.name)?.resources.as_ref()?;
        (Some(started_with) != container.resources.as_ref()).then_some(started_with)
    };
    if !pod.spec.iter().flat_map(containers).any(|container| original(container).is_some()) {
        return Cow::Borrowed(pod);
    }
    let mut undone = pod.clone();
    if let Some(spec) = &mut undone.spec {
        for container in spec.init_containers.iter_mut().flatten().chain(&mut spec.containers) {
            if let Some(resources) = original(container) {
                container.resources = Some(resources.clone());
            }
        }
    }
    Cow::Owned(undone)
}

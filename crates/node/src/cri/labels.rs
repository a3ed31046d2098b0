//! What the agent writes on sandboxes and containers in order to know them again.

use flotilla_runtime::ObjectKey;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::api::Labels;
use crate::pod::uid;

/// Several nodes may share one runtime, and none touches what lacks its own name here.
const NODE: &str = "flotilla.dev/node";
// These four are the kubelet's, which crictl and log collectors read.
const POD_NAME: &str = "io.kubernetes.pod.name";
const POD_NAMESPACE: &str = "io.kubernetes.pod.namespace";
const POD_UID: &str = "io.kubernetes.pod.uid";
pub(super) const CONTAINER_NAME: &str = "io.kubernetes.container.name";

/// An annotation: the image as the spec named it.
pub(super) const IMAGE: &str = "flotilla.dev/image";
/// An annotation: how many short runs came directly before this one.
pub(super) const STREAK: &str = "flotilla.dev/crashes";

pub(super) fn of_node(node: &str) -> Labels {
    Labels::from([(NODE.to_owned(), node.to_owned())])
}

pub(super) fn selecting(node: &str, uid: &str) -> Labels {
    let mut labels = of_node(node);
    labels.insert(POD_UID.to_owned(), uid.to_owned());
    labels
}

pub(super) fn of_pod(node: &str, pod: &Pod) -> Labels {
    let mut labels = selecting(node, uid(pod));
    labels.insert(POD_NAME.to_owned(), pod.name_any());
    labels.insert(POD_NAMESPACE.to_owned(), pod.namespace().unwrap_or_default());
    labels
}

pub(super) fn pod_key(labels: &Labels) -> Option<ObjectKey> {
    Some(ObjectKey::namespaced(labels.get(POD_NAMESPACE)?, labels.get(POD_NAME)?))
}

/// A container's pod by UID, and its name.
pub(super) fn owner(labels: &Labels) -> Option<(&str, &str)> {
    Some((labels.get(POD_UID)?, labels.get(CONTAINER_NAME)?))
}

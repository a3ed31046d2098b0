//! What a pod's devices, pinned CPUs and claims mean for its life.

use std::time::Duration;

use flotilla_runtime::Next;
use k8s_openapi::api::core::v1::{Node, Pod};
use lifted::quantity::Quantity;
use lifted::resources::is_extended;

use super::{BY_NODE, Worker, containers, has_started, uid};
use crate::{Error, Obstacle, Refusal, node};

/// For an obstacle whose end brings no news, such as a full disk.
pub(super) const HARDWARE_RETRY: Duration = Duration::from_secs(5);

impl Worker<'_> {
    pub(super) async fn assignment(&self, admission: Result<(), Refusal>) -> Result<(), Obstacle> {
        admission?;
        if has_started(self.pod) {
            return Ok(());
        }
        self.move_in();
        let neighbours = self.agent.pods.find(&BY_NODE, &self.host.name);
        self.host.container_manager.assign(self.pod, &neighbours).await
    }

    /// A rebuilt machine finds pods that have started, and must not run them without their devices.
    pub(super) async fn lost_devices(&self, node: &Node) -> Result<Option<Refusal>, Error> {
        let manager = &self.host.container_manager;
        let limits = self.pod.spec.iter().flat_map(containers).flat_map(crate::manager::limits);
        let wanted = limits.filter(|(name, amount)| is_extended(name) && amount.is_positive());
        // An operator's own resources are neither offered nor withdrawn.
        let is_a_plugins = |name: &String| {
            manager.capacity().contains_key(name)
                || node::allocatable(self.host, node).get(name).is_some_and(Quantity::is_zero)
        };
        let resource = wanted.map(|(name, _)| name).find(is_a_plugins);
        let is_unknown = || has_started(self.pod) && !manager.has_assigned(uid(self.pod));
        Ok(match resource {
            Some(resource) if is_unknown() && !self.host.runtime.is_running(self.pod).await? => {
                let message = format!("The node has no record of the pod's {resource}");
                Some(Refusal::unexpected(message))
            }
            _ => None,
        })
    }

    pub(super) fn while_claims_are_held(&self) -> Option<Next> {
        self.host.runtime.holds_claims(uid(self.pod)).then_some(Next::After(HARDWARE_RETRY))
    }
}

/// Whether news of hardware can matter to the pod.
pub(crate) fn may_depend_on_plugins(pod: &Pod) -> bool {
    let mut limits = pod.spec.iter().flat_map(containers).flat_map(crate::manager::limits);
    !has_started(pod)
        || pod.spec.as_ref().is_some_and(|spec| spec.resource_claims.is_some())
        || limits.any(|(resource, _)| is_extended(&resource))
}

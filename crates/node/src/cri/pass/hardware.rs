//! What a pass reports of a pod's devices, and the giving back of its claims.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, ResourceStatus};

use super::Pass;
use crate::hardware::UNHEALTHY;
use crate::pod::{containers, uid};

const DRIVER_RETRY: Duration = Duration::from_secs(3);

impl Pass<'_> {
    pub(super) fn device_health(&self, container: &Container) -> Option<Vec<ResourceStatus>> {
        self.site.manager.hardware.health(uid(self.pod), &container.name)
    }

    /// Most API servers drop the health in a pod's status, so an Event tells it too.
    pub(super) fn warn_of_unhealthy_devices(&mut self) {
        let mut messages = HashSet::new();
        for status in containers(self.spec).filter_map(|it| self.device_health(it)).flatten() {
            let devices = status.resources.into_iter().flatten();
            for device in devices.filter(|device| device.health.as_deref() == Some(UNHEALTHY)) {
                messages.insert(format!("The {} {} is unhealthy", status.name, device.resource_id));
            }
        }
        self.warn_of("DeviceUnhealthy", messages);
    }

    /// A running pod's claims are unknown only if the checkpoint was lost.
    pub(super) async fn adopt_claims(&mut self) {
        if Box::pin(self.site.claims.ensure(self.pod)).await.is_err() {
            self.recheck_in(Some(DRIVER_RETRY));
        }
    }

    pub(super) async fn release_claims(&mut self) {
        let fault = Box::pin(self.site.claims.release(uid(self.pod))).await.err();
        self.recheck_in(fault.is_some().then_some(DRIVER_RETRY));
        let messages = fault.into_iter().map(|cause| format!("cannot unprepare the claim {cause}"));
        self.warn_of("FailedUnprepareDynamicResources", messages.collect());
    }

    fn warn_of(&mut self, reason: &'static str, messages: HashSet<String>) {
        for message in messages.difference(&self.memory.warnings) {
            self.warner()(reason, message.clone());
        }
        self.memory.warnings = messages;
    }
}

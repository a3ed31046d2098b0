//! Removing the ResourceSlices of drivers that have gone, so that no pod is sent here for them.

use std::collections::BTreeSet;
use std::time::Duration;

use flotilla_runtime::{RequestError, with_causes, within};
use k8s_openapi::api::resource::v1::ResourceSlice;
use kube::Api;
use kube::api::{DeleteParams, ListParams};

use super::Claims;
use crate::agent::REQUEST_DEADLINE;

/// How long a driver has to come back, as when it is upgraded.
const GRACE: Duration = Duration::from_secs(30);

impl Claims {
    /// Runs until dropped.
    pub(in crate::hardware) async fn withdraw_abandoned_slices(&self) {
        loop {
            // Each departure gets its whole grace.
            while tokio::time::timeout(GRACE, self.departures.notified()).await.is_ok() {}
            match self.withdraw_slices().await {
                Err(error) if error.is_transient() => continue,
                // A cluster before 1.34 does not serve them.
                Err(error) if !error.is_not_found() => {
                    tracing::warn!("cannot remove ResourceSlices: {}", with_causes(&error));
                }
                _ => {}
            }
            self.departures.notified().await;
        }
    }

    async fn withdraw_slices(&self) -> Result<(), RequestError> {
        let api = Api::<ResourceSlice>::all(self.client.clone());
        let on_node = format!("spec.nodeName={}", self.node);
        let slices =
            within(REQUEST_DEADLINE, api.list(&ListParams::default().fields(&on_node))).await?;
        let drivers: BTreeSet<_> = slices.into_iter().map(|slice| slice.spec.driver).collect();
        for driver in drivers.iter().filter(|name| self.driver(name).is_err()) {
            let theirs = ListParams::default().fields(&format!("{on_node},spec.driver={driver}"));
            within(REQUEST_DEADLINE, api.delete_collection(&DeleteParams::default(), &theirs))
                .await?;
            tracing::info!(driver, "removed the ResourceSlices of a driver that has gone");
        }
        Ok(())
    }
}

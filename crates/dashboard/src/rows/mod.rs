//! The little of each object that the page shows. `assets/types.js` has the same shapes.

mod cluster;
mod rollout;
mod workload;

use flotilla_api::work::ObjectReference;
use serde::{Deserialize, Serialize};

pub(crate) use self::{cluster::ClusterRow, rollout::RolloutRow, workload::WorkloadRow};

/// Names a template.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl From<ObjectReference> for Identity {
    fn from(ObjectReference { api_version, kind, namespace, name, .. }: ObjectReference) -> Self {
        Self { api_version, kind, namespace: namespace.filter(|it| !it.is_empty()), name }
    }
}

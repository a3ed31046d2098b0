//! One watch on a member's unfinished pods, for its capacity and for the causes of ill health.

use std::sync::Arc;

use flotilla_api::capacity::WorkloadId;
use flotilla_runtime::{Endpoint, Index, Selection, Store};
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use serde::Deserialize;

use crate::{diagnosis::Patient, monitor::Demand};

/// The pods that have a symptom, by their workload.
const PATIENTS: Index<PodRecord> = Index {
    name: "patients",
    values: |pod| {
        pod.patient.iter().flat_map(|_| pod.workloads()).map(|it| it.to_string()).collect()
    },
};

/// A member's pods. Its [`Monitor`](crate::Monitor) keeps them current, and its executor reads them too.
#[derive(Clone)]
pub struct Pods(pub(crate) Store<PodRecord>);

/// All that is kept of a pod.
#[derive(Deserialize)]
#[serde(from = "Pod")]
pub(crate) struct PodRecord {
    pub(crate) demand: Arc<Demand>,
    pub(crate) patient: Option<Arc<Patient>>,
}

impl PodRecord {
    /// Those whose cause its symptom may be.
    pub(crate) fn workloads(&self) -> impl Iterator<Item = WorkloadId> + use<> {
        [self.demand.owner].into_iter().chain(self.patient.as_ref().and_then(|it| it.schedule))
    }
}

impl From<Pod> for PodRecord {
    fn from(pod: Pod) -> Self {
        Self { patient: Patient::of(&pod).map(Arc::new), demand: Arc::new(pod.into()) }
    }
}

impl Pods {
    pub(crate) fn new(client: &Client) -> Self {
        Self(Store::new(Endpoint::of::<Pod>(client), vec![PATIENTS]))
    }

    /// Watches until dropped.
    pub(crate) async fn follow(&self) {
        let fields = Some("status.phase!=Succeeded,status.phase!=Failed".to_owned());
        self.0.follow(Selection { fields, ..Selection::default() }).await;
    }

    pub(crate) fn demands(&self) -> Vec<Arc<Demand>> {
        self.0.list(None).iter().map(|pod| pod.demand.clone()).collect()
    }

    pub(crate) fn patients_of(&self, workload: WorkloadId) -> Vec<Arc<Patient>> {
        let found = self.0.find(&PATIENTS, &workload.to_string());
        found.iter().filter_map(|pod| pod.patient.clone()).collect()
    }
}

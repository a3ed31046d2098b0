//! Following the copies that are not healthy, and reading what their [diagnosis](crate::diagnosis) needs.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_api::{capacity::WorkloadId, cause::Cause, work::Work};
use flotilla_runtime::{
    Endpoint, Next, ObjectKey, Priority, Queue, RequestError, Selection, with_causes,
};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod, Secret},
};
use kube::Client;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    Pods,
    diagnosis::{Case, Evidence, Signs, SourceKind, has_doubtful_run},
    pods::PodRecord,
};

/// The Work's next edit waits for a look, so a slow one is given up.
const LONGEST_LOOK: Duration = Duration::from_secs(5);

/// The Works to wake when a workload's pods change their symptoms.
type Suspects = Arc<Mutex<HashMap<WorkloadId, ObjectKey>>>;

pub(super) struct Examiner {
    client: Client,
    pods: Pods,
    queue: Queue<ObjectKey>,
    suspects: Suspects,
}

/// What is kept of a copy while it is not healthy, or has a cause.
pub(super) struct Examination {
    case: Option<Box<Case>>,
    workload: WorkloadId,
    work: ObjectKey,
    suspects: Suspects,
}

impl Drop for Examination {
    fn drop(&mut self) {
        let mut suspects = self.suspects.lock();
        if suspects.get(&self.workload) == Some(&self.work) {
            suspects.remove(&self.workload);
        }
    }
}

impl Examiner {
    pub(super) fn new(client: Client, pods: Pods, queue: Queue<ObjectKey>) -> Self {
        let suspects = Suspects::default();
        let (watched, woken) = (suspects.clone(), queue.clone());
        pods.0.subscribe(move |change| {
            let [old, new] = [&change.old, &change.new].map(|it| it.as_ref()?.patient.as_ref());
            if old != new {
                let work = |owner| watched.lock().get(&owner).cloned();
                let works = change.states().flat_map(PodRecord::workloads).filter_map(work);
                woken.add_all(works, Priority::Routine);
            }
        });
        Self { client, pods, queue, suspects }
    }

    /// Wakes the Works that were passed over while the pods were not known.
    pub(super) async fn catch_up(&self) {
        self.pods.0.synced().await;
        let works: Vec<ObjectKey> = self.suspects.lock().values().cloned().collect();
        self.queue.add_all(works, Priority::Backlog);
    }

    /// The cause that `work` should have for its `copy`, and when to examine that again.
    pub(super) async fn examine(
        &self,
        work: &Work,
        copy: &Value,
        is_healthy: bool,
        kept: &mut Option<Box<Examination>>,
    ) -> (Option<Cause>, Next) {
        let is_healthy = is_healthy && !has_doubtful_run(copy);
        let stored = if kept.is_none() { Cause::of(work) } else { None };
        if is_healthy && kept.is_none() && stored.is_none() {
            return (None, Next::Idle);
        }
        let Examination { case: open, workload, work: key, .. } =
            &mut **kept.get_or_insert_with(|| Box::new(self.begin(work, copy)));
        // Before the pods are read, so that no change to them is missed.
        self.suspects.lock().insert(*workload, key.clone());

        let now = Instant::now();
        let case = open.get_or_insert_with(|| Box::new(Case::new(copy, stored, now)));
        case.follow(copy, now);
        if !is_healthy && !self.pods.0.is_synced() {
            return (case.reported().cloned(), Next::Idle);
        }
        match (!is_healthy).then(|| Signs::of(copy, self.pods.patients_of(*workload))).flatten() {
            None => case.note_calm(copy, is_healthy, now),
            Some(signs) if case.is_look_due(&signs, now) => self.look(copy, &signs, case).await,
            Some(_) => {}
        }
        let next = case.pause(Instant::now()).map_or(Next::Idle, Next::After);
        let reported = case.reported().cloned();
        if open.take_if(|case| case.is_closed()).is_some()
            && is_healthy
            && Cause::of(work).is_none()
        {
            *kept = None;
        }
        (reported, next)
    }

    fn begin(&self, work: &Work, copy: &Value) -> Examination {
        let text = |pointer| copy.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
        Examination {
            case: None,
            workload: WorkloadId::new(text("/apiVersion"), text("/kind"), namespace, name),
            work: ObjectKey::of(&work.metadata),
            suspects: self.suspects.clone(),
        }
    }

    async fn look(&self, copy: &Value, signs: &Signs<'_>, case: &mut Case) {
        let began = Instant::now();
        let read = tokio::time::timeout(LONGEST_LOOK, Box::pin(self.read(copy, signs))).await;
        match read.unwrap_or(Err(RequestError::TimedOut(LONGEST_LOOK))) {
            Ok(evidence) if evidence.is_behind(signs) => case.note_failed_look(began),
            Ok(evidence) => {
                let reported = case.reported().map(|cause| cause.kind);
                let found = evidence.cause(signs, reported, Timestamp::now());
                case.note_look(signs, found, began);
            }
            Err(error) => {
                let (object, why) = (ObjectKey::of_json(copy), with_causes(&error));
                tracing::warn!(%object, "cannot find out why a copy is not healthy: {why}");
                case.note_failed_look(Instant::now());
            }
        }
    }

    async fn read(&self, copy: &Value, signs: &Signs<'_>) -> Result<Evidence, RequestError> {
        let (client, namespace) = (&self.client, ObjectKey::of_json(copy).namespace);
        let key = |name: &str| ObjectKey::new(namespace.as_deref(), name);
        let own = Selection { namespace: namespace.clone(), labels: labels_of(copy), fields: None };
        let mut evidence = Evidence::default();
        if signs.is_deployment() {
            evidence.replica_sets =
                Endpoint::of::<ReplicaSet>(client).select_cached(own.clone()).await?;
        }
        if signs.has_failed_pods() {
            evidence.pods = Endpoint::of::<Pod>(client).select(own.clone()).await?;
        }
        if signs.lacks_pods() {
            let uid = copy["metadata"]["uid"].as_str().unwrap_or_default();
            let fields = Some(format!("involvedObject.uid={uid}"));
            let about = Selection { labels: None, fields, ..own };
            evidence.events = Endpoint::of::<Event>(client).select(about).await?;
        }
        let sources = signs.sources().into_iter().map(async |(kind, name)| {
            let endpoint = match kind {
                SourceKind::ConfigMap => Endpoint::of::<ConfigMap>(client),
                SourceKind::Secret => Endpoint::of::<Secret>(client),
            };
            endpoint.get(&key(name)).await.map(|found| ((kind, name.to_owned()), found))
        });
        evidence.sources.extend(try_join_all(sources.collect::<Vec<_>>()).await?);
        let claims = signs.claims().into_iter().map(async |name| {
            let endpoint = Endpoint::of::<PersistentVolumeClaim>(client);
            endpoint.get(&key(name)).await.map(|found| (name.to_owned(), found))
        });
        evidence.claims.extend(try_join_all(claims.collect::<Vec<_>>()).await?);
        Ok(evidence)
    }
}

/// A selector of at least the objects that the copy selects.
fn labels_of(copy: &Value) -> Option<String> {
    let labels = copy["spec"]["selector"]["matchLabels"].as_object()?.iter();
    let each = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    Some(each.collect::<Vec<_>>().join(","))
}

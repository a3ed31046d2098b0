//! From all that is known of a copy to its leading cause.

use std::{cmp::Reverse, collections::BTreeMap};

use flotilla_api::{
    Metadata,
    cause::{Cause, CauseKind},
    keys,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet},
    core::v1::{Event, PersistentVolumeClaim, Pod},
};
use lifted::deployments::{by_creation, new_replica_set, replica_sets};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    Patient, Signs, Source, SourceKind, Symptom, refusal,
    schedule::active_runs,
    signs::{condition, has_ended, is_kind},
};

/// On a claim whose volume a provisioner is to make.
const PROVISIONER_ANNOTATION: &str = "volume.kubernetes.io/storage-provisioner";
/// Making a volume is part of an ordinary start for this long.
const PROVISIONING: SignedDuration = SignedDuration::from_mins(1);

/// What was read from the member because of some [`Signs`].
#[derive(Default)]
pub(crate) struct Evidence {
    /// At least a Deployment's own.
    pub(crate) replica_sets: Vec<ReplicaSet>,
    /// About the copy, if it lacks pods.
    pub(crate) events: Vec<Event>,
    /// At least a Job's own, if it has failed ones.
    pub(crate) pods: Vec<Pod>,
    /// `None` for one that does not exist.
    pub(crate) sources: BTreeMap<(SourceKind, String), Option<Keys>>,
    /// Likewise.
    pub(crate) claims: BTreeMap<String, Option<PersistentVolumeClaim>>,
}

/// A ConfigMap or Secret without its values.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::zero_sized_map_values, reason = "a set would not decode from a JSON object")]
pub(crate) struct Keys {
    data: BTreeMap<String, IgnoredAny>,
    binary_data: BTreeMap<String, IgnoredAny>,
}

/// How many pods have each detail of each kind of cause.
type Tally = BTreeMap<CauseKind, BTreeMap<String, u32>>;

impl Evidence {
    /// The cause that most pods have. The `reported` kind keeps its lead while it has half as many.
    pub(crate) fn cause(
        &self,
        signs: &Signs<'_>,
        reported: Option<CauseKind>,
        now: Timestamp,
    ) -> Option<Cause> {
        let (copy, deadline) = (signs.copy, signs.missed_deadline());
        // It is the deadline that ends a Job's pods.
        if signs.is_job() && deadline.is_some() {
            return deadline;
        }
        let newest = signs.is_deployment().then(|| self.newest_replica_set(copy));
        let maker = newest.as_ref().unwrap_or(copy);
        let is_own = |patient: &&Patient| {
            is_kind(copy, "v1", "Pod")
                || patient.controller.as_ref().is_some_and(|uid| {
                    maker["metadata"]["uid"] == **uid || active_runs(copy).any(|it| it == uid)
                })
        };
        let failed = self.failed_pods(copy);
        let patients = signs.patients.iter().map(|patient| &**patient).chain(&failed);

        let mut tally = Tally::new();
        for patient in patients.filter(is_own) {
            if let Some((kind, mut detail)) = self.explain(patient, now) {
                detail.extend(circumstance(copy, patient, kind));
                *tally.entry(kind).or_default().entry(detail).or_default() += 1;
            }
        }
        if let Some(message) = self.refusal(maker) {
            let counted = BTreeMap::from([(refusal::gist(message), missing_pods(maker))]);
            tally.insert(CauseKind::CreateRefused, counted);
        }
        // What a Job's pods said before they were deleted tells more.
        let is_explained = signs.is_job() && reported.is_some();
        leading(&tally, reported).or(deadline).or(signs.failed_run().filter(|_| !is_explained))
    }

    /// Whether a Deployment's new ReplicaSet is yet to be seen, so that another look is needed.
    pub(crate) fn is_behind(&self, signs: &Signs<'_>) -> bool {
        signs.is_deployment()
            && self.newest_replica_set(signs.copy).is_null()
            && signs.missed_deadline().is_none()
    }

    /// Null if the controller has yet to make it. A paused Deployment goes on with its latest.
    fn newest_replica_set(&self, copy: &Value) -> Value {
        let Ok(deployment) = Deployment::deserialize(copy) else {
            return Value::Null;
        };
        let own = replica_sets(&deployment, &self.replica_sets);
        let running =
            own.iter().filter(|set| set.spec.as_ref().and_then(|it| it.replicas) > Some(0));
        let latest = running.max_by(|a, b| by_creation(&a.metadata, &b.metadata)).copied();
        let paused = latest.filter(|_| copy["spec"]["paused"] == true);
        json!(new_replica_set(&deployment, own).or(paused))
    }

    /// None if the Job has gone on to a pod that has not failed.
    fn failed_pods(&self, job: &Value) -> Vec<Patient> {
        let has_failed =
            |pod: &&Pod| pod.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Failed");
        let latest = self.pods.iter().max_by(|a, b| by_creation(&a.metadata, &b.metadata));
        let is_stopped = has_ended(job) || latest.as_ref().is_some_and(has_failed);
        self.pods
            .iter()
            .filter(|pod| is_stopped && has_failed(pod))
            .filter_map(Patient::of)
            .collect()
    }

    /// An Event outlives its fault, so only the last word on creating pods counts.
    fn refusal<'a>(&'a self, maker: &'a Value) -> Option<&'a str> {
        let is_refusal = |event: &Event| event.reason.as_deref() == Some("FailedCreate");
        let attempts = (self.events.iter())
            .filter(|it| is_refusal(it) || it.reason.as_deref() == Some("SuccessfulCreate"));
        let last = attempts.max_by_key(|it| (it.last_timestamp.as_ref(), is_refusal(it)));
        let stated = condition(maker, "ReplicaFailure", "True");
        (stated.filter(|it| it["reason"] == "FailedCreate").and_then(|it| it["message"].as_str()))
            .or_else(|| last.filter(|it| is_refusal(it))?.message.as_deref())
    }

    fn explain(&self, patient: &Patient, now: Timestamp) -> Option<(CauseKind, String)> {
        match &patient.symptom {
            Symptom::Evident(kind, detail) => Some((*kind, detail.clone())),
            Symptom::Unconfigured(sources) => {
                Some((CauseKind::MissingConfig, sources.iter().find_map(|it| self.lack(it))?))
            }
            Symptom::Unscheduled { verdict, claims } => {
                let said = verdict.as_ref().map(|it| format!("the scheduler says: {it}"));
                let words = verdict.as_deref().map(str::to_lowercase);
                if words.is_some_and(|it| !it.replace(' ', "").contains("persistentvolume")) {
                    return Some((CauseKind::Unschedulable, said?));
                }
                let mut known = claims.iter().filter_map(|it| self.claims.get_key_value(it));
                let unbound = known.find(|(_, claim)| !claim.as_ref().is_some_and(is_bound));
                let detail = match unbound {
                    Some((name, None)) => format!("the claim {name} does not exist"),
                    Some((name, Some(claim))) => waiting_claim(name, claim, said.is_some(), now)?,
                    // Bound volumes can tie a pod to nodes that have no room for it.
                    None if claims.iter().all(|it| self.claims.contains_key(it)) => {
                        return Some((CauseKind::Unschedulable, said?));
                    }
                    None => said?,
                };
                Some((CauseKind::UnboundClaim, detail))
            }
        }
    }

    fn lack(&self, Source { kind, name, keys }: &Source) -> Option<String> {
        let Some(Keys { data, binary_data }) = self.sources.get(&(*kind, name.clone()))? else {
            return Some(format!("the {kind} {name} does not exist"));
        };
        let key =
            keys.iter().find(|it| !data.contains_key(*it) && !binary_data.contains_key(*it))?;
        Some(format!("the {kind} {name} has no key {key}"))
    }
}

/// Why the usual remedy would not help.
fn circumstance(copy: &Value, patient: &Patient, kind: CauseKind) -> Option<String> {
    let latest = copy["status"]["updateRevision"].as_str();
    if latest.zip(patient.revision.as_deref()).is_some_and(|(latest, own)| latest != own) {
        return Some(
            "; the pod is of an earlier revision, and may stay until you delete it".to_owned(),
        );
    }
    let (metadata, home) = (&copy["metadata"], keys::RESOURCE_BINDING_NAMESPACE_ANNOTATION);
    let (namespace, home) =
        metadata["namespace"].as_str().zip(metadata["annotations"][home].as_str())?;
    (namespace != home && kind == CauseKind::MissingConfig).then(|| {
        format!("; an override has moved this copy to the namespace {namespace}, so it must move that too")
    })
}

fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Bound")
}

/// `None` while the claim waits as any new one does. It `is_blamed` if the scheduler has complained.
fn waiting_claim(
    name: &str,
    claim: &PersistentVolumeClaim,
    is_blamed: bool,
    now: Timestamp,
) -> Option<String> {
    let Some(provisioner) = claim.metadata.annotation(PROVISIONER_ANNOTATION) else {
        return is_blamed.then(|| format!("the claim {name} is not bound to a volume"));
    };
    let age = now.duration_since(claim.metadata.creation_timestamp.as_ref()?.0);
    (age >= PROVISIONING).then(|| format!("the claim {name} has got no volume from {provisioner}"))
}

/// How many pods a controller has yet to create, and at least one.
fn missing_pods(maker: &Value) -> u32 {
    let (spec, status) = (&maker["spec"], &maker["status"]);
    let count = |value: &Value| value.as_i64().unwrap_or_default();
    let (wanted, made) = match maker["kind"].as_str() {
        Some("DaemonSet") => (&status["desiredNumberScheduled"], &status["updatedNumberScheduled"]),
        Some("Job") => (&spec["parallelism"], &status["active"]),
        _ => (&spec["replicas"], &status["replicas"]),
    };
    count(wanted).saturating_sub(count(made)).max(1).try_into().unwrap_or(u32::MAX)
}

fn leading(tally: &Tally, reported: Option<CauseKind>) -> Option<Cause> {
    let causes = tally.iter().filter_map(|(kind, details)| {
        let (detail, _) = details.iter().min_by_key(|(_, pods)| Reverse(**pods))?;
        Some(Cause::new(*kind, details.values().sum(), detail))
    });
    causes.min_by_key(|cause| {
        let is_reported = Some(cause.kind) == reported;
        Reverse((u64::from(cause.pods) << u8::from(is_reported), is_reported))
    })
}

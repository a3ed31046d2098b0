//! What suggests that a copy is in trouble, going only by what is cached.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
};

use flotilla_api::cause::{Cause, CauseKind};
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;

use super::{Patient, SourceKind, Symptom, schedule};

/// One look reads this many ConfigMaps and Secrets at most, and as many claims.
const MOST_LOOKUPS: usize = 16;

/// A copy that is not healthy, and those of its pods that have a symptom.
pub(crate) struct Signs<'a> {
    pub(super) copy: &'a Value,
    pub(super) patients: Vec<Arc<Patient>>,
}

impl<'a> Signs<'a> {
    /// `patients` are those whose owner has the copy's name. `None` if nothing is suspicious.
    pub(crate) fn of(copy: &'a Value, mut patients: Vec<Arc<Patient>>) -> Option<Self> {
        if is_kind(copy, "v1", "Pod") {
            let own = Pod::deserialize(copy).ok().and_then(|pod| Patient::of(&pod));
            patients = Vec::from_iter(own.map(Arc::new));
        }
        let signs = Self { copy, patients };
        let is_suspicious = !signs.patients.is_empty()
            || condition(copy, "ReplicaFailure", "True").is_some()
            || signs.lacks_pods()
            || signs.has_failed_pods()
            || signs.missed_deadline().is_some()
            || signs.failed_run().is_some();
        is_suspicious.then_some(signs)
    }

    /// Changes with anything that they are made of.
    pub(crate) fn digest(&self) -> u64 {
        digest(&(self.copy["metadata"]["resourceVersion"].as_str(), &self.patients))
    }

    /// Whether the cause may come or go while the signs stay as they are.
    pub(crate) fn needs_polling(&self) -> bool {
        self.lacks_pods() || !self.sources().is_empty() || !self.claims().is_empty()
    }

    /// Whether its pods belong to ReplicaSets, of which only the newest counts.
    pub(crate) fn is_deployment(&self) -> bool {
        is_kind(self.copy, "apps/v1", "Deployment")
    }

    /// Whether its controller owes it pods, and is of those that tell of a refusal only in Events.
    pub(crate) fn lacks_pods(&self) -> bool {
        let (spec, status) = (&self.copy["spec"], &self.copy["status"]);
        let count = |value: &Value| value.as_i64().unwrap_or_default();
        if is_kind(self.copy, "apps/v1", "StatefulSet") {
            // In order, it creates none while it waits for one.
            let is_waiting = spec["podManagementPolicy"] != "Parallel"
                && count(&status["availableReplicas"]) < count(&status["replicas"]);
            count(&status["replicas"]) < count(&spec["replicas"]) && !is_waiting
        } else if is_kind(self.copy, "apps/v1", "DaemonSet") {
            let wanted = count(&status["desiredNumberScheduled"]);
            let is_due_to_surge = count(&status["updatedNumberScheduled"]) < wanted
                && count(&status["numberAvailable"]) == wanted;
            count(&status["currentNumberScheduled"]) < wanted || is_due_to_surge
        } else {
            self.is_job() && !has_ended(self.copy) && count(&status["active"]) == 0
        }
    }

    /// Whether it is a Job that may have come to a stop at pods that failed, which are not cached.
    pub(crate) fn has_failed_pods(&self) -> bool {
        let status = &self.copy["status"];
        self.is_job()
            && status["failed"].as_i64() > Some(0)
            && (has_ended(self.copy) || status["active"].as_i64().unwrap_or_default() == 0)
    }

    /// The ConfigMaps and Secrets to look for.
    pub(crate) fn sources(&self) -> Vec<(SourceKind, &str)> {
        first_few(self.patients.iter().flat_map(|patient| {
            let sources = match &patient.symptom {
                Symptom::Unconfigured(sources) => &sources[..],
                _ => &[],
            };
            sources.iter().map(|source| (source.kind, &*source.name))
        }))
    }

    /// The claims to look at.
    pub(crate) fn claims(&self) -> Vec<&str> {
        first_few(self.patients.iter().flat_map(|patient| {
            let claims = match &patient.symptom {
                Symptom::Unscheduled { claims, .. } => &claims[..],
                _ => &[],
            };
            claims.iter().map(String::as_str)
        }))
    }

    pub(super) fn is_job(&self) -> bool {
        is_kind(self.copy, "batch/v1", "Job")
    }

    /// What is known of a run that has failed, without its pods.
    pub(super) fn failed_run(&self) -> Option<Cause> {
        let failure = condition(self.copy, "Failed", "True").filter(|_| self.is_job());
        if failure.is_some_and(|it| it["reason"] == "BackoffLimitExceeded") {
            let limit = &self.copy["spec"]["backoffLimit"];
            let detail =
                format!("its pods failed more often than its backoffLimit of {limit} allows");
            return Some(Cause::new(CauseKind::PodFailed, 0, &detail));
        }
        schedule::failed_run(self.copy)
    }

    pub(super) fn missed_deadline(&self) -> Option<Cause> {
        let (copy, spec) = (self.copy, &self.copy["spec"]);
        let has = |type_, status, reason: &str| {
            !is_unobserved(copy)
                && condition(copy, type_, status).is_some_and(|it| it["reason"] == reason)
        };
        let detail = if self.is_deployment()
            && has("Progressing", "False", "ProgressDeadlineExceeded")
        {
            let seconds = &spec["progressDeadlineSeconds"];
            format!(
                "the new pods have not become available within {seconds} s, its progress deadline"
            )
        } else if self.is_job() && FAILURES.iter().any(|it| has(it, "True", "DeadlineExceeded")) {
            format!("it ran past its deadline of {} s", spec["activeDeadlineSeconds"])
        } else {
            return None;
        };
        let pods = copy["status"]["unavailableReplicas"].as_u64().and_then(|it| it.try_into().ok());
        Some(Cause::new(CauseKind::DeadlineExceeded, pods.unwrap_or_default(), &detail))
    }
}

/// The conditions of a Job that has failed, and of one that is about to.
const FAILURES: [&str; 2] = ["Failed", "FailureTarget"];

/// Whether it is a run that is over, for better or worse.
pub(super) fn has_ended(copy: &Value) -> bool {
    let has = |type_: &&str| condition(copy, type_, "True").is_some();
    (is_kind(copy, "batch/v1", "Job") && FAILURES.iter().chain(&["Complete"]).any(has))
        || (is_kind(copy, "v1", "Pod")
            && matches!(copy["status"]["phase"].as_str(), Some("Failed" | "Succeeded")))
}

/// Whether it is a Deployment whose status is still that of an earlier spec.
pub(super) fn is_unobserved(copy: &Value) -> bool {
    is_kind(copy, "apps/v1", "Deployment")
        && copy["status"]["observedGeneration"] != copy["metadata"]["generation"]
}

pub(super) fn condition<'a>(object: &'a Value, type_: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|it| it["type"] == type_ && it["status"] == status)
}

pub(super) fn is_kind(object: &Value, api_version: &str, kind: &str) -> bool {
    object["apiVersion"] == api_version && object["kind"] == kind
}

pub(super) fn digest(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn first_few<T: Ord>(all: impl Iterator<Item = T>) -> Vec<T> {
    all.collect::<BTreeSet<_>>().into_iter().take(MOST_LOOKUPS).collect()
}

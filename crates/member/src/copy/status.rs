//! A Work's status, from what a pass found.

use std::collections::BTreeSet;

use flotilla_api::{
    RawJson,
    cause::Cause,
    conditions,
    drift::{Difference, DriftReport},
    keys,
    work::{ManifestStatus, ResourceHealth, ResourceIdentifier, Work, WorkStatus},
};
use flotilla_interpreter::{Interpreter, Report};
use flotilla_runtime::ObjectKey;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::Value;

use super::{Error, ObjectId, drift, dropped};

/// A failure that may pass is reported only after this many others, about half a second.
const UNREPORTED_FAILURES: u32 = 3;

pub(crate) static EMPTY: WorkStatus =
    WorkStatus { conditions: Vec::new(), manifest_statuses: Vec::new() };

/// What a pass learnt of one object.
pub struct Finding {
    pub(crate) id: ObjectId,
    pub(crate) presence: Presence,
    pub(crate) error: Option<Error>,
    /// `None` if it was not compared, so that the last report stands.
    pub(crate) drift: Option<Vec<Difference>>,
    /// The JSON pointers of the fields that the member did not keep.
    pub(crate) dropped: Vec<String>,
    /// Why its pods do not run.
    pub(crate) cause: Option<Cause>,
}

pub(crate) enum Presence {
    Present {
        version: String,
        report: Report,
    },
    /// It exists, but an interpreter failed on it, so its health is unknown. Without a new status,
    /// the last stands.
    Unread {
        version: String,
        status: Option<Value>,
        fault: Error,
    },
    /// It does not exist, or is not ours.
    Absent,
    /// The member did not say, so the last report stands.
    Unknown,
}

impl Presence {
    /// Status and health are read apart, so that a fault in one script does not hide the other.
    pub(crate) fn of(rules: &Interpreter, id: &ObjectId, copy: &Value) -> Self {
        let version = version_of(copy);
        let (status, cause) = match (rules.status(copy), rules.health(copy)) {
            (Ok(status), Ok(health)) => {
                return Self::Present { version, report: Report { status, health } };
            }
            (Ok(status), Err(cause)) => (status, cause),
            (Err(cause), _) => (None, cause),
        };
        Self::Unread { version, status, fault: Error::Unread { object: id.clone(), cause } }
    }
}

fn version_of(object: &Value) -> String {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    api_version.rsplit('/').next().unwrap_or_default().to_owned()
}

impl Finding {
    /// Of a copy of `manifest` that has run and is gone, and whose `report` and cause stand.
    pub(crate) fn concluded(work: &Work, id: ObjectId, manifest: &Value, report: Report) -> Self {
        let cause = Cause::of(work).filter(|_| report.health != ResourceHealth::Healthy);
        let presence = Presence::Present { version: version_of(manifest), report };
        Self { presence, drift: Some(Vec::new()), cause, ..Self::unknown(id, None) }
    }

    /// Of an object that has not been compared with its manifest. `copy` is ours, if we have one.
    pub fn new(
        rules: &Interpreter,
        id: ObjectId,
        copy: Option<&Value>,
        error: Option<Error>,
    ) -> Self {
        let presence = copy.map_or(Presence::Absent, |copy| Presence::of(rules, &id, copy));
        Self { presence, ..Self::unknown(id, error) }
    }

    /// Of an object about which the member has said nothing.
    pub fn unknown(id: ObjectId, error: Option<Error>) -> Self {
        Self {
            id,
            presence: Presence::Unknown,
            error,
            drift: None,
            dropped: Vec::new(),
            cause: None,
        }
    }

    pub(crate) fn is_healthy(&self) -> bool {
        matches!(&self.presence, Presence::Present { report, .. } if report.health == ResourceHealth::Healthy)
    }

    /// What calls for another attempt, if anything does.
    pub fn into_error(self) -> Option<Error> {
        match self.presence {
            Presence::Unread { fault, .. } => self.error.or(Some(fault)),
            _ => self.error,
        }
    }
}

/// The status that a Work should have. `findings` begins with the Work's manifests, in order.
pub fn of(work: &Work, findings: &[Finding], failures: u32, now: Timestamp) -> WorkStatus {
    let stored = work.status.as_ref().unwrap_or(&EMPTY);
    let errors: Vec<&Error> =
        findings.iter().filter_map(|finding| finding.error.as_ref()).collect();
    let may_pass = failures < UNREPORTED_FAILURES && errors.iter().all(|error| error.may_pass());
    // A member that cannot be reached has not lost what it was given.
    let unreachable =
        work.is_applied() && errors.iter().all(|error| matches!(error, Error::Discovery(_)));
    if !errors.is_empty() && (may_pass || unreachable) {
        return stored.clone();
    }

    let mut conditions = stored.conditions.clone();
    let mut set = |type_, holds, reason, message: &str, observed_generation| {
        let condition = conditions::new(type_, holds, reason, message, now);
        conditions::set(&mut conditions, Condition { observed_generation, ..condition });
    };
    let generation = work.metadata.generation;
    if work.spec.suspend_dispatching == Some(true) {
        let message = "Changes are held back from the cluster.";
        set(keys::DISPATCHING_CONDITION, false, "SuspendDispatching", message, None);
    } else {
        let message = "Changes are sent to the cluster.";
        set(keys::DISPATCHING_CONDITION, true, "Dispatching", message, None);
        if errors.is_empty() {
            let message = "The cluster has every manifest.";
            set(keys::APPLIED_CONDITION, true, "AppliedSuccessful", message, generation);
        } else {
            let causes: Vec<String> = errors.iter().map(ToString::to_string).collect();
            set(keys::APPLIED_CONDITION, false, "AppliedFailed", &causes.join("; "), generation);
        }
    }
    if errors.iter().any(|error| matches!(error, Error::HubIsBehind(_))) {
        let message = "The cluster has a later state than the hub.";
        set(keys::AWAITING_APPROVAL_CONDITION, true, "HubRestored", message, None);
    }
    let unread = findings.iter().find_map(|finding| match &finding.presence {
        Presence::Unread { fault, .. } => Some(fault.to_string()),
        _ => None,
    });
    match unread {
        Some(cause) => {
            set(keys::STATUS_READ_CONDITION, false, "InterpretFailed", &cause, generation);
        }
        None => conditions.retain(|condition| condition.type_ != keys::STATUS_READ_CONDITION),
    }
    if errors.is_empty() && work.spec.suspend_dispatching != Some(true) {
        conditions.retain(|condition| condition.type_ != keys::AWAITING_APPROVAL_CONDITION);
        record_dropped(&mut conditions, findings, generation, now);
    }
    if findings.iter().any(|finding| finding.drift.is_some()) {
        let differences = findings.iter().flat_map(|finding| {
            finding.drift.clone().unwrap_or_else(|| drift::reported(work, &finding.id))
        });
        // The generation is a record of delivery, so it moves only with a whole one.
        let is_whole = errors
            .iter()
            .all(|error| matches!(error, Error::Fight(_) | Error::Unchangeable { .. }));
        if is_whole || drift::was_delivered(work) {
            DriftReport::new(differences.collect()).record(&mut conditions, generation, now);
        }
    }
    if let Some(first) = findings.first().filter(|it| !matches!(it.presence, Presence::Unknown)) {
        Cause::record(first.cause.as_ref(), &mut conditions, generation, now);
    }
    let manifest_statuses = (0..)
        .zip(findings)
        .filter_map(|(ordinal, finding)| entry(ordinal, finding, stored))
        .collect();
    WorkStatus { conditions, manifest_statuses }
}

fn record_dropped(
    stored: &mut Vec<Condition>,
    findings: &[Finding],
    observed_generation: Option<i64>,
    now: Timestamp,
) {
    let pointers: BTreeSet<&str> =
        findings.iter().flat_map(|it| &it.dropped).map(String::as_str).collect();
    if pointers.is_empty() {
        stored.retain(|condition| condition.type_ != keys::FIELDS_KEPT_CONDITION);
    } else {
        let message = Vec::from_iter(pointers).join(dropped::SEPARATOR);
        let record = conditions::new(keys::FIELDS_KEPT_CONDITION, false, "Dropped", &message, now);
        conditions::set(stored, Condition { observed_generation, ..record });
    }
}

/// The status of a Work whose deletion `error` holds up.
pub(crate) fn of_deletion(work: &Work, error: &Error, failures: u32, now: Timestamp) -> WorkStatus {
    let mut status = work.status.clone().unwrap_or_default();
    if failures >= UNREPORTED_FAILURES || !error.may_pass() {
        let reason =
            if error.is_pending() { keys::DELETION_PENDING_REASON } else { "DeletionFailed" };
        let failed =
            conditions::new(keys::APPLIED_CONDITION, false, reason, &error.to_string(), now);
        conditions::set(
            &mut status.conditions,
            Condition { observed_generation: work.metadata.generation, ..failed },
        );
    }
    status
}

/// Whether the Work's status says that this object was healthy.
pub(crate) fn was_healthy(work: &Work, id: &ObjectId) -> bool {
    let mut entries = work.status.iter().flat_map(|status| &status.manifest_statuses);
    entries.any(|it| object_id(&it.identifier) == *id && it.health == Some(ResourceHealth::Healthy))
}

pub(crate) fn object_id(identifier: &ResourceIdentifier) -> ObjectId {
    ObjectId {
        group: identifier.group.clone().unwrap_or_default(),
        kind: identifier.kind.clone(),
        key: ObjectKey::new(identifier.namespace.as_deref(), &identifier.name),
    }
}

fn entry(ordinal: i64, finding: &Finding, stored: &WorkStatus) -> Option<ManifestStatus> {
    let id = &finding.id;
    let last = || stored.manifest_statuses.iter().find(|entry| object_id(&entry.identifier) == *id);
    let (version, status, health) = match &finding.presence {
        Presence::Absent => return None,
        Presence::Unknown => return last().cloned(),
        Presence::Unread { version, status, .. } => {
            let status = status.as_ref().map(RawJson::new).or_else(|| last()?.status.clone());
            (version, status, ResourceHealth::Unknown)
        }
        Presence::Present { version, report } => {
            (version, report.status.as_ref().map(RawJson::new), report.health)
        }
    };
    let identifier = ResourceIdentifier {
        ordinal,
        group: (!id.group.is_empty()).then(|| id.group.clone()),
        version: version.clone(),
        kind: id.kind.clone(),
        // Required by the schema, and left empty by Karmada.
        resource: String::new(),
        namespace: id.key.namespace.clone(),
        name: id.key.name.clone(),
    };
    Some(ManifestStatus { identifier, status, health: Some(health) })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use flotilla_runtime::RequestError;
    use serde_json::json;

    use super::*;

    fn id() -> ObjectId {
        ObjectId::of(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}))
    }

    fn after(mut work: Work, finding: Finding, failures: u32) -> Work {
        work.status = Some(of(&work, &[finding], failures, Timestamp::UNIX_EPOCH));
        work
    }

    fn applied() -> Work {
        let report = Report { status: None, health: ResourceHealth::Healthy };
        let presence = Presence::Present { version: "v1".into(), report };
        after(Work::default(), Finding { presence, ..Finding::unknown(id(), None) }, 0)
    }

    fn unreachable() -> Finding {
        Finding::unknown(id(), Some(Error::Discovery(RequestError::TimedOut(Duration::ZERO))))
    }

    #[test]
    fn an_outage_changes_nothing_about_an_applied_work() {
        assert!(applied().is_applied());
        assert_eq!(after(applied(), unreachable(), 100), applied());
    }

    #[test]
    fn an_outage_that_holds_up_a_change_is_reported_once_it_lasts() {
        let mut edited = applied();
        edited.metadata.generation = Some(2);
        assert!(after(edited.clone(), unreachable(), 0).outcome().is_none());
        let reported = after(edited, unreachable(), UNREPORTED_FAILURES);
        assert_eq!(reported.outcome().unwrap().reason, "AppliedFailed");
        assert_eq!(reported.status.unwrap().manifest_statuses.len(), 1, "the last report stands");
    }

    #[test]
    fn a_failed_script_shows_on_the_work_and_the_last_status_stands() {
        let report = Report { status: Some(json!({"ready": 2})), health: ResourceHealth::Healthy };
        let presence = Presence::Present { version: "v1".into(), report };
        let work = after(Work::default(), Finding { presence, ..Finding::unknown(id(), None) }, 0);
        let cause =
            flotilla_interpreter::Error::Field { path: "/status".into(), cause: "odd".into() };
        let fault = Error::Unread { object: id(), cause };
        let presence = Presence::Unread { version: "v1".into(), status: None, fault };
        let work = after(work, Finding { presence, ..Finding::unknown(id(), None) }, 0);
        assert!(work.is_applied());
        let status = work.status.unwrap();
        let unread = conditions::find(&status.conditions, keys::STATUS_READ_CONDITION).unwrap();
        assert!(unread.message.contains("cannot read /status: odd"));
        let entry = &status.manifest_statuses[0];
        assert_eq!(entry.status.as_ref().unwrap().to_value(), json!({"ready": 2}));
        assert_eq!(entry.health, Some(ResourceHealth::Unknown));
    }

    #[test]
    fn drift_is_reported_during_a_fight_but_not_before_a_delivery() {
        let report_with = |error| {
            let drift = Some(vec![drift::deletion(&id())]);
            let finding = Finding {
                presence: Presence::Absent,
                drift,
                ..Finding::unknown(id(), Some(error))
            };
            DriftReport::of(&after(Work::default(), finding, 0))
        };
        assert_eq!(report_with(Error::Fight(id())).unwrap().count(), 1);
        assert_eq!(report_with(Error::Foreign(id())), None);
    }

    #[test]
    fn a_foreign_object_is_reported_at_once_and_its_status_never() {
        let finding = Finding {
            presence: Presence::Absent,
            ..Finding::unknown(id(), Some(Error::Foreign(id())))
        };
        let work = after(applied(), finding, 0);
        assert!(work.outcome().unwrap().message.contains("conflictResolution: Overwrite"));
        assert!(work.status.unwrap().manifest_statuses.is_empty());
    }
}

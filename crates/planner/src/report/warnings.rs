//! The conditions that a binding has only while they are false.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    Metadata, conditions, keys,
    rollout::Phase,
    work::{ResourceBindingStatus, Work},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{Binding, Delivery, cluster_of, moves::Departure, rollout::Staged};

/// A message explains this many clusters at most.
const EXPLAINED_CLUSTERS: usize = 5;
/// The conditions that name every cluster concerned, and so need more than the usual room.
const NAMING_ALL: [&str; 2] = [keys::MOVED_CONDITION, keys::IN_SYNC_CONDITION];
/// Half of what the schema allows a message, and enough to name 500 clusters.
const LIST_BYTES: usize = 16 * 1024;

/// Why what the hub knows of one copy may be out of date.
pub(super) struct Staleness {
    reason: &'static str,
    line: String,
}

impl Staleness {
    /// `outage` is the `Ready` condition of the Work's cluster, if that is down.
    pub(super) fn of(work: &Work, outage: Option<&Condition>) -> Option<Self> {
        let cluster = cluster_of(work);
        if let Some(outage) = outage {
            let since = outage.last_transition_time.0;
            let line = format!(
                "{cluster}: not Ready since {since}, so what it last reported may be out of date"
            );
            return Some(Self { reason: keys::CLUSTER_NOT_READY_REASON, line });
        }
        let reported = &work.status.as_ref()?.conditions;
        let unread = conditions::find(reported, keys::STATUS_READ_CONDITION)?;
        Some(Self { reason: "InterpretFailed", line: format!("{cluster}: {}", unread.message) })
    }
}

pub(super) fn record_staleness(
    status: &mut ResourceBindingStatus,
    stale: &[Staleness],
    now: Timestamp,
) {
    let message = abridged(stale.iter().map(|one| one.line.clone())).join("; ");
    let cause = stale.first().map(|first| (first.reason, message));
    record(status, keys::STATUS_CURRENT_CONDITION, cause, now);
}

pub(super) fn record_departures(
    status: &mut ResourceBindingStatus,
    departures: &[Departure],
    now: Timestamp,
) {
    let mut departures = Vec::from_iter(departures);
    departures.sort_by_key(|one| (one.delay, &one.cluster));
    let lines = naming_all(departures.iter().map(|one| (&*one.cluster, &*one.detail)));
    let reason = departures.first().map(|first| first.delay.to_string());
    let cause = reason.as_deref().map(|reason| (reason, lines.join("\n")));
    record(status, keys::MOVED_CONDITION, cause, now);
}

pub(super) fn record_aggregation(
    status: &mut ResourceBindingStatus,
    error: Option<&flotilla_interpreter::Error>,
    now: Timestamp,
) {
    let message = error.map(|error| format!("The template's status stays as it is: {error}"));
    let cause = message.map(|message| ("AggregateStatusFailed", message));
    record(status, keys::STATUS_AGGREGATED_CONDITION, cause, now);
}

pub(super) fn record_failure(
    status: &mut ResourceBindingStatus,
    failure: Option<&(String, String)>,
    now: Timestamp,
) {
    let cause = failure.map(|(reason, message)| (&**reason, message.clone()));
    record(status, keys::SUCCESSFUL_CONDITION, cause, now);
}

pub(super) fn record_refusals(
    status: &mut ResourceBindingStatus,
    binding: &Binding,
    now: Timestamp,
) {
    let refused = binding.metadata.annotation(keys::REFUSED_DEPENDENCIES_ANNOTATION);
    let cause = refused.map(|refused| ("OutOfReach", format!("{refused}.")));
    record(status, keys::DEPENDENCIES_ALLOWED_CONDITION, cause, now);
}

pub(super) fn record_drift(
    status: &mut ResourceBindingStatus,
    summaries: &[(&str, String)],
    now: Timestamp,
) {
    let each = summaries.iter().enumerate().map(|(index, (cluster, summary))| {
        (*cluster, if index < EXPLAINED_CLUSTERS { summary } else { "it has drifted too" })
    });
    let message = naming_all(each).join("; ");
    let cause = (!message.is_empty()).then_some((keys::DRIFTED_REASON, message));
    record(status, keys::IN_SYNC_CONDITION, cause, now);
}

pub(super) fn record_overrides(
    status: &mut ResourceBindingStatus,
    deliveries: &[Delivery],
    now: Timestamp,
) {
    let works = deliveries.iter().filter_map(|delivery| delivery.work.as_deref());
    let notes =
        works.filter_map(|work| work.metadata.annotation(keys::OVERRIDE_REMARKS_ANNOTATION));
    let remarks: BTreeSet<&str> = notes.flat_map(str::lines).collect();
    let message = abridged(remarks.into_iter().map(str::to_owned)).join("; ");
    let cause = (!message.is_empty()).then_some(("Incomplete", message));
    record(status, keys::OVERRIDDEN_CONDITION, cause, now);
}

pub(super) fn record_dropped_fields(
    status: &mut ResourceBindingStatus,
    deliveries: &[Delivery],
    now: Timestamp,
) {
    let line = |delivery: &Delivery| {
        let reported = &delivery.work.as_ref()?.status.as_ref()?.conditions;
        let dropped = conditions::find(reported, keys::FIELDS_KEPT_CONDITION)?;
        Some(format!("{} dropped {}", delivery.cluster, dropped.message))
    };
    let lines: Vec<String> = deliveries.iter().filter_map(line).collect();
    let cause = (!lines.is_empty()).then(|| {
        let advice = "A cluster drops the fields that its Kubernetes or its CRD does not know. Each change sends them again.";
        ("Dropped", format!("{}. {advice}", abridged(lines.into_iter()).join("; ")))
    });
    record(status, keys::FIELDS_KEPT_CONDITION, cause, now);
}

pub(super) fn record_rollout(
    status: &mut ResourceBindingStatus,
    staged: Option<&Staged<'_>>,
    is_gathering: bool,
    now: Timestamp,
) {
    let cause =
        staged.and_then(|Staged { status: rollout, release, .. }| match (rollout.phase, release) {
            _ if let Some(refusal) = &rollout.refusal => {
                Some(("Refused".to_owned(), refusal.clone()))
            }
            (_, Some(name)) if is_gathering => Some((
                Phase::Progressing.to_string(),
                format!("The release {name} is gathering changes."),
            )),
            (Phase::Complete, _) => None,
            // What it waits for changes with every object, and each change would be a write for all.
            (Phase::Progressing, Some(name)) => {
                let (revision, stage) =
                    (rollout.revision, rollout.stage.as_deref().unwrap_or_default());
                Some((
                    rollout.phase.to_string(),
                    format!("Revision {revision} of the release {name} is in stage {stage}."),
                ))
            }
            _ => Some((rollout.phase.to_string(), rollout.message.clone())),
        });
    let cause = cause.as_ref().map(|(reason, message)| (&**reason, message.clone()));
    record(status, keys::ROLLED_OUT_CONDITION, cause, now);
}

/// The first few of a line for each cluster, and a count of the rest.
pub(super) fn abridged(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let more = lines.len().saturating_sub(EXPLAINED_CLUSTERS);
    lines.take(EXPLAINED_CLUSTERS).chain((more > 0).then(|| format!("and {more} more"))).collect()
}

/// A line for each of the first few clusters, and one for all the others of which the same is said.
/// None is left out, since readers look a copy up by its cluster.
fn naming_all<'a>(mut said: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let first = said.by_ref().take(EXPLAINED_CLUSTERS);
    let mut lines: Vec<_> = first.map(|(cluster, text)| format!("{cluster}: {text}")).collect();
    let mut alike: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (cluster, text) in said {
        alike.entry(text).or_default().push(cluster);
    }
    lines.extend(alike.iter().map(|(text, clusters)| format!("{}: {text}", clusters.join(", "))));
    lines
}

/// `cause` is a reason and a message.
fn record(
    status: &mut ResourceBindingStatus,
    type_: &str,
    cause: Option<(&str, String)>,
    now: Timestamp,
) {
    match cause {
        Some((reason, message)) => {
            let mut condition = conditions::new(type_, false, reason, &message, now);
            if NAMING_ALL.contains(&type_) {
                message[..message.floor_char_boundary(LIST_BYTES)]
                    .clone_into(&mut condition.message);
            }
            conditions::set(&mut status.conditions, condition);
        }
        None => status.conditions.retain(|condition| condition.type_ != type_),
    }
}

#[cfg(test)]
mod tests {
    use flotilla_api::{problem::ProblemKind, work::AggregatedStatusItem};

    use super::*;
    use crate::moves::{Delay, NOT_MOVABLE, is_waiting_to_leave};

    #[test]
    fn every_one_of_many_drifted_or_departing_copies_can_be_looked_up() {
        let names: Vec<String> = (0..300).map(|index| format!("cluster-{index:03}")).collect();
        let copy = |name: &String| AggregatedStatusItem {
            cluster_name: name.clone(),
            ..AggregatedStatusItem::default()
        };
        let aggregated_status = names.iter().map(copy).collect();
        let mut status = ResourceBindingStatus { aggregated_status, ..Default::default() };
        let drifted: Vec<_> = names.iter().map(|it| (&**it, format!("{it} was edited"))).collect();
        record_drift(&mut status, &drifted, Timestamp::UNIX_EPOCH);
        let stays = |name: &str| name.ends_with('7');
        let departure = |name: &String| {
            let (delay, detail) = if stays(name) {
                (Delay::NotMovable, NOT_MOVABLE)
            } else {
                (Delay::Throttled, "soon")
            };
            Departure { cluster: name.clone(), delay, detail: detail.to_owned() }
        };
        let departures: Vec<_> = names.iter().map(departure).collect();
        record_departures(&mut status, &departures, Timestamp::UNIX_EPOCH);

        let binding = Binding { status: Some(status), ..Binding::default() };
        let drift = binding.problems().into_iter().filter(|it| it.kind == ProblemKind::Drifted);
        assert_eq!(drift.flat_map(|it| it.clusters).collect::<Vec<_>>(), names);
        for name in &names {
            assert_eq!(is_waiting_to_leave(&binding, name), !stays(name), "{name}");
        }
    }
}

//! From Works' statuses to the binding's and the template's.

mod disclosure;
mod scheduled;
mod warnings;

use std::sync::Arc;

use flotilla_api::{
    Metadata,
    cause::Cause,
    conditions, keys,
    rollout::{Phase, StagedRolloutStatus},
    work::{
        AggregatedStatusItem, GracefulEvictionTask, ResourceBindingStatus, ResourceHealth, Work,
    },
};
use flotilla_interpreter::{Copies, CopyStatus, Interpreter, has_finished};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::Value;

use self::warnings::{
    Staleness, abridged, record_aggregation, record_departures, record_refusals, record_rollout,
    record_staleness,
};
use crate::{
    Binding, Obstacle, Placed, Planner, Scheduling, Snapshot, binding::has_own_clusters, claimant,
    dependencies::destinations, moves, placement::has_divided_shares, rollout::Staged,
};

/// What became of the Work for one cluster.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The cluster.
    pub cluster: String,
    /// The Work as stored, if there is one.
    pub work: Option<Arc<Work>>,
    /// Why the stored Work is not the planned one, if it is not.
    pub obstacle: Option<Obstacle>,
}

/// The statuses that a template and its binding should have.
#[derive(Clone, Debug)]
pub struct Report {
    /// The binding's status.
    pub binding: ResourceBindingStatus,
    /// The template's status, if it is aggregated and differs from the stored one.
    pub template: Option<Value>,
    /// Why the template's status could not be aggregated, and so stays as it is.
    pub aggregation_error: Option<flotilla_interpreter::Error>,
    /// Some cluster has yet to answer, and the binding's status holds nothing that a user or the
    /// next plan needs at once. Waiting briefly saves a write.
    pub can_wait: bool,
    /// One of its clusters is down, and so will not answer soon.
    pub has_outage: bool,
    /// The binding is placed and nothing of it is moving, so writing these statuses would change no
    /// plan.
    pub is_at_rest: bool,
}

/// Where one cluster stands with the latest manifest.
#[derive(Clone, Copy, PartialEq)]
enum Stage<'a> {
    Applied,
    Waiting,
    /// For this dependency.
    Queued(&'a str),
    /// For another cluster or an earlier copy, as this explains.
    Deferred(&'a str),
    /// It has what it should, which is this earlier revision.
    Behind(i64),
    Suspended,
    Failed(&'a str),
}

impl Planner {
    /// Reports on a binding as stored, after its plan has been carried out as far as it could be.
    pub fn report(
        &self,
        interpreter: &Interpreter,
        Snapshot { template, clusters, stored: hub, .. }: Snapshot<'_>,
        binding: &Binding,
        Placed { scheduling, departures, .. }: &Placed,
        deliveries: &[Delivery],
        now: Timestamp,
    ) -> Report {
        let stored = binding.status.clone().unwrap_or_default();
        let mut status = stored.clone();
        let fit = scheduled::fit(template, departures);
        scheduled::record_scheduling(&mut status, binding, scheduling, fit, now);
        // A rebalance that would part a workload from its volumes stays due, and so does its explanation.
        if binding.is_reschedule_due()
            && departures.iter().any(|it| it.delay == moves::Delay::HoldsData)
        {
            status.last_scheduled_time.clone_from(&stored.last_scheduled_time);
        }

        let is_released = *scheduling == Scheduling::Released && has_own_clusters(binding);
        let unsent = if is_released {
            Stage::Failed("its Work is gone, and no policy claims the template")
        } else {
            Stage::Waiting
        };
        let staging = Staged::of(binding, hub);
        let rollout = staging.as_ref().map(|it| &it.status);
        let is_gathering =
            staging.as_ref().is_some_and(|it| it.is_gathering(interpreter, template));
        let mut stages = Vec::new();
        let mut each = Vec::new();
        let (mut staleness, mut causes) = (Vec::new(), Vec::new());
        let mut has_outage = false;
        status.aggregated_status.clear();
        for copy in copies(binding) {
            let cluster = copy.cluster;
            let delivery = deliveries.iter().find(|delivery| delivery.cluster == cluster);
            if copy.task.is_some() && delivery.is_none() {
                continue;
            }
            let work = delivery.and_then(|delivery| delivery.work.as_deref());
            let stage = delivery.map_or(unsent, stage);
            let mut item = item(cluster, work, stage);
            let outage = (clusters.iter().find(|one| one.metadata.name() == cluster))
                .and_then(|one| one.readiness().filter(|_| one.is_down()));
            // A copy that is on its way out counts while it is known to be serving.
            let is_serving = outage.is_none() && item.health == Some(ResourceHealth::Healthy);
            if copy.task.is_none_or(|task| is_serving && task.suppress_deletion.is_none()) {
                let is_pending =
                    is_gathering || staging.as_ref().is_some_and(|it| copy.lags(it, work));
                let copy = each.push_mut(copy.status(&item, stage, is_pending));
                if outage.is_some() {
                    copy.put_out_of_reach();
                }
            }
            if outage.is_some() {
                has_outage = true;
                item.health = Some(ResourceHealth::Unknown);
            }
            let present = work.filter(|work| outage.is_none() && !work.metadata.is_deleting());
            causes.extend(present.and_then(Cause::of).map(|cause| (cluster, cause)));
            staleness.extend(work.and_then(|work| Staleness::of(work, outage)));
            let behind =
                rollout.filter(|it| is_gathering || it.revision_on(cluster) != it.revision);
            let behind = behind.filter(|_| stage == Stage::Applied);
            let stage = behind.map_or(stage, |it| Stage::Behind(it.revision_on(cluster)));
            stages.extend(copy.task.is_none().then_some((cluster, stage)));
            item.status = item.status.and_then(|status| disclosure::shown(&template.key, status));
            status.aggregated_status.push(item);
        }
        conditions::set(&mut status.conditions, fully_applied(&stages, binding, scheduling, now));
        Cause::record_by_cluster(&causes, &mut status.conditions, now);
        record_departures(&mut status, departures, now);
        record_staleness(&mut status, &staleness, now);
        record_refusals(&mut status, binding, now);
        warnings::record_drift(&mut status, &crate::drift::summaries(deliveries), now);
        record_rollout(&mut status, staging.as_ref(), is_gathering, now);
        warnings::record_overrides(&mut status, deliveries, now);
        warnings::record_dropped_fields(&mut status, deliveries, now);

        let unscheduled = conditions::find(&status.conditions, keys::SCHEDULED_CONDITION)
            .filter(|condition| !conditions::holds(condition))
            .map(|condition| (condition.reason.as_str(), condition.message.as_str()));
        let can_wait = is_on_its_way(&stages)
            && unscheduled.is_none()
            && Cause::news(binding, &status).is_empty()
            && !binding.is_reschedule_due()
            && status.scheduler_observing_affinity_name == stored.scheduler_observing_affinity_name;
        let rollout = rollout.filter(|_| !is_gathering);
        let halted = rollout.and_then(StagedRolloutStatus::failure);
        let awaiting =
            rollout.filter(|it| it.phase == Phase::AwaitingApproval).map(|it| &*it.message);
        let copies =
            Copies { each, unscheduled, halted, awaiting, divided: has_divided_shares(binding) };
        let aggregate = interpreter.aggregate(&template.object, &copies, now);
        let latest = aggregate.as_ref().ok().and_then(Option::as_ref);
        let is_ending =
            !template.has_finished() && latest.is_some_and(|it| has_finished(&template.object, it));
        let failure = template.failure(latest);
        warnings::record_failure(&mut status, failure.as_ref(), now);
        let (template, aggregation_error) = match aggregate {
            Ok(aggregate) => (aggregate.filter(|aggregate| aggregate != template.status()), None),
            Err(error) => (None, Some(error)),
        };
        record_aggregation(&mut status, aggregation_error.as_ref(), now);
        let can_wait = can_wait && aggregation_error.is_none() && !is_stalled(binding);
        let is_at_rest = departures.is_empty() && !is_ending && is_at_rest(binding, scheduling);
        Report { binding: status, template, aggregation_error, can_wait, has_outage, is_at_rest }
    }
}

/// Whether a copy has yet to be applied, and none has failed.
fn is_on_its_way(stages: &[(&str, Stage<'_>)]) -> bool {
    stages.iter().any(|(_, stage)| matches!(stage, Stage::Waiting | Stage::Queued(_)))
        && !stages.iter().any(|(_, stage)| matches!(stage, Stage::Failed(_)))
}

/// A plan reads a binding's status only to learn how it was last scheduled.
fn is_at_rest(binding: &Binding, scheduling: &Scheduling) -> bool {
    let recorded =
        binding.status.as_ref().and_then(|it| it.scheduler_observing_affinity_name.as_ref());
    matches!(scheduling, Scheduling::Placed { term, .. } if term.as_ref() == recorded)
        && binding.condition(keys::SCHEDULED_CONDITION).is_none_or(conditions::holds)
        && binding.spec.graceful_eviction_tasks.is_empty()
        && !binding.is_reschedule_due()
}

/// Clients judge a rollout by these counts, which a copy gives for whatever revision it has.
fn without_updated_counts(mut status: Value) -> Value {
    if let Value::Object(fields) = &mut status {
        fields.retain(|name, _| !["updatedReplicas", "updatedNumberScheduled"].contains(&&**name));
    }
    status
}

/// One of a binding's copies.
struct Listed<'a> {
    cluster: &'a str,
    replicas: i32,
    /// Its eviction, if it is on its way out.
    task: Option<&'a GracefulEvictionTask>,
}

impl<'a> Listed<'a> {
    /// One that is on its way out is sent no further revision.
    fn lags(&self, rollout: &Staged<'_>, work: Option<&Work>) -> bool {
        match self.task {
            None => rollout.is_pending_on(self.cluster),
            Some(_) => work.is_some_and(|work| rollout.has_outgrown(work)),
        }
    }

    /// What its template's status goes by. It `is_pending` while a rollout has yet to come to it.
    fn status(
        &self,
        item: &AggregatedStatusItem,
        stage: Stage<'a>,
        is_pending: bool,
    ) -> CopyStatus<'a> {
        let failure = if let Stage::Failed(cause) = stage { Some(cause) } else { None };
        let reported = item.status.as_ref().map(flotilla_api::RawJson::to_value);
        let is_outdated =
            is_pending || matches!(stage, Stage::Failed(_) | Stage::Deferred(_) | Stage::Suspended);
        CopyStatus {
            cluster: self.cluster,
            replicas: self.replicas,
            applied: stage == Stage::Applied && !is_pending,
            status: reported.map(|it| if is_outdated { without_updated_counts(it) } else { it }),
            health: item.health.unwrap_or(ResourceHealth::Unknown),
            failure,
        }
    }
}

fn copies(binding: &Binding) -> Vec<Listed<'_>> {
    let (wanted, shares) = (destinations(binding), moves::shares(binding));
    let staying = wanted.iter().map(|cluster| {
        let share = shares.iter().find(|share| share.name == *cluster);
        Listed { cluster, replicas: share.map_or(0, |share| share.replicas), task: None }
    });
    let leaving = (moves::leaving(binding).filter(|task| !wanted.contains(&&*task.from_cluster)))
        .map(|task| Listed {
            cluster: &task.from_cluster,
            replicas: task.replicas.unwrap_or_default(),
            task: Some(task),
        });
    staying.chain(leaving).collect()
}

/// The status of a binding for which no plan can be made, because of `cause`.
pub fn stalled(binding: &Binding, cause: &str, now: Timestamp) -> ResourceBindingStatus {
    let mut status = binding.status.clone().unwrap_or_default();
    // Nothing renews these meanwhile.
    for copy in &mut status.aggregated_status {
        (copy.applied, copy.health) = (None, Some(ResourceHealth::Unknown));
    }
    Cause::record_by_cluster(&[], &mut status.conditions, now);
    let message = format!("Every copy stays as it is until this is corrected: {cause}");
    let (type_, reason) = (keys::FULLY_APPLIED_CONDITION, keys::PLAN_FAILED_REASON);
    conditions::set(&mut status.conditions, conditions::new(type_, false, reason, &message, now));
    status
}

/// Whether the binding's status says that it cannot be planned, or its template's status aggregated.
pub fn is_stalled(binding: &Binding) -> bool {
    let applied = binding.condition(keys::FULLY_APPLIED_CONDITION);
    applied.is_some_and(|condition| condition.reason == keys::PLAN_FAILED_REASON)
        || binding.condition(keys::STATUS_AGGREGATED_CONDITION).is_some()
}

fn stage(delivery: &Delivery) -> Stage<'_> {
    match &delivery.obstacle {
        Some(Obstacle::Fault(cause)) => return Stage::Failed(cause),
        Some(Obstacle::Dependency(name)) => return Stage::Queued(name),
        Some(Obstacle::Order(why)) => return Stage::Deferred(why),
        None => {}
    }
    let Some(work) = delivery.work.as_deref() else {
        return Stage::Waiting;
    };
    match work.outcome() {
        // The next copy has to wait for this one to go.
        outcome if work.metadata.is_deleting() => (outcome.filter(|it| !conditions::holds(it)))
            .map_or(Stage::Waiting, |outcome| Stage::Deferred(&outcome.message)),
        _ if work.is_left_deleted() => {
            Stage::Deferred("its copy was deleted there, and the drift mode leaves it so")
        }
        Some(outcome) if conditions::holds(outcome) => Stage::Applied,
        _ if work.spec.suspend_dispatching == Some(true) => Stage::Suspended,
        Some(outcome) => Stage::Failed(&outcome.message),
        None => Stage::Waiting,
    }
}

fn item(cluster: &str, work: Option<&Work>, stage: Stage<'_>) -> AggregatedStatusItem {
    let work = work.filter(|work| !work.metadata.is_deleting());
    let copy = work.and_then(Work::copy);
    AggregatedStatusItem {
        cluster_name: cluster.to_owned(),
        status: copy.and_then(|copy| copy.status.clone()),
        applied: (stage == Stage::Applied).then_some(true),
        applied_message: match stage {
            Stage::Failed(cause) => Some(cause.to_owned()),
            _ => None,
        },
        health: Some(copy.and_then(|copy| copy.health).unwrap_or(ResourceHealth::Unknown)),
    }
}

fn fully_applied(
    stages: &[(&str, Stage<'_>)],
    binding: &Binding,
    scheduling: &Scheduling,
    now: Timestamp,
) -> Condition {
    let mut outstanding: Vec<_> =
        stages.iter().filter(|(_, stage)| *stage != Stage::Applied).collect();
    // Failures lead, so that they are never among the clusters left out.
    outstanding.sort_by_key(|(_, stage)| !matches!(stage, Stage::Failed(_)));
    let mut lines = abridged(outstanding.iter().map(|(cluster, stage)| match stage {
        Stage::Failed(why) | Stage::Deferred(why) => format!("{cluster}: {why}"),
        Stage::Behind(number) => format!("{cluster}: its rollout keeps it at revision {number}"),
        Stage::Suspended => format!("{cluster}: the policy suspends dispatching"),
        Stage::Queued(name) => format!("{cluster}: waiting for its dependency {name}"),
        Stage::Waiting | Stage::Applied => format!("{cluster}: no answer yet"),
    }));
    if stages.is_empty() {
        let why = match scheduling {
            Scheduling::Suspended => ": scheduling is suspended",
            Scheduling::Foreign => ": this hub runs no scheduler of the policy's schedulerName",
            Scheduling::Released if claimant(&binding.metadata).is_some() => {
                ": the policy is lazy, and waits for the template's next edit"
            }
            _ => "",
        };
        lines.push(format!("No cluster is chosen{why}."));
    }
    if lines.is_empty() {
        let message = if *scheduling == Scheduling::Released && !binding.spec.clusters.is_empty() {
            "Every cluster has its last manifest. No policy claims the template, so edits are not sent."
        } else {
            "Every cluster has the latest manifest."
        };
        conditions::new(keys::FULLY_APPLIED_CONDITION, true, "FullyAppliedSuccess", message, now)
    } else {
        let message = lines.join("; ");
        conditions::new(keys::FULLY_APPLIED_CONDITION, false, "FullyAppliedFailed", &message, now)
    }
}

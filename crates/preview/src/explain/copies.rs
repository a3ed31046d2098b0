//! Each cluster's verdict, share and copy.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{
    cause::Cause,
    conditions, keys,
    rollout::StagedRolloutStatus,
    work::{AggregatedStatusItem, ResourceHealth, Work},
};
use flotilla_planner::{
    Binding, Obstacle, Plan, Scheduling, Stored, TemplateKey, WorkPlan, brake::held_clusters,
    cluster_of, dependencies::destinations, is_suspended_on,
};
use flotilla_runtime::ObjectKey;
use flotilla_scheduler::Verdict;

use super::{ClusterView, CopyState, CopyView, StageView, overrides};
use crate::world::World;

/// Shares and states are as the hub has stored them. Only the reasons come from `plan`.
pub(super) fn clusters(
    world: &World,
    key: &TemplateKey,
    plan: Option<&Plan>,
    rollout: Option<&StagedRolloutStatus>,
) -> Vec<ClusterView> {
    let (binding, works) = (world.binding_for(key), world.works_for(key));
    let mut views = Views::default();
    if let Some(scheduling) = plan.map(|plan| &plan.placed.scheduling) {
        views.add_verdicts(scheduling);
    }
    if let Some(binding) = &binding {
        views.add_placement(binding);
    }
    for work in &works {
        let view = views.of(cluster_of(work));
        if binding.is_none() {
            (view.placed, view.reason) = (true, "every cluster gets it".to_owned());
        }
    }
    for view in views.0.values_mut() {
        let work = works.iter().find(|work| cluster_of(work) == view.name).map(Arc::as_ref);
        // A staged manifest comes from a revision, which was not read.
        let planned = plan
            .filter(|_| rollout.is_none())
            .and_then(|plan| plan.works.iter().find(|it| it.cluster == view.name));
        if let Some(work) = work.or(planned.and_then(|planned| planned.desired.as_ref())) {
            view.overrides = overrides::applied(work, key);
        }
        let planned = planned.filter(|_| work.is_some() || binding.is_none());
        view.copy = copy(view, binding.as_deref(), work, planned);
        let progress = rollout.and_then(|it| it.clusters.iter().find(|it| it.name == view.name));
        view.stage = progress.map(|it| StageView { name: it.stage.clone(), revision: it.revision });
        let outage = world.clusters.get(&ObjectKey::global(&view.name)).filter(|it| it.is_down());
        if let Some((copy, ready)) =
            view.copy.as_mut().zip(outage.as_ref().and_then(|it| it.readiness()))
        {
            let message = Some(format!("the cluster is not Ready: {}", ready.message));
            *copy = CopyView {
                state: CopyState::Unknown,
                health: ResourceHealth::Unknown,
                ready_replicas: None,
                message,
                cause: None,
            };
        }
    }
    views.0.into_values().collect()
}

#[derive(Default)]
struct Views(BTreeMap<String, ClusterView>);

impl Views {
    fn of(&mut self, name: &str) -> &mut ClusterView {
        let blank = || ClusterView { name: name.to_owned(), ..ClusterView::default() };
        self.0.entry(name.to_owned()).or_insert_with(blank)
    }

    fn add_verdicts(&mut self, scheduling: &Scheduling) {
        let (Scheduling::Placed { verdicts, .. } | Scheduling::Failed { verdicts, .. }) =
            scheduling
        else {
            return;
        };
        let is_placed = matches!(scheduling, Scheduling::Placed { .. });
        for one in verdicts {
            let view = self.of(&one.name);
            match &one.verdict {
                Verdict::Rejected { plugin, rejection } => {
                    view.rejected_by = Some(plugin.to_string());
                    view.reason = rejection.cause.to_string();
                    view.remedy = Some(rejection.remedy.to_owned());
                }
                Verdict::Feasible { score, room, share } => {
                    view.score = Some(*score);
                    view.reason = match (share, room) {
                        (Some(_), _) => "chosen".to_owned(),
                        (None, 0) => "allowed, but has no room".to_owned(),
                        (None, _) if is_placed => "allowed, but not needed".to_owned(),
                        // Such is the room for what requests nothing.
                        (None, 1_000_000..) => "allowed".to_owned(),
                        (None, _) => format!("allowed, with room for {room}"),
                    };
                }
            }
        }
    }

    fn add_placement(&mut self, binding: &Binding) {
        for name in destinations(binding) {
            let own = binding.spec.clusters.iter().find(|target| target.name == name);
            let view = self.of(name);
            view.placed = true;
            view.replicas = own.filter(|_| binding.spec.replicas.is_some()).map(|own| own.replicas);
            if own.is_none() {
                "a workload there needs it".clone_into(&mut view.reason);
                (view.rejected_by, view.remedy) = (None, None);
            } else if view.reason.is_empty() {
                "placed earlier".clone_into(&mut view.reason);
            }
        }
        for name in held_clusters(&binding.metadata) {
            "due to leave, but the deletion brake holds it".clone_into(&mut self.of(name).reason);
        }
        for task in &binding.spec.graceful_eviction_tasks {
            let view = self.of(&task.from_cluster);
            if view.rejected_by.is_none() || task.reason != keys::MOVED_REASON {
                view.reason = task.message.clone().unwrap_or(task.reason.clone());
            }
        }
    }
}

fn copy(
    view: &ClusterView,
    binding: Option<&Binding>,
    work: Option<&Work>,
    planned: Option<&WorkPlan>,
) -> Option<CopyView> {
    let mut items =
        binding.and_then(|it| it.status.as_ref()).into_iter().flat_map(|it| &it.aggregated_status);
    let item = items.find(|item| item.cluster_name == view.name);
    if !view.placed && work.is_none() && item.is_none() {
        return None;
    }
    let failure = item.and_then(|item| item.applied_message.clone());
    let outcome = work.and_then(Work::outcome);
    let is_suspended = binding.is_some_and(|binding| is_suspended_on(binding, &view.name));
    let (state, message) = match (planned.and_then(|it| it.obstacle.clone()), outcome) {
        _ if !view.placed => (CopyState::Leaving, None),
        _ if failure.is_some() => (CopyState::Failed, failure),
        _ if is_suspended => {
            (CopyState::Suspended, Some("the policy suspends dispatching".to_owned()))
        }
        (Some(Obstacle::Fault(cause)), _) => (CopyState::Failed, Some(cause)),
        (Some(Obstacle::Order(why)), _) => (CopyState::Waiting, Some(why)),
        (_, Some(outcome)) if !conditions::holds(outcome) => {
            (CopyState::Failed, Some(outcome.message.clone()))
        }
        _ if work.is_some_and(Work::is_left_deleted) => (CopyState::Deleted, None),
        _ if item.map_or(outcome.is_some(), |item| item.applied == Some(true)) => {
            let unread = work.and_then(|work| {
                conditions::find(&work.status.as_ref()?.conditions, keys::STATUS_READ_CONDITION)
            });
            (CopyState::Applied, unread.map(|condition| condition.message.clone()))
        }
        _ => (CopyState::Waiting, None),
    };
    let latest = work.and_then(Work::copy).map(|copy| AggregatedStatusItem {
        status: copy.status.clone(),
        health: copy.health,
        ..AggregatedStatusItem::default()
    });
    let item = latest.as_ref().or(item);
    let counted = item.filter(|_| binding.is_some_and(|it| it.spec.replicas.is_some()));
    let recorded = || {
        let mut causes = Cause::by_cluster(binding?).into_iter();
        causes.find(|(cluster, _)| *cluster == view.name).map(|(_, cause)| cause)
    };
    Some(CopyView {
        state,
        health: item.and_then(|item| item.health).unwrap_or_default(),
        ready_replicas: counted.map(|item| item.ready_replicas(view.replicas.unwrap_or_default())),
        message,
        cause: work.map_or_else(recorded, Cause::of),
    })
}

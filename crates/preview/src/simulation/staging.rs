//! Staged rollouts. One that is under way or has failed stays where it is, and a new revision is
//! supposed to pass every stage.

use std::collections::BTreeMap;

use flotilla_api::rollout::{Phase, StagedRollout, StagedRolloutStatus};
use flotilla_planner::{Stored, TemplateKey};
use flotilla_propagation::world::Notification;
use flotilla_runtime::ObjectKey;
use serde_json::json;

use super::Outcome;
use crate::{
    plan::{Stage, Staging},
    world::{World, kind_of, object_key, rollout_key, template_key},
};

const FIRST_REVISION: &str =
    "What its clusters run becomes its first revision. Later changes are staged.";
const UNSTAGED: &str =
    "No RolloutPolicy stages it any more, so it goes everywhere at once, as it is now.";

/// Each rollout's latest revision, and whether somebody has paused it.
pub(super) struct Stagings {
    known: BTreeMap<ObjectKey, (i64, bool)>,
    /// The way of each rollout's new revision.
    pub(super) new: BTreeMap<ObjectKey, Staging>,
}

impl Stagings {
    /// Pauses the rollouts that are under way, or the supposed health of their copies would carry them on.
    pub(super) fn hold_still(world: &World) -> Self {
        let mut known = BTreeMap::new();
        for rollout in world.rollouts.scan(None) {
            let (key, status) = (ObjectKey::of(&rollout.metadata), rollout.status.as_ref());
            known.insert(key.clone(), (status.map_or(0, |it| it.revision), rollout.spec.paused));
            if status.is_some_and(|it| it.phase != Phase::Complete) {
                let key = template_key(&kind_of::<StagedRollout>(), key);
                let mut storage = world.hub.storage();
                storage.update(&key, |object| object["spec"]["paused"] = true.into());
                // That is no change of the user's, and must wake nothing.
                let pausing = storage.unseen.pop_back_if(|last| last.key == key);
                drop(storage);
                if let Some(pausing) = pausing {
                    world.hub.show(&pausing);
                }
            }
        }
        Self { known, new: BTreeMap::new() }
    }

    /// Notes what a pass has `written` to rollouts, and takes a new revision to its end.
    pub(super) fn follow(
        &mut self,
        world: &World,
        written: &[Notification],
        outcome: &mut Outcome,
    ) {
        for Notification { key, is_deletion, .. } in
            written.iter().filter(|it| it.key.kind == kind_of::<StagedRollout>())
        {
            let name = object_key(key);
            if *is_deletion {
                self.known.remove(&name);
                outcome.notices.push(UNSTAGED.to_owned());
                continue;
            }
            let (revision, is_paused) = self.known.entry(name.clone()).or_default();
            let status = world.rollouts.get(&name).and_then(|it| it.status.clone());
            // A complete one goes on when its workload comes to a stage that had no cluster.
            let is_moving = |phase| matches!(phase, Phase::Progressing | Phase::AwaitingApproval);
            let Some(mut status) =
                status.filter(|it| it.revision > *revision || is_moving(it.phase))
            else {
                continue;
            };
            *revision = status.revision;
            if status.phase != Phase::Complete && !status.phase.has_failed() {
                self.new.extend(staging(world, &name, &status, *is_paused).map(|it| (name, it)));
                // The first was what the clusters run already.
                outcome.notices.retain(|notice| notice != FIRST_REVISION);
                pass_every_stage(&mut status);
                world.hub.storage().update(key, |object| object["status"] = json!(status));
            } else if status.revision == 1 {
                outcome.notices.push(FIRST_REVISION.to_owned());
            }
        }
    }
}

/// Why a template's latest change becomes no revision, if it does not.
pub(super) fn refusal(world: &World, template: &TemplateKey) -> Option<String> {
    world
        .rollouts
        .get(&rollout_key(&*world.binding_for(template)?))?
        .status
        .as_ref()?
        .refusal
        .clone()
}

fn staging(
    world: &World,
    rollout: &ObjectKey,
    status: &StagedRolloutStatus,
    is_paused: bool,
) -> Option<Staging> {
    let policy = world
        .rollout_policies
        .get(&ObjectKey::new(rollout.namespace.as_deref(), &status.policy))?;
    let clusters = |stage: &str| {
        let own = status.clusters.iter().filter(|it| it.stage == stage);
        own.map(|it| it.name.clone()).collect()
    };
    let passed = |name: &str| {
        status.stages.iter().find(|it| it.name == name && it.revision == status.revision)
    };
    let is_tried = |name: &str| passed(name).is_some_and(|it| !it.skipped);
    let stages =
        policy.spec.stages.iter().filter(|it| passed(&it.name).is_none()).map(|stage| Stage {
            name: stage.name.clone(),
            clusters: clusters(&stage.name),
            requires_approval: stage.requires_approval,
            soak_seconds: stage.soak_seconds.unwrap_or_default(),
        });
    let mut stages: Vec<Stage> = stages.collect();
    // A stage with no cluster is skipped, but its approval guards those that follow.
    stages
        .truncate(stages.iter().rposition(|it| !it.clusters.is_empty()).map_or(0, |last| last + 1));
    stages.retain(|stage| stage.requires_approval || !stage.clusters.is_empty());
    // With no canary before it, the first that is left needs approval.
    if let Some((first, canary)) = stages.first_mut().zip(policy.spec.stages.first()) {
        first.requires_approval |=
            first.name != canary.name && !status.stages.iter().any(|it| is_tried(&it.name));
    }
    Some(Staging { policy: status.policy.clone(), revision: status.revision, is_paused, stages })
}

fn pass_every_stage(status: &mut StagedRolloutStatus) {
    let revision = status.revision;
    (status.phase, status.stage, status.stable_revision) = (Phase::Complete, None, revision);
    status.stages.iter_mut().for_each(|stage| stage.revision = revision);
    status.clusters.iter_mut().for_each(|cluster| cluster.revision = revision);
}

//! Staged rollouts. One that is under way or has failed stays where it is, and a new revision is
//! supposed to pass every stage.

use std::sync::Arc;

use flotilla_api::{
    Metadata,
    rollout::{Phase, StagedRollout, StagedRolloutStatus},
};
use flotilla_planner::{
    Error, Placed,
    rollout::{Clock, Step, advance, policy_for},
};
use flotilla_runtime::ObjectKey;
use jiff::Timestamp;

use super::{PLANNED_UID, Simulation, pass::Subject};
use crate::plan::{Stage, Staging};

const FIRST_REVISION: &str =
    "Its first revision goes everywhere at once. Later changes are staged.";

impl Simulation<'_> {
    /// Gives whether it stored anything.
    pub(super) async fn advance_rollout(
        &mut self,
        subject: &Subject,
        placed: &Placed,
    ) -> Result<bool, Error> {
        let (clusters, key) = (subject.clusters(), ObjectKey::of(&placed.binding.metadata));
        let clock = Clock { now: self.now, informed_at: Timestamp::MAX };
        let was_paused = self.hold_still(&key);
        let mut has_written = false;
        loop {
            let (snapshot, policy) =
                (subject.snapshot(&clusters, &self.world), subject.policy.as_ref());
            let rollout = match self
                .rules
                .interpret(|rules| advance(rules, placed, snapshot, policy, clock))
                .await?
            {
                Step::Stay(_) => break,
                Step::Delete(_) => {
                    self.world.rollouts.remove(&key);
                    let notice = "No RolloutPolicy stages it any more, so it goes everywhere at once, as it is now.";
                    self.outcome(subject.template.key()).notices.push(notice.to_owned());
                    has_written = true;
                    continue;
                }
                Step::Create(mut rollout) => {
                    rollout.metadata.uid = Some(format!("{PLANNED_UID}{key}"));
                    self.outcome(subject.template.key()).notices.push(FIRST_REVISION.to_owned());
                    self.world.rollouts.put(key.clone(), *rollout);
                    has_written = true;
                    continue;
                }
                Step::Record { rollout, revision, mut status } => {
                    if let Some(revision) = revision {
                        self.world
                            .revisions
                            .insert(rollout.revision_name(status.revision), Arc::new(*revision));
                        if status.phase != Phase::Complete && !status.phase.has_failed() {
                            let staging = self.staging(subject, &status, was_paused);
                            let outcome = self.outcome(subject.template.key());
                            outcome.staging = staging;
                            // The first was what the clusters run already.
                            outcome.notices.retain(|notice| notice != FIRST_REVISION);
                            pass_every_stage(&mut status);
                        }
                    }
                    StagedRollout { status: Some(*status), ..StagedRollout::clone(&rollout) }
                }
            };
            self.world.rollouts.put(key.clone(), rollout);
            has_written = true;
            break;
        }
        let refusal =
            self.world.rollouts.get(&key).and_then(|it| it.status.as_ref()?.refusal.clone());
        self.outcome(subject.template.key()).problems.extend(refusal);
        Ok(has_written)
    }

    /// Pauses a rollout, or the supposed health of its copies would carry it on. Gives whether
    /// somebody had.
    fn hold_still(&mut self, key: &ObjectKey) -> bool {
        let Some(mut rollout) = self.world.rollouts.get(key).as_deref().cloned() else {
            return false;
        };
        let was_paused = std::mem::replace(&mut rollout.spec.paused, true);
        self.world.rollouts.put(key.clone(), rollout);
        *self.were_paused.entry(key.clone()).or_insert(was_paused)
    }

    fn staging(
        &self,
        subject: &Subject,
        status: &StagedRolloutStatus,
        is_paused: bool,
    ) -> Option<Staging> {
        let policy = policy_for(&subject.template, &self.world)?;
        let stages = policy.spec.stages.iter().map(|stage| Stage {
            name: stage.name.clone(),
            clusters: status
                .clusters
                .iter()
                .filter(|it| it.stage == stage.name)
                .map(|it| it.name.clone())
                .collect(),
            requires_approval: stage.requires_approval,
            soak_seconds: stage.soak_seconds.unwrap_or_default(),
        });
        let mut stages: Vec<Stage> = stages.collect();
        // A stage with no cluster is skipped, but its approval guards those that follow.
        stages.truncate(
            stages.iter().rposition(|it| !it.clusters.is_empty()).map_or(0, |last| last + 1),
        );
        stages.retain(|stage| stage.requires_approval || !stage.clusters.is_empty());
        Some(Staging {
            policy: policy.metadata.name().to_owned(),
            revision: status.revision,
            is_paused,
            stages,
        })
    }
}

fn pass_every_stage(status: &mut StagedRolloutStatus) {
    let revision = status.revision;
    (status.phase, status.stage, status.stable_revision) = (Phase::Complete, None, revision);
    status.stages.iter_mut().for_each(|stage| stage.revision = revision);
    status.clusters.iter_mut().for_each(|cluster| cluster.revision = revision);
}

//! The step of a pass that moves a staged rollout on. It is stored before any Work follows it.

use flotilla_api::{
    names::HUB_NAMESPACE,
    rollout::{Phase, Revision, StagedRollout, StagedRolloutStatus},
};
use flotilla_planner::{
    Placed, Policy, Snapshot, Template,
    rollout::{Clock, Step, advance},
};
use flotilla_runtime::{Next, ObjectKey, RequestError, Severity};
use jiff::Timestamp;

use super::{Controller, Error, events::reference};

impl Controller {
    /// Gives when the rollout next needs a pass, or `None` if this one has to end: a deletion shows
    /// in the cache only with the watch, which brings the next.
    pub(super) async fn advance_rollout(
        &self,
        placed: &Placed,
        snapshot: Snapshot<'_>,
        policy: Option<&Policy>,
    ) -> Result<Option<Next>, Error> {
        let hub = &*self.hub;
        let clock = Clock { now: Timestamp::now(), informed_at: self.informed_at };
        loop {
            let step = hub
                .interpretation
                .run(|rules| advance(rules, placed, snapshot, policy, clock))
                .await?;
            match step {
                Step::Stay(None) => return Ok(Some(Next::Idle)),
                Step::Stay(Some(time)) => {
                    return Ok(Some(Next::After(clock.now.duration_until(time).unsigned_abs())));
                }
                Step::Create(rollout) => {
                    hub.rollouts
                        .create(&rollout)
                        .await
                        .map_err(Error::cannot("create the rollout"))?;
                }
                Step::Delete(rollout) => {
                    let deleted = hub.rollouts.delete(&rollout.metadata).await;
                    return deleted.map(|()| None).map_err(Error::cannot("delete the rollout"));
                }
                Step::Record { rollout, revision, status } => {
                    if let Some(revision) = revision {
                        let stored =
                            self.store_revision(&rollout, status.revision, &revision).await;
                        stored.map_err(Error::cannot("store the revision"))?;
                    }
                    let written = hub.rollouts.set_status(&rollout.metadata, &status).await;
                    written.map_err(Error::cannot("write the rollout's status"))?;
                    self.announce_rollout(snapshot.template, &rollout, &status);
                    // The write brings the next pass, which sets the timer.
                    return Ok(Some(Next::Idle));
                }
            }
        }
    }

    /// One that has the number already is left from a pass that failed before the status named it.
    async fn store_revision(
        &self,
        rollout: &StagedRollout,
        number: i64,
        revision: &Revision,
    ) -> Result<(), RequestError> {
        let store = &self.hub.revisions;
        match store.get(&ObjectKey::namespaced(HUB_NAMESPACE, &rollout.revision_name(number))) {
            Some(stored) if stored.revision.is_same(revision) => return Ok(()),
            Some(stored) => store.delete(&stored.metadata).await?,
            None => {}
        }
        store.create(&revision.to_secret(rollout, number)).await.map(drop)
    }

    fn announce_rollout(
        &self,
        template: &Template,
        old: &StagedRollout,
        new: &StagedRolloutStatus,
    ) {
        let (severity, reason) = match new.phase {
            _ if old.status.as_ref().is_none_or(|old| old.phase == new.phase) => return,
            Phase::Progressing | Phase::Paused => return,
            Phase::AwaitingApproval => (Severity::Normal, "RolloutAwaitingApproval"),
            Phase::Complete => (Severity::Normal, "RolloutComplete"),
            Phase::Halted => (Severity::Warning, "RolloutHalted"),
            Phase::RolledBack => (Severity::Warning, "RolledBack"),
        };
        self.record(reference(template), severity, reason, new.message.clone());
    }
}

//! Moving a staged rollout on, of one template or of a release. It is stored before any Work follows it.

use std::{sync::Arc, time::Duration};

use flotilla_api::{
    Metadata,
    rollout::{Phase, StagedRollout, StagedRolloutStatus},
};
use flotilla_planner::{
    Placed, Policy, Snapshot, Stored,
    rollout::{
        Clock, Step, advance,
        metrics::{Reading, questions},
        release::{Observation, Release},
    },
};
use flotilla_runtime::{Next, Severity};
use futures::future::join_all;
use k8s_openapi::api::core::v1::ObjectReference;

use super::{Pass, reference};
use crate::{Error, indexes::BINDINGS_BY_RELEASE, later, memory::Gathered, object_key, since};

/// Metrics are read this often during a soak, and at its end.
const READ_EVERY: Duration = Duration::from_secs(10);
/// Passes that come closer together than this share a reading.
const READING_LASTS: Duration = Duration::from_secs(2);
/// Objects that never stop changing still become a revision after this many quiet periods.
const MOST_QUIET_PERIODS: u32 = 12;

/// What follows a step.
enum Then {
    AskAgain,
    GoOn,
    /// A deletion shows in the cache only with the watch, which brings the next pass.
    Stop,
}

impl Pass<'_> {
    /// Gives whether the pass can go on.
    pub(super) async fn advance_rollout(
        &mut self,
        placed: &Placed,
        snapshot: Snapshot<'_>,
        policy: Option<&Policy>,
    ) -> Result<bool, Error> {
        let (shared, metadata) = (self.shared, &placed.binding.metadata);
        let rollout =
            metadata.namespace.as_deref().and_then(|it| self.caches.rollout(it, metadata.name()));
        let readings = self.read_metrics(rollout.as_deref()).await;
        let clock =
            Clock { now: shared.now(), informed_at: shared.informed_at, readings: &readings };
        loop {
            let step = shared.interpreter.run(|it| advance(it, placed, snapshot, policy, clock));
            match self.take(step.await?, || reference(snapshot.template)).await? {
                Then::AskAgain => {}
                then => return Ok(matches!(then, Then::GoOn)),
            }
        }
    }

    /// The whole pass of a release, whose key is its policy's.
    pub(super) async fn advance_release(&mut self) -> Result<(), Error> {
        let (shared, caches, key) = (self.shared, self.caches, object_key(self.key));
        if caches.rollout_policies.is_undecodable(&key) {
            return Ok(());
        }
        let bindings = caches.bindings.find(&BINDINGS_BY_RELEASE, &key.to_string());
        let namespace = key.namespace.as_deref().unwrap_or_default();
        let release = Release::new(namespace, &key.name, bindings, caches);
        let readings = self.read_metrics(release.rollout.as_deref()).await;
        let now = shared.now();
        let clusters = caches.clusters.list(None);
        let clusters: Vec<_> = clusters.iter().map(Arc::as_ref).collect();
        let change = shared.interpreter.run(|rules| release.observe(rules, &clusters, now)).await?;
        let quiet = release.policy.as_ref().map(|it| it.spec.clone()).unwrap_or_default().quiet();
        let is_quiet = self.gather(change, Duration::from_secs(quiet.unsigned_abs().into()));

        let change = self.memory.gathered.as_ref().map(|it| &it.change);
        let clock = Clock { now, informed_at: shared.informed_at, readings: &readings };
        let step = release.advance(change, is_quiet, &clusters, clock);
        let about = || ObjectReference {
            api_version: Some(caches.rollout_policies.resource().api_version.clone()),
            kind: Some(caches.rollout_policies.resource().kind.clone()),
            namespace: key.namespace.clone(),
            name: Some(key.name.clone()),
            uid: release.policy.as_ref().and_then(|it| it.metadata.uid.clone()),
            ..ObjectReference::default()
        };
        // Each write brings the next pass.
        self.take(step, about).await.map(drop)
    }

    /// Remembers a release's change, and gives whether it has stayed the same for long enough.
    fn gather(&mut self, change: Option<Observation>, quiet: Duration) -> bool {
        let (now, earlier) = (self.shared.now(), self.memory.gathered.take());
        let Some(change) = change else {
            return true;
        };
        let began = earlier.as_ref().map_or(now, |it| it.began);
        let since = earlier.filter(|it| it.change.is_same(&change)).map_or(now, |it| it.since);
        self.memory.gathered = Some(Box::new(Gathered { change, since, began }));
        let end = later(since, quiet).min(later(began, quiet * MOST_QUIET_PERIODS));
        let is_quiet = end <= now || !self.shared.options.waits_for_others;
        self.again(self.shared.next_at((!is_quiet).then_some(end)));
        is_quiet
    }

    async fn read_metrics(&mut self, rollout: Option<&StagedRollout>) -> Arc<[Reading]> {
        let (shared, earlier) = (self.shared, self.memory.readings.take());
        let questions = rollout.map(|it| questions(it, self.caches)).unwrap_or_default();
        if questions.is_empty() {
            return Arc::default();
        }
        self.again(Next::After(READ_EVERY));
        let fresh = earlier.filter(|(readings, at)| {
            since(*at, shared.now()) < READING_LASTS
                && readings.iter().map(|it| &it.question).eq(&questions)
        });
        let read =
            async |question| Reading { values: shared.services.measure(&question).await, question };
        let readings = match fresh {
            Some(fresh) => fresh,
            None => (join_all(questions.into_iter().map(read)).await.into(), shared.now()),
        };
        self.memory.readings.insert(readings).0.clone()
    }

    async fn take(
        &mut self,
        step: Step,
        about: impl FnOnce() -> ObjectReference,
    ) -> Result<Then, Error> {
        let rollouts = &self.caches.rollouts;
        match step {
            Step::Stay(until) => {
                self.again(self.shared.next_at(until));
                Ok(Then::GoOn)
            }
            Step::Create(rollout) => {
                let created = rollouts.create(&rollout).await;
                created.map(|_| Then::AskAgain).map_err(Error::cannot("create the rollout"))
            }
            Step::Delete(rollout) => {
                let deleted = rollouts.delete(&rollout.metadata).await;
                deleted.map(|()| Then::Stop).map_err(Error::cannot("delete the rollout"))
            }
            Step::Record { rollout, revision, status } => {
                if let Some(revision) = revision {
                    self.shared.store_revision(&rollout, status.revision, &revision).await?;
                    self.memory.gathered = None;
                }
                let written = rollouts.set_status(&rollout.metadata, &status).await;
                written.map_err(Error::cannot("write the rollout's status"))?;
                self.announce_rollout(about(), &rollout, &status);
                // The write brings the next pass, which sets the timer.
                Ok(Then::GoOn)
            }
        }
    }

    fn announce_rollout(
        &self,
        about: ObjectReference,
        old: &StagedRollout,
        new: &StagedRolloutStatus,
    ) {
        let (severity, reason) = match new.phase {
            _ if old.status.as_ref().map_or(Phase::Complete, |old| old.phase) == new.phase => {
                return;
            }
            Phase::Progressing | Phase::Paused => return,
            Phase::AwaitingApproval => (Severity::Normal, "RolloutAwaitingApproval"),
            Phase::Complete => (Severity::Normal, "RolloutComplete"),
            Phase::Halted => (Severity::Warning, "RolloutHalted"),
            Phase::RolledBack => (Severity::Warning, "RolledBack"),
        };
        self.tell(about, severity, reason, new.message.clone());
    }
}

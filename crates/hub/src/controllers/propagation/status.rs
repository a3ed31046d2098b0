//! Writing the binding's and the template's status, no more often than is useful.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::{Duration, Instant},
};

use flotilla_planner::{Binding, Delivery, Scheduling, Template, TemplateKey};
use flotilla_runtime::{Contention, Next, Severity};
use jiff::Timestamp;
use serde_json::Value;

use super::{Controller, Error, events::reference};
use crate::templates::WatchedKind;

/// How long a binding's status waits for every cluster to answer, so as to be written once.
const PATIENCE: Duration = Duration::from_secs(3);

/// What decides when one template's statuses are written.
#[derive(Default)]
pub(super) struct Pacing {
    /// Since when the binding's status has been held back for clusters that have yet to answer.
    waiting_since: Option<Instant>,
    /// A digest of the template's status as we last wrote it.
    written: Option<u64>,
    contention: Contention,
}

impl Controller {
    pub(super) async fn report(
        &self,
        kind: &WatchedKind,
        template: &Template,
        binding: &Binding,
        scheduling: &Scheduling,
        deliveries: &[Delivery],
    ) -> Result<Next, Error> {
        let report =
            self.hub.planner.report(template, binding, scheduling, deliveries, Timestamp::now());
        let wait = self.remaining_wait(template.key(), report.can_wait);
        if wait.is_none() && binding.status.as_ref() != Some(&report.binding) {
            let store = self.hub.bindings.store(&binding.metadata);
            store
                .set_status(&binding.metadata, &report.binding)
                .await
                .map_err(Error::cannot("write the binding's status"))?;
            self.announce_failures(template, binding, &report.binding);
        }
        let pause = match &report.template {
            Some(status) => self.write_template_status(kind, template, status).await?,
            None => None,
        };
        Ok(wait.into_iter().chain(pause).min().map_or(Next::Idle, Next::After))
    }

    /// A cluster that never answers delays the status once, not at every change on the others.
    fn remaining_wait(&self, key: &TemplateKey, can_wait: bool) -> Option<Duration> {
        self.pace(key, |pacing| {
            pacing.waiting_since =
                can_wait.then(|| pacing.waiting_since.unwrap_or_else(Instant::now));
            PATIENCE.checked_sub(pacing.waiting_since?.elapsed())
        })
    }

    /// Gives how long to wait instead, if something else on the hub keeps writing this status.
    async fn write_template_status(
        &self,
        kind: &WatchedKind,
        template: &Template,
        status: &Value,
    ) -> Result<Option<Duration>, Error> {
        let now = Instant::now();
        let (turn, fight_began) = self.pace(template.key(), |pacing| {
            let is_overwritten =
                pacing.written.is_some_and(|written| written != digest(template.status()));
            let was_fight = pacing.contention.is_fight(now);
            let turn = if is_overwritten { pacing.contention.try_restore(now) } else { Ok(()) };
            (turn, !was_fight && pacing.contention.is_fight(now))
        });
        if fight_began {
            let message = "Something else on the hub keeps writing this status. A hub must run no workload controllers.";
            self.record(
                reference(template),
                Severity::Warning,
                "AggregateStatusFailed",
                message.to_owned(),
            );
        }
        if turn.is_ok() {
            let stored = kind.store.set_status(template.metadata(), status).await;
            let stored = stored.map_err(Error::cannot("write the template's status"))?.to_value();
            self.pace(template.key(), |pacing| pacing.written = Some(digest(&stored["status"])));
        }
        Ok(turn.err())
    }

    fn pace<T>(&self, key: &TemplateKey, decide: impl FnOnce(&mut Pacing) -> T) -> T {
        decide(self.pacing.lock().entry(key.clone()).or_default())
    }
}

fn digest(status: &Value) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(status)
}

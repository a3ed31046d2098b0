//! Writing the binding's and the template's status, no more often than is useful.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::{Duration, Instant},
};

use flotilla_api::Metadata;
use flotilla_planner::{Binding, Delivery, Placed, Snapshot, Template, TemplateKey, stalled};
use flotilla_runtime::{Contention, Edit, Next, ObjectKey, Priority, Severity, with_causes};
use jiff::Timestamp;
use serde_json::Value;

use super::{Controller, Error, events::reference};
use crate::templates::WatchedKind;

/// How long a binding's status waits for every cluster to answer, so as to be written once.
const PATIENCE: Duration = Duration::from_secs(3);
/// While the hub is busy the answers themselves wait behind deliveries, and so it waits up to this.
const PATIENCE_WHEN_BUSY: Duration = Duration::from_mins(10);

/// What decides when one template's statuses are written.
#[derive(Default)]
pub(super) struct Pacing {
    /// Since when the binding's status has been held back for clusters that have yet to answer.
    waiting_since: Option<Instant>,
    has_waited: bool,
    /// It is being patient because the hub is busy, and needs a pass once that is over.
    awaits_lull: bool,
    /// A digest of the template's status as we last wrote it.
    written: Option<u64>,
    contention: Contention,
}

impl Pacing {
    /// A cluster that never answers delays the status once, not at every change on the others.
    fn remaining_wait(&mut self, can_wait: bool, is_busy: bool, now: Instant) -> Option<Duration> {
        self.waiting_since = can_wait.then(|| self.waiting_since.unwrap_or(now));
        let patience = if is_busy { PATIENCE_WHEN_BUSY } else { PATIENCE };
        let wait = (self.waiting_since.filter(|_| !self.has_waited))
            .and_then(|since| patience.checked_sub(now.duration_since(since)));
        self.has_waited = can_wait && wait.is_none();
        self.awaits_lull = is_busy && wait.is_some();
        wait
    }
}

impl Controller {
    pub(super) async fn report(
        &self,
        kind: &WatchedKind,
        snapshot: Snapshot<'_>,
        binding: &Binding,
        placed: &Placed,
        deliveries: &[Delivery],
    ) -> Result<Next, Error> {
        let (hub, template, now) = (&*self.hub, snapshot.template, Timestamp::now());
        let report = (hub.interpretation)
            .run(|rules| hub.planner.report(rules, snapshot, binding, placed, deliveries, now))
            .await;
        // An answer that a busy hub holds up is worth waiting for, and one from an outage is not.
        let is_busy = hub.throttle.is_busy() && !report.has_outage;
        let wait = self.remaining_wait(template.key(), report.can_wait, is_busy);
        if wait.is_some() && snapshot.binding.is_none() {
            // A first delivery has nothing to do until a cluster answers, or the wait is over.
            hub.propagation.drop_echo(template.key());
        }
        let had_written = hub.propagation.has_echo(template.key());
        if wait.is_none() && binding.status.as_ref() != Some(&report.binding) {
            let store = self.hub.bindings.store(&binding.metadata);
            store
                .replace_status(&binding.metadata, &report.binding)
                .await
                .map_err(Error::cannot("write the binding's status"))?;
            self.announce_failures(template, binding, &report.binding);
        }
        if let Some(error) = report.aggregation_error {
            return Err(Error::Aggregate(error));
        }
        let pause = match &report.template {
            Some(status) => self.write_template_status(kind, template, status).await?,
            None => None,
        };
        // An inline status moves the template's generation, which every manifest quotes.
        if report.is_at_rest && !had_written && !hub.templates.has_inline_status(kind) {
            hub.propagation.drop_echo(template.key());
        }
        Ok(wait.into_iter().chain(pause).min().map_or(Next::Idle, Next::After))
    }

    /// Says on the binding why no plan can be made.
    pub(super) async fn report_stall(
        &self,
        binding: &Binding,
        error: &flotilla_planner::Error,
    ) -> Result<(), Error> {
        let status = stalled(binding, &with_causes(error), Timestamp::now());
        if binding.status.as_ref() != Some(&status) {
            let store = self.hub.bindings.store(&binding.metadata);
            let written = store.replace_status(&binding.metadata, &status).await;
            written.map_err(Error::cannot("write the binding's status"))?;
        }
        Ok(())
    }

    /// After each busy spell, gives a pass to the bindings that still wait. Were they to look for
    /// themselves, a long flood would cost several passes over each.
    pub(super) async fn follow_busy_spells(&self) {
        loop {
            self.lull_awaited.notified().await;
            tokio::time::sleep(PATIENCE).await;
            while self.hub.throttle.is_busy() {
                tokio::time::sleep(PATIENCE).await;
            }
            let waiting: Vec<TemplateKey> = (self.pacing.lock().iter())
                .filter(|(_, pacing)| pacing.awaits_lull)
                .map(|(key, _)| key.clone())
                .collect();
            self.hub.propagation.add_all(waiting, Priority::Routine);
        }
    }

    fn remaining_wait(&self, key: &TemplateKey, can_wait: bool, is_busy: bool) -> Option<Duration> {
        let wait =
            self.pace(key, |pacing| pacing.remaining_wait(can_wait, is_busy, Instant::now()));
        if is_busy && wait.is_some() {
            self.lull_awaited.notify_one();
        }
        wait
    }

    /// Gives how long to wait instead, if something else on the hub keeps writing this status.
    async fn write_template_status(
        &self,
        kind: &WatchedKind,
        template: &Template,
        status: &Value,
    ) -> Result<Option<Duration>, Error> {
        // Writing such a status moves the generation, so one that quotes it would never settle.
        let is_inline = self.hub.templates.has_inline_status(kind);
        if is_inline && without_generations(status) == without_generations(template.status()) {
            return Ok(None);
        }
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
            let metadata = template.metadata();
            let stored = if is_inline {
                let version = ("/metadata/resourceVersion", metadata.version().into());
                let edit = Edit::Set(metadata.uid(), vec![version, ("/status", status.clone())]);
                kind.store.edit(&ObjectKey::of(metadata), edit).await
            } else {
                kind.store.set_status(metadata, status).await
            };
            let stored = stored.map_err(Error::cannot("write the template's status"))?.to_value();
            self.pace(template.key(), |pacing| pacing.written = Some(digest(&stored["status"])));
        }
        Ok(turn.err())
    }

    fn pace<T>(&self, key: &TemplateKey, decide: impl FnOnce(&mut Pacing) -> T) -> T {
        decide(self.pacing.lock().entry(key.clone()).or_default())
    }
}

fn without_generations(status: &Value) -> Value {
    match status {
        Value::Object(fields) => (fields.iter())
            .filter(|(key, _)| *key != "generation" && !key.ends_with("Generation"))
            .map(|(key, value)| (key.clone(), without_generations(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_generations).collect(),
        other => other.clone(),
    }
}

fn digest(status: &Value) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_outwaits_a_busy_spell_but_a_silent_cluster_delays_it_only_once() {
        let (mut pacing, start) = (Pacing::default(), Instant::now());
        let mut at = |seconds, can_wait, is_busy| {
            let now = start + Duration::from_secs(seconds);
            let wait = pacing.remaining_wait(can_wait, is_busy, now);
            (wait.map(|wait| wait.as_secs()), pacing.awaits_lull)
        };
        assert_eq!(at(0, true, false), (Some(3), false));
        assert_eq!(at(100, true, true), (Some(500), true));
        assert_eq!(at(101, true, false), (None, false));
        assert_eq!(at(102, true, true), (None, false));
        assert_eq!(at(103, false, false), (None, false));
        assert_eq!(at(104, true, true), (Some(600), true));
        assert_eq!(at(705, true, true), (None, false));
    }
}

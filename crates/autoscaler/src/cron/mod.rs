//! Scaling by the clock.
//!
//! The status is the only timer. A rule is due once its `nextExecutionTime` has passed, and the
//! write that records a run also moves that time on. So a new leader goes on where the last stopped.

mod run;
mod schedule;
#[cfg(test)]
mod tests;

use flotilla_api::autoscaling::{
    CronFederatedHPA, CronFederatedHPARule, CronFederatedHPAStatus, ExecutionHistory,
    FailedExecution, SuccessfulExecution,
};
use jiff::{Timestamp, tz::TimeZone};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub use self::{
    run::{CLAIM_ANNOTATION, Run, Size, Step},
    schedule::{Schedule, ScheduleError, time_zone},
};

const USUAL_HISTORY: i32 = 3;
/// With 32 failures of each rule, a status must still be writable.
const MESSAGE_BYTES: usize = 512;

/// A CronFederatedHPA's rules at one moment.
pub struct Agenda<'a> {
    entries: Vec<Entry<'a>>,
    now: Timestamp,
}

struct Entry<'a> {
    rule: &'a CronFederatedHPARule,
    size: Size,
    /// `None` if it is suspended, or so malformed that admission would have refused it.
    times: Option<(Schedule, TimeZone)>,
    history: ExecutionHistory,
    due: Option<Timestamp>,
}

impl<'a> Agenda<'a> {
    /// `own_zone` is for rules that name none.
    pub fn new(cron: &'a CronFederatedHPA, own_zone: &TimeZone, now: Timestamp) -> Self {
        let histories = cron.status.as_ref().map_or(&[][..], |it| &it.execution_histories);
        let entry = |rule: &'a CronFederatedHPARule| {
            let stored = histories.iter().find(|history| history.rule_name == rule.name);
            let history = stored.cloned().unwrap_or_else(|| ExecutionHistory {
                rule_name: rule.name.clone(),
                ..ExecutionHistory::default()
            });
            let times = (Schedule::parse(&rule.schedule).ok())
                .zip(time_zone(rule.time_zone.as_deref(), own_zone))
                .filter(|_| rule.suspend != Some(true));
            let due = (times.as_ref().zip(history.next_execution_time.as_ref()))
                .and_then(|((schedule, zone), next)| schedule.latest(next.0, now, zone));
            let size = if cron.targets_autoscaler() {
                Size {
                    replicas: None,
                    min: rule.target_min_replicas,
                    max: rule.target_max_replicas,
                }
            } else {
                Size { replicas: rule.target_replicas, ..Size::default() }
            };
            Entry { rule, size, times, history, due }
        };
        Self { entries: cron.spec.rules.iter().map(entry).collect(), now }
    }

    /// The run that has been due for longest. Of several at one time, the first in the spec.
    pub fn next_run(&self) -> Option<Run> {
        let waiting = || self.entries.iter().filter_map(|entry| Some((entry.due?, entry)));
        let (due, first) = waiting().min_by_key(|(due, _)| *due)?;
        let overtaker =
            waiting().find(|(later, it)| *later > due && it.size.over(first.size) == it.size);
        Some(Run {
            rule: first.rule.name.clone(),
            due,
            size: first.size,
            overtaken_by: overtaker.map(|(_, entry)| entry.rule.name.clone()),
        })
    }

    /// Enters a run's success, or why it failed.
    pub fn record(&mut self, run: &Run, outcome: Result<(), &str>) {
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.rule.name == run.rule) else {
            return;
        };
        entry.due = None;
        let (schedule_time, execution_time) = (Time(run.due), Time(self.now));
        match outcome {
            Ok(()) => entry.history.successful_executions.insert(
                0,
                SuccessfulExecution {
                    schedule_time,
                    execution_time,
                    applied_replicas: run.size.replicas,
                    applied_max_replicas: run.size.max,
                    applied_min_replicas: run.size.min,
                },
            ),
            Err(cause) => {
                let message = cause[..cause.floor_char_boundary(MESSAGE_BYTES)].to_owned();
                let failure = FailedExecution { schedule_time, execution_time, message };
                entry.history.failed_executions.insert(0, failure);
            }
        }
    }

    /// The status to store. A rule that is still due keeps its time.
    pub fn into_status(self) -> CronFederatedHPAStatus {
        let histories = self.entries.into_iter().map(|entry| entry.into_history(self.now));
        CronFederatedHPAStatus { execution_histories: histories.collect() }
    }
}

impl Entry<'_> {
    fn into_history(self, now: Timestamp) -> ExecutionHistory {
        let Self { rule, times, mut history, due, .. } = self;
        if due.is_none() {
            // A clock that is behind the last leader's must not bring a run's time round again.
            let successes = history.successful_executions.iter().map(|it| it.schedule_time.0);
            let failures = history.failed_executions.iter().map(|it| it.schedule_time.0);
            let start = successes.chain(failures).fold(now, Timestamp::max);
            history.next_execution_time =
                times.and_then(|(schedule, zone)| schedule.after(start, &zone)).map(Time);
        }
        let limit = |given: Option<i32>| given.unwrap_or(USUAL_HISTORY).try_into().unwrap_or(0);
        history.successful_executions.truncate(limit(rule.successful_history_limit));
        history.failed_executions.truncate(limit(rule.failed_history_limit));
        history
    }
}

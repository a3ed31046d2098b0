//! Stopping a container gracefully: its preStop hook, its stop signal, and at last a kill.

use std::time::{Duration, Instant};

use super::Pass;
use crate::cri::LEAST_GRACE;
use crate::cri::job::Job;
use crate::cri::observed::Observed;
use crate::cri::plan::Cause;

const DEFAULT_GRACE: i64 = 30;
const RETRY: Duration = Duration::from_secs(2);

pub(super) struct Stopping {
    pub(super) cause: Cause,
    deadline: Instant,
    _job: Job<()>,
}

impl Pass<'_> {
    /// Begins to stop the run. If that has begun, only an earlier deadline changes anything.
    pub(super) fn stop(&mut self, id: &str, cause: Cause, observed: &Observed) {
        let Some(run) = observed.runs.iter().find(|run| run.id == id) else {
            return;
        };
        let failure = run.health.failure.as_ref().filter(|_| cause == Cause::Unhealthy);
        let deadline = self.deadline(cause, failure.and_then(|failure| failure.grace));
        let earlier = self.memory.stops.get(id);
        if earlier.is_some_and(|earlier| earlier.deadline <= deadline) {
            return;
        }
        let (is_first, cause) = (earlier.is_none(), earlier.map_or(cause, |earlier| earlier.cause));
        let warn = self.warner();
        if let Some(failure) = failure.filter(|_| is_first) {
            warn(failure.reason, failure.message.clone());
        }

        let hook = self.container(&run.name).filter(|_| is_first).and_then(|container| {
            let hook = container.lifecycle.as_ref()?.pre_stop.clone()?;
            Some((self.target(run, container, observed), hook))
        });
        let (cri, run_id) = (self.site.cri.clone(), id.to_owned());
        let job = Job::spawn(self.waker.clone(), async move {
            let left = || deadline.saturating_duration_since(Instant::now());
            if let Some((target, hook)) = hook.filter(|_| !left().is_zero())
                && let Err(cause) = target.run_hook(&hook, left()).await
            {
                let name = &target.container.name;
                warn("FailedPreStopHook", format!("The preStop hook of {name} failed: {cause}"));
            }
            while let Err(error) = cri.stop_container(&run_id, left().max(LEAST_GRACE)).await {
                tracing::warn!(container = run_id, "cannot stop the container: {error}");
                tokio::time::sleep(RETRY).await;
            }
        });
        self.memory.stops.insert(id.to_owned(), Stopping { cause, deadline, _job: job });
    }

    /// A pod that is over has one grace period for all its containers.
    fn deadline(&mut self, cause: Cause, own_grace: Option<i64>) -> Instant {
        let seconds = own_grace
            .or(self.pod.metadata.deletion_grace_period_seconds)
            .or(self.spec.termination_grace_period_seconds)
            .unwrap_or(DEFAULT_GRACE);
        let seconds = seconds.clamp(0, i32::MAX.into()).unsigned_abs();
        let from_now = Instant::now() + Duration::from_secs(seconds);
        if cause != Cause::PodIsOver {
            return from_now;
        }
        *self.memory.deadline.insert(self.memory.deadline.map_or(from_now, |set| set.min(from_now)))
    }
}

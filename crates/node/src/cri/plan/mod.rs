//! What to do next for a pod. Pure: the time is an argument.

#[cfg(test)]
mod tests;

use std::time::Duration;

use flotilla_runtime::Backoff;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use lifted::pods::is_sidecar;

use super::api::ContainerState;
use super::observed::{Observed, Run, Sandbox};
use crate::pod::containers;

/// Before the second and later restarts. The first is immediate.
const RESTART: Backoff = Backoff { first: Duration::from_secs(10), limit: Duration::from_mins(5) };
/// A run this long wipes out the back-off.
const LONG_RUN: Duration = Duration::from_mins(10);
/// The latest, and the one that `kubectl logs --previous` reads.
const RUNS_KEPT: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Run,
    Stop,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub(super) steps: Vec<Step>,
    /// Nothing of the pod will start again.
    pub(super) is_over: bool,
    /// When the first back-off ends.
    pub(super) wait: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Step {
    StartSandbox { attempt: u32 },
    StopSandbox { id: String },
    RemoveSandbox { id: String },
    Start { name: String, attempt: u32, streak: u32 },
    Stop { id: String, cause: Cause },
    Remove { id: String },
}

/// Why a container is stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// A probe or its postStart hook failed.
    Unhealthy,
    NewImage,
    /// Its sandbox has died, or the runtime has lost track of it.
    Lost,
    PodIsOver,
}

pub(super) fn plan(spec: &PodSpec, observed: &Observed, goal: Goal, now: Timestamp) -> Plan {
    let is_over = goal == Goal::Stop || has_finished(spec, observed);
    let mut planner = Planner { spec, observed, now, plan: Plan { is_over, ..Plan::default() } };
    planner.remove_unstarted();
    match observed.sandbox() {
        _ if is_over => planner.wind_down(),
        Some(sandbox) => planner.advance(sandbox),
        None => planner.replace_sandbox(),
    }
    planner.remove_old();
    planner.plan
}

/// Whether a container whose latest run has exited gets another, while the pod goes on.
pub(super) fn is_due_again(spec: &PodSpec, container: &Container, latest: &Run) -> bool {
    let is_init = !spec.containers.iter().any(|main| main.name == container.name);
    let was_updated = latest.is_superseded && has_new_image(container, latest);
    match spec.restart_policy.as_deref() {
        _ if was_updated || (is_init && is_sidecar(container)) => true,
        Some("Never") => false,
        Some("OnFailure") => !latest.has_succeeded(),
        _ => !is_init || !latest.has_succeeded(),
    }
}

/// How long after the end of `latest` the next run may begin.
pub(super) fn back_off(container: &Container, latest: &Run) -> Duration {
    next_streak(container, latest)
        .checked_sub(2)
        .map_or(Duration::ZERO, |count| RESTART.delay(count))
}

fn next_streak(container: &Container, latest: &Run) -> u32 {
    if has_new_image(container, latest) {
        0
    } else if latest.finished_at.duration_since(latest.started_at).unsigned_abs() >= LONG_RUN {
        1
    } else {
        latest.streak.saturating_add(1)
    }
}

fn has_new_image(container: &Container, run: &Run) -> bool {
    container.image.as_deref().unwrap_or_default() != run.image
}

fn has_finished(spec: &PodSpec, observed: &Observed) -> bool {
    let last_run = |container: &Container| {
        let latest = observed.latest(&container.name)?;
        (!latest.is_alive() && !is_due_again(spec, container, latest)).then_some(latest)
    };
    spec.init_containers.iter().flatten().filter_map(last_run).any(|run| run.exit_code != 0)
        || spec.containers.iter().all(|container| last_run(container).is_some())
}

struct Planner<'a> {
    spec: &'a PodSpec,
    observed: &'a Observed,
    now: Timestamp,
    plan: Plan,
}

impl Planner<'_> {
    /// Init containers one at a time, and then the others.
    fn advance(&mut self, sandbox: &Sandbox) {
        let (spec, observed) = (self.spec, self.observed);
        for container in containers(spec) {
            let alive = observed.latest(&container.name).filter(|run| run.is_alive());
            if let Some((run, cause)) = alive.and_then(|run| Some((run, ailment(container, run)?)))
            {
                self.stop(run, cause);
            }
        }

        // A new sandbox is initialised anew.
        let here =
            |one: &Container| observed.latest(&one.name).filter(|run| run.sandbox == sandbox.id);
        let is_initialized = spec.containers.iter().any(|container| here(container).is_some());
        for init in spec.init_containers.iter().flatten() {
            let is_done = if is_sidecar(init) {
                self.start_unless_alive(init);
                here(init).is_some_and(|run| run.is_alive() && run.health.is_started)
            } else if is_initialized || here(init).is_some_and(|run| is_settled(spec, init, run)) {
                true
            } else {
                self.start_unless_alive(init);
                false
            };
            if !is_done && !is_initialized {
                return;
            }
        }

        for container in &spec.containers {
            let latest = observed.latest(&container.name);
            let is_starting = !latest.is_some_and(|run| is_settled(spec, container, run))
                && self.start_unless_alive(container);
            // A postStart hook holds back the containers after it.
            let has_hook =
                (container.lifecycle.as_ref()).is_some_and(|all| all.post_start.is_some());
            if (is_starting && has_hook)
                || latest.is_some_and(|run| run.is_alive() && run.health.is_in_hook)
            {
                return;
            }
        }
    }

    /// Says whether it is started now.
    fn start_unless_alive(&mut self, container: &Container) -> bool {
        let (attempt, streak) = match self.observed.latest(&container.name) {
            None => (0, 0),
            Some(latest) if latest.is_alive() => return false,
            Some(latest) => {
                let since_end =
                    self.now.duration_since(latest.finished_at).try_into().unwrap_or_default();
                let left = back_off(container, latest).saturating_sub(since_end);
                if !left.is_zero() {
                    self.plan.wait = Some(self.plan.wait.map_or(left, |wait| wait.min(left)));
                    return false;
                }
                (latest.attempt.saturating_add(1), next_streak(container, latest))
            }
        };
        self.plan.steps.push(Step::Start { name: container.name.clone(), attempt, streak });
        true
    }

    fn replace_sandbox(&mut self) {
        let observed = self.observed;
        observed.alive().for_each(|run| self.stop(run, Cause::Lost));
        if observed.alive().next().is_none() {
            self.release_sandboxes();
            let attempt = observed.sandboxes.first().map_or(0, |old| old.attempt.saturating_add(1));
            self.plan.steps.push(Step::StartSandbox { attempt });
        }
    }

    /// Sidecars outlive the other containers, and stop one at a time, last first.
    fn wind_down(&mut self) {
        let (spec, observed) = (self.spec, self.observed);
        let sidecars = || spec.init_containers.iter().flatten().filter(|init| is_sidecar(init));
        let is_main = |run: &&Run| !sidecars().any(|sidecar| sidecar.name == run.name);
        let mut next: Vec<&Run> = observed.alive().filter(is_main).collect();
        if next.is_empty() {
            let alive = |sidecar: &Container| observed.alive().find(|run| run.name == sidecar.name);
            next.extend(sidecars().rev().find_map(alive));
        }
        if next.is_empty() {
            self.release_sandboxes();
        }
        for run in next {
            self.stop(run, Cause::PodIsOver);
        }
    }

    fn stop(&mut self, run: &Run, cause: Cause) {
        self.plan.steps.push(Step::Stop { id: run.id.clone(), cause });
    }

    fn release_sandboxes(&mut self) {
        let held = self.observed.sandboxes.iter().filter(|sandbox| !sandbox.is_released);
        self.plan.steps.extend(held.map(|sandbox| Step::StopSandbox { id: sandbox.id.clone() }));
    }

    /// What an agent left when it died between creating a container and starting it.
    fn remove_unstarted(&mut self) {
        let unstarted =
            self.observed.runs.iter().filter(|run| run.state == ContainerState::Created);
        self.plan.steps.extend(unstarted.map(|run| Step::Remove { id: run.id.clone() }));
    }

    fn remove_old(&mut self) {
        let observed = self.observed;
        for container in containers(self.spec) {
            let old =
                observed.runs_of(&container.name).skip(RUNS_KEPT).filter(|run| !run.is_alive());
            self.plan.steps.extend(old.map(|run| Step::Remove { id: run.id.clone() }));
        }
        let is_empty =
            |sandbox: &&Sandbox| !observed.runs.iter().any(|run| run.sandbox == sandbox.id);
        let old = observed.sandboxes.iter().skip(1).filter(is_empty);
        self.plan.steps.extend(old.map(|sandbox| Step::RemoveSandbox { id: sandbox.id.clone() }));
    }
}

/// Whether the run has exited, and is the container's last.
fn is_settled(spec: &PodSpec, container: &Container, run: &Run) -> bool {
    !run.is_alive() && !is_due_again(spec, container, run)
}

fn ailment(container: &Container, run: &Run) -> Option<Cause> {
    if run.state == ContainerState::Unknown {
        Some(Cause::Lost)
    } else if has_new_image(container, run) {
        Some(Cause::NewImage)
    } else {
        run.health.failure.is_some().then_some(Cause::Unhealthy)
    }
}

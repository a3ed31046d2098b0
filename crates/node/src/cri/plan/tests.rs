use serde_json::{Value, from_value, json};

use super::*;
use crate::cri::probes::{Failure, Health};

/// A pod on a runtime that does as it is told, at once.
struct World {
    spec: PodSpec,
    observed: Observed,
    second: i64,
    goal: Goal,
}

impl World {
    fn new(policy: &str, init: &[Value], main: &[Value]) -> Self {
        let spec = json!({"restartPolicy": policy, "initContainers": init, "containers": main});
        Self {
            spec: from_value(spec).unwrap(),
            observed: Observed::default(),
            second: 0,
            goal: Goal::Run,
        }
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_second(self.second).unwrap()
    }

    fn plan(&self) -> Plan {
        plan(&self.spec, &self.observed, self.goal, self.now())
    }

    /// Carries out one plan, and describes it.
    fn step(&mut self) -> String {
        let steps: Vec<_> = self.plan().steps.into_iter().map(|step| self.take(step)).collect();
        steps.join(", ")
    }

    fn take(&mut self, step: Step) -> String {
        let now = self.now();
        let Observed { sandboxes, runs, .. } = &mut self.observed;
        match step {
            Step::StartSandbox { attempt } => {
                sandboxes.insert(
                    0,
                    Sandbox {
                        id: format!("s{attempt}"),
                        attempt,
                        is_ready: true,
                        is_released: false,
                    },
                );
                format!("start s{attempt}")
            }
            Step::StopSandbox { id } => {
                let sandbox = sandboxes.iter_mut().find(|sandbox| sandbox.id == id).unwrap();
                (sandbox.is_ready, sandbox.is_released) = (false, true);
                format!("stop {id}")
            }
            Step::Start { name, attempt, streak } => {
                let container = containers(&self.spec).find(|one| one.name == name).unwrap();
                let (id, sandbox) = (format!("{name}{attempt}"), sandboxes[0].id.clone());
                runs.insert(
                    0,
                    Run {
                        id: id.clone(),
                        name,
                        sandbox,
                        attempt,
                        streak,
                        state: ContainerState::Running,
                        started_at: now,
                        image: container.image.clone().unwrap_or_default(),
                        health: Health::of_new(container),
                        ..Run::default()
                    },
                );
                format!("start {id}")
            }
            Step::Stop { id, cause } => {
                self.exit(&id, 0);
                self.run(&id).is_superseded = cause != Cause::PodIsOver;
                format!("stop {id}")
            }
            Step::Remove { id } | Step::RemoveSandbox { id } => {
                runs.retain(|run| run.id != id);
                sandboxes.retain(|sandbox| sandbox.id != id);
                format!("remove {id}")
            }
        }
    }

    /// Every plan until there is nothing to do.
    fn settle(&mut self) -> String {
        let plans: Vec<_> =
            (0..20).map(|_| self.step()).take_while(|plan| !plan.is_empty()).collect();
        plans.join("; ")
    }

    fn run(&mut self, id: &str) -> &mut Run {
        self.observed.runs.iter_mut().find(|run| run.id == id).unwrap()
    }

    fn exit(&mut self, id: &str, code: i32) -> &mut Self {
        let now = self.now();
        let run = self.run(id);
        (run.state, run.exit_code, run.finished_at) = (ContainerState::Exited, code, now);
        self
    }
}

fn plain(name: &str) -> Value {
    json!({"name": name})
}

fn sidecar(name: &str) -> Value {
    json!({"name": name, "restartPolicy": "Always"})
}

#[test]
fn init_containers_go_in_order_and_sidecars_stop_last_in_reverse() {
    let probed = json!({"name": "x", "restartPolicy": "Always", "startupProbe": {}});
    let mut world =
        World::new("Never", &[probed, plain("i"), sidecar("y")], &[plain("a"), plain("b")]);
    assert_eq!(world.settle(), "start s0; start x0");
    world.run("x0").health.is_started = true;
    assert_eq!(world.settle(), "start i0");
    assert_eq!(world.exit("i0", 0).settle(), "start y0; start a0, start b0");
    assert_eq!(world.exit("y0", 0).exit("a0", 1).settle(), "start y1");
    assert_eq!(world.exit("b0", 0).settle(), "stop y1; stop x0; stop s0");
    assert!(world.plan().is_over);
}

#[test]
fn the_restart_policy_decides_what_follows_an_exit() {
    let after = |policy, init_code, main_code| {
        let mut world = World::new(policy, &[plain("i")], &[plain("a")]);
        world.settle();
        let after_init = world.exit("i0", init_code).settle();
        if init_code == 0 { world.exit("a0", main_code).settle() } else { after_init }
    };
    let policies = ["Always", "OnFailure", "Never"];
    assert_eq!(policies.map(|policy| after(policy, 1, 0)), ["start i1", "start i1", "stop s0"]);
    assert_eq!(policies.map(|policy| after(policy, 0, 1)), ["start a1", "start a1", "stop s0"]);
    assert_eq!(policies.map(|policy| after(policy, 0, 0)), ["start a1", "stop s0", "stop s0"]);
}

#[test]
fn the_back_off_doubles_to_five_minutes_and_a_long_run_wipes_it_out() {
    let mut world = World::new("Always", &[], &[plain("a")]);
    world.settle();
    let mut waits = Vec::new();
    for (attempt, length) in [1, 1, 1, 1, 1, 1, 1, 599, 600, 1].into_iter().enumerate() {
        world.second += length;
        let wait = world.exit(&format!("a{attempt}"), 1).plan().wait.unwrap_or_default().as_secs();
        world.second += wait.cast_signed();
        waits.push(wait);
        world.settle();
        assert_eq!(world.observed.runs.len(), 2);
    }
    assert_eq!(waits, [0, 10, 20, 40, 80, 160, 300, 300, 0, 10]);
}

#[test]
fn an_unhealthy_container_has_failed_even_if_it_exits_cleanly() {
    for (policy, expected) in [("OnFailure", "stop a0; start a1"), ("Never", "stop a0; stop s0")] {
        let mut world = World::new(policy, &[], &[plain("a")]);
        world.settle();
        world.run("a0").health.failure = Some(Failure::default());
        assert_eq!(world.settle(), expected);
    }
}

#[test]
fn a_new_image_restarts_only_its_container_whatever_the_policy() {
    let mut world = World::new("Never", &[], &[plain("a"), plain("b")]);
    world.settle();
    world.spec.containers[1].image = Some("v2".to_owned());
    assert_eq!(world.settle(), "stop b0; start b1");
}

#[test]
fn a_post_start_hook_holds_back_the_next_container() {
    let mut world = World::new(
        "Always",
        &[],
        &[json!({"name": "a", "lifecycle": {"postStart": {}}}), plain("b")],
    );
    assert_eq!(world.settle(), "start s0; start a0");
    world.run("a0").health.is_in_hook = false;
    assert_eq!(world.settle(), "start b0");
}

#[test]
fn a_dead_sandbox_is_replaced_and_initialised_again() {
    let mut world = World::new("Always", &[plain("i")], &[plain("a")]);
    world.settle();
    world.exit("i0", 0).settle();
    world.observed.sandboxes[0].is_ready = false;
    assert_eq!(world.settle(), "stop a0; stop s0, start s1; start i1");
    assert_eq!(world.exit("i1", 0).settle(), "start a1");
}

#[test]
fn a_container_that_was_never_started_is_made_again_without_counting_as_a_restart() {
    let mut world = World::new("Never", &[], &[plain("a")]);
    world.settle();
    world.run("a0").state = ContainerState::Created;
    assert_eq!(world.settle(), "remove a0, start a0");
}

#[test]
fn stopping_starts_nothing() {
    let mut world = World::new("Always", &[sidecar("x"), plain("i")], &[plain("a")]);
    world.settle();
    world.goal = Goal::Stop;
    assert_eq!(world.settle(), "stop i0; stop x0; stop s0");
}

#[test]
fn a_run_that_the_runtime_has_lost_still_counts() {
    let reported = json!({"name": "app", "containerID": "containerd://x", "restartCount": 2, "state": {"running": {}}});
    let reported = from_value(reported).unwrap();
    for (policy, steps) in [("Never", ["", ""]), ("Always", ["start s0", "start app3"])] {
        let mut world = World::new(policy, &[], &[json!({"name": "app"})]);
        world.observed.recall([&reported].into_iter());
        assert_eq!([world.step(), world.step()], steps);
        assert_eq!(world.observed.runs.last().unwrap().exit_code, 137);
    }
}

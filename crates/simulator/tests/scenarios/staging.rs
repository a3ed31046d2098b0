//! What the scenarios of staged rollouts share.

use flotilla_api::rollout::StagedRollout;
use flotilla_planner::rollout::{Command, steer};
use flotilla_simulator::{Flags, objects};
use serde_json::{Value, json};

use crate::harness::*;

pub const IMAGE: &str = "/spec/template/spec/containers/0/image";
pub const RESTARTED: &str = "/spec/template/metadata/annotations/flotilla.dev~1configured-at";
pub const UNITS: [&str; 2] = ["Template", "Release"];

pub fn app(name: &str, image: &str) -> Value {
    objects::deployment(name, 1, image, &json!({}))
}

pub fn reading(name: &str, config: &str) -> Value {
    mounting(name, 1, &json!({"configMap": {"name": config}}))
}

/// `member1` is the canary, and the others need approval.
pub fn careful(unit: &str) -> Value {
    let canary = json!({"name": "canary", "clusterAffinity": {"clusterNames": ["member1"]}, "deadlineSeconds": 60});
    let stages = [canary, json!({"name": "rest", "requiresApproval": true, "deadlineSeconds": 60})];
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    object(
        "RolloutPolicy",
        "careful",
        &json!({"spec": {"resourceSelectors": selectors, "unit": unit, "stages": stages, "onFailure": "Rollback"}}),
    )
}

pub fn sending_to(placement: &Value) -> Value {
    with(
        &policy_of_kinds("all", &[&app("", "")], placement),
        &json!({"spec": {"propagateDeps": true}}),
    )
}

/// Runs `check` in several orders of events, once `objects` are rolled out to every member.
pub fn rolled_out(units: &[&str], objects: &[&Value], check: impl Fn(&mut Scenario, &str)) {
    for (unit, seed) in units.iter().flat_map(|unit| (0..4).map(move |seed| (unit, seed))) {
        println!("======== {unit} {seed}");
        let mut s = Scenario::with(seed, Flags::default());
        s.apply(&[&careful(unit), &sending_to(&duplicated(&MEMBERS))]);
        s.apply(objects);
        s.approve_all();
        assert_eq!(s.phases(), ["Complete"]);
        check(&mut s, unit);
    }
}

impl Scenario {
    pub fn images(&self, name: &str) -> Value {
        self.copies("Deployment", name, IMAGE)
    }

    pub fn values(&self, name: &str) -> Value {
        self.copies("ConfigMap", name, "/data/key")
    }

    pub fn approve_all(&mut self) {
        self.approve();
        self.settle();
    }

    /// Those that any rollout is in.
    pub fn phases(&self) -> Vec<String> {
        let all = self.list::<Value>("StagedRollout");
        let mut phases: Vec<_> =
            all.iter().map(|it| it["status"]["phase"].as_str().unwrap().to_owned()).collect();
        phases.dedup();
        phases
    }

    /// The status of the only rollout.
    pub fn rollout(&self) -> Value {
        let [only] = &self.list::<Value>("StagedRollout")[..] else { panic!("there are several") };
        only["status"].clone()
    }

    pub fn ask(&mut self, command: Command) {
        let only: StagedRollout = self.list("StagedRollout").remove(0);
        let spec = json!({"spec": steer(&only, command).unwrap()});
        self.apply(&[&object("StagedRollout", only.metadata.name.as_ref().unwrap(), &spec)]);
    }
}

pub fn renamed(policy: &Value, name: &str) -> Value {
    with(policy, &json!({"metadata": {"name": name}}))
}

pub fn selecting_only(name: &str) -> Value {
    let mut narrow = careful("Release");
    narrow["spec"]["resourceSelectors"][0]["name"] = name.into();
    narrow
}

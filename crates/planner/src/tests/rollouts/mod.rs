//! Staged rollouts on the clusters `a` to `d`, whose copies are healthy unless their image is `bad`.

mod content;
mod quotas;
mod stages;

use flotilla_api::{
    rollout::{Phase, StagedRolloutStatus, StoredRevision},
    work::{ManifestStatus, ResourceHealth},
};
use jiff::SignedDuration;

use super::*;
use crate::rollout::{self, Command, Refusal, Step, advance, metrics, steer};

struct Fleet {
    hub: Hub,
    workloads: Vec<Template>,
    policy: Option<Policy>,
    /// The clusters whose copies are unhealthy whatever their image.
    ill: Vec<&'static str>,
    informed_at: Timestamp,
    /// What every query gives.
    answer: Result<Vec<f64>, String>,
}

fn running(name: &str, image: &str, patch: &Value) -> Template {
    let pod = json!({"containers": [{"name": "app", "image": image}]});
    let base = json!({"metadata": {"name": name, "uid": name}, "spec": {"replicas": 2, "template": {"spec": pod}}});
    template(&merged(base, patch))
}

/// `a` is the canary, and each of these merge patches changes one of the two stages.
fn two_stages(canary: &Value, rest: &Value) -> Value {
    let canary = merged(merged(on(&["a"]), &json!({"name": "canary"})), canary);
    json!({"stages": [canary, merged(json!({"name": "rest"}), rest)]})
}

fn approved_after_canary() -> Value {
    two_stages(&json!({}), &json!({"requiresApproval": true}))
}

impl Fleet {
    /// `web`, which had the image `1` on `a`, `b` and `c` before it was staged.
    fn new(rules: &Value) -> Self {
        let selectors =
            json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}]});
        let staging = json!({"metadata": {"name": "careful"}, "spec": merged(selectors, rules)});
        let mut fleet = Self {
            hub: Hub::with(&[("a", 80), ("b", 80), ("c", 80), ("d", 80)]),
            workloads: vec![running("web", "1", &json!({}))],
            policy: None,
            ill: Vec::new(),
            informed_at: Timestamp::UNIX_EPOCH,
            answer: Ok(Vec::new()),
        };
        fleet.place_on(&["a", "b", "c"]);
        fleet.hub.rollout_policies = vec![serde_json::from_value(staging).unwrap()];
        fleet.wait(0);
        fleet
    }

    fn place_on(&mut self, clusters: &[&str]) -> String {
        let spec = json!({"propagateDeps": true, "placement": on(clusters)});
        self.policy = Some(policy("p", &json!({"spec": spec})));
        self.wait(0)
    }

    fn release(&mut self, image: &str) -> String {
        self.edit(image, &json!({}))
    }

    fn edit(&mut self, image: &str, patch: &Value) -> String {
        let generation = self.workloads[0].metadata.generation.unwrap() + 1;
        let patch = merged(json!({"metadata": {"generation": generation}}), patch);
        self.workloads[0] = running("web", image, &patch);
        self.wait(0)
    }

    fn ask(&mut self, command: Command) -> Result<String, Refusal> {
        let rollout = Arc::make_mut(&mut self.hub.rollouts[0]);
        rollout.spec = steer(rollout, command)?;
        Ok(self.wait(0))
    }

    fn approve(&mut self) -> String {
        self.ask(Command::Approve { stage: None, revision: None }).unwrap()
    }

    fn status(&self) -> &StagedRolloutStatus {
        self.hub.rollouts[0].status.as_ref().unwrap()
    }

    /// Plans until nothing changes, and gives the images of `web`, in order of cluster. Dependencies
    /// go first, as they may in a race.
    fn wait(&mut self, seconds: i64) -> String {
        self.hub.now += SignedDuration::from_secs(seconds);
        let state = |hub: &Hub| {
            let mut works: Vec<_> = hub.works.iter().map(|work| json!(work).to_string()).collect();
            works.sort();
            (works, json!(hub.rollouts))
        };
        for _ in 0..40 {
            let before = state(&self.hub);
            for dependency in self.hub.templates.clone() {
                if self.hub.try_plan(&dependency, None).is_some() {
                    self.advance(&dependency, None);
                    self.hub.store(&dependency, None);
                }
            }
            for workload in self.workloads.clone() {
                self.advance(&workload, self.policy.clone().as_ref());
                self.hub.store(&workload, self.policy.as_ref());
                self.report();
            }
            if before == state(&self.hub) {
                return self.values("web", "/spec/template/spec/containers/0/image");
            }
        }
        panic!("the plans never settle");
    }

    fn advance(&mut self, workload: &Template, policy: Option<&Policy>) {
        let hub = &mut self.hub;
        let questions = hub.rollouts.iter().flat_map(|it| metrics::questions(it, hub));
        let readings: Vec<_> = questions
            .map(|question| metrics::Reading { question, values: self.answer.clone() })
            .collect();
        let clock =
            rollout::Clock { now: hub.now, informed_at: self.informed_at, readings: &readings };
        let step = hub.with_placed(workload, policy, |placed, snapshot| {
            advance(&hub.interpreter, &placed, snapshot, policy, clock).unwrap()
        });
        match step.unwrap() {
            Step::Stay(_) => {}
            Step::Create(mut rollout) => {
                rollout.metadata.uid.clone_from(&workload.metadata.uid);
                hub.rollouts.push(rollout.into());
                self.advance(workload, policy);
            }
            Step::Delete(rollout) => hub.rollouts.retain(|it| *it != rollout),
            Step::Record { rollout, revision, status } => {
                if let Some(revision) = revision {
                    let stored =
                        StoredRevision::try_from(revision.to_secret(&rollout, status.revision));
                    hub.revisions.extend(StoredRevision::unpack_all(&[stored.unwrap().into()]));
                }
                let stored = hub.rollouts.iter_mut().find(|it| **it == rollout).unwrap();
                Arc::make_mut(stored).status = serde_json::from_value(json!(status)).unwrap();
            }
        }
    }

    /// Answers as the members would. A Work's replicas stand in for its generation.
    fn report(&mut self) {
        for work in self.hub.works.iter_mut().map(Arc::make_mut) {
            let manifest = work.manifests()[0].to_value();
            let is_ill =
                self.ill.contains(&cluster_of(work)) || manifest.to_string().contains("bad");
            let health = if is_ill { ResourceHealth::Unhealthy } else { ResourceHealth::Healthy };
            work.metadata.generation = manifest["spec"]["replicas"].as_i64();
            if let Some(status) = &mut work.status {
                status.conditions[0].observed_generation = work.metadata.generation;
                let cause = Cause::new(CauseKind::ImagePull, 2, "the image is wrong");
                let cause = manifest.to_string().contains("bad-name").then_some(&cause);
                Cause::record(
                    cause,
                    &mut status.conditions,
                    work.metadata.generation,
                    self.hub.now,
                );
                status.manifest_statuses =
                    vec![ManifestStatus { health: Some(health), ..Default::default() }];
            }
        }
    }

    fn values(&self, name: &str, pointer: &str) -> String {
        let mut works = self.hub.works.clone();
        works.sort_by_key(|work| work.metadata.namespace.clone());
        let copies = works.iter().map(|work| work.manifests()[0].to_value());
        let values = (copies.filter(|copy| copy["metadata"]["name"] == name)).map(|copy| {
            copy.pointer(pointer).map_or("-".into(), |it| it.to_string().replace('"', ""))
        });
        values.collect::<Vec<String>>().join(" ")
    }

    fn set_ready(&mut self, cluster: usize, is_ready: bool) {
        let ready = conditions::new("Ready", is_ready, "Probed", "", self.hub.now);
        self.hub.clusters[cluster].status.as_mut().unwrap().conditions = vec![ready];
    }
}

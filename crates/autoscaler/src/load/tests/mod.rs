mod pacing;
mod proposals;
mod statuses;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, from_value, json};

use super::*;

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// A pod that requests 100m, and the thousandths of a CPU that it uses if that is known.
type Running = (Value, Option<i64>);
/// A cluster's share, and its answer unless it is silent.
type Cluster = (i32, Option<Answer>);

/// An autoscaler, and the controller's part.
struct Bench {
    autoscaler: FederatedHPA,
    replicas: i32,
    is_duplicated: bool,
    history: History,
    now: Timestamp,
    writes: usize,
    warnings: Vec<&'static str>,
}

impl Bench {
    /// Aims for 50% of CPU with 1 to 100 replicas, and nothing slows it.
    fn new(replicas: i32) -> Self {
        let policies = json!([{"type": "Pods", "value": 1000, "periodSeconds": 1}]);
        let free = json!({"stabilizationWindowSeconds": 0, "policies": policies});
        Self::with_behavior(replicas, &json!({"scaleUp": free, "scaleDown": free}))
    }

    fn with_behavior(replicas: i32, behavior: &Value) -> Self {
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"},
            "maxReplicas": 100, "metrics": [cpu()], "behavior": behavior});
        Self {
            autoscaler: from_value(json!({"spec": spec})).unwrap(),
            replicas,
            is_duplicated: false,
            history: History::new(replicas, None, START),
            now: START,
            writes: 0,
            warnings: Vec::new(),
        }
    }

    fn measuring(mut self, metrics: &[Value]) -> Self {
        self.autoscaler.spec.metrics = from_value(metrics.into()).unwrap();
        self
    }

    /// One pass, 15 seconds after the last. Gives the count that it leaves.
    fn pass(&mut self, clusters: &[Cluster]) -> i32 {
        self.now += SignedDuration::from_secs(15);
        let shares = (clusters.iter().enumerate())
            .map(|(index, (share, _))| json!({"name": format!("m{index}"), "replicas": share}));
        let leaving = (clusters.iter().enumerate().filter(|(_, (share, _))| *share == 0))
            .map(|(index, _)| json!({"fromCluster": format!("m{index}"), "reason": "R", "producer": "p"}));
        let kind = if self.is_duplicated { "Duplicated" } else { "Divided" };
        let binding = json!({
            "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "placement": {"replicaScheduling": {"replicaSchedulingType": kind}},
            "clusters": shares.collect::<Value>(), "gracefulEvictionTasks": leaving.collect::<Value>(),
        });
        let mut survey = Survey::of(&from_value(binding).unwrap()).unwrap();
        for (holder, (_, answer)) in survey.holders.iter_mut().zip(clusters) {
            holder.answer = answer.clone().ok_or("it is not ready".to_owned());
        }
        let mut pass = Pass::new(&self.autoscaler, self.now);
        let rescale = (pass.enforce_bounds(self.replicas))
            .or_else(|| pass.weigh(self.replicas, &survey, &mut self.history));
        if let Some(rescale) = rescale {
            pass.confirm(&rescale, &mut self.history);
            self.replicas = rescale.to;
        }
        let Conclusion { status, warnings } = pass.conclude(Some(&self.history));
        self.warnings.extend(warnings.iter().map(|warning| warning.reason));
        if status.is_some() {
            (self.autoscaler.status, self.writes) = (status, self.writes + 1);
        }
        self.replicas
    }

    /// A pass with every replica on one cluster, sharing a load that `needed` replicas would suit.
    fn needing(&mut self, needed: i32) -> i32 {
        let (total, count) = (i64::from(needed) * 50, i64::from(self.replicas));
        let each: Vec<i64> = (0..count).map(|index| (total + index) / count).collect();
        self.pass(&[using(&each)])
    }

    /// As a new leader finds it.
    fn restart(&mut self) {
        let scaled = self.autoscaler.status.as_ref().and_then(|it| it.last_scale_time.clone());
        self.history = History::new(self.replicas, scaled.map(|time| time.0), self.now);
    }

    fn status(&self) -> Value {
        json!(self.autoscaler.status)
    }

    /// Of `AbleToScale`, `ScalingActive` and `ScalingLimited`.
    fn conditions(&self, field: &str) -> Value {
        self.status()["conditions"].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
    }
}

fn cpu() -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 50});
    json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
}

fn pod(age: i64, ready: &str, since: i64) -> Value {
    let ago = |seconds| Time(START - SignedDuration::from_secs(seconds));
    json!({
        "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "100m"}}}]},
        "status": {"phase": "Running", "startTime": ago(age),
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": ago(since)}]},
    })
}

fn ready(usage: impl Into<Option<i64>>) -> Running {
    (pod(900, "True", 890), usage.into())
}

fn running(pods: &[Running]) -> Cluster {
    let (mut answer, mut figures) = (Answer::default(), Figures::default());
    for (index, (object, usage)) in pods.iter().enumerate() {
        let mut pod: Pod = from_value(object.clone()).unwrap();
        // The same on every cluster, as a StatefulSet's are.
        let name = pod.metadata.name.insert(format!("web-{index}")).clone();
        let window = SignedDuration::from_secs(15);
        figures.pods.extend(usage.map(|value| (name, Sample { value, time: START, window })));
        answer.pods.push(pod);
    }
    answer.metrics.push(Ok(figures));
    (pods.len().try_into().unwrap(), Some(answer))
}

fn using(usages: &[i64]) -> Cluster {
    running(&usages.iter().map(|usage| ready(*usage)).collect::<Vec<_>>())
}

fn silent(share: i32) -> Cluster {
    (share, None)
}

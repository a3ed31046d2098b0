//! One workload's life, for the tests of moves.

use flotilla_api::work::ResourceHealth::{self, Healthy};

use super::*;

pub(super) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub(super) fn groups(names: &[&str]) -> Value {
    let term = |name| json!({"affinityName": name, "clusterNames": [name]});
    json!({"clusterAffinities": names.iter().map(term).collect::<Value>()})
}

/// One Deployment of six replicas under one policy, on clusters `a`, `b` and `c`.
pub(super) struct Story {
    pub(super) hub: Hub,
    pub(super) policy: Policy,
    pub(super) template: Template,
}

impl Story {
    pub(super) fn new(placement: &Value, patch: &Value) -> Self {
        Self::of(template(&json!({})), placement, patch)
    }

    pub(super) fn of(template: Template, placement: &Value, patch: &Value) -> Self {
        let patch = merged(json!({"spec": {"placement": placement}}), patch);
        let hub = Hub::ready(&["a", "b", "c"]);
        let mut story = Self { hub, policy: policy("p", &patch), template };
        story.running();
        story.report(&["a", "b", "c"], Healthy);
        story.hub.now = at(1000);
        story
    }

    /// Settles, and gives the replicas in each Work as `a=4 b=2`.
    pub(super) fn running(&mut self) -> String {
        self.hub.settle(&self.template, Some(&self.policy));
        let copies = self.hub.manifests("Deployment");
        let each = copies.as_object().unwrap().iter();
        each.map(|(name, it)| format!("{name}={}", it["spec"]["replicas"]))
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub(super) fn running_at(&mut self, second: i64) -> String {
        self.hub.now = at(second);
        self.running()
    }

    pub(super) fn recheck(&self) -> Option<Timestamp> {
        self.hub.plan(&self.template, Some(&self.policy)).placed.recheck_at
    }

    pub(super) fn binding(&mut self) -> &mut Binding {
        Arc::make_mut(&mut self.hub.bindings[0])
    }

    pub(super) fn delay(&mut self) -> Option<String> {
        self.binding().condition(keys::MOVED_CONDITION).map(|moved| moved.reason.clone())
    }

    pub(super) fn taint(&mut self, name: &str, key: &str, value: &str) {
        let taint = json!({"key": key, "value": value, "effect": "NoExecute", "timeAdded": self.hub.now.to_string()});
        self.hub.cluster(name).spec.taints = vec![serde_json::from_value(taint).unwrap()];
    }

    pub(super) fn fail(&mut self, name: &str) {
        self.hub.set_ready(name, false);
        self.taint(name, "down", "");
    }

    pub(super) fn recover(&mut self, name: &str) {
        self.hub.set_ready(name, true);
        self.hub.cluster(name).spec.taints.clear();
    }

    pub(super) fn report(&mut self, clusters: &[&str], health: ResourceHealth) {
        for work in self.hub.works.iter_mut().filter(|work| clusters.contains(&cluster_of(work))) {
            let entry = json!({"health": health, "status": {"job": {"id": "j1"}},
                "identifier": {"ordinal": 0, "version": "v1", "kind": "", "resource": "", "name": ""}});
            Arc::make_mut(work).status.as_mut().unwrap().manifest_statuses =
                vec![serde_json::from_value(entry).unwrap()];
        }
    }

    pub(super) fn healthy(&mut self, clusters: &[&str]) -> String {
        self.report(clusters, Healthy);
        self.running()
    }

    pub(super) fn replace(&mut self, placement: &Value) {
        self.policy.spec.placement = serde_json::from_value(placement.clone()).unwrap();
    }
}

pub(super) fn tolerating(placement: Value, seconds: i64) -> Value {
    let toleration = json!({"key": "down", "operator": "Exists", "tolerationSeconds": seconds});
    merged(placement, &json!({"clusterTolerations": [toleration]}))
}

pub(super) fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

pub(super) fn failing_over(rules: &Value) -> Value {
    json!({"spec": {"failover": rules}})
}

//! Plans against an in-memory hub. Every scenario ends with a plan that changes nothing.

mod claims;
mod placements;
mod works;

use flotilla_api::work::WorkStatus;
use flotilla_api::{conditions, keys};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;

fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// A Deployment `default/nginx` of six 1-CPU replicas, changed by a merge patch.
fn template(patch: &Value) -> Template {
    let container = json!({"name": "nginx", "resources": {"requests": {"cpu": "1"}}});
    let object = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "nginx", "namespace": "default", "uid": "u", "generation": 2, "labels": {"app": "nginx"}},
        "spec": {"replicas": 6, "template": {"spec": {"containers": [container]}}},
    });
    let object = merged(object, patch);
    let api_version = object["apiVersion"].as_str().unwrap().to_owned();
    Template::new(object, vec![api_version]).unwrap()
}

/// A policy for the Deployments in `default`, changed by a merge patch.
fn policy(name: &str, patch: &Value) -> Policy {
    let base = json!({
        "metadata": {"name": name, "namespace": "default", "uid": format!("{name}-id")},
        "spec": {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}]},
    });
    serde_json::from_value(merged(base, patch)).unwrap()
}

fn cluster(name: &str, free_cpus: u32) -> Cluster {
    let deployments = json!([{"name": "deployments", "kind": "Deployment"}]);
    serde_json::from_value(
        json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": {
            "apiEnablements": [
                {"groupVersion": "apps/v1", "resources": deployments},
                {"groupVersion": "example.io/v1", "resources": deployments},
            ],
            "resourceSummary": {"allocatable": {"cpu": free_cpus.to_string(), "pods": "100"}},
        }}),
    )
    .unwrap()
}

#[derive(Default)]
struct Hub {
    planner: Planner,
    clusters: Vec<Cluster>,
    bindings: Vec<Arc<Binding>>,
    works: Vec<Arc<Work>>,
}

impl Stored for Hub {
    fn binding(&self, _: Option<&str>, name: &str) -> Option<Arc<Binding>> {
        self.bindings.iter().find(|binding| binding.metadata.name() == name).cloned()
    }

    fn work(&self, cluster: &str, name: &str) -> Option<Arc<Work>> {
        self.works
            .iter()
            .find(|work| cluster_of(work) == cluster && work.metadata.name() == name)
            .cloned()
    }

    fn works_of(&self, id: &str) -> Vec<Arc<Work>> {
        self.works.iter().filter(|work| binding_of(work) == Some(id)).cloned().collect()
    }
}

impl Hub {
    fn with(clusters: &[(&str, u32)]) -> Self {
        Self {
            clusters: clusters.iter().map(|&(name, free)| cluster(name, free)).collect(),
            ..Self::default()
        }
    }

    fn plan(&self, template: &Template, policy: Option<&Policy>) -> Plan {
        let binding = self
            .bindings
            .iter()
            .find(|binding| TemplateKey::of(&binding.spec.resource) == template.key);
        let clusters: Vec<_> = self.clusters.iter().collect();
        let snapshot = Snapshot {
            template,
            binding: binding.map(|b| &**b),
            clusters: &clusters,
            stored: self,
        };
        match policy {
            Some(policy) => self.planner.plan(snapshot, policy).unwrap(),
            None => self.planner.plan_released(snapshot, binding.unwrap()),
        }
    }

    /// Stores a plan as if every member applied it, and checks that a second plan agrees.
    fn settle(&mut self, template: &Template, policy: Option<&Policy>) -> Binding {
        let plan = self.plan(template, policy);
        let mut deliveries = Vec::new();
        self.works.retain(|work| !plan.obsolete.contains(work));
        for WorkPlan { cluster, current, mut desired } in plan.works {
            let applied =
                conditions::new(keys::APPLIED_CONDITION, true, "Done", "", Timestamp::UNIX_EPOCH);
            desired.status = Some(WorkStatus { conditions: vec![applied], ..Default::default() });
            let work = Arc::new(desired);
            self.works.retain(|stored| Some(stored) != current.as_ref());
            self.works.push(work.clone());
            deliveries.push(Delivery { cluster, work: Some(work), obstacle: None });
        }
        let mut binding = plan.binding;
        let report = |binding: &Binding, now| {
            self.planner.report(template, binding, &plan.scheduling, &deliveries, now).binding
        };
        binding.status = Some(report(&binding, Timestamp::UNIX_EPOCH));
        assert_eq!(Some(report(&binding, Timestamp::MAX)), binding.status);
        self.bindings.retain(|stored| stored.metadata.name != binding.metadata.name);
        self.bindings.push(Arc::new(binding.clone()));

        let again = self.plan(template, policy);
        assert_eq!(again.binding, binding);
        assert!(again.obsolete.is_empty());
        assert!(again.works.iter().all(|work| work.current.as_deref() == Some(&work.desired)));
        binding
    }

    /// Settles a Deployment of this size under this placement, and gives its shares as `a=4 b=2`.
    fn place(&mut self, replicas: i32, placement: &Value) -> String {
        let template = template(&json!({"spec": {"replicas": replicas}}));
        shares(
            &self.settle(&template, Some(&policy("p", &json!({"spec": {"placement": placement}})))),
        )
    }
}

fn shares(binding: &Binding) -> String {
    let shares: Vec<_> = binding
        .spec
        .clusters
        .iter()
        .map(|target| format!("{}={}", target.name, target.replicas))
        .collect();
    shares.join(" ")
}

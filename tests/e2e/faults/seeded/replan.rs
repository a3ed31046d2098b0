//! The planner's output for the hub's objects, planned afresh with no binding or Work to lean on.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{Metadata, cluster::Cluster, policy::OverridePolicy, work::Work};
use flotilla_interpreter::{Dependency, Interpreter};
use flotilla_planner::{
    Binding, Circumstances, Planner, Policy, Snapshot, Stored, Template, TemplateKey, claim,
    dependencies::Clock, render,
};
use flotilla_scheduler::Ledger;
use jiff::Timestamp;
use k8s_openapi::{
    api::scheduling::v1::PriorityClass, apimachinery::pkg::apis::meta::v1::ObjectMeta,
    serde::de::DeserializeOwned,
};
use serde_json::{Value, json};

use crate::harness::{MEMBERS, Scenario, objects::*};

/// The manifest for each member and name.
pub fn manifests(s: &Scenario, prefix: &str) -> BTreeMap<(usize, String), Value> {
    let clusters: Vec<Cluster> = items(s.hub.get_global(CLUSTERS, ""));
    let policies: Vec<Policy> =
        items(s.hub.get("policy.karmada.io/v1alpha1/propagationpolicies", ""));
    let stored = Overrides(items(s.hub.get("policy.karmada.io/v1alpha1/overridepolicies", "")));
    let (planner, rules, mut ledger) =
        (Planner::default(), Interpreter::default(), Ledger::default());
    for cluster in &clusters {
        let _ = ledger.set_cluster(cluster.metadata.name(), Some(cluster));
    }
    let (clusters, policies) = (Vec::from_iter(&clusters), Vec::from_iter(&policies));

    let mut manifests = BTreeMap::new();
    for (resource, version, kind) in
        [(DEPLOYMENTS, "apps/v1", "Deployment"), (CONFIG_MAPS, "v1", "ConfigMap")]
    {
        for object in items::<Value>(s.hub.get(resource, "")) {
            let object = with(
                &object,
                json!({"apiVersion": version, "kind": kind, "metadata": {"managedFields": null}}),
            );
            let template = Template::new(object, vec![version.to_owned()]).unwrap();
            let name = template.metadata().name();
            let Some(policy) =
                claim(&template, None, &policies).filter(|_| name.starts_with(prefix))
            else {
                continue;
            };
            let snapshot = Snapshot {
                template: &template,
                binding: None,
                is_dormant: false,
                clusters: &clusters,
                stored: &stored,
            };
            let (draft, now) = (planner.draft(&rules, snapshot, policy).unwrap(), Timestamp::now());
            let placed = planner.place(
                draft,
                snapshot,
                Circumstances { ledger: &ledger, answers: &[], now, turn: now },
            );
            let plan =
                render(&rules, placed, snapshot, Some(policy), Clock { now, waiting_since: now });
            for work in plan.unwrap().works {
                let member = MEMBERS.iter().position(|name| *name == work.cluster).unwrap();
                manifests.insert(
                    (member, name.to_owned()),
                    work.desired.unwrap().manifests()[0].to_value(),
                );
            }
        }
    }
    manifests
}

fn items<T: DeserializeOwned>(mut list: Value) -> Vec<T> {
    serde_json::from_value(list["items"].take()).unwrap()
}

/// A hub that holds override policies, and nothing of its own making.
struct Overrides(Vec<Arc<OverridePolicy>>);

impl Stored for Overrides {
    fn possible_overrides(&self, _: &TemplateKey) -> Vec<Arc<OverridePolicy>> {
        self.0.clone()
    }
    fn override_policy(&self, _: Option<&str>, name: &str) -> Option<Arc<OverridePolicy>> {
        self.0.iter().find(|policy| policy.metadata.name() == name).cloned()
    }
    fn policy(&self, _: Option<&str>, _: &str) -> Option<Arc<Policy>> {
        None
    }
    fn binding(&self, _: Option<&str>, _: &str) -> Option<Arc<Binding>> {
        None
    }
    fn work(&self, _: &str, _: &str) -> Option<Arc<Work>> {
        None
    }
    fn works_of(&self, _: &str) -> Vec<Arc<Work>> {
        Vec::new()
    }
    fn priority_class(&self, _: &str) -> Option<Arc<PriorityClass>> {
        None
    }
    fn namespace(&self, _: &str) -> Option<ObjectMeta> {
        None
    }
    fn binding_for(&self, _: &TemplateKey) -> Option<Arc<Binding>> {
        None
    }
    fn works_named_for(&self, _: Option<&str>, _: &str) -> Vec<Arc<Work>> {
        Vec::new()
    }
    fn possible_users(&self, _: &TemplateKey) -> Vec<Arc<Binding>> {
        Vec::new()
    }
    fn possible_dependencies(&self, _: &Dependency) -> Option<Vec<Template>> {
        Some(Vec::new())
    }
}

//! Plans against an in-memory hub. Every scenario ends with a plan that changes nothing.

mod activation;
mod arrival;
mod braking;
mod claims;
mod data;
mod dependencies;
mod drift;
mod failover;
mod overriding;
mod placements;
mod priorities;
mod quotas;
mod rebalancing;
mod retirement;
mod rollouts;
mod runs;
mod services;
mod story;
mod truth;
mod wildcards;
mod works;

use flotilla_api::capacity::{CapacityReport, WorkloadId};
use flotilla_api::policy::FederatedResourceQuota;
use flotilla_api::work::WorkStatus;
use flotilla_api::{
    cause::{Cause, CauseKind},
    conditions, keys,
};
use flotilla_scheduler::{Answer, Ledger};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::{dependencies::Clock, derived::DerivedWorks};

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

fn sized(name: &str, replicas: i32) -> Template {
    template(&json!({"metadata": {"name": name, "uid": name}, "spec": {"replicas": replicas}}))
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
                {"groupVersion": "batch/v1", "resources": [{"name": "jobs", "kind": "Job"}]},
                {"groupVersion": "v1", "resources": [{"name": "configmaps", "kind": "ConfigMap"}, {"name": "services", "kind": "Service"}]},
                {"groupVersion": "multicluster.x-k8s.io/v1alpha1", "resources": [{"name": "serviceexports", "kind": "ServiceExport"}]},
            ],
            "resourceSummary": {"allocatable": {"cpu": free_cpus.to_string(), "pods": "100"}},
        }}),
    )
    .unwrap()
}

#[derive(Default)]
struct Hub {
    planner: Planner,
    interpreter: Interpreter,
    namespace: Option<ObjectMeta>,
    clusters: Vec<Cluster>,
    bindings: Vec<Arc<Binding>>,
    works: Vec<Arc<Work>>,
    reports: Vec<(&'static str, CapacityReport)>,
    quotas: Vec<FederatedResourceQuota>,
    classes: Vec<Arc<PriorityClass>>,
    /// Those that a dependency can find through its users.
    policies: Vec<Arc<Policy>>,
    overrides: Vec<Arc<OverridePolicy>>,
    /// What dependencies can refer to.
    templates: Vec<Template>,
    /// The clusters that take no Work.
    refusing: Vec<&'static str>,
    rollout_policies: Vec<Arc<RolloutPolicy>>,
    rollouts: Vec<Arc<StagedRollout>>,
    /// By the name of their Secret.
    revisions: Vec<(String, Arc<Revision>)>,
    /// Whether the brake holds every removal.
    is_braking: bool,
    answers: Vec<Answer>,
    now: Timestamp,
    turn: Timestamp,
    /// Those of every plan that was settled.
    notices: Vec<String>,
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

    fn priority_class(&self, name: &str) -> Option<Arc<PriorityClass>> {
        self.classes.iter().find(|class| class.metadata.name() == name).cloned()
    }

    fn namespace(&self, _: &str) -> Option<ObjectMeta> {
        self.namespace.clone()
    }

    fn templates_in(
        &self,
        _: &str,
        _: &dyn Fn(&GroupKind) -> bool,
    ) -> Vec<(String, String, Vec<ObjectMeta>)> {
        Vec::new()
    }

    fn has_copies_on(&self, _: &str, cluster: &str) -> bool {
        self.works.iter().any(|work| cluster_of(work) == cluster && binding_of(work).is_some())
    }

    fn has_quota(&self, _: &str) -> bool {
        !self.quotas.is_empty()
    }

    fn policy(&self, _: Option<&str>, name: &str) -> Option<Arc<Policy>> {
        self.policies.iter().find(|policy| policy.metadata.name() == name).cloned()
    }

    fn override_policy(&self, _: Option<&str>, name: &str) -> Option<Arc<OverridePolicy>> {
        self.overrides.iter().find(|policy| policy.metadata.name() == name).cloned()
    }

    fn possible_overrides(&self, _: &Template) -> Vec<Arc<OverridePolicy>> {
        self.overrides.clone()
    }

    fn binding_for(&self, template: &TemplateKey) -> Option<Arc<Binding>> {
        self.bindings.iter().find(|one| TemplateKey::of(&one.spec.resource) == *template).cloned()
    }

    fn works_named_for(&self, _: Option<&str>, binding: &str) -> Vec<Arc<Work>> {
        let is_named = |work: &&Arc<Work>| {
            work.metadata.annotation(keys::RESOURCE_BINDING_NAME_ANNOTATION) == Some(binding)
        };
        self.works.iter().filter(is_named).cloned().collect()
    }

    fn possible_users(&self, _: &TemplateKey) -> Vec<Arc<Binding>> {
        self.bindings.clone()
    }

    fn possible_dependencies(&self, _: &Dependency) -> Option<Vec<Template>> {
        Some(self.templates.clone())
    }

    fn possible_rollout_policies(&self, _: &Template) -> Vec<Arc<RolloutPolicy>> {
        self.rollout_policies.clone()
    }

    fn rollout_policy(&self, _: &str, name: &str) -> Option<Arc<RolloutPolicy>> {
        self.rollout_policies.iter().find(|policy| policy.metadata.name() == name).cloned()
    }

    fn rollout(&self, _: &str, name: &str) -> Option<Arc<StagedRollout>> {
        self.rollouts.iter().find(|rollout| rollout.metadata.name() == name).cloned()
    }

    fn revision(&self, rollout: &StagedRollout, number: i64) -> Option<Arc<Revision>> {
        let wanted = rollout.revision_name(number);
        self.revisions.iter().find(|(name, _)| *name == wanted).map(|(_, it)| it.clone())
    }
}

impl Hub {
    fn with(clusters: &[(&str, u32)]) -> Self {
        Self {
            clusters: clusters.iter().map(|&(name, free)| cluster(name, free)).collect(),
            ..Self::default()
        }
    }

    /// Has a cluster report one node, and for some Deployments their pods on it and those that have
    /// been unschedulable since time began.
    fn report(&mut self, cluster: &'static str, free_cpus: u32, present: &[(&str, usize, u32)]) {
        let tenants: Vec<_> =
            present.iter().enumerate().flat_map(|(at, one)| vec![at; one.1]).collect();
        let workloads = present.iter().map(|(name, pods, unschedulable)| {
            json!({"id": WorkloadId::new("apps/v1", "Deployment", "default", name), "pods": pods,
                "requests": {"cpu": 1000},
                "unschedulable": unschedulable, "unschedulableSince": "1970-01-01T00:00:00Z"})
        });
        let node =
            json!({"count": 1, "free": {"cpu": free_cpus * 1000, "pods": 99}, "tenants": tenants});
        let report =
            json!({"pools": [{"shapes": [node]}], "workloads": workloads.collect::<Value>()});
        self.reports.push((cluster, serde_json::from_value(report).unwrap()));
    }

    fn cluster(&mut self, name: &str) -> &mut Cluster {
        self.clusters.iter_mut().find(|cluster| cluster.metadata.name() == name).unwrap()
    }

    fn set_ready(&mut self, name: &str, is_ready: bool) {
        let ready = conditions::new(keys::READY_CONDITION, is_ready, "Probed", "", self.now);
        conditions::set(&mut self.cluster(name).status.as_mut().unwrap().conditions, ready);
    }

    /// Clusters with room to spare, all of them Ready.
    fn ready(names: &[&str]) -> Self {
        let mut hub = Self::with(&names.iter().map(|name| (*name, 80)).collect::<Vec<_>>());
        hub.planner.eviction.recovery = Duration::ZERO;
        for name in names {
            hub.set_ready(name, true);
        }
        hub
    }

    /// Stores Works that have no binding, and has their clusters report this status of each object.
    fn store_derived(&mut self, plan: &DerivedWorks, status: impl Fn(&Value) -> Value) {
        self.works.retain(|work| !plan.obsolete.contains(work));
        for WorkPlan { current, desired, .. } in &plan.works {
            if let Some(work) = desired {
                self.works.retain(|stored| Some(stored) != current.as_ref());
                self.works.push(reported(work, &status(&work.manifests()[0].to_value())));
            }
        }
    }

    fn derived_works(&self) -> Vec<Arc<Work>> {
        self.works.iter().filter(|work| binding_of(work).is_none()).cloned().collect()
    }

    fn plan(&self, template: &Template, policy: Option<&Policy>) -> Plan {
        self.try_plan(template, policy).unwrap()
    }

    /// `None` if the template should have no binding.
    fn try_plan(&self, template: &Template, policy: Option<&Policy>) -> Option<Plan> {
        let clock =
            Clock { now: self.now, deadline: Timestamp::UNIX_EPOCH + Duration::from_secs(30) };
        self.with_placed(template, policy, |placed, snapshot| {
            render(&self.interpreter, placed, snapshot, policy, clock).unwrap()
        })
    }

    fn with_placed<T>(
        &self,
        template: &Template,
        policy: Option<&Policy>,
        finish: impl Fn(Placed, Snapshot<'_>) -> T,
    ) -> Option<T> {
        let binding = self.binding_for(&template.key);
        let (binding, clusters) = (binding.as_deref(), Vec::from_iter(&self.clusters));
        let is_dormant = policy.is_some_and(|policy| is_dormant(template, binding, policy));
        let snapshot =
            Snapshot { template, binding, is_dormant, clusters: &clusters, stored: self };
        let finish = |placed| finish(placed, snapshot);
        let Some(policy) = policy.filter(|_| snapshot.has_rules()) else {
            return unplaced(snapshot, policy).unwrap().map(finish);
        };
        // Built anew for each plan, as after a restart.
        let mut ledger = Ledger::of(&self.clusters);
        for (cluster, report) in &self.reports {
            ledger.set_report(cluster, Some(report));
        }
        ledger.set_quotas("default", &self.quotas);
        for binding in &self.bindings {
            ledger.set_binding(&binding.spec.resource, Some(binding));
        }
        let circumstances = Circumstances {
            ledger: &ledger,
            answers: &self.answers,
            now: self.now,
            turn: self.turn,
        };
        let draft = self.planner.draft(&self.interpreter, snapshot, policy).unwrap();
        let rule = |removals: &[brake::Removal], _| {
            if self.is_braking && !removals.is_empty() {
                brake::Ruling::Held
            } else {
                brake::Ruling::Allowed
            }
        };
        Some(finish(self.planner.place_under_brake(draft, snapshot, circumstances, rule).0))
    }

    /// Stores a plan as if every member applied it, and checks that a second plan agrees.
    fn settle(&mut self, template: &Template, policy: Option<&Policy>) -> Binding {
        let mut binding = self.store(template, policy);
        let moved = binding.condition(keys::MOVED_CONDITION);
        if moved.is_some_and(|moved| moved.reason == moves::Delay::AwaitingDelivery.to_string()) {
            binding = self.store(template, policy);
        }
        let again = self.plan(template, policy);
        assert_eq!((&again.placed.binding, again.placed.notices), (&binding, Vec::new()));
        assert!(again.obsolete.is_empty());
        assert!(
            again
                .works
                .iter()
                .all(|work| work.desired.is_none()
                    || work.current.as_deref() == work.desired.as_ref())
        );
        binding
    }

    fn store(&mut self, template: &Template, policy: Option<&Policy>) -> Binding {
        let plan = self.plan(template, policy);
        let mut deliveries = Vec::new();
        self.works.retain(|work| !plan.obsolete.contains(work));
        for WorkPlan { cluster, current, desired, obstacle } in plan.works {
            let Some(mut desired) = desired else {
                deliveries.push(Delivery { cluster, work: current, obstacle });
                continue;
            };
            let applied =
                conditions::new(keys::APPLIED_CONDITION, true, "Done", "", Timestamp::UNIX_EPOCH);
            // What a member said of a copy holds until the copy changes.
            let unchanged = current.as_ref().filter(|old| {
                old.manifests() == desired.manifests() || template.has_finished_in(old)
            });
            let manifest_statuses = Vec::from_iter(unchanged.and_then(|old| old.copy().cloned()));
            let mut conditions = vec![applied];
            let cause = unchanged.and_then(|old| Cause::of(old));
            Cause::record(cause.as_ref(), &mut conditions, None, Timestamp::UNIX_EPOCH);
            desired.status = Some(WorkStatus { conditions, manifest_statuses });
            if self.refusing.contains(&cluster.as_str())
                || (current.is_none() && desired.spec.suspend_dispatching == Some(true))
            {
                desired.status = None;
            } else if desired.spec.suspend_dispatching == Some(true) {
                desired.status = current.as_ref().and_then(|old| old.status.clone());
            }
            let work = Arc::new(desired);
            self.works.retain(|stored| Some(stored) != current.as_ref());
            self.works.push(work.clone());
            deliveries.push(Delivery { cluster, work: Some(work), obstacle });
        }
        self.notices.extend(plan.placed.notices.iter().map(ToString::to_string));
        let mut binding = plan.placed.binding.clone();
        let clusters = Vec::from_iter(&self.clusters);
        let snapshot = Snapshot {
            template,
            binding: None,
            is_dormant: false,
            clusters: &clusters,
            stored: self,
        };
        let report = |binding: &Binding, now| {
            self.planner.report(
                &self.interpreter,
                snapshot,
                binding,
                &plan.placed,
                &deliveries,
                now,
            )
        };
        let first = report(&binding, Timestamp::UNIX_EPOCH);
        binding.status = Some(first.binding);
        assert_eq!(Some(report(&binding, Timestamp::MAX).binding), binding.status);
        let mut next_plan_with = |binding: &Binding| {
            self.bindings.retain(|stored| stored.metadata.name != binding.metadata.name);
            self.bindings.push(Arc::new(binding.clone()));
            let Plan { placed, works, .. } =
                first.is_at_rest.then(|| self.plan(template, policy))?;
            let manifests = works.into_iter().map(|work| (work.desired, work.obstacle));
            let Binding { metadata, spec, .. } = placed.binding;
            Some((metadata, spec, placed.recheck_at, manifests.collect::<Vec<_>>()))
        };
        assert_eq!(next_plan_with(&plan.placed.binding), next_plan_with(&binding));
        binding
    }

    /// The manifests of one kind, by cluster.
    fn manifests(&self, kind: &str) -> Value {
        let all = self.works.iter().map(|work| (cluster_of(work), work.manifests()[0].to_value()));
        all.filter(|(_, manifest)| manifest["kind"] == kind).collect()
    }

    /// The clusters that have a Work for this kind, as `a b`.
    fn holders(&self, kind: &str) -> String {
        self.manifests(kind).as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
    }

    /// Settles a Deployment of this size under this placement, and gives its shares as `a=4 b=2`.
    fn place(&mut self, replicas: i32, placement: &Value) -> String {
        let template = template(&json!({"spec": {"replicas": replicas}}));
        shares(
            &self.settle(&template, Some(&policy("p", &json!({"spec": {"placement": placement}})))),
        )
    }
}

/// A Work whose cluster has its object, with this status.
fn reported(work: &Work, status: &Value) -> Arc<Work> {
    let applied = conditions::new(keys::APPLIED_CONDITION, true, "Done", "", Timestamp::UNIX_EPOCH);
    let identifier = json!({"ordinal": 0, "version": "", "kind": "", "resource": "", "name": ""});
    let copy = json!({"identifier": identifier, "status": status});
    let status = json!({"conditions": [applied], "manifestStatuses": [copy]});
    Arc::new(Work { status: serde_json::from_value(status).unwrap(), ..work.clone() })
}

fn evenly(clusters: &[&str]) -> Value {
    merged(dynamic(clusters), &json!({"replicaScheduling": {"weightPreference": null}}))
}

fn on(clusters: &[&str]) -> Value {
    json!({"clusterAffinity": {"clusterNames": clusters}})
}

fn message(binding: &Binding, condition: &str) -> String {
    binding.condition(condition).unwrap().message.clone()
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

fn dynamic(clusters: &[&str]) -> Value {
    json!({"clusterAffinity": {"clusterNames": clusters}, "replicaScheduling": {
        "replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted",
        "weightPreference": {"dynamicWeight": "AvailableReplicas"}}})
}

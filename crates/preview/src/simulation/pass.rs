//! One template's pass, in the hub's order of steps.

use std::sync::Arc;

use flotilla_api::{Metadata, cluster::Cluster};
use flotilla_hub::shared::indexes;
use flotilla_planner::{
    Binding, Delivery, Error, Obstacle, Placed, Plan, Policy, Refusal, Scheduling, Snapshot,
    Stored, Template, TemplateKey, WorkPlan, binding_id, claim, dependencies::Clock, expects_claim,
    follows_automatically, is_dormant, marked, render,
};
use flotilla_runtime::{ObjectKey, with_causes};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use super::{PLANNED_UID, Simulation};
use crate::world::kind_of;

/// What a pass knows of its template, apart from the world that it writes to.
pub(super) struct Subject {
    pub(super) template: Template,
    pub(super) policy: Option<Policy>,
    binding: Option<Arc<Binding>>,
    is_dormant: bool,
    clusters: Vec<Arc<Cluster>>,
}

impl Subject {
    pub(super) fn clusters(&self) -> Vec<&Cluster> {
        self.clusters.iter().map(Arc::as_ref).collect()
    }

    pub(super) fn snapshot<'a>(
        &'a self,
        clusters: &'a [&'a Cluster],
        stored: &'a dyn Stored,
    ) -> Snapshot<'a> {
        Snapshot {
            template: &self.template,
            binding: self.binding.as_deref(),
            is_dormant: self.is_dormant,
            clusters,
            stored,
        }
    }
}

impl Simulation<'_> {
    pub(super) async fn pass(&mut self, key: &TemplateKey) {
        let Some(subject) = self.claim(key) else {
            return;
        };
        self.outcome(key).problems.clear();
        let result = self.propagate(&subject).await;
        if result.as_ref().is_ok_and(|has_written| *has_written) {
            self.outcome(key).has_written = true;
            self.woken.insert(key.clone());
            self.woken.extend(self.world.relatives(key));
        }
        self.outcome(key).error = result.err().map(|error| with_causes(&error));
    }

    fn claim(&mut self, key: &TemplateKey) -> Option<Subject> {
        let (mut template, binding) = (self.world.template(key)?, self.world.binding_for(key));
        if binding.is_none() && template.metadata().is_deleting() {
            return None;
        }
        let policies = self.world.policies_for(key);
        let policy = claim(
            &template,
            binding.as_deref(),
            &policies.iter().map(Arc::as_ref).collect::<Vec<_>>(),
        );
        let is_dormant = policy.is_some_and(|it| is_dormant(&template, binding.as_deref(), it));
        let claimed = marked(template.metadata(), policy);
        let is_marked =
            flotilla_planner::claimant(template.metadata()) == flotilla_planner::claimant(&claimed);
        if !is_marked && (!is_dormant || binding.as_deref().is_some_and(expects_claim)) {
            let mut object = self.world.object(key)?;
            object["metadata"] = json!(claimed);
            self.world.write(object);
            template = self.world.template(key)?;
        }
        let clusters = self.world.clusters.all().cloned().collect();
        Some(Subject { template, policy: policy.cloned(), binding, is_dormant, clusters })
    }

    /// Gives whether it stored anything.
    async fn propagate(&mut self, subject: &Subject) -> Result<bool, Error> {
        let (key, policy, clusters) =
            (subject.template.key(), subject.policy.as_ref(), subject.clusters());
        let mut has_written = self.send_namespace(subject).await?;
        let snapshot = subject.snapshot(&clusters, &self.world);
        let Some(placed) = self.rules.place(snapshot, policy, &self.ledger, self.now).await? else {
            return Ok(self.dismiss(subject) || has_written);
        };
        let has_tie = self.has_tie(snapshot, policy, &placed).await;
        self.outcome(key).has_tie |= has_tie;
        has_written |= self.advance_rollout(subject, &placed).await?;

        let snapshot = subject.snapshot(&clusters, &self.world);
        // Every wait for a dependency that can end has ended.
        let clock = Clock { now: self.now, waiting_since: Timestamp::UNIX_EPOCH };
        let plan = self
            .rules
            .interpret(|rules| render(rules, placed.clone(), snapshot, policy, clock))
            .await?;
        self.note(key, &plan);

        let mut binding = plan.placed.binding.clone();
        if subject.binding.as_ref().is_none_or(|stored| stored.spec != binding.spec) {
            binding.metadata.generation =
                Some(binding.metadata.generation.unwrap_or_default().saturating_add(1));
        }
        let mut deliveries = Vec::new();
        for planned in &plan.works {
            has_written |= self.store_work(planned);
            let (cluster, obstacle) = (planned.cluster.clone(), planned.obstacle.clone());
            let stored = planned.desired.as_ref().or(planned.current.as_deref());
            let work = stored.and_then(|work| self.world.works.get(&ObjectKey::of(&work.metadata)));
            deliveries.push(Delivery { cluster, work, obstacle });
        }
        for work in &plan.obsolete {
            has_written |= self.delete_work(work);
        }

        let (snapshot, planner) = (subject.snapshot(&clusters, &self.world), &self.rules.planner);
        let report = |rules: &_| {
            planner.report(rules, snapshot, &binding, &plan.placed, &deliveries, self.now)
        };
        binding.status = Some(self.rules.interpret(report).await.binding);
        if subject.binding.as_deref() != Some(&binding) {
            self.book(subject, &binding);
            self.world.bindings.put(ObjectKey::of(&binding.metadata), binding);
            has_written = true;
        }
        Ok(has_written)
    }

    /// The ledger gets the status that was really reported. It may take a healthy copy to be in its
    /// cluster's figures, and a supposed one is not.
    fn book(&mut self, subject: &Subject, binding: &Binding) {
        let first_seen = || subject.binding.as_ref().and_then(|stored| stored.status.clone());
        let status = self.reported.entry(subject.template.key().clone()).or_insert_with(first_seen);
        let booked = Binding {
            metadata: binding.metadata.clone(),
            spec: binding.spec.clone(),
            status: status.clone(),
        };
        let consequences = self.ledger.set_binding(&binding.spec.resource, Some(&booked));
        self.wake(&consequences);
    }

    /// The scheduler breaks ties by whether a hash of the UID is odd. One of two endings makes it so.
    async fn has_tie(
        &self,
        snapshot: Snapshot<'_>,
        policy: Option<&Policy>,
        placed: &Placed,
    ) -> bool {
        let (template, spec) = (snapshot.template, &placed.binding.spec);
        let uid = template.metadata().uid();
        if !uid.starts_with(PLANNED_UID)
            || spec.replicas.is_none()
            || snapshot.binding.is_some_and(|it| !it.spec.clusters.is_empty())
        {
            return false;
        }
        for ending in ['0', '1'] {
            let twin = self.world.template_with_uid(template.key(), &format!("{uid}{ending}"));
            if let Some(template) = &twin
                && let Ok(Some(other)) = self
                    .rules
                    .place(Snapshot { template, ..snapshot }, policy, &self.ledger, self.now)
                    .await
                && other.binding.spec.clusters != spec.clusters
            {
                return true;
            }
        }
        false
    }

    async fn send_namespace(&mut self, subject: &Subject) -> Result<bool, Error> {
        let (namespace, clusters) = (&subject.template, subject.clusters());
        if namespace.key().kind != kind_of::<Namespace>()
            || !follows_automatically(namespace.metadata())
        {
            return Ok(false);
        }
        let owned = self.world.works.find(&indexes::WORKS_BY_OWNER, namespace.metadata().uid());
        let step = |rules: &_| {
            self.rules.planner.plan_namespace(rules, namespace, &owned, &clusters, &self.world)
        };
        let plans = self.rules.interpret(step).await?;
        self.outcome(namespace.key()).problems.extend(plans.iter().filter_map(obstacle));
        Ok(plans.iter().filter(|plan| self.store_work(plan)).count() > 0)
    }

    /// Deletes the binding of a template that nothing places or needs any more.
    fn dismiss(&mut self, subject: &Subject) -> bool {
        let is_own =
            |binding: &&Binding| binding.spec.resource.uid == subject.template.metadata().uid;
        let Some(binding) = subject.binding.as_deref().filter(is_own) else {
            return false;
        };
        for work in self.world.works_of(binding_id(binding)) {
            self.delete_work(&work);
        }
        self.woken.extend(self.world.relatives(subject.template.key()));
        self.world.bindings.remove(&ObjectKey::of(&binding.metadata));
        let consequences = self.ledger.set_binding(&binding.spec.resource, None);
        self.wake(&consequences);
        true
    }

    fn note(&mut self, key: &TemplateKey, plan: &Plan) {
        let Placed { scheduling, notices, departures, removals, .. } = &plan.placed;
        let outcome = self.outcome(key);
        outcome.problems.extend(match scheduling {
            Scheduling::Failed { cause, .. } if plan.works.is_empty() => {
                Some(format!("It cannot be placed: {cause}."))
            }
            Scheduling::Failed { cause, .. } => {
                Some(format!("It cannot be placed, and keeps its last placement: {cause}."))
            }
            Scheduling::OverQuota(Refusal { excess, .. }) => {
                Some(format!("It is refused, and stays as it is: {excess}."))
            }
            Scheduling::Foreign => {
                Some("The hub runs no scheduler of the policy's schedulerName.".to_owned())
            }
            Scheduling::Suspended => Some("Its scheduling is suspended.".to_owned()),
            Scheduling::Held => Some(
                "The deletion brake holds its new placement until `flotilla approve`.".to_owned(),
            ),
            Scheduling::Placed { .. } | Scheduling::Released => None,
        });
        outcome.problems.extend(
            departures
                .iter()
                .map(|it| format!("It has yet to leave {}: {}.", it.cluster, it.detail)),
        );
        outcome.problems.extend(plan.works.iter().filter_map(obstacle));
        outcome.notices.extend(notices.iter().map(ToString::to_string));
        if *scheduling != Scheduling::Held {
            outcome.braked.extend_from_slice(removals);
        }
    }
}

fn obstacle(plan: &WorkPlan) -> Option<String> {
    let why = match plan.obstacle.as_ref()? {
        Obstacle::Fault(why) | Obstacle::Order(why) => why.clone(),
        Obstacle::Dependency(name) => format!("waiting for its dependency {name}"),
    };
    Some(format!("Nothing is sent to {}: {why}.", plan.cluster))
}

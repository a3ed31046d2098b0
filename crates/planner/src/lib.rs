//! Turns a template, policies and clusters into the desired binding and Works.
//!
//! Every function here is pure: no I/O, no clock and no randomness, even in permanent IDs. The hub
//! asks in steps, and writes whatever differs from the answer:
//!
//! 1. [`claim`]: which policy governs the template.
//! 2. [`Planner::draft`]: the binding, short of its clusters. With no policy to place it, [`unplaced`]
//!    stands for this step and the next.
//! 3. [`Planner::place`]: its clusters, with the reasons. Only this step reads the fleet's room
//!    and the quotas.
//! 4. [`rollout::advance`]: the revision that each cluster runs, if the template is staged.
//! 5. [`render`]: one Work for each cluster that it is placed on, or that needs it as a dependency.
//! 6. [`Planner::report`]: the status of the binding and of the template.
//!
//! A step that takes an [`Interpreter`] may have to be repeated once a webhook has answered.
//! Planning again over what a plan produced gives the same plan.

mod activation;
mod arrival;
mod binding;
pub mod brake;
mod charges;
mod claim;
pub mod dependencies;
pub mod derived;
pub mod disarming;
mod dispatch;
mod drift;
mod fence;
mod footprint;
pub mod marks;
pub mod moves;
mod namespace;
pub mod overrides;
mod placement;
pub mod quota;
mod rebalance;
mod render;
mod report;
pub mod retirement;
pub mod rollout;
mod runs;
pub mod services;
pub mod taints;
mod template;
#[cfg(test)]
mod tests;
pub mod volumes;
mod whole;
pub mod wildcard;

use std::{sync::Arc, time::Duration};

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    names,
    policy::{BoundsError, MovePreferenceError, OverridePolicy, PropagationPolicy},
    rollout::{Revision, RolloutPolicy, StagedRollout},
    work::{ResourceBinding, Work},
};
use flotilla_interpreter::{Dependency, Interpreter};
use flotilla_scheduler::{Extender, Schedulers};
use k8s_openapi::{
    api::scheduling::v1::PriorityClass, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

pub use activation::{expects_claim, is_dormant};
pub use binding::{
    Draft, binding_finalizer, binding_id, binding_name_of, binding_of, is_owned, priority,
    queue_priority, unplaced,
};
pub use claim::{
    Defeat, Exemption, claim, claimant, defeat, exemption, holder, is_shared_service, marked,
    policy_finalizer, policy_id, policy_name,
};
pub use dispatch::{Obstacle, Plan, WorkPlan, render};
pub use fence::{Fence, FenceError, required_pod_security};
pub use namespace::follows_automatically;
pub use placement::{Circumstances, Meanwhile, Notice, OnNoFit, Placed, Refusal, Scheduling};
pub use rebalance::{Rebalance, expiry, rebalance};
pub use render::is_suspended_on;
pub use report::{Delivery, Report, is_stalled, stalled};
pub use template::{GroupKind, Template, TemplateKey};

/// A propagation policy of either scope. One without a namespace is a ClusterPropagationPolicy.
pub type Policy = PropagationPolicy;

/// A binding of either scope. One without a namespace is a ClusterResourceBinding.
pub type Binding = ResourceBinding;

/// What the hub already holds, for finding our objects and avoiding others' names.
pub trait Stored: Sync {
    /// The binding with this name.
    fn binding(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Binding>>;
    /// The Work with this name for this cluster.
    fn work(&self, cluster: &str, name: &str) -> Option<Arc<Work>>;
    /// The Works of the binding with this permanent ID.
    fn works_of(&self, binding_id: &str) -> Vec<Arc<Work>>;
    /// The PriorityClass with this name.
    fn priority_class(&self, name: &str) -> Option<Arc<PriorityClass>>;
    /// The metadata of the namespace with this name.
    fn namespace(&self, name: &str) -> Option<ObjectMeta>;
    /// The propagation policy with this name.
    fn policy(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Policy>>;
    /// The override policy with this name.
    fn override_policy(&self, namespace: Option<&str>, name: &str) -> Option<Arc<OverridePolicy>>;
    /// At least the override policies that can apply to a template, each once.
    fn possible_overrides(&self, template: &Template) -> Vec<Arc<OverridePolicy>>;
    /// A template's binding.
    fn binding_for(&self, template: &TemplateKey) -> Option<Arc<Binding>>;
    /// The Works of every binding that has had this name.
    fn works_named_for(&self, namespace: Option<&str>, binding: &str) -> Vec<Arc<Work>>;
    /// At least the bindings that list a template as a dependency.
    fn possible_users(&self, template: &TemplateKey) -> Vec<Arc<Binding>>;
    /// At least the templates that a dependency stands for, unless their kind has yet to be read.
    fn possible_dependencies(&self, dependency: &Dependency) -> Option<Vec<Template>>;
    /// The metadata of the templates in a namespace, for each `apiVersion` and kind that `is_wanted` and has been read.
    fn templates_in(
        &self,
        namespace: &str,
        is_wanted: &dyn Fn(&GroupKind) -> bool,
    ) -> Vec<(String, String, Vec<ObjectMeta>)>;
    /// Whether any binding of a namespace has a Work for this cluster.
    fn has_copies_on(&self, namespace: &str, cluster: &str) -> bool;
    /// Whether a namespace has a FederatedResourceQuota.
    fn has_quota(&self, namespace: &str) -> bool;
    /// At least the RolloutPolicies that select a template. By default nothing is staged.
    fn possible_rollout_policies(&self, _template: &Template) -> Vec<Arc<RolloutPolicy>> {
        Vec::new()
    }
    /// The RolloutPolicy with this name.
    fn rollout_policy(&self, _namespace: &str, _name: &str) -> Option<Arc<RolloutPolicy>> {
        None
    }
    /// The StagedRollout with this name.
    fn rollout(&self, _namespace: &str, _name: &str) -> Option<Arc<StagedRollout>> {
        None
    }
    /// The StagedRollouts of a namespace's releases.
    fn releases(&self, _namespace: &str) -> Vec<Arc<StagedRollout>> {
        Vec::new()
    }
    /// The revisions in use that have an object, each with its rollout.
    fn revisions_holding(&self, _key: &TemplateKey) -> Vec<(Arc<StagedRollout>, Arc<Revision>)> {
        Vec::new()
    }
    /// One of a rollout's revisions.
    fn revision(&self, _rollout: &StagedRollout, _number: i64) -> Option<Arc<Revision>> {
        None
    }
}

/// Everything that one template's plan depends on.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    /// The template.
    pub template: &'a Template,
    /// Its binding, if it has one yet.
    pub binding: Option<&'a Binding>,
    /// What [`is_dormant`] said of its policy.
    pub is_dormant: bool,
    /// Every cluster.
    pub clusters: &'a [&'a Cluster],
    /// The hub's bindings and Works.
    pub stored: &'a dyn Stored,
}

impl Snapshot<'_> {
    /// Whether a policy that claims the template has rules in force: its own, or under a dormant one
    /// the binding's.
    pub fn has_rules(&self) -> bool {
        !self.is_dormant || self.binding.is_some_and(|binding| binding.spec.placement.is_some())
    }
}

/// No plan can be made, so everything stays as it is.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum Error {
    #[error(transparent)]
    Interpret(#[from] flotilla_interpreter::Error),
    #[error("the name {0} and its alternatives belong to other objects; rename this one")]
    NameTaken(String),
    #[error(
        "its replicas are divided, and nothing says any longer where its kind keeps them; bring back \
         the customization, webhook or scale subresource, or make the policy Duplicated"
    )]
    ReplicasUnknown,
    #[error(
        "the annotation {} of its namespace is unusable",
        flotilla_api::keys::ALLOWED_CLUSTERS_ANNOTATION
    )]
    Fence(#[from] FenceError),
    #[error("cannot read the policy's replica bounds")]
    Bounds(#[from] BoundsError),
    #[error(transparent)]
    Moves(#[from] MovePreferenceError),
    #[error(transparent)]
    Drift(#[from] flotilla_api::drift::UnknownDriftMode),

    #[error("a revision of its rollout is damaged; delete that Secret")]
    RevisionUnreadable,
}

/// The rules that plans are made by.
#[derive(Clone, Debug)]
pub struct Planner {
    /// Choose clusters and divide replicas.
    pub schedulers: Schedulers,
    /// What happens to a placed workload when no cluster fits it any more.
    pub on_no_fit: OnNoFit,
    /// How long replicas must be unschedulable on a member before they move.
    pub unschedulable_threshold: Duration,
    /// When evictions pause, and when they give up waiting.
    pub eviction: moves::EvictionRules,
    /// How much one change may remove without approval.
    pub brake: brake::BrakeRules,
}

impl Default for Planner {
    fn default() -> Self {
        Self {
            schedulers: Schedulers::default(),
            on_no_fit: OnNoFit::default(),
            unschedulable_threshold: Duration::from_mins(5),
            eviction: moves::EvictionRules::default(),
            brake: brake::BrakeRules::default(),
        }
    }
}

impl Planner {
    /// Drafts the binding of a template under the policy that [claimed](claim) it.
    pub fn draft(
        &self,
        interpreter: &Interpreter,
        snapshot: Snapshot<'_>,
        policy: &Policy,
    ) -> Result<Draft, Error> {
        binding::draft(interpreter, snapshot, policy)
    }

    /// The services to ask before a draft is placed.
    pub fn extenders(&self, draft: &Draft) -> &[Extender] {
        let spec = &draft.binding.spec;
        let scheduler = self.schedulers.get(spec.scheduler_name.as_deref());
        scheduler.filter(|_| !spec.is_scheduling_suspended()).map_or(&[], |one| one.extenders())
    }
}

/// The cluster that a Work is for.
pub fn cluster_of(work: &Work) -> &str {
    work.metadata.namespace.as_deref().and_then(names::cluster_of).unwrap_or_default()
}

/// The policy's `dependentOverrides` that do not exist.
fn missing_overrides<'a>(policy: &'a Policy, stored: &dyn Stored) -> Vec<&'a str> {
    let (namespace, names) =
        (policy.metadata.namespace.as_deref(), &policy.spec.dependent_overrides);
    let found: Vec<_> =
        names.iter().filter_map(|name| stored.override_policy(namespace, name)).collect();
    overrides::missing(policy, &found.iter().map(Arc::as_ref).collect::<Vec<_>>())
}

/// The cluster of this name, unless it is leaving the fleet.
fn find_member<'a>(clusters: &[&'a Cluster], name: &str) -> Option<&'a Cluster> {
    let mut clusters = clusters.iter().copied();
    clusters.find(|cluster| cluster.metadata.name() == name && !cluster.metadata.is_deleting())
}

fn is_member(clusters: &[&Cluster], name: &str) -> bool {
    find_member(clusters, name).is_some()
}

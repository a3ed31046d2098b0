//! Turns a template, policies and clusters into the desired binding and Works.
//!
//! Every function here is pure: no I/O, no clock and no randomness, even in permanent IDs. The hub
//! asks in steps, and writes whatever differs from the answer:
//!
//! 1. [`claim`]: which policy governs the template.
//! 2. [`Planner::draft`]: the binding, short of its clusters.
//! 3. [`Planner::place`]: its clusters, with the reasons. Only this step reads the fleet's room.
//! 4. [`Planner::render`]: one Work for each of those.
//! 5. [`Planner::report`]: the status of the binding and of the template.
//!
//! A step that takes an [`Interpreter`] may have to be repeated once a webhook has answered.
//! Planning again over what a plan produced gives the same plan.

mod binding;
mod claim;
mod namespace;
pub mod overrides;
mod placement;
mod rebalance;
mod render;
mod report;
mod template;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    names,
    policy::{BoundsError, PropagationPolicy},
    work::{ResourceBinding, Work},
};
use flotilla_interpreter::Interpreter;
use flotilla_scheduler::{Extender, Schedulers};
use k8s_openapi::api::scheduling::v1::PriorityClass;

pub use binding::{Draft, binding_finalizer, binding_id, binding_of, priority};
pub use claim::{claim, claimant, marked, policy_finalizer, policy_id};
pub use namespace::follows_automatically;
pub use placement::{Circumstances, Notice, OnNoFit, Placed, Scheduling};
pub use rebalance::{Rebalance, expiry, rebalance};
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
}

/// Everything that one template's plan depends on.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    /// The template.
    pub template: &'a Template,
    /// Its binding, if it has one yet.
    pub binding: Option<&'a Binding>,
    /// Every cluster.
    pub clusters: &'a [&'a Cluster],
    /// The hub's bindings and Works.
    pub stored: &'a dyn Stored,
}

/// The state that a template should be in.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The binding, and why it has its clusters.
    pub placed: Placed,
    /// One for each of those clusters.
    pub works: Vec<WorkPlan>,
    /// The binding's Works for clusters that it no longer has.
    pub obsolete: Vec<Arc<Work>>,
}

/// The Work that one cluster should have.
#[derive(Clone, Debug)]
pub struct WorkPlan {
    /// The cluster.
    pub cluster: String,
    /// The Work that it has now. If that is being deleted, `desired` has to wait for its name.
    pub current: Option<Arc<Work>>,
    /// `current` with its spec and marks brought up to date, or a new Work.
    pub desired: Work,
}

/// No plan can be made, so everything stays as it is.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The template does not have the shape of its kind.
    #[error(transparent)]
    Interpret(#[from] flotilla_interpreter::Error),
    /// Other objects hold every name that the binding or a Work may have.
    #[error("the name {0} and its alternatives belong to other objects; rename this one")]
    NameTaken(String),
    /// The policy's replica bounds got past admission, and cannot be read.
    #[error("cannot read the policy's replica bounds")]
    Bounds(#[from] BoundsError),
}

/// The rules that plans are made by.
#[derive(Debug)]
pub struct Planner {
    /// Choose clusters and divide replicas.
    pub schedulers: Schedulers,
    /// What happens to a placed workload when no cluster fits it any more.
    pub on_no_fit: OnNoFit,
    /// How long replicas must be unschedulable on a member before they move.
    pub unschedulable_threshold: Duration,
}

impl Default for Planner {
    fn default() -> Self {
        Self {
            schedulers: Schedulers::default(),
            on_no_fit: OnNoFit::default(),
            unschedulable_threshold: Duration::from_mins(5),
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
        binding::draft(snapshot, policy, interpreter.workload(&snapshot.template.object)?)
    }

    /// The services to ask before a draft is placed.
    pub fn extenders(&self, draft: &Draft) -> &[Extender] {
        let spec = &draft.binding.spec;
        let scheduler = self.schedulers.get(spec.scheduler_name.as_deref());
        scheduler.filter(|_| !spec.is_scheduling_suspended()).map_or(&[], |one| one.extenders())
    }

    /// Gives each of a binding's clusters its Work.
    pub fn render(
        &self,
        interpreter: &Interpreter,
        placed: Placed,
        snapshot: Snapshot<'_>,
        policy: &Policy,
    ) -> Result<Plan, Error> {
        let binding = &placed.binding;
        let (mut own, obsolete) = split_works(binding, snapshot.stored);
        let manifest = render::Manifest::new(interpreter, snapshot.template, Some(policy))?;
        let works = (binding.spec.clusters.iter())
            .map(|target| {
                let own = own.extract_if(.., |work| cluster_of(work) == target.name).next();
                manifest.bound_work(binding, target, own, snapshot.stored)
            })
            .collect::<Result<_, _>>()?;
        Ok(Plan { placed, works, obsolete })
    }

    /// Plans a template whose policy has let go of it. Its copies stay exactly as they are.
    pub fn plan_released(&self, snapshot: Snapshot<'_>, binding: &Binding) -> Plan {
        let mut binding = binding.clone();
        binding.metadata = marked(&binding.metadata, None);
        placement::drop_departed(&mut binding, snapshot.clusters);
        let (placed, obsolete) = split_works(&binding, snapshot.stored);
        let unchanged = |work: Arc<Work>| WorkPlan {
            cluster: cluster_of(&work).to_owned(),
            desired: Work::clone(&work),
            current: Some(work),
        };
        let works = placed.into_iter().map(unchanged).collect();
        let scheduling = Scheduling::Released;
        let placed = Placed { binding, scheduling, notices: Vec::new(), recheck_at: None };
        Plan { placed, works, obsolete }
    }
}

/// The cluster that a Work is for.
pub fn cluster_of(work: &Work) -> &str {
    work.metadata.namespace.as_deref().and_then(names::cluster_of).unwrap_or_default()
}

/// The binding's Works for clusters in its placement, and for those that are not.
fn split_works(binding: &Binding, stored: &dyn Stored) -> (Vec<Arc<Work>>, Vec<Arc<Work>>) {
    let is_placed = |work: &Arc<Work>| {
        binding.spec.clusters.iter().any(|target| target.name == cluster_of(work))
    };
    stored.works_of(binding_id(binding)).into_iter().partition(is_placed)
}

fn is_member(clusters: &[&Cluster], name: &str) -> bool {
    clusters
        .iter()
        .any(|cluster| cluster.metadata.name() == name && !cluster.metadata.is_deleting())
}

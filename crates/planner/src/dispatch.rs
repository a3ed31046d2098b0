//! Which of a binding's Works are written now, which are held back, and which go.

use std::sync::Arc;

use flotilla_api::{Metadata, work::Work};
use flotilla_interpreter::Interpreter;
use jiff::Timestamp;

use crate::{
    Binding, Error, Placed, Policy, Scheduling, Snapshot, binding_id, cluster_of,
    dependencies::{Clock, Gate, destinations, is_required_on},
    missing_overrides,
    render::{Manifest, is_suspended_on},
};

/// The state that a template should be in.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The binding, and why it has its clusters.
    pub placed: Placed,
    /// One for each of its [`destinations`].
    pub works: Vec<WorkPlan>,
    /// The binding's other Works, unless they have to stay for now.
    pub obsolete: Vec<Arc<Work>>,
    /// When a wait for dependencies runs out.
    pub recheck_at: Option<Timestamp>,
}

/// The Work that one cluster should have.
#[derive(Clone, Debug)]
pub struct WorkPlan {
    /// The cluster.
    pub cluster: String,
    /// The Work that it has now. If that is being deleted, `desired` has to wait for its name.
    pub current: Option<Arc<Work>>,
    /// `current` with its spec and marks brought up to date, or a new Work, unless there is nothing
    /// to write.
    pub desired: Option<Work>,
    /// Why `desired` lacks the latest manifest, if it does.
    pub obstacle: Option<Obstacle>,
}

/// What keeps the latest manifest from a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// This dependency goes first.
    Dependency(String),
    /// Somebody has to correct this.
    Fault(String),
}

/// Gives each of a binding's destinations its Work. Without a policy that places it, copies stay
/// exactly as they are, except where a workload needs them.
pub fn render(
    interpreter: &Interpreter,
    placed: Placed,
    snapshot: Snapshot<'_>,
    policy: Option<&Policy>,
    clock: Clock,
) -> Result<Plan, Error> {
    let binding = &placed.binding;
    let is_placed = placed.scheduling != Scheduling::Released;
    let missing = policy.filter(|_| is_placed).map(|one| missing_overrides(one, snapshot.stored));
    let missing = missing.unwrap_or_default().join(", ");
    let overrides = snapshot.stored.possible_overrides(snapshot.template.key());
    let manifest = (is_placed || !binding.spec.required_by.is_empty())
        .then(|| Manifest::new(interpreter, snapshot.template, policy, snapshot.stored, &overrides))
        .transpose()?;

    let mut obsolete = snapshot.stored.works_of(binding_id(binding));
    let mut works = Vec::new();
    for name in destinations(binding) {
        let own = obsolete.extract_if(.., |work| cluster_of(work) == name).next();
        let cluster = snapshot.clusters.iter().find(|cluster| cluster.metadata.name() == name);
        let is_sent = is_placed || is_required_on(binding, name);
        match manifest.as_ref().zip(cluster).filter(|_| is_sent) {
            Some(_) if !missing.is_empty() => {
                let cause = format!("held until the policy's dependentOverrides exist: {missing}");
                works.push(WorkPlan::held(name, own, Some(Obstacle::Fault(cause))));
            }
            Some((manifest, cluster)) => {
                works.push(manifest.bound_work(binding, cluster, own.as_ref())?);
            }
            None if own.is_some() => works.push(WorkPlan::held(name, own, None)),
            None => {}
        }
    }
    // A move that cannot arrive does not leave.
    let cannot_arrive = works.iter().any(|work| work.current.is_none() && work.obstacle.is_some());
    if cannot_arrive || !missing.is_empty() {
        obsolete.clear();
    }
    let recheck_at = hold_for_dependencies(&mut works, binding, snapshot, clock);
    for work in works.iter_mut().filter(|work| work.obstacle.is_some()) {
        work.take_safeguards(binding);
    }
    Ok(Plan { placed, works, obsolete, recheck_at })
}

fn hold_for_dependencies(
    works: &mut [WorkPlan],
    binding: &Binding,
    snapshot: Snapshot<'_>,
    clock: Clock,
) -> Option<Timestamp> {
    let (mut gate, mut limits) = (None, Vec::new());
    // Dependencies follow a binding's own clusters only.
    let is_own = |cluster: &str| binding.spec.clusters.iter().any(|target| target.name == cluster);
    for work in works.iter_mut().filter(|work| work.sends_news() && is_own(&work.cluster)) {
        let gate = gate.get_or_insert_with(|| Gate::new(binding, snapshot));
        if let Some(wait) = gate.wait_on(&work.cluster, clock) {
            limits.extend(wait.until);
            work.desired = None;
            work.obstacle = Some(Obstacle::Dependency(wait.dependency));
        }
    }
    limits.into_iter().min()
}

impl WorkPlan {
    /// Leaves a cluster with what it has.
    pub(crate) fn held(
        cluster: &str,
        current: Option<Arc<Work>>,
        obstacle: Option<Obstacle>,
    ) -> Self {
        Self { cluster: cluster.to_owned(), current, desired: None, obstacle }
    }

    /// Whether writing it would give the cluster a manifest that it does not have.
    fn sends_news(&self) -> bool {
        let is_sent = |work: &&Work| work.spec.suspend_dispatching != Some(true);
        let current = self.current.as_deref().filter(is_sent);
        (self.desired.as_ref().filter(is_sent))
            .is_some_and(|new| current.is_none_or(|old| old.manifests() != new.manifests()))
    }

    /// A held Work still learns that it is suspended, or whether to preserve its copy.
    fn take_safeguards(&mut self, binding: &Binding) {
        self.desired = self.current.as_deref().cloned().map(|mut work| {
            if is_suspended_on(binding, &self.cluster) {
                work.spec.suspend_dispatching = Some(true);
            }
            work.spec.preserve_resources_on_deletion =
                Some(binding.spec.preserve_resources_on_deletion == Some(true));
            work
        });
    }
}

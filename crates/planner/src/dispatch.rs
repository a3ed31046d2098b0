//! Which of a binding's Works are written now, which are held back, and which go.

use std::sync::Arc;

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    keys,
    policy::OverridePolicy,
    work::{TargetCluster, Work},
};
use flotilla_interpreter::Interpreter;
use flotilla_scheduler::Excess;
use jiff::Timestamp;

use crate::{
    Binding, Error, Fence, Placed, Policy, Scheduling, Snapshot,
    arrival::Awaited,
    binding::set_annotation,
    binding_id, cluster_of,
    dependencies::{Clock, Gate, awaited_overrides, declare_staged, destinations, is_required_on},
    find_member,
    marks::unmarked,
    missing_overrides, moves,
    render::{Manifest, is_suspended_on},
    rollout::{Edition, Pins},
    runs,
};

/// The state that a template should be in.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The binding, and why it has its clusters.
    pub placed: Placed,
    /// One for each of its [`destinations`], and for each copy that is [leaving](moves::leaving).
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
    /// Another cluster goes first, as this explains.
    Order(String),
    /// Somebody has to correct this.
    Fault(String),
}

/// Gives each of a binding's destinations its Work. Without a policy that places it, copies stay
/// exactly as they are, except where a workload needs them.
pub fn render(
    interpreter: &Interpreter,
    mut placed: Placed,
    snapshot: Snapshot<'_>,
    policy: Option<&Policy>,
    clock: Clock,
) -> Result<Plan, Error> {
    if let Some(policy) = policy {
        declare_staged(&mut placed.binding, policy, snapshot.stored);
    }
    let binding = &placed.binding;
    let is_placed = placed.scheduling != Scheduling::Released;
    let missing = policy.filter(|_| is_placed).map(|one| missing_overrides(one, snapshot.stored));
    let missing: Vec<String> = missing.into_iter().flatten().map(str::to_owned).collect();
    let overrides = snapshot.stored.possible_overrides(snapshot.template);
    let is_remnant = snapshot.template.remnant.is_some();
    let manifest = (is_placed || is_remnant || !binding.spec.required_by.is_empty())
        .then(|| Source::new(interpreter, binding, snapshot, policy, &overrides))
        .transpose()?;

    let shares = moves::shares(binding);
    let mut obsolete = snapshot.stored.works_of(binding_id(binding));
    let mut take = |name: &str| obsolete.extract_if(.., |work| cluster_of(work) == name).next();
    let sent_to = |name: &str| {
        let cluster = snapshot.clusters.iter().find(|cluster| cluster.metadata.name() == name);
        manifest.as_ref().zip(cluster).filter(|_| is_placed || is_required_on(binding, name))
    };
    let (mut works, mut removed) = (Vec::new(), Vec::new());
    for name in destinations(binding) {
        let own = take(name);
        if manifest.as_ref().is_some_and(|it| it.pins.removes(name, own.as_deref())) {
            let why = Obstacle::Order("its rollout has taken it away from here".to_owned());
            works.push(WorkPlan::held(name, None, Some(why)));
            removed.extend(own);
            continue;
        }
        let Some((manifest, cluster)) = sent_to(name) else {
            if let Some(own) = own {
                let is_outdated = !is_placed
                    && !is_remnant
                    && is_outdated(interpreter, binding, snapshot, &overrides, &own)?;
                let why = "no policy claims the template, so its changes are not sent";
                let obstacle = is_outdated.then(|| Obstacle::Order(why.to_owned()));
                works.push(WorkPlan::held(name, Some(own), obstacle));
            }
            continue;
        };
        let awaited = [missing.clone(), awaited_overrides(binding, name, snapshot.stored)].concat();
        works.push(match blockage(&placed.scheduling, &awaited) {
            Some(cause) => WorkPlan::held(name, own, Some(Obstacle::Fault(cause))),
            None => manifest.work(&shares, cluster, own.as_ref())?,
        });
    }
    let leaving: Vec<WorkPlan> = moves::leaving(binding)
        .filter_map(|task| {
            Some(WorkPlan::held(&task.from_cluster, Some(take(&task.from_cluster)?), None))
        })
        .collect();

    // Nothing that a tenant can hold up keeps these.
    let fence = Fence::around(snapshot.template, snapshot.stored)?;
    let is_outside = |work: &mut Arc<Work>| {
        find_member(snapshot.clusters, cluster_of(work)).is_some_and(|it| !fence.allows(it))
    };
    let fenced_off: Vec<_> = obsolete.extract_if(.., is_outside).collect();

    let earlier_runs = runs::set_earlier_runs_aside(&mut works, snapshot.template);
    runs::mark_late_works(&mut works, snapshot.template);
    let recheck_at = hold_for_dependencies(&mut works, binding, snapshot, clock);
    if let Some(awaited) = Awaited::find(&works, binding, &shares).filter(|_| is_placed) {
        placed.departures.extend(awaited.spare(&mut obsolete));
        for work in works.iter_mut().filter(|work| work.obstacle.is_none()) {
            let mut shares = shares.clone();
            if let Some(share) = shares.iter_mut().find(|share| share.name == work.cluster)
                && let Some(kept) = Awaited::kept(work, binding, share)
                && let Some((manifest, cluster)) = sent_to(&work.cluster)
            {
                share.replicas = kept;
                *work = manifest.work(&shares, cluster, work.current.as_ref())?;
                placed.departures.push(awaited.holds(&work.cluster));
            }
        }
    }
    if is_placed {
        obsolete.extend(earlier_runs);
    } else {
        // A move that the policy left unfinished stays so, unless the copy may not be there at all.
        obsolete.retain(|work| {
            work.is_dependency()
                || is_remnant
                || snapshot.template.is_release_record()
                || work.metadata.annotation(keys::REMOVAL_CAUSE_ANNOTATION).is_some()
        });
    }
    if !missing.is_empty() {
        obsolete.clear();
    }
    obsolete.extend(fenced_off.into_iter().chain(removed));
    hold_for_purges(&mut works, binding, &obsolete, clock.now);
    for work in works.iter_mut().filter(|work| work.obstacle.is_some()) {
        work.take_safeguards(binding);
    }
    works.extend(leaving);
    crate::drift::mark(&mut works, binding);
    for work in &mut works {
        work.annotate(keys::REMOVAL_CAUSE_ANNOTATION, None);
    }
    Ok(Plan { placed, works, obsolete, recheck_at })
}

/// Why a cluster is sent no change. `awaited` names the overrides that have yet to exist.
fn blockage(scheduling: &Scheduling, awaited: &[String]) -> Option<String> {
    if let Some(Excess { quota, .. }) = scheduling.withholding_quota() {
        return Some(format!(
            "held until the FederatedResourceQuota {quota} has room for its pods"
        ));
    }
    let names = awaited.join(", ");
    (!awaited.is_empty())
        .then(|| format!("held until the policy's dependentOverrides exist: {names}"))
}

/// Whether a Work that is left as it is has fallen behind its template or its overrides.
fn is_outdated(
    interpreter: &Interpreter,
    binding: &Binding,
    Snapshot { template, clusters, stored, .. }: Snapshot<'_>,
    overrides: &[Arc<OverridePolicy>],
    work: &Arc<Work>,
) -> Result<bool, Error> {
    let Some(cluster) = find_member(clusters, cluster_of(work)) else {
        return Ok(false);
    };
    let replicas = interpreter.workload(&template.object)?.map_or(0, |workload| workload.replicas);
    let latest = Manifest::new(interpreter, template, None, stored, overrides)?.bound_work(
        binding,
        &moves::shares(binding),
        cluster,
        (Some(work), work.metadata.annotation(keys::CONFIGURED_AT_ANNOTATION)),
    )?;
    let content = |work: &Work| work.manifests().first().map(|it| unmarked(it.to_value()));
    // A binding that has been rebuilt from its Works has no count.
    let is_resized =
        binding.spec.placement.is_some() && replicas != binding.spec.replicas.unwrap_or_default();
    Ok(is_resized || latest.desired.is_none_or(|latest| content(&latest) != content(work)))
}

/// What a binding's Works are made from: the template, or the revisions that rollouts pin.
struct Source<'a> {
    interpreter: &'a Interpreter,
    binding: &'a Binding,
    snapshot: Snapshot<'a>,
    policy: Option<&'a Policy>,
    present: Manifest<'a>,
    pins: Pins<'a>,
}

impl<'a> Source<'a> {
    fn new(
        interpreter: &'a Interpreter,
        binding: &'a Binding,
        snapshot: Snapshot<'a>,
        policy: Option<&'a Policy>,
        overrides: &'a [Arc<OverridePolicy>],
    ) -> Result<Self, Error> {
        let Snapshot { template, stored, .. } = snapshot;
        let present = Manifest::new(interpreter, template, policy, stored, overrides)?;
        let pins = Pins::new(interpreter, binding, snapshot)?;
        Ok(Self { interpreter, binding, snapshot, policy, present, pins })
    }

    fn work(
        &self,
        shares: &[TargetCluster],
        cluster: &Cluster,
        own: Option<&Arc<Work>>,
    ) -> Result<WorkPlan, Error> {
        let (binding, name) = (self.binding, cluster.metadata.name());
        let pin = match self.pins.edition(name, own.map(Arc::as_ref))? {
            Edition::Held(obstacle) => {
                return Ok(WorkPlan::held(name, own.cloned(), Some(obstacle)));
            }
            Edition::Pinned(pin) => Some(pin),
            Edition::Present => None,
        };
        // Pods must not restart merely because nothing stages them any more.
        let kept = own.and_then(|it| it.metadata.annotation(keys::CONFIGURED_AT_ANNOTATION));
        let configured_at = pin.as_ref().map_or(kept, |it| it.configured_at.as_deref());
        let mut plan = match pin.as_ref().and_then(|it| it.source.as_ref()) {
            Some((template, overrides)) => {
                let stored = self.snapshot.stored;
                Manifest::new(self.interpreter, template, self.policy, stored, overrides)?
                    .bound_work(binding, shares, cluster, (own, configured_at))?
            }
            None => self.present.bound_work(binding, shares, cluster, (own, configured_at))?,
        };
        if let Some(Work { metadata, .. }) = &mut plan.desired {
            // Users wait until the hub has dealt with this state, even if by holding it back.
            let seen = is_required_on(binding, name).then(|| self.snapshot.template.revision());
            set_annotation(metadata, keys::TEMPLATE_REVISION_ANNOTATION, seen);
            set_annotation(
                metadata,
                keys::REVISIONS_ANNOTATION,
                pin.as_ref().map(|it| it.marks.clone()),
            );
            set_annotation(metadata, keys::ADDED_BY_ANNOTATION, pin.and_then(|it| it.added_by));
        }
        Ok(plan)
    }
}

fn hold_for_dependencies(
    works: &mut [WorkPlan],
    binding: &Binding,
    snapshot: Snapshot<'_>,
    clock: Clock,
) -> Option<Timestamp> {
    let (mut gate, mut limits) = (None, Vec::new());
    for work in works.iter_mut().filter(|work| work.needs_dependencies(binding)) {
        let gate = gate.get_or_insert_with(|| Gate::new(binding, snapshot));
        if let Some(wait) = gate.wait_on(&work.cluster, clock) {
            limits.extend(wait.until);
            work.desired = None;
            work.obstacle = Some(Obstacle::Dependency(wait.dependency));
        }
    }
    limits.into_iter().min()
}

/// A workload that is purged directly must never run twice, so its replacement waits.
fn hold_for_purges(works: &mut [WorkPlan], binding: &Binding, going: &[Arc<Work>], now: Timestamp) {
    let fence = binding.spec.graceful_eviction_tasks.iter().find_map(|task| {
        let end = moves::end_of_fence(task).filter(|end| now < *end)?;
        let from = &task.from_cluster;
        (going.iter().any(|work| cluster_of(work) == from))
            .then(|| format!("waiting until the copy on {from} is deleted, or until {end:.0}"))
    });
    let Some(why) = fence else {
        return;
    };
    for work in works.iter_mut().filter(|work| work.obstacle.is_none() && work.sends_news()) {
        work.obstacle = Some(Obstacle::Order(why.clone()));
    }
}

impl Plan {
    /// Whether a dependency that it counts on has begun to leave since it was rendered.
    pub fn has_lost_dependency(&self, snapshot: Snapshot<'_>, clock: Clock) -> bool {
        let (binding, mut gate) = (&self.placed.binding, None);
        self.works.iter().filter(|work| work.needs_dependencies(binding)).any(|work| {
            let gate = gate.get_or_insert_with(|| Gate::new(binding, snapshot));
            gate.wait_on(&work.cluster, clock).is_some()
        })
    }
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
    pub(crate) fn sends_news(&self) -> bool {
        let is_sent = |work: &&Work| work.spec.suspend_dispatching != Some(true);
        let current = self.current.as_deref().filter(is_sent);
        (self.desired.as_ref().filter(is_sent))
            .is_some_and(|new| current.is_none_or(|old| old.manifests() != new.manifests()))
    }

    /// Dependencies follow a binding's own clusters only. A Work that waits for its name has yet to ask.
    fn needs_dependencies(&self, binding: &Binding) -> bool {
        self.sends_news()
            && self.current.as_ref().is_none_or(|work| !work.metadata.is_deleting())
            && binding.spec.clusters.iter().any(|target| target.name == self.cluster)
    }

    /// Sets or removes an annotation, even on a Work whose manifest is held back.
    pub(crate) fn annotate(&mut self, key: &str, value: Option<&str>) {
        if self.desired.is_none() {
            let stale =
                self.current.as_deref().filter(|work| work.metadata.annotation(key) != value);
            self.desired = stale.cloned();
        }
        if let Some(work) = &mut self.desired {
            set_annotation(&mut work.metadata, key, value.map(str::to_owned));
        }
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

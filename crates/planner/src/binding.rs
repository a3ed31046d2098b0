//! The binding that a template and its policy call for, short of its clusters.

use std::sync::Arc;

use flotilla_api::{
    Metadata, RawJson, keys, names,
    policy::{self, MovePreferences, Placement, PropagationSpec, ReplicaBounds},
    work::{
        ObjectReference, RemovalCause, SchedulePriority, Suspension, TargetCluster, Work,
        WorkloadAffinityGroups,
    },
};
use flotilla_interpreter::{Interpreter, Operation, Source, Workload};
use k8s_openapi::{
    api::scheduling::v1::PriorityClass, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::{
    Binding, Error, Fence, Placed, Policy, Scheduling, Snapshot, Stored, Template, TemplateKey,
    activation, charges::Charges, claim, cluster_of, dependencies, drift, footprint,
    missing_overrides, moves, placement, rollout, volumes::Volumes, whole,
};

/// A binding that has yet to be placed, and the rest of what its policy says about that.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Draft {
    /// The binding, with the clusters that it has now.
    pub binding: Binding,
    pub(crate) has_replicas: bool,
    /// Whether a copy can have fewer replicas than the template.
    pub(crate) is_resizable: bool,
    /// Its replicas go to one cluster, even if the policy divides them.
    pub(crate) is_indivisible: bool,
    pub(crate) charges: Charges,
    pub(crate) fence: Fence,
    pub(crate) bounds: ReplicaBounds,
    /// As the policy spells them.
    pub(crate) bounds_text: Option<String>,
    pub(crate) may_preempt: bool,
    pub(crate) moves: MovePreferences,
    /// The PriorityClass that it cannot be placed without.
    pub(crate) missing_class: Option<String>,
}

/// The priority of a policy's workloads, if it names a class that exists.
pub fn priority(policy: &Policy, stored: &dyn Stored) -> Option<i32> {
    class_of(policy, stored).map(|class| class.value)
}

/// The priority at which a template's pass is served. One that has no binding yet is read only if one
/// of the `policies` that could claim it has a priority.
pub fn queue_priority(
    key: &TemplateKey,
    policies: impl FnOnce() -> Vec<Arc<Policy>>,
    template: impl FnOnce() -> Option<Template>,
    stored: &dyn Stored,
) -> i32 {
    let claimed = || {
        let policies = policies();
        policies.iter().find(|policy| policy.spec.schedule_priority.is_some())?;
        let policies: Vec<_> = policies.iter().map(Arc::as_ref).collect();
        priority(claim(&template()?, None, &policies)?, stored)
    };
    stored.binding_for(key).map(|it| it.spec.priority()).or_else(claimed).unwrap_or_default()
}

/// The ID on a binding's Works. One stored without it is known by its UID.
pub fn binding_id(binding: &Binding) -> &str {
    binding.metadata.label(id_label(binding)).unwrap_or(binding.metadata.uid())
}

/// The permanent ID of the binding that a Work belongs to.
pub fn binding_of(work: &Work) -> Option<&str> {
    [keys::RESOURCE_BINDING_ID_LABEL, keys::CLUSTER_RESOURCE_BINDING_ID_LABEL]
        .iter()
        .find_map(|key| work.metadata.label(key))
}

/// The namespace and name of the binding that a Work was made for, which may be gone.
pub fn binding_name_of(work: &Work) -> Option<(Option<&str>, &str)> {
    let annotation = |key| work.metadata.annotation(key);
    let name = annotation(keys::RESOURCE_BINDING_NAME_ANNOTATION)
        .or(annotation(keys::CLUSTER_RESOURCE_BINDING_NAME_ANNOTATION))?;
    Some((annotation(keys::RESOURCE_BINDING_NAMESPACE_ANNOTATION), name))
}

/// The finalizer that holds a binding until its Works are deleted.
pub fn binding_finalizer(binding: &Binding) -> &'static str {
    match binding.metadata.namespace {
        Some(_) => keys::RESOURCE_BINDING_FINALIZER,
        None => keys::CLUSTER_RESOURCE_BINDING_FINALIZER,
    }
}

pub(crate) fn id_label(binding: &Binding) -> &'static str {
    match binding.metadata.namespace {
        Some(_) => keys::RESOURCE_BINDING_ID_LABEL,
        None => keys::CLUSTER_RESOURCE_BINDING_ID_LABEL,
    }
}

pub(crate) fn draft(
    interpreter: &Interpreter,
    snapshot: Snapshot<'_>,
    policy: &Policy,
) -> Result<Draft, Error> {
    let fallback = rollout::fallback(interpreter, snapshot)?;
    let object = &fallback.as_ref().unwrap_or(snapshot.template).object;
    let own = snapshot.binding.filter(|it| it.spec.resource.uid == snapshot.template.metadata.uid);
    let workload = whole::workload(interpreter, object, own, snapshot.stored)?;
    let has_replicas = workload.is_some();
    let mut binding = identified(snapshot, Some(policy))?;
    if !snapshot.is_dormant {
        take_rules(&mut binding, &policy.spec);
        drift::take_mode(&mut binding, policy)?;
    }
    let divided = own.filter(|it| it.spec.replicas.is_some() && placement::has_divided_shares(it));
    if !has_replicas
        && divided.is_some_and(|it| !it.spec.clusters.is_empty())
        && placement::is_divided(&binding)
    {
        return Err(Error::ReplicasUnknown);
    }
    // Putting together what an earlier release has divided would restart it.
    let is_indivisible = workload.as_ref().is_some_and(|workload| workload.is_indivisible)
        && divided.is_none_or(|it| it.spec.clusters.len() <= 1);
    describe(&mut binding, workload.unwrap_or_default(), &snapshot.template.metadata);
    if interpreter.source(object, Operation::InterpretComponent) == Source::BuiltIn {
        whole::describe_copies(&mut binding);
    }
    footprint::record(&mut binding, snapshot)?;
    // The awaited overrides may be meant for the dependencies too.
    if missing_overrides(policy, snapshot.stored).is_empty() {
        dependencies::declare(&mut binding, policy, interpreter, snapshot.template)?;
    }
    rollout::note_release(&mut binding, snapshot);
    dependencies::attach(&mut binding, snapshot);

    let (class, resolved) =
        (class_of(policy, snapshot.stored), &mut binding.spec.schedule_priority);
    let mut missing_class = None;
    match (&policy.spec.schedule_priority, &class) {
        _ if snapshot.is_dormant => {}
        (None, _) => *resolved = None,
        (Some(_), Some(class)) => {
            *resolved = Some(SchedulePriority { priority: Some(class.value) });
        }
        // As with pods, deleting a class does not affect those that have their priority already.
        (Some(_), None) if resolved.is_some() => {}
        (Some(wanted), None) => missing_class = Some(wanted.priority_class_name.clone()),
    }
    let may_preempt = policy.metadata.annotation(keys::PREEMPT_ANNOTATION) == Some("true")
        && class.is_some_and(|class| class.preemption_policy.as_deref() != Some("Never"));
    let moves = MovePreferences::of(&policy.metadata)?;
    // Whoever looks for a victim to preempt sees only the binding.
    let stays = !moves.move_without_data && !Volumes::of(object).is_empty();
    annotate(&mut binding, keys::STAYS_WITH_DATA_ANNOTATION, stays.then(|| "true".to_owned()));
    let rules = snapshot.binding.filter(|_| snapshot.is_dormant);
    let bounds_text = (rules.map_or(&policy.metadata, |stored| &stored.metadata))
        .annotation(keys::REPLICA_BOUNDS_ANNOTATION);
    Ok(Draft {
        binding,
        has_replicas,
        is_resizable: interpreter.can_revise_replicas(object),
        is_indivisible,
        charges: Charges::of(interpreter, snapshot)?,
        fence: Fence::around(snapshot.template, snapshot.stored)?,
        bounds: bounds_text.map(str::parse).transpose()?.unwrap_or_default(),
        bounds_text: bounds_text.map(str::to_owned),
        may_preempt,
        moves,
        missing_class,
    })
}

/// The binding of a template that no policy places, if it should have one: it keeps the clusters of
/// an earlier policy, is another's dependency, or is claimed by a lazy `policy` that has yet to act.
pub fn unplaced(snapshot: Snapshot<'_>, policy: Option<&Policy>) -> Result<Option<Placed>, Error> {
    let template = snapshot.template;
    // A release hands a binding on to the next template of its name.
    let own =
        snapshot.binding.filter(|it| it.spec.resource.uid == template.metadata.uid || is_owned(it));
    let has_lost_binding = || fresh(snapshot).is_ok_and(|new| has_own_clusters(&new));
    let is_kept = template.has_own_place()
        && (policy.is_some()
            || own.is_some_and(has_own_clusters)
            || (snapshot.binding.is_none() && has_lost_binding()));
    let may_be_needed = own.is_some() || !snapshot.stored.possible_users(&template.key).is_empty();
    if !is_kept && !may_be_needed {
        return Ok(None);
    }
    let mut binding = identified(snapshot, policy)?;
    placement::drop_departed(&mut binding, snapshot.clusters);
    placement::release(&mut binding);
    rollout::note_release(&mut binding, snapshot);
    dependencies::attach(&mut binding, snapshot);
    // With its policy gone, nobody could lift a suspension that keeps a dependency from its users.
    if policy.is_none() && !binding.spec.required_by.is_empty() {
        suspend_dispatch(&mut binding, None);
        drift::inherit_mode(&mut binding, snapshot.stored);
    }
    if !binding.spec.required_by.is_empty() {
        footprint::record(&mut binding, snapshot)?;
    }
    note_template_version(&mut binding, snapshot);
    let scheduling = Scheduling::Released;
    Ok((is_kept || !binding.spec.required_by.is_empty()).then(|| Placed {
        binding,
        scheduling,
        notices: Vec::new(),
        takes_turn: false,
        departures: Vec::new(),
        removals: Vec::new(),
        recheck_at: None,
    }))
}

/// `kubectl delete --cascade=orphan` removes the owner reference, and then the copies stay.
pub fn is_owned(binding: &Binding) -> bool {
    let mut owners = binding.metadata.owner_references.iter().flatten();
    owners.any(|it| Some(&it.uid) == binding.spec.resource.uid.as_ref())
        || binding.metadata.annotation(keys::REMNANT_ANNOTATION).is_some()
}

/// Whether a policy has ever placed the binding.
pub(crate) fn has_own_clusters(binding: &Binding) -> bool {
    binding.spec.placement.is_some() || !binding.spec.clusters.is_empty()
}

fn class_of(policy: &Policy, stored: &dyn Stored) -> Option<Arc<PriorityClass>> {
    stored.priority_class(&policy.spec.schedule_priority.as_ref()?.priority_class_name)
}

/// The stored binding or a new one, tied to its template and to `policy`.
fn identified(snapshot: Snapshot<'_>, policy: Option<&Policy>) -> Result<Binding, Error> {
    let template = snapshot.template;
    let mut binding = match snapshot.binding {
        Some(stored) => stored.clone(),
        None => fresh(snapshot)?,
    };
    binding.metadata = claim::with_claim(binding.metadata, policy);
    activation::note_revision(&mut binding, template, policy);
    let finalizer = binding_finalizer(&binding);
    add_finalizer(&mut binding.metadata, finalizer);

    rollout::tie(&mut binding, template);
    let resource = &mut binding.spec.resource;
    *resource = ObjectReference {
        api_version: template.api_version().to_owned(),
        kind: template.key.kind.kind.clone(),
        namespace: template.key.namespace.clone(),
        name: template.key.name.clone(),
        uid: template.metadata.uid.clone(),
        resource_version: resource.resource_version.take(),
    };
    Ok(binding)
}

/// Sets what the template decides.
pub(crate) fn describe(binding: &mut Binding, workload: Workload, template: &ObjectMeta) {
    let Workload { replicas, requirements, components, limits, .. } = workload;
    // Karmada's binding has no field for these, and a member's quota may count them.
    let limits = serde_json::to_string(&limits).ok().filter(|_| !limits.is_empty());
    annotate(binding, keys::REPLICA_LIMITS_ANNOTATION, limits);
    let spec = &mut binding.spec;
    spec.replicas = (replicas != 0).then_some(replicas);
    spec.replica_requirements = requirements.map(|mut needs| {
        needs.namespace = needs.namespace.or_else(|| template.namespace.clone());
        needs
    });
    spec.components = components;
    spec.workload_affinity_groups =
        spec.placement.as_ref().and_then(|placement| affinity_groups(placement, template));
}

/// Sets what the policy decides.
fn take_rules(binding: &mut Binding, policy: &PropagationSpec) {
    let spec = &mut binding.spec;
    spec.placement = Some(policy.placement.clone().unwrap_or_default());
    spec.propagate_deps = policy.propagate_deps;
    spec.scheduler_name.clone_from(&policy.scheduler_name);
    spec.failover.clone_from(&policy.failover);
    spec.conflict_resolution = Some(policy.conflict_resolution.unwrap_or_default());
    spec.preserve_resources_on_deletion = policy.preserve_resources_on_deletion;
    suspend_dispatch(binding, policy.suspension.clone());
}

fn suspend_dispatch(binding: &mut Binding, asked: Option<policy::Suspension>) {
    let (spec, dispatch) = (&mut binding.spec, asked.unwrap_or_default());
    let suspension = Suspension {
        dispatching: dispatch.dispatching,
        dispatching_on_clusters: dispatch.dispatching_on_clusters,
        scheduling: spec.suspension.as_ref().and_then(|stored| stored.scheduling),
    };
    spec.suspension = (suspension != Suspension::default()).then_some(suspension);
}

fn affinity_groups(placement: &Placement, template: &ObjectMeta) -> Option<WorkloadAffinityGroups> {
    let terms = placement.workload_affinity.as_ref()?;
    let group = |key: &str| template.label(key).map(|value| format!("{key}={value}"));
    let groups = WorkloadAffinityGroups {
        affinity_group: terms.affinity.as_ref().and_then(|term| group(&term.group_by_label_key)),
        anti_affinity_group: (terms.anti_affinity.as_ref())
            .and_then(|term| group(&term.group_by_label_key)),
    };
    (groups != WorkloadAffinityGroups::default()).then_some(groups)
}

/// Sets an annotation, or removes it.
pub(crate) fn annotate(binding: &mut Binding, key: &str, value: Option<String>) {
    set_annotation(&mut binding.metadata, key, value);
}

/// Likewise, on any object.
pub(crate) fn set_annotation(metadata: &mut ObjectMeta, key: &str, value: Option<String>) {
    let mut annotations = metadata.annotations.take().unwrap_or_default();
    match value {
        Some(value) => annotations.insert(key.to_owned(), value),
        None => annotations.remove(key),
    };
    metadata.annotations = (!annotations.is_empty()).then_some(annotations);
}

/// Records the template's version only when the spec changes anyway. The version moves with every
/// status update, which is no reason to write the binding.
pub(crate) fn note_template_version(binding: &mut Binding, snapshot: Snapshot<'_>) {
    if snapshot.binding.is_none_or(|stored| stored.spec != binding.spec) {
        let version = &snapshot.template.metadata.resource_version;
        binding.spec.resource.resource_version.clone_from(version);
    }
}

pub(crate) fn add_finalizer(metadata: &mut ObjectMeta, finalizer: &str) {
    if !metadata.has_finalizer(finalizer) {
        metadata.finalizers.get_or_insert_default().push(finalizer.to_owned());
    }
}

fn fresh(snapshot: Snapshot<'_>) -> Result<Binding, Error> {
    let key = &snapshot.template.key;
    let base = names::binding_name(&key.kind.kind, &key.name);
    let is_free = |name: &String| snapshot.stored.binding(key.namespace.as_deref(), name).is_none();
    let name =
        key.candidate_names(&base).into_iter().find(is_free).ok_or(Error::NameTaken(base))?;

    let mut binding = Binding::default();
    binding.metadata.name = Some(name);
    binding.metadata.namespace.clone_from(&key.namespace);

    // A binding that was deleted by hand has left its Works, and its successor starts from them.
    let survivors = surviving_works(binding.metadata.name(), snapshot.template, snapshot.stored);
    let id = survivors.iter().find_map(|work| binding_of(work));
    let id = id.map_or_else(|| snapshot.template.derived_id("binding"), str::to_owned);
    binding.metadata.labels = Some([(id_label(&binding).to_owned(), id)].into());
    let share = |work: &Arc<Work>| TargetCluster {
        name: cluster_of(work).to_owned(),
        replicas: moves::pods_of(work).try_into().unwrap_or_default(),
        ..TargetCluster::default()
    };
    binding.spec.clusters =
        survivors.iter().filter(|work| !work.is_dependency()).map(share).collect();
    let needs =
        survivors.iter().find_map(|it| it.metadata.annotation(keys::DEPENDENCIES_ANNOTATION));
    annotate(&mut binding, keys::DEPENDENCIES_ANNOTATION, needs.map(str::to_owned));
    Ok(binding)
}

/// The Works of a template that a deleted binding of this name has left.
pub(crate) fn surviving_works(
    binding: &str,
    template: &Template,
    stored: &dyn Stored,
) -> Vec<Arc<Work>> {
    let is_of_template = |manifest: &RawJson| {
        manifest.to_value()["metadata"]["annotations"][keys::TEMPLATE_UID_ANNOTATION]
            == template.metadata.uid()
    };
    let mut works = stored.works_named_for(template.key.namespace.as_deref(), binding);
    works.retain(|work| {
        work.removal_cause().is_none_or(|cause| cause == RemovalCause::Unexplained)
            && work.manifests().iter().any(is_of_template)
    });
    works
}

//! The binding that a template and its policy call for, short of its clusters.

use std::sync::Arc;

use flotilla_api::{
    Metadata, keys, names,
    policy::{Placement, ReplicaBounds},
    work::{ObjectReference, SchedulePriority, Suspension, Work, WorkloadAffinityGroups},
};
use flotilla_interpreter::Workload;
use k8s_openapi::{
    api::scheduling::v1::PriorityClass, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::{Binding, Error, Policy, Snapshot, Stored, marked};

/// A binding that has yet to be placed, and the rest of what its policy says about that.
#[derive(Clone, Debug)]
pub struct Draft {
    /// The binding, with the clusters that it has now.
    pub binding: Binding,
    pub(crate) has_replicas: bool,
    pub(crate) bounds: ReplicaBounds,
    /// As the policy spells them.
    pub(crate) bounds_text: Option<String>,
    pub(crate) may_preempt: bool,
    /// The PriorityClass that it cannot be placed without.
    pub(crate) missing_class: Option<String>,
}

/// The priority of a policy's workloads, if it names a class that exists.
pub fn priority(policy: &Policy, stored: &dyn Stored) -> Option<i32> {
    class_of(policy, stored).map(|class| class.value)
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
    snapshot: Snapshot<'_>,
    policy: &Policy,
    workload: Option<Workload>,
) -> Result<Draft, Error> {
    let has_replicas = workload.is_some();
    let mut binding = desired(snapshot, policy, workload)?;
    let (class, resolved) =
        (class_of(policy, snapshot.stored), &mut binding.spec.schedule_priority);
    let mut missing_class = None;
    match (&policy.spec.schedule_priority, &class) {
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
    let bounds_text = policy.metadata.annotation(keys::REPLICA_BOUNDS_ANNOTATION);
    Ok(Draft {
        binding,
        has_replicas,
        bounds: bounds_text.map(str::parse).transpose()?.unwrap_or_default(),
        bounds_text: bounds_text.map(str::to_owned),
        may_preempt,
        missing_class,
    })
}

fn class_of(policy: &Policy, stored: &dyn Stored) -> Option<Arc<PriorityClass>> {
    stored.priority_class(&policy.spec.schedule_priority.as_ref()?.priority_class_name)
}

/// Fields that neither the template nor the policy decides keep their stored values.
fn desired(
    snapshot: Snapshot<'_>,
    policy: &Policy,
    workload: Option<Workload>,
) -> Result<Binding, Error> {
    let template = snapshot.template;
    let mut binding = match snapshot.binding {
        Some(stored) => stored.clone(),
        None => fresh(snapshot)?,
    };
    binding.metadata = marked(&binding.metadata, Some(policy));
    let finalizer = binding_finalizer(&binding);
    add_finalizer(&mut binding.metadata, finalizer);

    let Workload { replicas, requirements, components, limits } = workload.unwrap_or_default();
    // Karmada's binding has no field for these, and a member's quota may count them.
    let limits = serde_json::to_string(&limits).ok().filter(|_| !limits.is_empty());
    annotate(&mut binding, keys::REPLICA_LIMITS_ANNOTATION, limits);
    let (spec, policy) = (&mut binding.spec, &policy.spec);
    // An orphaned binding passes to the next template of its name.
    if spec.resource.uid != template.metadata.uid {
        binding.metadata.owner_references = Some(vec![template.owner_reference()]);
    }
    spec.resource = ObjectReference {
        api_version: template.api_version().to_owned(),
        kind: template.key.kind.kind.clone(),
        namespace: template.key.namespace.clone(),
        name: template.key.name.clone(),
        uid: template.metadata.uid.clone(),
        resource_version: spec.resource.resource_version.take(),
    };
    spec.replicas = (replicas != 0).then_some(replicas);
    spec.replica_requirements = requirements;
    spec.components = components;
    let placement = spec.placement.insert(policy.placement.clone().unwrap_or_default());
    spec.workload_affinity_groups = affinity_groups(placement, &template.metadata);
    spec.propagate_deps = policy.propagate_deps;
    spec.scheduler_name.clone_from(&policy.scheduler_name);
    spec.failover.clone_from(&policy.failover);
    spec.conflict_resolution = Some(policy.conflict_resolution.unwrap_or_default());
    spec.preserve_resources_on_deletion = policy.preserve_resources_on_deletion;

    let dispatch = policy.suspension.clone().unwrap_or_default();
    let suspension = Suspension {
        dispatching: dispatch.dispatching,
        dispatching_on_clusters: dispatch.dispatching_on_clusters,
        scheduling: spec.suspension.as_ref().and_then(|stored| stored.scheduling),
    };
    spec.suspension = (suspension != Suspension::default()).then_some(suspension);
    Ok(binding)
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
    let mut annotations = binding.metadata.annotations.take().unwrap_or_default();
    match value {
        Some(value) => annotations.insert(key.to_owned(), value),
        None => annotations.remove(key),
    };
    binding.metadata.annotations = (!annotations.is_empty()).then_some(annotations);
}

/// Records the template's version only when the spec changes anyway. The version moves with every
/// status update, which is no reason to write the binding.
pub(crate) fn note_template_version(binding: &mut Binding, snapshot: Snapshot<'_>) {
    if snapshot.binding.is_none_or(|stored| stored.spec != binding.spec) {
        binding
            .spec
            .resource
            .resource_version
            .clone_from(&snapshot.template.metadata.resource_version);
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
    binding.metadata.labels =
        Some([(id_label(&binding).to_owned(), snapshot.template.derived_id("binding"))].into());
    Ok(binding)
}

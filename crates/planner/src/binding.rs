//! The binding that a template and its policy call for, short of its clusters.

use flotilla_api::{
    Metadata, keys, names,
    work::{ObjectReference, Suspension, Work},
};
use flotilla_interpreter::Workload;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{Binding, Error, Policy, Snapshot, marked};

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

/// Fields that neither the template nor the policy decides keep their stored values.
pub(crate) fn desired(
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

    let Workload { replicas, requirements, .. } = workload.unwrap_or_default();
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
    spec.placement = Some(policy.placement.clone().unwrap_or_default());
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

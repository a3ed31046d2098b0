//! Works and bindings, as people write them. The hub's own do not come this way.

use std::collections::HashSet;

use flotilla_api::{
    RawJson, keys, names,
    work::{ClusterResourceBinding, ResourceBinding, ResourceBindingSpec, Work},
};
use flotilla_interpreter::Interpreter;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lifted::field::{Error, ErrorList, ErrorType, Path};
use serde_json::{Map, Value};

use super::{Rules, identity, metadata, placement, spec_path};
use crate::advice::Advice;

/// The methods of a kind whose permanent ID is the label `$id_label`, and that may have
/// `$more` to stamp.
macro_rules! permanent_id {
    ($id_label:expr $(, $more:path)?) => {
        const HAS_DEFAULTS: bool = true;

        fn stamp(&mut self, stored: Option<&Self>) {
            $($more(self, stored);)?
            let stored = stored.map(|stored| &stored.metadata);
            identity::ensure(&mut self.metadata, stored, $id_label);
        }

        fn validate_update(&self, stored: &Self) -> ErrorList {
            ErrorList::from_iter(identity::change_fault(
                &self.metadata,
                &stored.metadata,
                $id_label,
            ))
        }
    };
}

impl Rules for Work {
    permanent_id!(keys::WORK_ID_LABEL, prune_manifests);

    fn validate(&self) -> ErrorList {
        let path = spec_path("workload.manifests");
        (self.manifests().iter().enumerate())
            .flat_map(|(index, manifest)| manifest_faults(manifest, &path.index(index)))
            .chain(metadata::drift_fault(&self.metadata))
            .collect()
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        let path = Path::new("metadata.namespace");
        match metadata::namespace(&self.metadata).map(names::cluster_of) {
            Some(Some(cluster)) => advice.cluster(cluster, path),
            Some(None) => {
                let expected = names::execution_namespace("CLUSTER");
                advice.warn(path, format!("a Work reaches a cluster only from {expected}"));
            }
            None => {}
        }
    }
}

impl Rules for ResourceBinding {
    permanent_id!(keys::RESOURCE_BINDING_ID_LABEL);

    fn validate(&self) -> ErrorList {
        binding_faults(&self.metadata, &self.spec)
    }
}

impl Rules for ClusterResourceBinding {
    permanent_id!(keys::CLUSTER_RESOURCE_BINDING_ID_LABEL);

    fn validate(&self) -> ErrorList {
        binding_faults(&self.metadata, &self.spec)
    }
}

/// Removes what another cluster assigned to an object that was copied from it. A manifest that is
/// stored already stays as it is, or labelling one of the hub's Works could change its content.
fn prune_manifests(work: &mut Work, stored: Option<&Work>) {
    let stored: HashSet<_> = stored.into_iter().flat_map(Work::manifests).collect();
    let workload = work.spec.workload.iter_mut();
    for manifest in workload.flat_map(|workload| &mut workload.manifests) {
        if !stored.contains(manifest) {
            let mut object = manifest.to_value();
            if Interpreter::default().prune(&mut object).is_ok() {
                *manifest = RawJson::new(&object);
            }
        }
    }
}

/// A manifest may be a Secret, so no fault quotes any part of one.
fn manifest_faults(manifest: &RawJson, path: &Path) -> ErrorList {
    let manifest = manifest.to_value();
    let metadata = &manifest["metadata"];
    let mut faults = ErrorList::new();
    for (field, value) in [
        ("apiVersion", &manifest["apiVersion"]),
        ("kind", &manifest["kind"]),
        ("metadata.name", &metadata["name"]),
    ] {
        if value.as_str().is_none_or(str::is_empty) {
            let detail = "a manifest is identified by apiVersion, kind and metadata.name";
            faults.push(Error::required(path.child(field), detail));
        }
    }
    let path = path.child("metadata");
    if !matches!(metadata["namespace"], Value::Null | Value::String(_)) {
        let path = path.child("namespace");
        faults.push(Error::new(path, ErrorType::Invalid, "must be a string"));
    }
    for field in ["labels", "annotations"] {
        let is_text = |value: &Value| value.is_string() || value.is_null();
        let is_text_map = |map: &Map<_, _>| map.values().all(is_text);
        if !metadata[field].is_null() && !metadata[field].as_object().is_some_and(is_text_map) {
            let detail = "must map strings to strings";
            faults.push(Error::new(path.child(field), ErrorType::Invalid, detail));
        }
    }
    faults
}

fn binding_faults(metadata: &ObjectMeta, spec: &ResourceBindingSpec) -> ErrorList {
    let mut faults = ErrorList::from_iter(dependencies_fault(metadata));
    if let Some(placement) = &spec.placement {
        faults.extend(placement::validate(placement, &spec_path("placement")));
    }
    if let Some(replicas @ ..0) = spec.replicas {
        faults.push(Error::invalid(spec_path("replicas"), replicas, "must not be negative"));
    }
    let components = spec.components.iter().map(|one| (&*one.name, one.replicas));
    faults.extend(share_faults(components, &spec_path("components")));
    let clusters = spec.clusters.iter().map(|one| (&*one.name, one.replicas));
    faults.extend(share_faults(clusters, &spec_path("clusters")));
    faults
}

/// The faults of a list of names, each with a replica count.
fn share_faults<'a>(shares: impl Iterator<Item = (&'a str, i32)>, path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    let mut names = HashSet::new();
    for (index, (name, replicas)) in shares.enumerate() {
        let field = |field| path.index(index).child(field);
        if name.is_empty() {
            faults.push(Error::required(field("name"), "must not be empty"));
        } else if !names.insert(name) {
            faults.push(Error::duplicate(field("name"), name));
        }
        if replicas < 0 {
            faults.push(Error::invalid(field("replicas"), replicas, "must not be negative"));
        }
    }
    faults
}

fn dependencies_fault(metadata: &ObjectMeta) -> Option<Error> {
    let key = keys::DEPENDENCIES_ANNOTATION;
    let json = metadata.annotations.as_ref()?.get(key)?;
    serde_json::from_str::<Option<Vec<Map<String, Value>>>>(json).err()?;
    let path = Path::new("metadata.annotations").key(key);
    Some(Error::invalid(path, json, "must be a JSON list of object references"))
}

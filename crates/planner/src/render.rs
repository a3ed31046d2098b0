//! From a template to the Work for one cluster.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{
    Metadata, RawJson,
    capacity::{self, WorkloadId},
    keys, names,
    policy::ConflictResolution,
    work::{TargetCluster, Work, WorkSpec, WorkloadTemplate},
};
use flotilla_interpreter::{Interpreter, Share};
use flotilla_scheduler::{is_whole_set, pods_in};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, serde::Deserialize};
use serde_json::{Value, json};

use crate::{
    Binding, Error, Policy, Stored, Template, TemplateKey, WorkPlan, binding, binding_id, marked,
    placement::is_divided,
};

type Marks = BTreeMap<String, String>;

/// The part of a manifest that is the same for every cluster.
pub(crate) struct Manifest<'a> {
    interpreter: &'a Interpreter,
    template: &'a Template,
    object: Value,
    labels: Marks,
    annotations: Marks,
}

/// What sets one cluster's Work apart.
#[derive(Default)]
struct Particulars<'a> {
    /// On both the Work and its object.
    labels: Marks,
    /// Likewise.
    annotations: Marks,
    share: Option<Share<'a>>,
    suspended: bool,
    preserved: bool,
}

impl<'a> Manifest<'a> {
    pub(crate) fn new(
        interpreter: &'a Interpreter,
        template: &'a Template,
        policy: Option<&Policy>,
    ) -> Result<Self, Error> {
        let mut object = template.object.clone();
        interpreter.prune(&mut object)?;
        let metadata =
            marked(&ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default(), policy);
        let mut labels = metadata.labels.unwrap_or_default();
        let mut annotations = metadata.annotations.unwrap_or_default();
        insert(&mut labels, keys::MANAGED_LABEL, "true");
        insert(&mut annotations, keys::TEMPLATE_UID_ANNOTATION, template.metadata.uid());
        if let Some(generation) = template.metadata.generation {
            insert(&mut annotations, keys::TEMPLATE_GENERATION_ANNOTATION, &generation.to_string());
        }
        Ok(Self { interpreter, template, object, labels, annotations })
    }

    /// The Work of a binding. `own` is the one that the binding has for this cluster already.
    pub(crate) fn bound_work(
        &self,
        binding: &Binding,
        target: &TargetCluster,
        own: Option<Arc<Work>>,
        stored: &dyn Stored,
    ) -> Result<WorkPlan, Error> {
        let suspension = binding.spec.suspension.clone().unwrap_or_default();
        let mut particulars = Particulars {
            share: (!is_whole_set(&binding.spec)).then(|| Share {
                cluster: &target.name,
                placement: &binding.spec.clusters,
                divided: is_divided(binding),
            }),
            suspended: suspension.dispatching == Some(true)
                || suspension
                    .dispatching_on_clusters
                    .is_some_and(|on| on.cluster_names.contains(&target.name)),
            preserved: binding.spec.preserve_resources_on_deletion == Some(true),
            ..Default::default()
        };
        insert(&mut particulars.labels, binding::id_label(binding), binding_id(binding));
        let mut annotate =
            |key: &str, value: &str| insert(&mut particulars.annotations, key, value);
        annotate(keys::CONFLICT_RESOLUTION_ANNOTATION, self.conflict_resolution(binding));
        if let Some(namespace) = &binding.metadata.namespace {
            annotate(keys::RESOURCE_BINDING_NAMESPACE_ANNOTATION, namespace);
            annotate(keys::RESOURCE_BINDING_NAME_ANNOTATION, binding.metadata.name());
        } else {
            annotate(keys::CLUSTER_RESOURCE_BINDING_NAME_ANNOTATION, binding.metadata.name());
        }
        let mut plan = self.work(&target.name, own, stored, particulars)?;
        // A Work that followed its namespace before is now the binding's alone to delete.
        plan.desired.metadata.owner_references = None;
        let annotations = plan.desired.metadata.annotations.get_or_insert_default();
        let workload = WorkloadId::of(&binding.spec.resource);
        match pods_in(&binding.spec, target) {
            0 => drop(annotations.remove(keys::SHARE_ANNOTATION)),
            pods => {
                let share = capacity::Share { workload, pods };
                insert(annotations, keys::SHARE_ANNOTATION, &share.to_string());
            }
        }
        Ok(plan)
    }

    /// The Work of a template that needs no binding, and owns its Works itself.
    pub(crate) fn owned_work(
        &self,
        cluster: &str,
        own: Option<Arc<Work>>,
        stored: &dyn Stored,
    ) -> Result<WorkPlan, Error> {
        let mut plan = self.work(cluster, own, stored, Particulars::default())?;
        plan.desired.metadata.owner_references = Some(vec![self.template.owner_reference()]);
        Ok(plan)
    }

    fn work(
        &self,
        cluster: &str,
        own: Option<Arc<Work>>,
        stored: &dyn Stored,
        mut particulars: Particulars<'_>,
    ) -> Result<WorkPlan, Error> {
        let (name, current) = match own {
            Some(work) => (work.metadata.name().to_owned(), Some(work)),
            None => self.free_name(cluster, stored)?,
        };
        let namespace = names::execution_namespace(cluster);
        let id = match &current {
            Some(work) => work.permanent_id().to_owned(),
            None => self.template.derived_id(&namespace),
        };
        insert(&mut particulars.labels, keys::WORK_ID_LABEL, &id);
        let manifest = self.finish(&namespace, &name, &particulars)?;

        let mut desired = current.as_deref().cloned().unwrap_or_default();
        desired.spec = WorkSpec {
            workload: Some(WorkloadTemplate { manifests: vec![manifest] }),
            suspend_dispatching: Some(particulars.suspended),
            preserve_resources_on_deletion: Some(particulars.preserved),
        };
        let metadata = &mut desired.metadata;
        (metadata.name, metadata.namespace) = (Some(name), Some(namespace));
        metadata.labels.get_or_insert_default().extend(particulars.labels);
        if !particulars.annotations.is_empty() {
            metadata.annotations.get_or_insert_default().extend(particulars.annotations);
        }
        binding::add_finalizer(metadata, keys::WORK_FINALIZER);
        Ok(WorkPlan { cluster: cluster.to_owned(), current, desired })
    }

    /// A name that is unused, or else the Work that an earlier owner left for this same object:
    /// two Works for one object would fight over it.
    fn free_name(
        &self,
        cluster: &str,
        stored: &dyn Stored,
    ) -> Result<(String, Option<Arc<Work>>), Error> {
        let key = &self.template.key;
        let candidates = key.work_names().map(|name| {
            let holder = stored.work(cluster, &name);
            (name, holder)
        });
        let carries_template = |work: &Work| {
            work.manifests()
                .iter()
                .any(|manifest| TemplateKey::of_manifest(&manifest.to_value()) == *key)
        };
        let inherited =
            candidates.iter().find(|(_, holder)| holder.as_deref().is_some_and(carries_template));
        inherited
            .or_else(|| candidates.iter().find(|(_, holder)| holder.is_none()))
            .cloned()
            .ok_or_else(|| Error::NameTaken(candidates[0].0.clone()))
    }

    fn finish(
        &self,
        work_namespace: &str,
        work_name: &str,
        particulars: &Particulars<'_>,
    ) -> Result<RawJson, Error> {
        let (mut labels, mut annotations) = (self.labels.clone(), self.annotations.clone());
        labels.extend(particulars.labels.clone());
        annotations.extend(particulars.annotations.clone());
        insert(&mut annotations, keys::WORK_NAMESPACE_ANNOTATION, work_namespace);
        insert(&mut annotations, keys::WORK_NAME_ANNOTATION, work_name);
        insert(&mut annotations, keys::MANAGED_LABELS_ANNOTATION, &key_list(&labels));
        // The list of annotations includes itself.
        insert(&mut annotations, keys::MANAGED_ANNOTATIONS_ANNOTATION, "");
        let managed = key_list(&annotations);
        insert(&mut annotations, keys::MANAGED_ANNOTATIONS_ANNOTATION, &managed);

        let mut object = self.object.clone();
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.insert("labels".to_owned(), json!(labels));
            metadata.insert("annotations".to_owned(), json!(annotations));
        }
        if let Some(share) = particulars.share {
            self.interpreter.set_replicas(&mut object, share)?;
        }
        Ok(RawJson::new(&object))
    }

    /// The template's own annotation outranks the policy.
    fn conflict_resolution(&self, binding: &Binding) -> &'static str {
        match (
            self.template.metadata.annotation(keys::CONFLICT_RESOLUTION_ANNOTATION),
            binding.spec.conflict_resolution,
        ) {
            (Some("abort"), _) => "abort",
            (Some("overwrite"), _) | (_, Some(ConflictResolution::Overwrite)) => "overwrite",
            _ => "abort",
        }
    }
}

fn insert(marks: &mut Marks, key: &str, value: &str) {
    marks.insert(key.to_owned(), value.to_owned());
}

fn key_list(marks: &Marks) -> String {
    marks.keys().map(String::as_str).collect::<Vec<_>>().join(",")
}

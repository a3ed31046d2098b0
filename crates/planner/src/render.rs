//! From a template to the Work for one cluster.

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use flotilla_api::{
    Metadata, RawJson,
    capacity::{self, WorkloadId},
    cluster::Cluster,
    guards::PodSecurity,
    keys, names,
    policy::{ConflictResolution, OverridePolicy},
    work::{TargetCluster, Work, WorkSpec, WorkloadTemplate},
};
use flotilla_interpreter::{Interpreter, Share, may_make_pods};
use flotilla_scheduler::{is_whole_set, pods_in};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, serde::Deserialize};
use serde_json::Value;

use crate::{
    Binding, Error, Fence, Obstacle, Policy, Stored, Template, TemplateKey, WorkPlan,
    binding::{self, set_annotation},
    binding_id,
    claim::with_claim,
    dependencies::listed_on_work,
    moves::inherited_labels,
    overrides::Overrides,
    placement::has_divided_shares,
    required_pod_security,
    rollout::mark_pods,
    volumes::retain_claims_in_a_move,
};

/// etcd's default limit of 1.5 MiB, less room for the Work's status.
const MAX_WORK_BYTES: usize = 1_500_000;

type Marks = BTreeMap<String, String>;

/// The part of a manifest that is the same for every cluster.
pub(crate) struct Manifest<'a> {
    interpreter: &'a Interpreter,
    template: &'a Template,
    policy: Option<&'a Policy>,
    stored: &'a dyn Stored,
    overrides: Overrides<'a>,
    object: Value,
    fence: Fence,
    pod_security: Option<PodSecurity>,
    /// The completions that clusters have for good, once they have been asked for.
    settled: OnceCell<Vec<(String, u64)>>,
}

/// What sets one cluster's Work apart.
#[derive(Default)]
struct Particulars<'a> {
    /// On both the Work and its object.
    labels: Marks,
    /// Likewise.
    annotations: Marks,
    /// Labels of the object alone, which carry a failed copy's state.
    inherited: Marks,
    /// Annotations of the Work alone. One without a value is removed.
    notes: Vec<(&'static str, Option<String>)>,
    share: Option<Share<'a>>,
    configured_at: Option<&'a str>,
    suspended: bool,
    preserved: bool,
}

/// Whether the binding holds changes back from this cluster.
pub fn is_suspended_on(binding: &Binding, cluster: &str) -> bool {
    binding.spec.suspension.as_ref().is_some_and(|suspension| {
        let mut names = suspension.dispatching_on_clusters.iter().flat_map(|on| &on.cluster_names);
        suspension.dispatching == Some(true) || names.any(|name| name == cluster)
    })
}

impl<'a> Manifest<'a> {
    pub(crate) fn new(
        interpreter: &'a Interpreter,
        template: &'a Template,
        policy: Option<&'a Policy>,
        stored: &'a dyn Stored,
        overrides: &'a [Arc<OverridePolicy>],
    ) -> Result<Self, Error> {
        let mut object = template.object.clone();
        crate::disarming::rearm(&mut object);
        interpreter.prune(&mut object)?;
        let overrides: Vec<&OverridePolicy> = overrides.iter().map(Arc::as_ref).collect();
        let overrides = Overrides::select(template, &overrides);
        let home = template.key.namespace.as_deref().filter(|_| may_make_pods(&object));
        Ok(Self {
            interpreter,
            template,
            policy,
            stored,
            overrides,
            object,
            fence: Fence::around(template, stored)?,
            pod_security: home.and_then(|name| required_pod_security(&stored.namespace(name)?)),
            settled: OnceCell::new(),
        })
    }

    /// The Work of a binding with these [shares](crate::moves::shares). `own` is the one that it has
    /// for this cluster already, and its pods were last `configured_at` that time.
    pub(crate) fn bound_work(
        &self,
        binding: &Binding,
        shares: &[TargetCluster],
        cluster: &Cluster,
        (own, configured_at): (Option<&Arc<Work>>, Option<&str>),
    ) -> Result<WorkPlan, Error> {
        let (spec, name) = (&binding.spec, cluster.metadata.name());
        let target = shares.iter().find(|target| target.name == name);
        let pods = target.map_or(0, |target| pods_in(spec, target));
        let share = capacity::Share { workload: WorkloadId::of(&spec.resource), pods };
        let needs = listed_on_work(binding, self.policy, own.map(Arc::as_ref));
        let divided = has_divided_shares(binding);
        let settled = self.settled.get_or_init(|| {
            let works = (divided && self.template.runs_once())
                .then(|| self.stored.works_of(binding_id(binding)));
            self.template.settled_completions(&works.unwrap_or_default())
        });
        let mut particulars = Particulars {
            notes: vec![
                (keys::SHARE_ANNOTATION, (pods > 0).then(|| share.to_string())),
                (keys::DEPENDENCIES_ANNOTATION, needs),
                (keys::CONFIGURED_AT_ANNOTATION, configured_at.map(str::to_owned)),
            ],
            configured_at,
            share: (target.is_some() && !is_whole_set(spec)).then(|| Share {
                cluster: name,
                placement: shares,
                divided,
                settled,
            }),
            inherited: inherited_labels(binding, name),
            suspended: is_suspended_on(binding, name),
            preserved: spec.preserve_resources_on_deletion == Some(true),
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
        let mut plan = self.work(cluster, own, particulars)?;
        // A Work that followed its namespace before is now the binding's alone to delete.
        if let Some(work) = &mut plan.desired {
            work.metadata.owner_references = None;
        }
        Ok(plan)
    }

    /// The Work of a template that needs no binding, and owns its Works itself.
    pub(crate) fn owned_work(
        &self,
        cluster: &Cluster,
        own: Option<&Arc<Work>>,
    ) -> Result<WorkPlan, Error> {
        let mut plan = self.work(cluster, own, Particulars::default())?;
        if let Some(work) = &mut plan.desired {
            work.metadata.owner_references = Some(vec![self.template.owner_reference()]);
        }
        Ok(plan)
    }

    /// The Work of an object that is [derived](crate::derived) from what these labels name.
    pub(crate) fn labelled_work(
        &self,
        cluster: &Cluster,
        own: Option<&Arc<Work>>,
        labels: Marks,
    ) -> Result<WorkPlan, Error> {
        self.work(cluster, own, Particulars { labels, ..Particulars::default() })
    }

    fn work(
        &self,
        cluster: &Cluster,
        own: Option<&Arc<Work>>,
        mut particulars: Particulars<'_>,
    ) -> Result<WorkPlan, Error> {
        let cluster_name = cluster.metadata.name();
        let refuse =
            |cause| WorkPlan::held(cluster_name, own.cloned(), Some(Obstacle::Fault(cause)));
        if let Some(objection) = self.fence.objection(cluster) {
            return Ok(refuse(objection));
        }
        let mut object = self.object.clone();
        if let Some(share) = particulars.share {
            self.interpreter.set_replicas(&mut object, share)?;
        }
        let (mut object, applied) =
            match self.overrides.apply_over(own.map(Arc::as_ref), object, cluster, &|name| {
                self.stored.namespace(name)
            }) {
                Ok(overridden) => overridden,
                Err(error) => return Ok(refuse(error.to_string())),
            };
        let (key, copy) = (&self.template.key, TemplateKey::of_manifest(&object));
        if let Some(own) = own.filter(|own| self.template.has_finished_in(own))
            && own.manifests().iter().any(|it| TemplateKey::of_manifest(&it.to_value()) != copy)
        {
            // Under another name it would run again.
            return Ok(WorkPlan::held(cluster_name, Some(own.clone()), None));
        }
        if own.is_none()
            && self.template.runs_once()
            && particulars.share.is_some_and(|share| share.divided && share.placement.len() > 1)
            && self.interpreter.workload(&object)?.is_some_and(|workload| workload.is_indivisible)
        {
            return Ok(refuse("an override makes the Job Indexed, and each of its shares would count from 0; set completionMode in the template".to_owned()));
        }
        if copy.namespace != key.namespace
            && let Some(objection) =
                Fence::named(copy.namespace.as_deref(), self.stored)?.objection(cluster)
        {
            return Ok(refuse(objection));
        }
        // Leave to adopt was given for the template's own name.
        if applied.is_renamed_by_tenant()
            && let Some(resolution) =
                particulars.annotations.get_mut(keys::CONFLICT_RESOLUTION_ANNOTATION)
        {
            "abort".clone_into(resolution);
        }
        if let Some(own) = own {
            retain_claims_in_a_move(&mut object, self.template.metadata.generation, own);
        }
        if let Some(time) = particulars.configured_at {
            mark_pods(&mut object, time);
        }
        // A hub that failed between stating a cause and deleting the Work has left that behind.
        particulars.notes.push((keys::REMOVAL_CAUSE_ANNOTATION, None));
        particulars
            .notes
            .push((keys::RENAMED_FROM_ANNOTATION, (copy != *key).then(|| key.to_string())));
        particulars
            .notes
            .push((keys::POD_SECURITY_ANNOTATION, self.pod_security.map(|it| it.to_string())));
        particulars.notes.extend(applied.annotations());
        particulars.notes.push((keys::OVERRIDE_REMARKS_ANNOTATION, applied.remarks()));

        let (name, current) = match own {
            Some(work) => (work.metadata.name().to_owned(), own.cloned()),
            None => self.free_name(cluster_name)?,
        };
        let namespace = names::execution_namespace(cluster_name);
        let id = match &current {
            Some(work) => work.permanent_id().to_owned(),
            None => self.template.derived_id(&namespace),
        };
        insert(&mut particulars.labels, keys::WORK_ID_LABEL, &id);
        let manifest = self.with_marks(object, &namespace, &name, &particulars);

        let mut desired = current.as_deref().cloned().unwrap_or_default();
        desired.spec = WorkSpec {
            workload: Some(WorkloadTemplate { manifests: vec![manifest] }),
            suspend_dispatching: Some(particulars.suspended),
            preserve_resources_on_deletion: Some(particulars.preserved),
        };
        let metadata = &mut desired.metadata;
        (metadata.name, metadata.namespace) = (Some(name), Some(namespace));
        let labels = metadata.labels.get_or_insert_default();
        labels.extend(particulars.labels);
        labels.remove(keys::MOVED_TO_LABEL);
        let moved_to = copy.namespace.filter(|it| Some(it) != key.namespace.as_ref());
        labels.extend(moved_to.map(|it| (keys::MOVED_TO_LABEL.to_owned(), it)));
        metadata.annotations.get_or_insert_default().extend(particulars.annotations);
        for (key, value) in particulars.notes {
            set_annotation(metadata, key, value);
        }
        binding::add_finalizer(metadata, keys::WORK_FINALIZER);
        let size = stored_size(&desired);
        if size > MAX_WORK_BYTES {
            return Ok(refuse(format!(
                "the object is too large: its Work would take {size} bytes, and the limit is \
                 {MAX_WORK_BYTES}; make it smaller or split it"
            )));
        }
        Ok(WorkPlan { desired: Some(desired), ..WorkPlan::held(cluster_name, current, None) })
    }

    /// A name that is unused, or else the Work that an earlier owner left for this same object:
    /// two Works for one object would fight over it.
    fn free_name(&self, cluster: &str) -> Result<(String, Option<Arc<Work>>), Error> {
        let key = &self.template.key;
        let candidates = key.work_names().map(|name| {
            let holder = self.stored.work(cluster, &name);
            (name, holder)
        });
        let carries_template =
            |work: &Work| match work.metadata.annotation(keys::RENAMED_FROM_ANNOTATION) {
                Some(template) => template == key.to_string(),
                None => (work.manifests().iter())
                    .any(|manifest| TemplateKey::of_manifest(&manifest.to_value()) == *key),
            };
        let inherited =
            candidates.iter().find(|(_, holder)| holder.as_deref().is_some_and(carries_template));
        inherited
            .or_else(|| candidates.iter().find(|(_, holder)| holder.is_none()))
            .cloned()
            .ok_or_else(|| Error::NameTaken(candidates[0].0.clone()))
    }

    /// Comes last, so that no script or override can strip a mark.
    fn with_marks(
        &self,
        mut object: Value,
        work_namespace: &str,
        work_name: &str,
        particulars: &Particulars<'_>,
    ) -> RawJson {
        let read = |field: &str| Marks::deserialize(&object["metadata"][field]).ok();
        let mut labels = read("labels").unwrap_or_default();
        labels.extend(particulars.inherited.clone());
        let (labels, annotations) = (Some(labels), read("annotations"));
        let claimed =
            with_claim(ObjectMeta { labels, annotations, ..Default::default() }, self.policy);
        let mut labels = claimed.labels.unwrap_or_default();
        let mut annotations = claimed.annotations.unwrap_or_default();
        let template = &self.template.metadata;
        insert(&mut labels, keys::MANAGED_LABEL, "true");
        insert(&mut annotations, keys::TEMPLATE_UID_ANNOTATION, template.uid());
        if let Some(generation) = template.generation {
            insert(&mut annotations, keys::TEMPLATE_GENERATION_ANNOTATION, &generation.to_string());
        }
        if labels.get(keys::RETAIN_REPLICAS_LABEL).is_some_and(|it| it == "true")
            && let Some(share) = particulars.share
            && let Some(own) = share.placement.iter().find(|target| target.name == share.cluster)
        {
            insert(&mut annotations, keys::HUB_REPLICAS_ANNOTATION, &own.replicas.to_string());
        }
        labels.extend(particulars.labels.clone());
        annotations.extend(particulars.annotations.clone());
        insert(&mut annotations, keys::WORK_NAMESPACE_ANNOTATION, work_namespace);
        insert(&mut annotations, keys::WORK_NAME_ANNOTATION, work_name);
        insert(&mut annotations, keys::MANAGED_LABELS_ANNOTATION, &key_list(&labels));
        // The list of annotations includes itself.
        insert(&mut annotations, keys::MANAGED_ANNOTATIONS_ANNOTATION, "");
        let managed = key_list(&annotations);
        insert(&mut annotations, keys::MANAGED_ANNOTATIONS_ANNOTATION, &managed);

        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.insert("labels".to_owned(), Value::from_iter(labels));
            metadata.insert("annotations".to_owned(), Value::from_iter(annotations));
        }
        RawJson::new(&object)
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

/// The API server stores a Work as JSON, in which it spells `<`, `>` and `&` with six bytes.
fn stored_size(work: &Work) -> usize {
    let manifests = work.manifests().iter().map(RawJson::as_str);
    let notes = work.metadata.annotations.iter().flatten().map(|(_, value)| value.as_str());
    let is_escaped = |byte: &u8| matches!(byte, b'<' | b'>' | b'&');
    let size = |text: &str| text.len() + 5 * text.bytes().filter(is_escaped).count();
    manifests.chain(notes).map(size).sum()
}

fn insert(marks: &mut Marks, key: &str, value: &str) {
    marks.insert(key.to_owned(), value.to_owned());
}

fn key_list(marks: &Marks) -> String {
    marks.keys().map(String::as_str).collect::<Vec<_>>().join(",")
}

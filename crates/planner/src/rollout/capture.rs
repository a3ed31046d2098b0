//! From the hub's objects to a revision, and back.

use std::sync::Arc;

use flotilla_api::{
    Metadata, RawJson, keys,
    policy::OverridePolicy,
    rollout::{Captured, Chunks, Entry, Revision},
};
use flotilla_interpreter::{Dependency, Interpreter, may_have_allocations, remove_allocations};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use serde_json::{Value, json};

use super::{restarts, selection::release_of};
use crate::{
    Binding, Error, Stored, Template,
    binding::set_annotation,
    dependencies::{dependencies_of, existing, name_of, refers_to},
    marked,
    overrides::Overrides,
};

/// The present state of a template under its binding, unless some dependency's kind has yet to be read.
pub(super) fn entry(
    interpreter: &Interpreter,
    binding: &Binding,
    (template, stored): (&Template, &dyn Stored),
    latest: Option<&Revision>,
    now: Timestamp,
) -> Result<Option<Entry>, Error> {
    entry_with(interpreter, binding, (template, stored), latest, now, |it| Ok(Some(it)))
}

/// Like [`entry`], with the state that `version` gives of each dependency, unless it gives none.
pub(super) fn entry_with(
    interpreter: &Interpreter,
    binding: &Binding,
    (template, stored): (&Template, &dyn Stored),
    latest: Option<&Revision>,
    now: Timestamp,
    version: impl Fn(Template) -> Result<Option<Template>, Error>,
) -> Result<Option<Entry>, Error> {
    let capture = |object: &Template| -> Result<Captured, Error> {
        let mut present = Captured {
            key: object.key.to_string(),
            object: content(interpreter, object)?,
            overrides: overrides(object, stored),
            generation: object.metadata.generation,
            since: MicroTime(now),
            uid: object.metadata.uid.clone(),
            replicas: replicas(interpreter, object)?,
            runs_once: object.runs_once(),
            chunks: Chunks::default(),
        };
        if let Some(earlier) = latest.and_then(|latest| latest.find(&present.key)) {
            if is_earlier_form(interpreter, earlier, object) {
                present.object = earlier.object.clone();
            }
            if earlier.is_same(&present) {
                (present.generation, present.since) = (earlier.generation, earlier.since.clone());
            }
        }
        Ok(present)
    };
    let earlier = latest.and_then(|it| it.entry(&template.key.to_string()));
    let needs = present_needs(interpreter, binding, template)?;
    let mut dependencies = Vec::new();
    for need in &needs {
        let Some(mut found) = existing(need, template, stored) else {
            return Ok(None);
        };
        found.retain(|it| it.remnant.is_none());
        let is_missing = found.is_empty();
        for dependency in found {
            let Some(dependency) = version(dependency)? else {
                return Ok(None);
            };
            dependencies.push(capture(&dependency)?);
        }
        // One that is deleted stays for as long as the template refers to it.
        if is_missing && name_of(need).is_some() {
            let is_meant = |earlier: &&Captured| {
                Template::new(earlier.object.to_value(), Vec::new())
                    .is_ok_and(|earlier| refers_to(need, &earlier))
            };
            dependencies
                .extend(earlier.and_then(|it| it.dependencies.iter().find(is_meant)).cloned());
        }
    }
    dependencies.sort_by(|a, b| a.key.cmp(&b.key));
    dependencies.dedup_by(|a, b| a.key == b.key);
    let follows = binding.metadata.annotation(keys::DEPENDENCIES_ANNOTATION).is_some();
    let reads = restarts::reads(interpreter, template)?;
    let (template, needs) = (capture(template)?, follows.then_some(needs));
    Ok(Some(Entry { template, needs, dependencies, reads, configured_at: None }))
}

/// A stored binding also lists what earlier revisions refer to.
fn present_needs(
    interpreter: &Interpreter,
    binding: &Binding,
    template: &Template,
) -> Result<Vec<Dependency>, Error> {
    let mut needs = dependencies_of(&binding.metadata);
    if release_of(binding).is_some() && !needs.is_empty() {
        let own = interpreter.dependencies(&template.object)?;
        needs.retain(|need| own.contains(need));
    }
    Ok(needs)
}

/// Whether it is the template's content with the hub's node ports, as revisions used to be stored.
fn is_earlier_form(interpreter: &Interpreter, earlier: &Captured, template: &Template) -> bool {
    may_have_allocations(&template.object)
        && whole_content(interpreter, template, template.object.clone())
            .is_ok_and(|it| it == earlier.object)
}

/// Whether the template is as it was captured, or may be.
pub(super) fn has_content(
    interpreter: &Interpreter,
    captured: &Captured,
    template: &Template,
) -> bool {
    content(interpreter, template).ok().is_none_or(|it| it == captured.object)
        || is_earlier_form(interpreter, captured, template)
}

/// The generation of the template that a manifest says it comes from.
pub(super) fn told_generation(manifest: &Value) -> Option<i64> {
    manifest["metadata"]["annotations"][keys::TEMPLATE_GENERATION_ANNOTATION].as_str()?.parse().ok()
}

/// What the template's author wrote, with no replicas.
pub(super) fn content(interpreter: &Interpreter, template: &Template) -> Result<RawJson, Error> {
    let mut object = template.object.clone();
    remove_allocations(&mut object);
    whole_content(interpreter, template, object)
}

fn whole_content(
    interpreter: &Interpreter,
    template: &Template,
    mut object: Value,
) -> Result<RawJson, Error> {
    let mut own = marked(&template.metadata, None);
    set_annotation(&mut own, keys::LAST_APPLIED_ANNOTATION, None);
    let ObjectMeta { name, namespace, labels, annotations, .. } = own;
    let metadata = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
    if let Value::Object(fields) = &mut object {
        fields.remove("status");
        fields.insert("metadata".to_owned(), json!(metadata));
    }
    if replicas(interpreter, template)?.is_some() {
        interpreter.revise_replicas(&mut object, 0)?;
    }
    Ok(RawJson::new(&object))
}

/// The template as it was captured, with the identity and the replicas that it has now.
pub(super) fn restore(
    interpreter: &Interpreter,
    captured: &Captured,
    present: &Template,
    generation: Option<i64>,
) -> Result<Template, Error> {
    let mut object = captured.object.to_value();
    // One from before its kind had components was stored without its count too.
    let count = match captured.replicas {
        Some(_) => interpreter.replicas(&present.object)?.map(|it| it.replicas),
        None => replicas(interpreter, present)?,
    };
    if let Some(count) = count {
        interpreter.revise_replicas(&mut object, count)?;
    }
    let mut template = Template::new(object, present.api_versions.clone())
        .map_err(|_| Error::RevisionUnreadable)?;
    template.metadata.uid.clone_from(&present.metadata.uid);
    template.metadata.generation = generation;
    Ok(template)
}

pub(super) fn replicas(
    interpreter: &Interpreter,
    template: &Template,
) -> Result<Option<i32>, Error> {
    let workload = interpreter.workload(&template.object)?;
    Ok(workload.filter(|workload| workload.components.is_empty()).map(|it| it.replicas))
}

fn overrides(template: &Template, stored: &dyn Stored) -> Vec<OverridePolicy> {
    let possible = stored.possible_overrides(template);
    let possible: Vec<&OverridePolicy> = possible.iter().map(Arc::as_ref).collect();
    let mut selected = Overrides::select(template, &possible).policies();
    selected.sort_by_key(|policy| (&policy.metadata.namespace, &policy.metadata.name));
    let essence = |OverridePolicy { metadata, spec }: &OverridePolicy| {
        let (name, namespace) = (metadata.name.clone(), metadata.namespace.clone());
        let mut kept = ObjectMeta { name, namespace, ..ObjectMeta::default() };
        for key in crate::overrides::SETTINGS {
            set_annotation(&mut kept, key, metadata.annotation(key).map(str::to_owned));
        }
        OverridePolicy { metadata: kept, spec: spec.clone() }
    };
    selected.into_iter().map(essence).collect()
}

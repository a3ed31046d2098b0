//! Templates that have been deleted on the hub, and that a revision in use still has.
//!
//! Such a *remnant* is planned like any template, so its copies stay, scale and return with a rollback.
//! Its binding has no owner meanwhile, or the garbage collector would take it.

use flotilla_api::{Metadata, keys};
use flotilla_interpreter::Interpreter;

use crate::{Binding, Error, Stored, Template, TemplateKey, binding::annotate, is_owned};

/// What a remnant has beyond its content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Remnant {
    /// Whether it is a release's own, and not only a dependency.
    pub(crate) is_entry: bool,
    replicas: Option<i32>,
}

/// What stands for a deleted template, if a revision in use has it. It lacks [its replicas](with_replicas).
/// `binding` is any that it has, even one that is being deleted.
pub fn remnant(
    key: &TemplateKey,
    api_versions: &[String],
    binding: Option<&Binding>,
    stored: &dyn Stored,
) -> Option<Template> {
    let (text, holders) = (key.to_string(), stored.revisions_holding(key));
    // A template that is a rollout by itself takes that along.
    let each =
        holders.iter().filter(|(rollout, _)| TemplateKey::of(&rollout.spec.template) != *key);
    let each = each.filter_map(|(_, it)| Some((it.find(&text)?, it.entry(&text).is_some())));
    let (captured, is_entry) = each.max_by_key(|(it, is_entry)| (*is_entry, &it.since))?;
    let home = key.namespace.as_deref().and_then(|name| stored.namespace(name));
    // Whoever orphaned the binding has asked for the copies to stay as they are.

    if captured.runs_once
        || home.is_some_and(|it| it.is_deleting())
        || binding.is_some_and(|it| !is_owned(it))
    {
        return None;
    }
    let mut template = Template::new(captured.object.to_value(), api_versions.to_vec()).ok()?;
    template.metadata.uid =
        Some(binding.map_or(&captured.uid, |it| &it.spec.resource.uid).clone()?);
    template.metadata.generation = captured.generation;
    let last = binding
        .filter(|it| it.spec.placement.is_some())
        .map(|it| it.spec.replicas.unwrap_or_default());
    template.remnant =
        Some(Remnant { is_entry, replicas: captured.replicas.map(|it| last.unwrap_or(it)) });
    Some(template)
}

/// Gives a remnant the replicas that it last had. Any other template stays as it is.
pub fn with_replicas(interpreter: &Interpreter, mut template: Template) -> Result<Template, Error> {
    if let Some(count) = template.remnant.and_then(|it| it.replicas) {
        interpreter.revise_replicas(&mut template.object, count)?;
    }
    Ok(template)
}

/// Makes a binding go with its template. An orphaned one passes to the next template of its name.
pub(crate) fn tie(binding: &mut Binding, template: &Template) {
    let was_remnant = binding.metadata.annotation(keys::REMNANT_ANNOTATION).is_some();
    if template.remnant.is_some() {
        binding.metadata.owner_references = None;
    } else if was_remnant || binding.spec.resource.uid != template.metadata.uid {
        binding.metadata.owner_references = Some(vec![template.owner_reference()]);
    }
    annotate(binding, keys::REMNANT_ANNOTATION, template.remnant.map(|_| "true".to_owned()));
    // No policy sends it any more. Only the revisions that need it do.
    if template.remnant.is_some_and(|it| !it.is_entry) {
        let spec = &mut binding.spec;
        (spec.placement, spec.clusters, spec.graceful_eviction_tasks) = Default::default();
    }
}

//! Objects that follow the workloads that refer to them.
//!
//! A *user's* binding [lists](declare) what it needs. Each dependency's own plan [gathers](attach)
//! its users' clusters from those lists, and a user's Work [waits](Gate) for its dependencies'.
//!
//! A user may arrive on a cluster just as its dependency leaves. So each writes before it looks once
//! more: the user stores its binding and then [looks](crate::Plan::has_lost_dependency) for a removal
//! cause, and the dependency states its cause and then [looks](is_needed_on) for a user. At least one
//! of them sees the other.

mod order;
mod users;

use std::collections::BTreeMap;

use flotilla_api::{Metadata, keys, work::Work};
use flotilla_interpreter::{Dependency, Interpreter, Operation, Source};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use self::{
    order::Clock,
    users::{destinations, has_standing_need, is_needed_on},
};
pub(crate) use self::{
    order::Gate,
    users::{attach, awaited_overrides, is_required_on},
};
use crate::{
    Binding, Error, GroupKind, Policy, Stored, Template,
    binding::{add_finalizer, annotate},
    claim::is_claimable,
    moves::{recall, remember},
    namespace::is_reserved,
    rollout::Staged,
};

/// The annotation of refused dependencies names this many at most.
const NAMED_REFUSALS: usize = 5;

/// What the binding or Work with this metadata needs beside it.
pub fn dependencies_of(metadata: &ObjectMeta) -> Vec<Dependency> {
    let listed = metadata.annotation(keys::DEPENDENCIES_ANNOTATION);
    listed.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Records on a binding those of the template's dependencies that `policy` may send, and names the
/// rest.
pub(crate) fn declare(
    binding: &mut Binding,
    policy: &Policy,
    interpreter: &Interpreter,
    template: &Template,
) -> Result<(), Error> {
    let (mut allowed, mut refused) = (Vec::new(), Vec::new());
    for dependency in needs(binding, interpreter, template)? {
        match objection(&dependency, policy) {
            Some(why) => refused.push(format!("{} {why}", describe(&dependency))),
            None => allowed.push(dependency),
        }
    }
    refused.truncate(NAMED_REFUSALS);
    let refused = (!refused.is_empty()).then(|| refused.join("; "));
    annotate(binding, keys::REFUSED_DEPENDENCIES_ANNOTATION, refused);

    let follows = binding.spec.propagate_deps == Some(true) || !allowed.is_empty();
    let listed = serde_json::to_string(&allowed).ok().filter(|_| follows);
    annotate(binding, keys::DEPENDENCIES_ANNOTATION, listed);
    if follows {
        add_finalizer(&mut binding.metadata, keys::DEPENDENCIES_FINALIZER);
    } else if let Some(finalizers) = &mut binding.metadata.finalizers {
        finalizers.retain(|finalizer| finalizer != keys::DEPENDENCIES_FINALIZER);
    }
    Ok(())
}

/// A workload keeps what it has been given until it stops referring to it. Neither the end of
/// `propagateDeps` nor the loss of a script says that it has.
fn needs(
    binding: &mut Binding,
    interpreter: &Interpreter,
    template: &Template,
) -> Result<Vec<Dependency>, Error> {
    let given = dependencies_of(&binding.metadata);
    let is_asked = binding.spec.propagate_deps == Some(true);
    if !is_asked && given.is_empty() {
        return Ok(given);
    }
    let mut found = interpreter.dependencies(&template.object)?;
    found.retain(|dependency| is_asked || given.contains(dependency));

    let sources = match interpreter.source(&template.object, Operation::InterpretDependency) {
        Source::Scripts(names) => names,
        Source::Webhook(name) => vec![name],
        Source::BuiltIn => Vec::new(),
    };
    let mut legacies: BTreeMap<String, Vec<Dependency>> =
        recall(binding, keys::CUSTOM_DEPENDENCIES_ANNOTATION);
    for legacy in legacies.values_mut().filter(|legacy| legacy.is_empty()) {
        legacy.extend(given.iter().filter(|one| !found.contains(one)).cloned());
    }
    legacies.retain(|source, legacy| !sources.contains(source) && !legacy.is_empty());
    for dependency in legacies.values().flatten() {
        if !found.contains(dependency) {
            found.push(dependency.clone());
        }
    }
    if !found.is_empty() {
        legacies.extend(sources.into_iter().map(|source| (source, Vec::new())));
    }
    remember(binding, keys::CUSTOM_DEPENDENCIES_ANNOTATION, &legacies);
    Ok(found)
}

/// Adds what the earlier revisions of a staged template refer to, while clusters may run them.
pub(crate) fn declare_staged(binding: &mut Binding, policy: &Policy, stored: &dyn Stored) {
    let Some(staged) = Staged::of(binding, stored) else {
        return;
    };
    let mut listed = dependencies_of(&binding.metadata);
    let declared = listed.len();
    for need in staged.needs() {
        if !listed.contains(&need) && objection(&need, policy).is_none() {
            listed.push(need);
        }
    }
    if listed.len() > declared {
        annotate(binding, keys::DEPENDENCIES_ANNOTATION, serde_json::to_string(&listed).ok());
    }
}

/// The templates that one of `user`'s dependencies stands for, unless their kind has yet to be read.
pub(crate) fn existing(
    dependency: &Dependency,
    user: &Template,
    stored: &dyn Stored,
) -> Option<Vec<Template>> {
    let mut found = stored.possible_dependencies(dependency)?;
    found.retain(|one| {
        refers_to(dependency, one) && one.key != user.key && !one.metadata.is_deleting()
    });
    Some(found)
}

/// What a binding's Work lists. A copy keeps what an earlier policy gave it from beyond the reach
/// of this one, but no other cluster gets that.
pub(crate) fn listed_on_work(
    binding: &Binding,
    policy: Option<&Policy>,
    work: Option<&Work>,
) -> Option<String> {
    let mut kept = work.map(|work| dependencies_of(&work.metadata)).unwrap_or_default();
    kept.retain(|one| policy.is_some_and(|policy| objection(one, policy).is_some()));
    if kept.is_empty() {
        return binding.metadata.annotation(keys::DEPENDENCIES_ANNOTATION).map(str::to_owned);
    }
    serde_json::to_string(&[dependencies_of(&binding.metadata), kept].concat()).ok()
}

/// Whether `dependency` stands for this template.
pub fn refers_to(dependency: &Dependency, template: &Template) -> bool {
    let key = &template.key;
    let is_selected = match (name_of(dependency), &dependency.label_selector) {
        (Some(name), _) => name == key.name,
        (None, Some(_)) if template.is_release_record() => false,
        (None, Some(selector)) => {
            let none = BTreeMap::new();
            lifted::selectors::matches(selector, template.metadata.labels.as_ref().unwrap_or(&none))
        }
        (None, None) => false,
    };
    is_selected
        && key.kind.is(&dependency.api_version, &dependency.kind)
        && dependency.namespace == key.namespace
        && can_follow(template)
}

/// The one object that a dependency names, unless it selects by labels.
pub fn name_of(dependency: &Dependency) -> Option<&str> {
    dependency.name.as_deref().filter(|name| !name.is_empty())
}

fn can_follow(template: &Template) -> bool {
    // Every cluster publishes its own authority under this name.
    let is_authority =
        template.key.kind.is("v1", "ConfigMap") && template.key.name == "kube-root-ca.crt";
    // Only a policy that names it sends anything from `kube-system`.
    is_claimable(template)
        && !is_authority
        && template.key.namespace.as_deref() != Some(crate::namespace::KUBE_SYSTEM)
}

fn objection(dependency: &Dependency, policy: &Policy) -> Option<&'static str> {
    let home = &policy.metadata.namespace;
    if !GroupKind::new(&dependency.api_version, &dependency.kind).can_propagate() {
        Some("is of a kind that stays on the hub")
    } else if dependency.namespace.as_deref().is_some_and(is_reserved) {
        Some("is in a reserved namespace")
    } else if home.is_some() && *home != dependency.namespace {
        Some("is not in the policy's namespace, so only a ClusterPropagationPolicy can send it")
    } else {
        None
    }
}

fn describe(dependency: &Dependency) -> String {
    let name = name_of(dependency).unwrap_or("*");
    match &dependency.namespace {
        Some(namespace) => format!("{} {namespace}/{name}", dependency.kind),
        None => format!("{} {name}", dependency.kind),
    }
}

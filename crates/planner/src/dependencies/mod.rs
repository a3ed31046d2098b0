//! Objects that follow the workloads that refer to them.
//!
//! A *user's* binding [lists](declare) what it needs. Each dependency's own plan [gathers](attach)
//! its users' clusters from those lists, and a user's Work [waits](Gate) for its dependencies'.

mod order;
mod users;

use std::collections::BTreeMap;

use flotilla_api::{Metadata, keys};
use flotilla_interpreter::Dependency;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use self::{order::Clock, users::destinations};
pub(crate) use self::{
    order::Gate,
    users::{attach, is_required_on},
};
use crate::{
    Binding, GroupKind, Policy, Template,
    binding::{add_finalizer, annotate},
    claim::is_claimable,
    namespace::is_reserved,
};

/// The annotation of refused dependencies names this many at most.
const NAMED_REFUSALS: usize = 5;

/// What the binding or Work with this metadata needs beside it.
pub fn dependencies_of(metadata: &ObjectMeta) -> Vec<Dependency> {
    let listed = metadata.annotation(keys::DEPENDENCIES_ANNOTATION);
    listed.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Records on a binding those of `found` that `policy` may send, and names the rest.
pub(crate) fn declare(binding: &mut Binding, policy: &Policy, found: Vec<Dependency>) {
    let (mut allowed, mut refused) = (Vec::new(), Vec::new());
    for dependency in found {
        match objection(&dependency, policy) {
            Some(why) => refused.push(format!("{} {why}", describe(&dependency))),
            None => allowed.push(dependency),
        }
    }
    refused.truncate(NAMED_REFUSALS);
    let refused = (!refused.is_empty()).then(|| refused.join("; "));
    annotate(binding, keys::REFUSED_DEPENDENCIES_ANNOTATION, refused);

    let follows = binding.spec.propagate_deps == Some(true);
    let listed = serde_json::to_string(&allowed).ok().filter(|_| follows);
    annotate(binding, keys::DEPENDENCIES_ANNOTATION, listed);
    if follows {
        add_finalizer(&mut binding.metadata, keys::DEPENDENCIES_FINALIZER);
    } else if let Some(finalizers) = &mut binding.metadata.finalizers {
        finalizers.retain(|finalizer| finalizer != keys::DEPENDENCIES_FINALIZER);
    }
}

/// Whether `dependency` stands for this template.
pub fn refers_to(dependency: &Dependency, template: &Template) -> bool {
    let key = &template.key;
    let is_selected = match (name_of(dependency), &dependency.label_selector) {
        (Some(name), _) => name == key.name,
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
    is_claimable(template) && !is_authority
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

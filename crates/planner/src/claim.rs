//! Which policy governs a template, and the marks that record it.

use std::{cmp::Reverse, collections::BTreeMap};

use flotilla_api::{
    Metadata, keys,
    policy::{PreemptionBehavior, ResourceSelector},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{Binding, Policy, Template, namespace};

const ID_LABELS: [&str; 2] =
    [keys::PROPAGATION_POLICY_ID_LABEL, keys::CLUSTER_PROPAGATION_POLICY_ID_LABEL];

const NAME_ANNOTATIONS: [&str; 3] = [
    keys::PROPAGATION_POLICY_NAMESPACE_ANNOTATION,
    keys::PROPAGATION_POLICY_NAME_ANNOTATION,
    keys::CLUSTER_PROPAGATION_POLICY_NAME_ANNOTATION,
];

/// How narrowly a selector picks out a template. Later is narrower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Specificity {
    Kind,
    Labels,
    Name,
}

/// The policy that governs `template`, if any. `policies` may hold ones that do not select it.
///
/// A namespaced policy beats a cluster-wide one; then the higher priority wins, then the narrower
/// selector, then the smaller name. But the policy that holds the template keeps it for as long as
/// it selects it, unless one with `preemption: Always` beats it on scope or priority.
pub fn claim<'a>(
    template: &Template,
    binding: Option<&Binding>,
    policies: &[&'a Policy],
) -> Option<&'a Policy> {
    if !is_claimable(template) {
        return None;
    }
    let mut matching: Vec<(&Policy, Specificity)> = (policies.iter())
        .filter(|policy| !policy.metadata.is_deleting())
        .filter_map(|policy| Some((*policy, specificity(policy, template)?)))
        .collect();
    matching.sort_by_key(|&(policy, narrowness)| {
        (Reverse((precedence(policy), narrowness)), policy.metadata.name())
    });
    let mut ranked = matching.iter().map(|(policy, _)| *policy);

    // `kubectl replace` wipes the template's marks, so the binding's count too.
    let held_by = claimant(&template.metadata).or_else(|| claimant(&binding?.metadata));
    let Some(holder) = ranked.clone().find(|policy| Some(policy_id(policy)) == held_by) else {
        return ranked.next();
    };
    let preempts = |policy: &&Policy| {
        policy.spec.preemption == Some(PreemptionBehavior::Always)
            && precedence(policy) > precedence(holder)
    };
    Some(ranked.find(preempts).unwrap_or(holder))
}

/// The permanent ID of the policy whose marks a template or binding carries.
pub fn claimant(metadata: &ObjectMeta) -> Option<&str> {
    ID_LABELS.iter().find_map(|key| metadata.label(key))
}

/// The namespace and name of the policy whose marks a template or binding carries.
pub fn policy_name(metadata: &ObjectMeta) -> Option<(Option<&str>, &str)> {
    let [namespace, name, cluster_wide] = NAME_ANNOTATIONS.map(|key| metadata.annotation(key));
    Some((namespace, name.or(cluster_wide)?))
}

/// `metadata` with the marks of `policy`, and of no other.
pub fn marked(metadata: &ObjectMeta, policy: Option<&Policy>) -> ObjectMeta {
    let mut metadata = metadata.clone();
    let mut labels = metadata.labels.take().unwrap_or_default();
    let mut annotations = metadata.annotations.take().unwrap_or_default();
    labels.retain(|key, _| !ID_LABELS.contains(&key.as_str()));
    annotations.retain(|key, _| !NAME_ANNOTATIONS.contains(&key.as_str()));
    if let Some(policy) = policy {
        labels.insert(id_label(policy).to_owned(), policy_id(policy).to_owned());
        let mut annotate =
            |key: &str, value: &str| annotations.insert(key.to_owned(), value.to_owned());
        if let Some(namespace) = &policy.metadata.namespace {
            annotate(keys::PROPAGATION_POLICY_NAMESPACE_ANNOTATION, namespace);
            annotate(keys::PROPAGATION_POLICY_NAME_ANNOTATION, policy.metadata.name());
        } else {
            annotate(keys::CLUSTER_PROPAGATION_POLICY_NAME_ANNOTATION, policy.metadata.name());
        }
    }
    metadata.labels = (!labels.is_empty()).then_some(labels);
    metadata.annotations = (!annotations.is_empty()).then_some(annotations);
    metadata
}

/// The ID on what a policy claims. One stored without admission is known by its UID.
pub fn policy_id(policy: &Policy) -> &str {
    policy.metadata.label(id_label(policy)).unwrap_or(policy.metadata.uid())
}

/// The finalizer that holds a policy until its claims are released.
pub fn policy_finalizer(policy: &Policy) -> &'static str {
    match policy.metadata.namespace {
        Some(_) => keys::PROPAGATION_POLICY_FINALIZER,
        None => keys::CLUSTER_PROPAGATION_POLICY_FINALIZER,
    }
}

fn id_label(policy: &Policy) -> &'static str {
    match policy.metadata.namespace {
        Some(_) => keys::PROPAGATION_POLICY_ID_LABEL,
        None => keys::CLUSTER_PROPAGATION_POLICY_ID_LABEL,
    }
}

pub(crate) fn is_claimable(template: &Template) -> bool {
    let key = &template.key;
    let reserved = match &key.namespace {
        Some(name) => namespace::is_reserved(name),
        // A namespace that follows by itself has its Works already.
        None if key.kind.is("v1", "Namespace") => {
            namespace::is_reserved(&key.name)
                || namespace::follows_automatically(&template.metadata)
        }
        None => false,
    };
    !reserved
        && key.kind.can_propagate()
        && template.metadata.label(keys::CLAIMED_BY_LABEL).is_none()
}

fn precedence(policy: &Policy) -> (bool, i32) {
    (policy.metadata.namespace.is_some(), policy.spec.priority.unwrap_or_default())
}

fn specificity(policy: &Policy, template: &Template) -> Option<Specificity> {
    if policy.metadata.namespace.is_some() && policy.metadata.namespace != template.key.namespace {
        return None;
    }
    policy.spec.resource_selectors.iter().filter_map(|selector| select(selector, template)).max()
}

fn select(selector: &ResourceSelector, template: &Template) -> Option<Specificity> {
    let key = &template.key;
    let namespace = selector.namespace.as_deref().filter(|text| !text.is_empty());
    let in_scope = selector.kind == key.kind.kind
        && template.api_versions.contains(&selector.api_version)
        && (namespace.is_none() || namespace == key.namespace.as_deref());
    if !in_scope {
        return None;
    }
    match (selector.name.as_deref().filter(|text| !text.is_empty()), &selector.label_selector) {
        (Some(name), _) => (name == key.name).then_some(Specificity::Name),
        (None, Some(labels)) => {
            let none = BTreeMap::new();
            lifted::selectors::matches(labels, template.metadata.labels.as_ref().unwrap_or(&none))
                .then_some(Specificity::Labels)
        }
        (None, None) => Some(Specificity::Kind),
    }
}

//! Whether a node is one that a pod asks for.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, NodeSelectorRequirement, NodeSelectorTerm, PodSpec};
use kube::ResourceExt;
use lifted::field::Path;
use lifted::selectors::NodeRequirements;

pub(super) fn is_met(spec: &PodSpec, node: &Node) -> bool {
    let required = (spec.affinity.as_ref())
        .and_then(|affinity| affinity.node_affinity.as_ref())
        .and_then(|nodes| nodes.required_during_scheduling_ignored_during_execution.as_ref());
    (spec.node_selector.iter().flatten()).all(|(key, value)| node.labels().get(key) == Some(value))
        && required.is_none_or(|any| any.node_selector_terms.iter().any(|term| holds(term, node)))
}

/// An empty or a malformed term matches no node.
fn holds(term: &NodeSelectorTerm, node: &Node) -> bool {
    let fields = BTreeMap::from([("metadata.name".to_owned(), node.name_any())]);
    let on_labels = term.match_expressions.as_deref().unwrap_or_default();
    let on_fields = term.match_fields.as_deref().unwrap_or_default();
    !(on_labels.is_empty() && on_fields.is_empty())
        && all_hold(on_labels, node.labels())
        && all_hold(on_fields, &fields)
}

fn all_hold(requirements: &[NodeSelectorRequirement], values: &BTreeMap<String, String>) -> bool {
    requirements.is_empty()
        || NodeRequirements::parse(requirements, &Path::default())
            .is_ok_and(|parsed| parsed.matches(values))
}

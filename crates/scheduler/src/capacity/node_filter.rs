//! Which nodes a pod may run on.

use std::{collections::BTreeMap, slice};

use k8s_openapi::api::core::v1::{NodeSelectorTerm, Taint, Toleration};
use lifted::{field::Path, selectors::NodeRequirements, taints};

use super::Demand;

/// What sets a pool's nodes apart.
#[derive(Debug, PartialEq)]
pub(super) struct Traits {
    pub(super) labels: BTreeMap<String, String>,
    pub(super) taints: Vec<Taint>,
    /// Labels whose values are unknown, and so are taken to suit.
    pub(super) omitted: Vec<String>,
}

/// A pod's node claim, parsed once for all clusters.
#[derive(Debug, Default)]
pub(crate) struct NodeFilter<'a> {
    selector: Option<&'a BTreeMap<String, String>>,
    /// One of these must hold.
    terms: Option<Vec<Term<'a>>>,
    tolerations: &'a [Toleration],
}

/// Requirements that must all hold, each with its key.
type Term<'a> = Vec<(&'a String, NodeRequirements<'a>)>;

impl<'a> NodeFilter<'a> {
    pub(crate) fn new(demand: &'a Demand) -> Self {
        let Some(nodes) = &demand.nodes else {
            return Self::default();
        };
        let affinity = nodes.claim.hard_node_affinity.as_ref();
        Self {
            selector: Some(&nodes.claim.node_selector),
            terms: affinity.map(|any| any.node_selector_terms.iter().filter_map(parse).collect()),
            tolerations: &nodes.claim.tolerations,
        }
    }

    /// Whether the pod has no node claim at all.
    pub(super) fn is_plain(&self) -> bool {
        self.selector.is_none()
    }

    pub(super) fn admits(&self, pool: &Traits) -> bool {
        let is_unknown = |key: &String| pool.omitted.contains(key);
        let holds = |term: &Term<'_>| {
            term.iter().all(|(key, wanted)| wanted.matches(&pool.labels) || is_unknown(key))
        };
        taints::first_blocking(&pool.taints, self.tolerations).is_none()
            && (self.selector.into_iter().flatten())
                .all(|(key, value)| pool.labels.get(key) == Some(value) || is_unknown(key))
            && self.terms.as_ref().is_none_or(|terms| terms.iter().any(holds))
    }
}

/// `None` for a term that matches no node: an empty or a malformed one. A node's name is among its
/// pool's labels, so fields need no matching of their own.
fn parse(term: &NodeSelectorTerm) -> Option<Term<'_>> {
    let requirements = term.match_expressions.iter().chain(&term.match_fields).flatten();
    let parsed: Option<Term<'_>> = requirements
        .map(|one| {
            Some((&one.key, NodeRequirements::parse(slice::from_ref(one), &Path::default()).ok()?))
        })
        .collect();
    parsed.filter(|term| !term.is_empty())
}

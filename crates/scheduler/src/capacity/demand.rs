//! What a binding's pods need.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_api::{
    Metadata, keys,
    work::{NodeClaim, ResourceBinding},
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use lifted::pods::{NOMINAL_CPU, NOMINAL_MEMORY};

use super::amounts::{Amounts, unsigned};

/// What one pod needs. The derived order puts large pods last, and pods that fit alike together.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Demand {
    /// Its requests, and one pod slot.
    pub(crate) requests: Amounts,
    pub(super) nodes: Option<Nodes>,
    pub(super) namespace: String,
    pub(super) priority_class: Option<String>,
    pub(super) limits: Amounts,
    /// Its CPU and memory when scoring.
    pub(super) nominal: [u64; 2],
    /// Whether the binding states any requirements, even empty ones.
    pub(super) is_stated: bool,
}

/// A node claim that can be sorted.
#[derive(Debug, Clone)]
pub(super) struct Nodes {
    pub(super) claim: NodeClaim,
    text: String,
}

/// The pods of one replica: a single one, or all of a multi-component workload's.
pub(crate) type Pods = Vec<(Arc<Demand>, u64)>;

/// The pods of one of `binding`'s replicas, the largest first.
pub(crate) fn pods_of(binding: &ResourceBinding) -> Pods {
    let spec = &binding.spec;
    let namespace = spec.resource.namespace.as_deref().unwrap_or_default();
    if crate::is_whole_set(spec) {
        let components = spec.components.iter().filter(|component| component.replicas > 0);
        let mut pods: Pods = components
            .map(|component| {
                let stated = (component.replica_requirements.as_ref()).map(|needs| {
                    (&needs.resource_request, &needs.node_claim, &needs.priority_class_name)
                });
                (Arc::new(Demand::new(namespace, stated)), unsigned(component.replicas))
            })
            .collect();
        pods.sort_unstable_by(|a, b| b.cmp(a));
        return pods;
    }
    let stated = (spec.replica_requirements.as_ref())
        .map(|needs| (&needs.resource_request, &needs.node_claim, &needs.priority_class_name));
    let mut demand = Demand::new(namespace, stated);
    if let Some(text) = binding.metadata.annotation(keys::REPLICA_LIMITS_ANNOTATION) {
        demand.limits = Amounts::asked(&serde_json::from_str(text).unwrap_or_default());
    }
    vec![(Arc::new(demand), 1)]
}

/// Requests, node claim and priority class.
type Stated<'a> = (&'a BTreeMap<String, Quantity>, &'a Option<NodeClaim>, &'a Option<String>);

impl Demand {
    /// The same pod as it runs on a member, where it may request something else.
    pub(crate) fn running_with(&self, requests: &BTreeMap<String, i64>) -> Self {
        let amounts = requests.iter().map(|(name, amount)| (name.as_str(), unsigned(*amount)));
        let requests: Amounts = amounts.chain([("pods", 1)]).collect();
        let limits =
            if requests == self.requests { self.limits.clone() } else { Amounts::default() };
        Self { requests, limits, ..self.clone() }
    }

    /// A limit that is not known is at least the request.
    pub(crate) fn limit(&self, resource: &str) -> u64 {
        self.limits.get(resource).max(self.requests.get(resource))
    }

    /// What one such pod adds to a [`Usage`](crate::Usage).
    pub(crate) fn charges(&self) -> impl Iterator<Item = (String, u64)> {
        let names: BTreeSet<&str> = self.requests.names().chain(self.limits.names()).collect();
        names.into_iter().flat_map(|name| {
            let limit = if name == "pods" { 0 } else { self.limit(name) };
            [
                (format!("requests.{name}"), self.requests.get(name)),
                (format!("limits.{name}"), limit),
            ]
        })
    }

    fn new(namespace: &str, stated: Option<Stated<'_>>) -> Self {
        let nothing = (&BTreeMap::new(), &None, &None);
        let (list, claim, priority_class) = stated.unwrap_or(nothing);
        let mut requests = Amounts::asked(list);
        requests.pods = 1;
        let nominal = [("cpu", NOMINAL_CPU), ("memory", NOMINAL_MEMORY)].map(|(name, default)| {
            if list.contains_key(name) { requests.get(name) } else { unsigned(default) }
        });
        Self {
            requests,
            nodes: claim.clone().map(|claim| Nodes { text: format!("{claim:?}"), claim }),
            namespace: namespace.to_owned(),
            priority_class: priority_class.clone(),
            limits: Amounts::default(),
            nominal,
            is_stated: stated.is_some(),
        }
    }
}

impl PartialEq for Nodes {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Nodes {}

impl PartialOrd for Nodes {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Nodes {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

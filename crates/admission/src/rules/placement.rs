//! Placements and cluster affinities.

use std::collections::HashSet;

use flotilla_api::policy::{
    ClusterAffinity, ClusterAffinityTerm, Placement, ReplicaDivisionPreference,
    ReplicaSchedulingType, SpreadConstraint, SpreadFieldValue, WorkloadAffinity,
};
use flotilla_scheduler::Strategy;
use lifted::{
    field::{Error, ErrorList, ErrorType, Path},
    names::qualified_name,
    selectors,
};

use super::{name_fault, text};

/// Every affinity that chooses clusters for the placement at `path`, with its own path.
pub(crate) fn affinities<'a>(
    placement: &'a Placement,
    path: &Path,
) -> Vec<(&'a ClusterAffinity, Path)> {
    let single = placement.cluster_affinity.iter();
    let mut found: Vec<_> = (single.map(|one| (one, path.child("clusterAffinity")))).collect();
    for (index, term) in placement.cluster_affinities.iter().enumerate() {
        let path = path.child("clusterAffinities").index(index);
        found.push((&term.cluster_affinity, path.clone()));
        for (index, overflow) in term.overflow_affinities.iter().enumerate() {
            let path = path.child("overflowAffinities").index(index);
            found.push((&overflow.cluster_affinity, path));
        }
    }
    found
}

pub(super) fn default(placement: &mut Placement) {
    for constraint in &mut placement.spread_constraints {
        if text(constraint.spread_by_label.as_ref()).is_empty() {
            (constraint.spread_by_field).get_or_insert(SpreadFieldValue::Cluster);
        }
        if constraint.min_groups.unwrap_or_default() == 0 {
            constraint.min_groups = Some(1);
        }
    }
    if let Some(scheduling) = &mut placement.replica_scheduling
        && scheduling.replica_scheduling_type != Some(ReplicaSchedulingType::Duplicated)
    {
        (scheduling.replica_division_preference).get_or_insert(ReplicaDivisionPreference::Weighted);
    }
}

pub(super) fn validate(placement: &Placement, path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    if placement.cluster_affinity.is_some() && !placement.cluster_affinities.is_empty() {
        let detail = "set clusterAffinity or clusterAffinities, not both";
        faults.push(Error::new(path.clone(), ErrorType::Invalid, detail));
    }
    for (affinity, path) in affinities(placement, path) {
        faults.extend(validate_affinity(affinity, &path));
    }
    faults.extend(term_faults(placement, &path.child("clusterAffinities")));
    faults.extend(spread_faults(&placement.spread_constraints, &path.child("spreadConstraints")));
    for (index, toleration) in placement.cluster_tolerations.iter().enumerate() {
        if let operator @ ("Gt" | "Lt") = text(toleration.operator.as_ref()) {
            let path = (path.child("clusterTolerations").index(index)).child("operator");
            faults.push(Error::not_supported(path, operator, &["Equal", "Exists"]));
        }
    }
    if let Some(groups) = &placement.workload_affinity {
        faults.extend(workload_faults(groups, &path.child("workloadAffinity")));
    }
    faults
}

pub(super) fn validate_affinity(affinity: &ClusterAffinity, path: &Path) -> ErrorList {
    let mut faults = (affinity.label_selector.as_ref())
        .map(|labels| selectors::validate(labels, &path.child("labelSelector")))
        .unwrap_or_default();
    let mut refuse = |value: &str, detail| {
        faults.push(Error::invalid(path.child("fieldSelector"), value, detail));
    };
    for expression in (affinity.field_selector.iter()).flat_map(|fields| &fields.match_expressions)
    {
        if !matches!(expression.key.as_str(), "provider" | "region" | "zone") {
            refuse(&expression.key, "clusters can be selected only by zone, region and provider");
        }
        if !matches!(expression.operator.as_str(), "In" | "NotIn") {
            refuse(&expression.operator, "an operator must be In or NotIn");
        }
    }
    faults
}

fn term_faults(placement: &Placement, path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    let mut names = HashSet::new();
    for (index, term) in placement.cluster_affinities.iter().enumerate() {
        let name = &term.affinity_name;
        faults.extend(name_fault(qualified_name, name, path.index(index)));
        if !names.insert(name) {
            let detail = "two terms have this affinityName";
            faults.push(Error::invalid(path.clone(), name, detail));
        }
        if !term.overflow_affinities.is_empty() {
            let path = path.index(index).child("overflowAffinities");
            faults.extend(overflow_faults(term, Strategy::of(placement), &path));
        }
    }
    faults
}

fn overflow_faults(term: &ClusterAffinityTerm, strategy: Strategy<'_>, path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    if !strategy.heeds_capacity() {
        let detail = "replicas overflow only when they are Aggregated or divided by dynamicWeight";
        faults.push(Error::new(path.clone(), ErrorType::Invalid, detail));
    }
    if term.cluster_affinity == ClusterAffinity::default() {
        let detail = "the term takes in every cluster, which leaves none to overflow to";
        faults.push(Error::new(path.clone(), ErrorType::Invalid, detail));
    }
    let mut names = HashSet::from([&term.affinity_name]);
    for (index, overflow) in term.overflow_affinities.iter().enumerate() {
        let name = &overflow.affinity_name;
        let path = path.index(index).child("affinityName");
        faults.extend(name_fault(qualified_name, name, path.clone()));
        if !names.insert(name) {
            let detail = "the term or an earlier overflow group has this name";
            faults.push(Error::invalid(path, name, detail));
        }
    }
    faults
}

fn spread_faults(constraints: &[SpreadConstraint], path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    let mut fields = HashSet::new();
    for (index, constraint) in constraints.iter().enumerate() {
        let label = text(constraint.spread_by_label.as_ref());
        if constraint.spread_by_field.is_some() && !label.is_empty() {
            let detail = "set spreadByField or spreadByLabel, not both";
            faults.push(Error::invalid(path.index(index), label, detail));
        }
        let min = constraint.min_groups.unwrap_or_default();
        let max = constraint.max_groups.unwrap_or_default();
        for (field, bound) in [("minGroups", min), ("maxGroups", max)] {
            if bound < 0 {
                let detail = format!("{field} must not be negative");
                faults.push(Error::invalid(path.index(index), bound, detail));
            }
        }
        if (1..min).contains(&max) {
            let detail = format!("maxGroups must be at least minGroups, which is {min}");
            faults.push(Error::invalid(path.index(index), max, detail));
        }
        if let Some(field) = constraint.spread_by_field
            && !fields.insert(field)
        {
            let field = format!("{field:?}").to_lowercase();
            let detail = "two constraints spread by this field";
            faults.push(Error::invalid(path.clone(), field, detail));
        }
    }
    if !fields.is_empty() && !fields.contains(&SpreadFieldValue::Cluster) {
        let detail = "spreading by any field also needs a constraint with spreadByField: cluster";
        faults.push(Error::new(path.clone(), ErrorType::Invalid, detail));
    }
    faults
}

fn workload_faults(groups: &WorkloadAffinity, path: &Path) -> ErrorList {
    let together = (groups.affinity.as_ref()).map(|term| &term.group_by_label_key);
    let apart = (groups.anti_affinity.as_ref()).map(|term| &term.group_by_label_key);
    let mut faults: ErrorList = [("affinity", together), ("antiAffinity", apart)]
        .into_iter()
        .filter_map(|(field, key)| {
            let path = path.child(field).child("groupByLabelKey");
            name_fault(qualified_name, key?, path)
        })
        .collect();
    if let Some(key) = together.filter(|key| apart == Some(key)) {
        let detail = "one label cannot keep workloads both together and apart";
        faults.push(Error::invalid(path.clone(), key, detail));
    }
    faults
}

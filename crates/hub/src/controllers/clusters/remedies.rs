//! The actions that Remedies call for on a cluster.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    conditions,
    remedy::{ConditionOperator, DecisionMatch, Remedy, RemedySpec},
};

/// Sorted, and each once.
pub(super) fn actions(cluster: &Cluster, remedies: &[Arc<Remedy>]) -> Vec<String> {
    let applying = remedies.iter().map(|remedy| &remedy.spec).filter(|spec| applies(spec, cluster));
    let actions: BTreeSet<&String> = applying.flat_map(|spec| &spec.actions).collect();
    actions.into_iter().cloned().collect()
}

fn applies(spec: &RemedySpec, cluster: &Cluster) -> bool {
    let holds = |decision: &DecisionMatch| {
        let test = decision.cluster_condition_match.as_ref()?;
        let condition =
            conditions::find(&cluster.status.as_ref()?.conditions, &test.condition_type)?;
        let is_equal = condition.status == test.condition_status;
        Some(is_equal == (test.operator == ConditionOperator::Equal))
    };
    let is_named = |names: &[String]| names.iter().any(|name| name == cluster.metadata.name());
    spec.cluster_affinity.as_ref().is_none_or(|affinity| is_named(&affinity.cluster_names))
        && (spec.decision_matches.as_ref())
            .is_none_or(|decisions| decisions.iter().any(|one| holds(one) == Some(true)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn actions_of(specs: &[Value]) -> Vec<String> {
        let condition = json!({"type": "Dns", "status": "False", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let cluster = json!({"metadata": {"name": "a"}, "spec": {"syncMode": "Push"}, "status": {"conditions": [condition]}});
        let remedies: Vec<_> =
            specs.iter().map(|spec| from_value(json!({"spec": spec})).unwrap()).collect();
        actions(&from_value(cluster).unwrap(), &remedies)
    }

    #[test]
    fn a_remedy_applies_to_its_clusters_while_any_test_holds() {
        let applies = |field: &str, value: Value| {
            !actions_of(&[json!({"actions": ["Act"], field: value})]).is_empty()
        };
        let test = |type_, operator, status| json!({"clusterConditionMatch": {"conditionType": type_, "operator": operator, "conditionStatus": status}});
        assert!(applies("clusterAffinity", json!({"clusterNames": ["b", "a"]})));
        assert!(!applies("clusterAffinity", json!({})));
        assert!(applies("decisionMatches", json!([{}, test("Dns", "Equal", "False")])));
        assert!(applies("decisionMatches", json!([test("Dns", "NotEqual", "True")])));
        assert!(!applies("decisionMatches", json!([test("Dns", "NotEqual", "False")])));
        assert!(!applies("decisionMatches", json!([test("Absent", "NotEqual", "True")])));
        assert!(!applies("decisionMatches", json!([])));
    }

    #[test]
    fn actions_of_several_remedies_are_merged() {
        let specs = [json!({"actions": ["C", "A"]}), json!({"actions": ["B", "A"]})];
        assert_eq!(actions_of(&specs), ["A", "B", "C"]);
    }
}

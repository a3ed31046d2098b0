use std::sync::Arc;

use flotilla_api::{cluster::Cluster, keys, networking::MultiClusterService, work::Work};
use flotilla_planner::Binding;
use serde_json::{Value, from_value, json};

use super::reading::*;

fn reasons(steps: impl IntoIterator<Item = Step>) -> Vec<&'static str> {
    steps.into_iter().map(|step| step.reason).collect()
}

fn binding(policy: &str, mut spec: Value) -> Binding {
    spec["resource"] = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let metadata = json!({"labels": {keys::CLUSTER_PROPAGATION_POLICY_ID_LABEL: policy},
        "annotations": {keys::CLUSTER_PROPAGATION_POLICY_NAME_ANNOTATION: policy}});
    from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

#[test]
fn a_step_is_told_when_it_happens_and_not_again() {
    let claimed = binding("a", json!({"replicas": 2}));
    let first = of_binding(None, &claimed, |_| true);
    assert_eq!(reasons(first), ["ApplyPolicySucceed", "GetReplicasSucceed"]);
    assert!(of_binding(Some(&claimed), &claimed, |_| true).is_empty());
}

#[test]
fn only_a_success_after_a_failure_is_a_recovery() {
    let scheduled = |status: &str, message: &str| {
        let condition = json!({"type": "Scheduled", "status": status, "reason": "Any",
            "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = from_value(json!({"conditions": [condition]})).unwrap();
        Binding { status, ..binding("a", json!({})) }
    };
    let told = |old: Option<&Binding>, new: &Binding| {
        of_scheduling(old, new).map(|(step, is_recovery)| (step.reason, is_recovery))
    };
    let (placed, failed) = (scheduled("True", "here"), scheduled("False", "no room"));
    assert_eq!(told(None, &placed), Some(("ScheduleBindingSucceed", false)));
    assert_eq!(told(Some(&placed), &placed), None);
    assert_eq!(told(Some(&placed), &failed), Some(("ScheduleBindingFailed", false)));
    assert_eq!(told(Some(&failed), &placed), Some(("ScheduleBindingSucceed", true)));
}

#[test]
fn following_a_deleted_policy_is_no_preemption() {
    let (old, new) = (binding("a", json!({})), binding("b", json!({})));
    let with = |present: &str| reasons(of_binding(Some(&old), &new, |id| id == present));
    assert_eq!(with("a"), ["ApplyPolicySucceed", "PreemptPolicySucceed"]);
    assert_eq!(with("b"), ["ApplyPolicySucceed"]);
}

#[test]
fn a_conflict_names_only_the_fields_in_dispute() {
    let user = |resolution: &str, preserves: Option<bool>| {
        let spec =
            json!({"conflictResolution": resolution, "preserveResourcesOnDeletion": preserves});
        Arc::new(binding("a", spec))
    };
    assert!(of_users(&[user("Abort", None), user("Abort", Some(false))]).is_none());
    let message = of_users(&[user("Overwrite", None), user("Abort", None)]).unwrap().message;
    assert!(message.contains("conflictResolution") && !message.contains("preserve"), "{message}");
}

#[test]
fn a_members_report_is_no_step_of_the_hubs() {
    let sent: Work = from_value(json!({"metadata": {}, "spec": {}})).unwrap();
    let refused = json!({"type": "Applied", "status": "False", "reason": "AppliedFailed",
        "message": "no", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let status = Some(from_value(json!({"conditions": [refused]})).unwrap());
    let answered = Work { status, ..sent.clone() };
    assert_eq!(reasons(of_work_spec(None, &sent)), ["SyncWorkSucceed"]);
    assert!(of_work_spec(Some(&sent), &answered).is_empty());
    assert_eq!(reasons(of_work_status(Some(&sent), &answered)), ["SyncFailed"]);
}

#[test]
fn a_cluster_is_told_of_taints_that_come_and_go() {
    let cluster = |taints: Value| -> Cluster {
        from_value(json!({"metadata": {}, "spec": {"syncMode": "Push", "taints": taints}})).unwrap()
    };
    let (clean, tainted) =
        (cluster(json!([])), cluster(json!([{"key": "a", "effect": "NoSchedule"}])));
    assert!(of_cluster(None, Some(&clean)).is_empty());
    assert_eq!(
        of_cluster(Some(&clean), Some(&tainted))[0].message,
        "Its taints are now: a:NoSchedule."
    );
    assert_eq!(of_cluster(Some(&tainted), Some(&clean))[0].message, "Its taints are now: none.");
}

#[test]
fn a_shared_service_is_warned_of_each_unknown_cluster() {
    let spec = json!({"types": ["CrossCluster"], "providerClusters": [{"name": "east"}, {"name": "eats"}]});
    let service: MultiClusterService = from_value(json!({"metadata": {}, "spec": spec})).unwrap();
    let steps = of_shared_service(None, &service, |name| name == "east");
    assert!(matches!(&steps[..], [step] if step.message.contains("eats")));
}

//! The roles that a hub and its users need.

use flotilla_api::{
    agent,
    names::{HUB_LEASE, HUB_NAMESPACE},
};
use serde_json::{Value, json};

use flotilla_hub::identity::ACCOUNT;

pub(crate) fn hub() -> Value {
    json!({"metadata": {"name": ACCOUNT}, "rules": [
        // Any kind can be a template, whose claim and status are patched.
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "patch"]},
        // Patching even the labels of a role or a role binding takes these.
        {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["roles", "clusterroles"], "verbs": ["bind", "escalate"]},
        // A binding blocks its template's foreground deletion, which some servers ask this for.
        {"apiGroups": ["*"], "resources": ["*/finalizers"], "verbs": ["update"]},
        {"apiGroups": ["work.karmada.io"], "resources": ["*"], "verbs": ["create", "update", "delete"]},
        {"apiGroups": ["flotilla.dev"], "resources": ["clustercapacities"], "verbs": ["create"]},
        {"apiGroups": ["flotilla.dev"], "resources": ["stagedrollouts", "endpointreports", "leftovers"], "verbs": ["create", "delete"]},
        // What is derived from ServiceImports and ServiceExports.
        {"apiGroups": [""], "resources": ["services"], "verbs": ["create", "delete"]},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["create", "delete"]},
        // Registering a pull cluster, and its agent's rights.
        {"apiGroups": ["cluster.karmada.io"], "resources": ["clusters"], "verbs": ["create"]},
        {"apiGroups": ["certificates.k8s.io"], "resources": ["signers"], "resourceNames": [agent::SIGNER], "verbs": ["approve"]},
        {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["*"], "verbs": ["create", "delete"]},
        {"apiGroups": ["apps.karmada.io"], "resources": ["workloadrebalancers"], "verbs": ["delete"]},
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create", "delete"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
        // Whether a scraper may read the metrics, and what a tenant's view may hold.
        {"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]},
        {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]},
        {"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": [ACCOUNT], "verbs": ["impersonate"]},
    ]})
}

/// The rules for its Lease, its settings and rollouts' revisions.
pub(crate) fn own_namespace() -> Value {
    json!([
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "update"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["create", "delete"]},
    ])
}

/// What `view` gets, and then the roles of a namespace's tenants and of its approvers.
pub(super) fn for_users() -> [Value; 3] {
    let (read, write) = (
        ["get", "list", "watch"],
        ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"],
    );
    // Works stay out, since they hold Secrets, and so do overrides.
    let viewed = vec![
        json!({"apiGroups": ["policy.karmada.io"], "resources": ["propagationpolicies", "federatedresourcequotas"], "verbs": read}),
        json!({"apiGroups": ["autoscaling.karmada.io", "networking.karmada.io"], "resources": ["*"], "verbs": read}),
        json!({"apiGroups": ["multicluster.x-k8s.io"], "resources": ["serviceexports", "serviceimports"], "verbs": read}),
        json!({"apiGroups": ["work.karmada.io"], "resources": ["resourcebindings"], "verbs": read}),
        // What the fleet endpoint has of members. `view` itself has Events only in the core group.
        json!({"apiGroups": ["metrics.k8s.io"], "resources": ["pods"], "verbs": read}),
        json!({"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": read}),
        json!({"apiGroups": ["flotilla.dev"], "resources": ["rolloutpolicies", "stagedrollouts"], "verbs": read}),
    ];
    let of_commands = [
        json!({"apiGroups": ["flotilla.dev"], "resources": ["fleetviews"], "verbs": ["create"]}),
        json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}),
    ];
    let tenant = vec![
        json!({"apiGroups": ["policy.karmada.io"], "resources": ["propagationpolicies", "overridepolicies"], "verbs": write}),
        json!({"apiGroups": ["autoscaling.karmada.io"], "resources": ["federatedhpas", "cronfederatedhpas"], "verbs": write}),
        json!({"apiGroups": ["networking.karmada.io"], "resources": ["multiclusterservices", "multiclusteringresses"], "verbs": write}),
        json!({"apiGroups": ["multicluster.x-k8s.io"], "resources": ["serviceexports", "serviceimports"], "verbs": write}),
    ];
    let approver = vec![
        json!({"apiGroups": ["flotilla.dev"], "resources": ["rolloutpolicies"], "verbs": write}),
        json!({"apiGroups": ["flotilla.dev"], "resources": ["stagedrollouts"], "verbs": ["update", "patch"]}),
        // Without `update`, admission narrows this to the approval of held removals.
        json!({"apiGroups": ["work.karmada.io"], "resources": ["resourcebindings"], "verbs": ["patch"]}),
    ];
    let role = |name: &str, own: &[Value]| json!({"metadata": {"name": name}, "rules": ([&viewed, &of_commands[..], own].concat())});
    let aggregated = json!({"rbac.authorization.k8s.io/aggregate-to-view": "true"});
    [
        json!({"metadata": {"name": "flotilla-view", "labels": aggregated}, "rules": viewed}),
        role("flotilla-tenant", &tenant),
        role("flotilla-approver", &approver),
    ]
}

/// Lets every user see whether a hub is leading, without which all that they see is stale. Gives a
/// Role and its RoleBinding.
pub(super) fn lease_reader() -> (Value, Value) {
    let (name, rbac) = ("flotilla-lease-reader", "rbac.authorization.k8s.io");
    let metadata = json!({"name": name, "namespace": HUB_NAMESPACE});
    let rule = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [HUB_LEASE], "verbs": ["get"]});
    let everybody = json!({"apiGroup": rbac, "kind": "Group", "name": "system:authenticated"});
    (
        json!({"metadata": metadata, "rules": [rule]}),
        json!({"metadata": metadata, "roleRef": {"apiGroup": rbac, "kind": "Role", "name": name}, "subjects": [everybody]}),
    )
}

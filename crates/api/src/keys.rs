//! Well-known labels, annotations, finalizers, taints and condition types, spelled as Karmada does.

// Labels

/// A PropagationPolicy's permanent ID, on it and on what it claims.
pub const PROPAGATION_POLICY_ID_LABEL: &str = "propagationpolicy.karmada.io/permanent-id";
/// A ClusterPropagationPolicy's permanent ID, on it and on what it claims.
pub const CLUSTER_PROPAGATION_POLICY_ID_LABEL: &str =
    "clusterpropagationpolicy.karmada.io/permanent-id";
/// A ResourceBinding's permanent ID, on it, its Works and their objects.
pub const RESOURCE_BINDING_ID_LABEL: &str = "resourcebinding.karmada.io/permanent-id";
/// A ClusterResourceBinding's permanent ID, on it, its Works and their objects.
pub const CLUSTER_RESOURCE_BINDING_ID_LABEL: &str =
    "clusterresourcebinding.karmada.io/permanent-id";
/// A Work's permanent ID, on it and its objects.
pub const WORK_ID_LABEL: &str = "work.karmada.io/permanent-id";
/// A MultiClusterService's permanent ID, on it and its Works.
pub const MULTI_CLUSTER_SERVICE_ID_LABEL: &str = "multiclusterservice.karmada.io/permanent-id";
/// A MultiClusterService's namespace: a label of its Works, and an annotation of its Service.
pub const MULTI_CLUSTER_SERVICE_NAMESPACE_KEY: &str = "multiclusterservice.karmada.io/namespace";
/// Likewise, its name.
pub const MULTI_CLUSTER_SERVICE_NAME_KEY: &str = "multiclusterservice.karmada.io/name";
/// A FederatedResourceQuota's namespace, on its Works.
pub const QUOTA_NAMESPACE_LABEL: &str = "federatedresourcequota.karmada.io/namespace";
/// Likewise, its name.
pub const QUOTA_NAME_LABEL: &str = "federatedresourcequota.karmada.io/name";
/// `true` on the Service that the hub keeps for a ServiceImport.
pub const DERIVED_LABEL: &str = "flotilla.dev/derived";
/// The Service that an EndpointSlice belongs to.
pub const SLICE_SERVICE_LABEL: &str = "kubernetes.io/service-name";
/// The controller that keeps an EndpointSlice.
pub const SLICE_MANAGER_LABEL: &str = "endpointslice.kubernetes.io/managed-by";
/// That label's value on the slices of an exported Service.
pub const IMPORT_MANAGER: &str = "endpointslice-controller.karmada.io";
/// Likewise, on those that a MultiClusterService's consumers get.
pub const DISPATCH_MANAGER: &str = "endpointslice-dispatch-controller.karmada.io";
/// `true` on member objects that a Work maintains.
pub const MANAGED_LABEL: &str = "karmada.io/managed";
/// `true` on objects that the control plane made for itself.
pub const SYSTEM_LABEL: &str = "karmada.io/system";
/// `true` on a namespace that should not be created on members.
pub const SKIP_AUTO_PROPAGATION_LABEL: &str = "namespace.karmada.io/skip-auto-propagation";
/// `true` on a template whose replica count each member decides.
pub const RETAIN_REPLICAS_LABEL: &str = "resourcetemplate.karmada.io/retain-replicas";
/// `Always` on a template that may not be deleted.
pub const DELETION_PROTECTED_LABEL: &str = "resourcetemplate.karmada.io/deletion-protected";
/// Names a controller that propagates a template in place of any policy.
pub const CLAIMED_BY_LABEL: &str = "resourcetemplate.karmada.io/claimed-by";
/// Begins the label that marks a binding as another's dependency.
pub const DEPENDED_BY_LABEL_PREFIX: &str = "resourcebinding.karmada.io/depended-by-";
/// The number of the [revision](crate::rollout::Revision) that a Secret stores.
pub const REVISION_LABEL: &str = "flotilla.dev/revision";
/// On a binding: the RolloutPolicy whose release the template is part of.
pub const RELEASE_ANNOTATION: &str = "flotilla.dev/release";
/// On a member's object as the fleet endpoint shows it: its cluster.
pub const CLUSTER_LABEL: &str = "flotilla.dev/cluster";
/// `true` on a pull Cluster whose agent may open a tunnel to the hub.
pub const TUNNEL_ANNOTATION: &str = "flotilla.dev/tunnel";
/// On such a Cluster: the replica of the hub that last lacked a tunnel, a space, and when.
pub const TUNNEL_REQUEST_ANNOTATION: &str = "flotilla.dev/tunnel-request";

/// On a binding: that policy no longer selects the template, but a revision in use has it. The value is
/// `Handover` if another policy stages it next, and otherwise `Unstaged`.
pub const LEAVING_RELEASE_ANNOTATION: &str = "flotilla.dev/leaving-release";
/// On a binding: its template has been deleted, but a revision in use has it.
pub const REMNANT_ANNOTATION: &str = "flotilla.dev/remnant";
/// On an object of the hub: `true` keeps it from wildcard selectors, and from the list of unclaimed objects.
pub const HUB_ONLY_ANNOTATION: &str = "flotilla.dev/hub-only";
/// On a propagation policy: the kinds that its wildcards leave out, separated by commas.
pub const EXCEPT_KINDS_ANNOTATION: &str = "flotilla.dev/except-kinds";
/// On a CustomResourceDefinition or APIService: what members get, and the hub's own object has given up.
pub const FOR_MEMBERS_ANNOTATION: &str = "flotilla.dev/for-members";
/// On a Work: the UID of the rollout that brought it to its cluster, and so may take it away again.
pub const ADDED_BY_ANNOTATION: &str = "flotilla.dev/added-by-rollout";
/// On a Work and on its copy's pod template: when the ConfigMaps and Secrets that the pods read last changed.
pub const CONFIGURED_AT_ANNOTATION: &str = "flotilla.dev/configured-at";
/// `true` on a node whose pods are simulated.
pub const SIMULATED_LABEL: &str = "flotilla.dev/simulated";
/// `true` on a member's object that was released rather than deleted.
pub const LEFTOVER_LABEL: &str = "flotilla.dev/leftover";
/// The Pod Security level that a namespace enforces.
pub const POD_SECURITY_LABEL: &str = "pod-security.kubernetes.io/enforce";

/// The label that marks a binding as a dependency of the binding with this name.
pub fn depended_by_label(namespace: Option<&str>, name: &str) -> String {
    let user = namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"));
    format!("resourcebinding.karmada.io/{}", crate::names::with_group_suffix("depended-by", &user))
}

// Annotations

/// The cluster that an EndpointSlice came from, on it and on its Work.
pub const PROVIDER_ANNOTATION: &str = "endpointslice.karmada.io/provision-cluster";
/// On a binding: by cluster, what quotas count for a copy that may run more than the binding says.
pub const QUOTA_FLOORS_ANNOTATION: &str = "flotilla.dev/quota-floors";
/// What `kubectl apply` was last given.
pub const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The namespace of the PropagationPolicy that claimed a template.
pub const PROPAGATION_POLICY_NAMESPACE_ANNOTATION: &str = "propagationpolicy.karmada.io/namespace";
/// The name of the PropagationPolicy that claimed a template.
pub const PROPAGATION_POLICY_NAME_ANNOTATION: &str = "propagationpolicy.karmada.io/name";
/// The name of the ClusterPropagationPolicy that claimed a template.
pub const CLUSTER_PROPAGATION_POLICY_NAME_ANNOTATION: &str =
    "clusterpropagationpolicy.karmada.io/name";
/// The namespace of the ResourceBinding behind a Work or member object.
pub const RESOURCE_BINDING_NAMESPACE_ANNOTATION: &str = "resourcebinding.karmada.io/namespace";
/// The name of the ResourceBinding behind a Work or member object.
pub const RESOURCE_BINDING_NAME_ANNOTATION: &str = "resourcebinding.karmada.io/name";
/// The name of the ClusterResourceBinding behind a Work or member object.
pub const CLUSTER_RESOURCE_BINDING_NAME_ANNOTATION: &str = "clusterresourcebinding.karmada.io/name";
/// The namespace of the Work behind a member object.
pub const WORK_NAMESPACE_ANNOTATION: &str = "work.karmada.io/namespace";
/// The name of the Work behind a member object.
pub const WORK_NAME_ANNOTATION: &str = "work.karmada.io/name";
/// `abort` or `overwrite`: what to do with a member object that no Work owns.
pub const CONFLICT_RESOLUTION_ANNOTATION: &str = "work.karmada.io/conflict-resolution";
/// The UID of the template that a member object came from.
pub const TEMPLATE_UID_ANNOTATION: &str = "resourcetemplate.karmada.io/uid";
/// The generation of the template that a member object came from.
pub const TEMPLATE_GENERATION_ANNOTATION: &str = "resourcetemplate.karmada.io/generation";
/// The keys of a member object's labels that came from the hub, sorted and comma-separated.
pub const MANAGED_LABELS_ANNOTATION: &str = "resourcetemplate.karmada.io/managed-labels";
/// The keys of a member object's annotations that came from the hub, likewise.
pub const MANAGED_ANNOTATIONS_ANNOTATION: &str = "resourcetemplate.karmada.io/managed-annotations";
/// The placement that a binding was last scheduled by, as JSON.
pub const APPLIED_PLACEMENT_ANNOTATION: &str = "policy.karmada.io/applied-placement";
/// The OverridePolicy rules applied to a Work, as JSON.
pub const APPLIED_OVERRIDES_ANNOTATION: &str = "policy.karmada.io/applied-overrides";
/// The ClusterOverridePolicy rules applied to a Work, as JSON.
pub const APPLIED_CLUSTER_OVERRIDES_ANNOTATION: &str =
    "policy.karmada.io/applied-cluster-overrides";
/// The objects that a binding's template or a Work's manifest refers to, as JSON.
pub const DEPENDENCIES_ANNOTATION: &str = "resourcebinding.karmada.io/dependencies";
/// `true` on a member's namespace that must outlive the hub's.
pub const KEEP_NAMESPACE_ANNOTATION: &str = "flotilla.dev/keep-namespace";
/// The [`ReplicaBounds`](crate::policy::ReplicaBounds) that a policy asks for, and that a binding
/// was last scheduled by.
pub const REPLICA_BOUNDS_ANNOTATION: &str = "flotilla.dev/replica-bounds";
/// A policy's [`DriftMode`](crate::drift::DriftMode). Bindings and Works omit the default.
pub const DRIFT_ANNOTATION: &str = "flotilla.dev/drift";
/// `true` on a policy whose workloads may evict those of a lower priority.
pub const PREEMPT_ANNOTATION: &str = "flotilla.dev/preempt-lower-priority";
/// The shares that must make way for a binding, as comma-separated `CLUSTER=WORKLOAD-ID`.
pub const PREEMPTING_ANNOTATION: &str = "flotilla.dev/preempting";
/// The limits of one of a binding's replicas, as JSON.
pub const REPLICA_LIMITS_ANNOTATION: &str = "flotilla.dev/replica-limits";
/// The clusters that seemed to have room for a binding and had none, as `GENERATION:A,B`.
pub const MISJUDGED_ANNOTATION: &str = "flotilla.dev/misjudged-clusters";
/// The [`Share`](crate::capacity::Share) that a Work stands for.
pub const SHARE_ANNOTATION: &str = "flotilla.dev/share";
/// `true` on an override policy whose values may hold [placeholders](crate::policy::Placeholder).
pub const CLUSTER_VALUES_ANNOTATION: &str = "flotilla.dev/cluster-values";
/// On a namespace of the hub: the namespaces, comma-separated, whose OverridePolicies may move
/// copies into it.
pub const ACCEPT_COPIES_ANNOTATION: &str = "flotilla.dev/accept-copies-from";
/// On a Work, the namespace that an override has moved its copy into.
pub const MOVED_TO_LABEL: &str = "flotilla.dev/moved-to";
/// The template of a Work whose copy an override has renamed or moved.
pub const RENAMED_FROM_ANNOTATION: &str = "flotilla.dev/renamed-from";
/// The state of the template that a dependency's Work was made from, or that a lazy policy's
/// binding last saw.
pub const TEMPLATE_REVISION_ANNOTATION: &str = "flotilla.dev/template-revision";
/// What a binding's template refers to but its policy may not send, in words.
pub const REFUSED_DEPENDENCIES_ANNOTATION: &str = "flotilla.dev/refused-dependencies";
/// On a binding, as JSON: each script or webhook that has listed its dependencies, with those that
/// it left behind if it is gone.
pub const CUSTOM_DEPENDENCIES_ANNOTATION: &str = "flotilla.dev/custom-dependencies";
/// The users for whose sake a dependency is preserved, comma-separated. `*` stands for those that
/// have gone and left their copies running.
pub const PRESERVED_FOR_ANNOTATION: &str = "flotilla.dev/preserved-for";
/// The StagedRollout that a revision belongs to, as `NAMESPACE/NAME`.
pub const ROLLOUT_ANNOTATION: &str = "flotilla.dev/rollout";
/// The revisions that a Work was made for, as JSON by rollout.
pub const REVISIONS_ANNOTATION: &str = "flotilla.dev/revisions";
/// The clusters that the deletion brake keeps a binding on, comma-separated. On a Cluster that is
/// being deleted, the number of copies that it keeps there.
pub const HELD_REMOVALS_ANNOTATION: &str = "flotilla.dev/held-removals";
/// The clusters that a binding may leave despite the brake. On a Cluster, the time of the approval.
pub const APPROVED_REMOVALS_ANNOTATION: &str = "flotilla.dev/approved-removals";
/// On a policy: whether its workloads' new replicas must be healthy before old ones are removed.
pub const ADD_BEFORE_REMOVE_ANNOTATION: &str = "flotilla.dev/add-before-remove";
/// On a policy: how long a cluster must be healthy again before workloads return to it.
pub const FAILBACK_ANNOTATION: &str = "flotilla.dev/failback-after";
/// The replicas that a binding's shrinking shares keep for now, as JSON by cluster.
pub const HELD_REPLICAS_ANNOTATION: &str = "flotilla.dev/held-replicas";
/// The shares that a workload with volumes had before it was scaled down, as JSON by cluster.
pub const EARLIER_SHARES_ANNOTATION: &str = "flotilla.dev/earlier-shares";
/// Since when each of a binding's copies has been unhealthy, as JSON by cluster.
pub const UNHEALTHY_SINCE_ANNOTATION: &str = "flotilla.dev/unhealthy-since";
/// The clusters that a failure keeps a binding from, each with the time of its recovery, as JSON.
pub const ABSENT_FROM_ANNOTATION: &str = "flotilla.dev/absent-from";
/// `true` on a policy whose workloads may be moved away from their volumes.
pub const MOVE_WITHOUT_DATA_ANNOTATION: &str = "flotilla.dev/move-without-data";
/// `true` on a binding whose workload has volumes, and may not be moved away from them.
pub const STAYS_WITH_DATA_ANNOTATION: &str = "flotilla.dev/stays-with-data";
/// The [`RemovalCause`](crate::work::RemovalCause) of a Work that the hub deletes.
pub const REMOVAL_CAUSE_ANNOTATION: &str = "flotilla.dev/removal-cause";
/// On a released object, as JSON: when and why it was left, and by which cluster's name.
pub const LEFT_BEHIND_ANNOTATION: &str = "flotilla.dev/left-behind";
/// `true` on a copy that was the member's own before a Work took it over.
pub const ADOPTED_ANNOTATION: &str = "flotilla.dev/adopted";
/// On a copy: the state of the Work that it was last written from.
pub const DELIVERED_ANNOTATION: &str = "flotilla.dev/delivered";
/// On a copy: a digest of each field that cannot change, as it was sent.
pub const CREATED_WITH_ANNOTATION: &str = "flotilla.dev/created-with";
/// On a copy whose count is left to its member: the count that the hub has for it.
pub const HUB_REPLICAS_ANNOTATION: &str = "flotilla.dev/hub-replicas";
/// `true` on a Work that was made after its template had finished, and so must create nothing.
pub const FINISHED_ANNOTATION: &str = "flotilla.dev/finished";
/// On a Work: what its overrides were meant to change and did not, a line for each.
pub const OVERRIDE_REMARKS_ANNOTATION: &str = "flotilla.dev/override-remarks";
/// On a Service of the hub: the node ports that the hub's API server chose, and that members are not sent.
pub const HUB_NODE_PORTS_ANNOTATION: &str = "flotilla.dev/hub-node-ports";
/// On a binding, as JSON: what quotas count of its copies, beyond their pods and their number.
pub const FOOTPRINT_ANNOTATION: &str = "flotilla.dev/footprint";
/// On a Work: the time of the [condition](AWAITING_APPROVAL_CONDITION) that a person has approved.
pub const APPROVED_RESTORE_ANNOTATION: &str = "flotilla.dev/approved-restore";
/// On the hub's ServiceAccount on a member: the ID of the hub that joined it.
pub const HUB_ID_ANNOTATION: &str = "flotilla.dev/hub-id";

/// On a namespace of the hub: a selector of the only clusters that anything in it may reach.
pub const ALLOWED_CLUSTERS_ANNOTATION: &str = "flotilla.dev/allowed-clusters";
/// `true` on a namespace of the hub whose pods may enter a member's own namespace of a laxer level.
pub const WAIVE_POD_SECURITY_ANNOTATION: &str = "flotilla.dev/waive-pod-security";
/// On a Work: the Pod Security level that a member's own namespace must enforce to take its object.
pub const POD_SECURITY_ANNOTATION: &str = "flotilla.dev/pod-security";
/// `true` on an OverridePolicy that may change [what sets a tenant's bounds](crate::guards::BOUNDING_KINDS).
pub const PRIVILEGED_ANNOTATION: &str = "flotilla.dev/privileged";

// Finalizers

/// Holds a Cluster until its execution namespace is gone.
pub const CLUSTER_FINALIZER: &str = "karmada.io/cluster-controller";
/// Holds a PropagationPolicy until its claims are released.
pub const PROPAGATION_POLICY_FINALIZER: &str = "karmada.io/propagation-policy-controller";
/// Holds a ClusterPropagationPolicy until its claims are released.
pub const CLUSTER_PROPAGATION_POLICY_FINALIZER: &str =
    "karmada.io/cluster-propagation-policy-controller";
/// Holds a ResourceBinding until its Works are deleted.
pub const RESOURCE_BINDING_FINALIZER: &str = "karmada.io/binding-controller";
/// Holds a ClusterResourceBinding until its Works are deleted.
pub const CLUSTER_RESOURCE_BINDING_FINALIZER: &str =
    "karmada.io/cluster-resource-binding-controller";
/// Holds a binding until its dependencies are released.
pub const DEPENDENCIES_FINALIZER: &str = "karmada.io/binding-dependencies-distributor";
/// Holds a Work until its objects have left the member.
pub const WORK_FINALIZER: &str = "karmada.io/execution-controller";

// Taints

/// On a cluster whose `Ready` condition is false, or missing.
pub const NOT_READY_TAINT: &str = "cluster.karmada.io/not-ready";
/// On a cluster whose `Ready` condition is unknown.
pub const UNREACHABLE_TAINT: &str = "cluster.karmada.io/unreachable";
/// On a cordoned cluster.
pub const UNSCHEDULABLE_TAINT: &str = "cluster.karmada.io/unschedulable";
/// On a cluster that is being drained, with the effect NoExecute.
pub const DRAIN_TAINT: &str = "flotilla.dev/drain";
/// The drain taint's value if copies go even when no other cluster takes them over.
pub const DRAIN_ALL: &str = "all";

// Condition types

/// A cluster answers and is healthy.
pub const READY_CONDITION: &str = "Ready";
/// A cluster's list of APIs has no gaps.
pub const COMPLETE_API_ENABLEMENTS_CONDITION: &str = "CompleteAPIEnablements";
/// A binding's clusters satisfy its placement.
pub const SCHEDULED_CONDITION: &str = "Scheduled";
/// All of a binding's Works are applied.
pub const FULLY_APPLIED_CONDITION: &str = "FullyApplied";
/// False on the binding of a Job that has failed, and otherwise absent.
pub const SUCCESSFUL_CONDITION: &str = "flotilla.dev/Successful";
/// False on a Work and its binding while a known [cause](crate::cause) keeps pods from running, and otherwise absent.
pub const RUNNING_CONDITION: &str = "flotilla.dev/Running";
/// False on a binding whose template's status cannot be aggregated, and otherwise absent.
pub const STATUS_AGGREGATED_CONDITION: &str = "flotilla.dev/StatusAggregated";
/// False on a binding whose template refers to what its policy may not send, and otherwise absent.
pub const DEPENDENCIES_ALLOWED_CONDITION: &str = "flotilla.dev/DependenciesAllowed";
/// False on a binding with an override that did less than it asks, and otherwise absent.
pub const OVERRIDDEN_CONDITION: &str = "flotilla.dev/Overridden";
/// False on a binding that has yet to leave a cluster, and otherwise absent.
pub const MOVED_CONDITION: &str = "flotilla.dev/Moved";
/// False on a binding whose staged rollout is not complete, and otherwise absent.
pub const ROLLED_OUT_CONDITION: &str = "flotilla.dev/RolledOut";
/// False on a binding whose status is partly out of date, and otherwise absent.
pub const STATUS_CURRENT_CONDITION: &str = "flotilla.dev/StatusCurrent";
/// False on a Work while an interpreter fails on its copy, and otherwise absent.
pub const STATUS_READ_CONDITION: &str = "flotilla.dev/StatusRead";
/// On a Work or a binding, only while a cluster has dropped fields of a copy. A Work's message is their JSON pointers.
pub const FIELDS_KEPT_CONDITION: &str = "flotilla.dev/FieldsKept";
/// A Work's objects were written to its cluster.
pub const APPLIED_CONDITION: &str = "Applied";
/// False on a Work and its binding while a member's edits stand, and otherwise absent.
pub const IN_SYNC_CONDITION: &str = "flotilla.dev/InSync";
/// On such a Work, with the [`DriftReport`](crate::drift::DriftReport) as its message.
pub const DRIFT_REPORT_CONDITION: &str = "flotilla.dev/DriftReport";
/// True on a Work whose cluster has a newer state than a restored hub, and otherwise absent.
pub const AWAITING_APPROVAL_CONDITION: &str = "flotilla.dev/AwaitingApproval";
/// A Work is not suspended.
pub const DISPATCHING_CONDITION: &str = "Dispatching";
/// A MultiClusterService's providers and consumers have its Service.
pub const SERVICE_APPLIED_CONDITION: &str = "ServiceApplied";
/// A MultiClusterService's consumers have its providers' endpoints.
pub const SLICES_DISPATCHED_CONDITION: &str = "EndpointSliceDispatched";
/// Present on a cluster that has simulated nodes.
pub const SIMULATED_CONDITION: &str = "flotilla.dev/Simulated";

// Reasons

/// On the `Scheduled` condition of a binding for which no cluster passes the filters.
pub const NO_CLUSTER_FIT_REASON: &str = "NoClusterFit";
/// On the `Scheduled` condition of a binding whose new placement waits for the deletion brake.
pub const REMOVALS_HELD_REASON: &str = "RemovalsHeld";
/// On the `Scheduled` condition of a binding that a FederatedResourceQuota refuses.
pub const QUOTA_EXCEEDED_REASON: &str = "QuotaExceeded";
/// On the `FullyApplied` condition of a binding for which no plan can be made.
pub const PLAN_FAILED_REASON: &str = "PlanFailed";
/// On the `Applied` condition of a deleted Work whose objects are taking their time to go.
pub const DELETION_PENDING_REASON: &str = "DeletionPending";
/// On the `StatusCurrent` condition of a binding with a copy on a cluster that is down.
pub const CLUSTER_NOT_READY_REASON: &str = "ClusterNotReady";
/// On the conditions that report drift.
pub const DRIFTED_REASON: &str = "Drifted";
/// On the eviction task of a share that made way for a higher priority.
pub const PREEMPTED_REASON: &str = "Preempted";
/// On the eviction task of a copy that a NoExecute taint evicts.
pub const TAINT_UNTOLERATED_REASON: &str = "TaintUntolerated";
/// On the eviction task of a copy whose workload has simply been placed elsewhere.
pub const MOVED_REASON: &str = "Moved";

// Entries of a cluster's Secret

/// The bearer token.
pub const SECRET_TOKEN_KEY: &str = "token";
/// The PEM certificates that the API server is verified against.
pub const SECRET_CA_BUNDLE_KEY: &str = "caBundle";
/// The name in the cluster's serving certificate, if that is not the host of its address.
pub const SECRET_SERVER_NAME_KEY: &str = "tlsServerName";
/// `USER:PASSWORD` for the cluster's proxy, as a URL would spell it.
pub const SECRET_PROXY_LOGIN_KEY: &str = "proxyLogin";
/// Further headers for that proxy, as a JSON object.
pub const SECRET_PROXY_HEADERS_KEY: &str = "proxyHeaders";

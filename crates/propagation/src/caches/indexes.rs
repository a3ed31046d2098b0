//! The lookups that spare controllers a scan.

use flotilla_api::{
    conditions, keys,
    policy::OverridePolicy,
    rollout::{RolloutPolicy, StagedRollout, StagedRolloutStatus, StoredRevision},
    work::Work,
};
use flotilla_planner::{
    Binding, GroupKind, Policy, TemplateKey, binding_name_of, binding_of,
    brake::held_clusters,
    claimant,
    dependencies::{dependencies_of, name_of},
    derived::{SourceLabels, source_of},
    moves::Delay,
    overrides::Disguise,
    quota, services, wildcard,
};
use flotilla_runtime::{Index, ObjectKey};

use super::matching::{confinement, name_in, selector_values};

/// By what their selectors ask for.
pub(super) const POLICIES_BY_SELECTOR: Index<Policy> = Index {
    name: "selector",
    values: |it| selector_values(it.metadata.namespace.as_deref(), &it.spec.resource_selectors),
};

/// By the [`type_name`] of each selector.
pub const POLICIES_BY_TYPE: Index<Policy> = Index {
    name: "type",
    values: |policy| {
        let selectors = policy.spec.resource_selectors.iter();
        selectors.map(|selector| type_name(&selector.api_version, &selector.kind)).collect()
    },
};

/// By the name of their PriorityClass.
pub(crate) const POLICIES_BY_CLASS: Index<Policy> = Index {
    name: "class",
    values: |policy| {
        policy.spec.schedule_priority.iter().map(|one| one.priority_class_name.clone()).collect()
    },
};

/// By the key of each of their `dependentOverrides`.
pub(crate) const POLICIES_BY_OVERRIDE: Index<Policy> = Index {
    name: "override",
    values: |policy| {
        let (namespace, names) =
            (policy.metadata.namespace.as_deref(), &policy.spec.dependent_overrides);
        names.iter().map(|name| ObjectKey::new(namespace, name).to_string()).collect()
    },
};

/// By what their selectors ask for. One that has none is like one for every kind.
pub(super) const OVERRIDES_BY_SELECTOR: Index<OverridePolicy> = Index {
    name: "selector",
    values: |policy| match (
        policy.metadata.namespace.as_deref(),
        &policy.spec.resource_selectors[..],
    ) {
        (home, []) => vec![scope(&wildcard::any_kind(), home, None)],
        (home, selectors) => selector_values(home, selectors),
    },
};

/// The cluster-wide ones that may change what namespaced ones select by, under their selectors' scopes.
pub(crate) const DISGUISING_OVERRIDES: Index<OverridePolicy> = Index {
    name: "disguising",
    values: |policy| {
        if policy.metadata.namespace.is_some() || Disguise::of([policy]) == Disguise::default() {
            return Vec::new();
        }
        let selectors = &policy.spec.resource_selectors;
        let scopes = selectors.iter().map(|it| {
            scope(&GroupKind::new(&it.api_version, &it.kind), confinement(None, it), name_in(it))
        });
        scopes
            .chain(selectors.is_empty().then(|| scope(&wildcard::any_kind(), None, None)))
            .collect()
    },
};

/// By the scope of each of their dependencies.
pub const BINDINGS_BY_DEPENDENCY: Index<Binding> = Index {
    name: "dependency",
    values: |binding| {
        let scopes = dependencies_of(&binding.metadata).into_iter().map(|one| {
            let kind = GroupKind::new(&one.api_version, &one.kind);
            scope(&kind, one.namespace.as_deref(), name_of(&one))
        });
        scopes.collect()
    },
};

/// By the key of each binding in their `requiredBy`.
pub const BINDINGS_BY_USER: Index<Binding> = Index {
    name: "user",
    values: |binding| {
        let users = binding.spec.required_by.iter();
        users
            .map(|user| ObjectKey::new(user.namespace.as_deref(), &user.name).to_string())
            .collect()
    },
};

/// By the text of their [`TemplateKey`].
pub const BINDINGS_BY_TEMPLATE: Index<Binding> = Index {
    name: "template",
    values: |binding| vec![TemplateKey::of(&binding.spec.resource).to_string()],
};

/// By the [`type_name`] of their template and of each of its dependencies.
pub const BINDINGS_BY_TYPE: Index<Binding> = Index {
    name: "type",
    values: |binding| {
        let (own, needed) = (&binding.spec.resource, dependencies_of(&binding.metadata));
        let needed = needed.iter().map(|one| type_name(&one.api_version, &one.kind));
        needed.chain([type_name(&own.api_version, &own.kind)]).collect()
    },
};

/// By the kind of each of their dependencies.
pub(crate) const BINDINGS_BY_NEEDED_KIND: Index<Binding> = Index {
    name: "needed kind",
    values: |binding| {
        dependencies_of(&binding.metadata)
            .iter()
            .map(|it| GroupKind::new(&it.api_version, &it.kind).to_string())
            .collect()
    },
};

/// By the permanent ID of their policy.
pub(crate) const BINDINGS_BY_POLICY: Index<Binding> = Index {
    name: "policy",
    values: |binding| claimant(&binding.metadata).into_iter().map(str::to_owned).collect(),
};

/// Those that more room may help: all under the empty value, and each under its priority.
pub const WAITING_BINDINGS: Index<Binding> = Index {
    name: "waiting",
    values: |binding| {
        let lacks_room = binding.condition(keys::SCHEDULED_CONDITION).is_some_and(|condition| {
            let placed = binding.spec.clusters.iter().map(|share| i64::from(share.replicas));
            match condition.reason.as_str() {
                keys::NO_CLUSTER_FIT_REASON => false,
                keys::REMOVALS_HELD_REASON => {
                    placed.sum::<i64>() < binding.spec.replicas.unwrap_or_default().into()
                }
                _ => !conditions::holds(condition),
            }
        });
        let mut tasks = binding.spec.graceful_eviction_tasks.iter();
        let cannot_leave = (binding.condition(keys::MOVED_CONDITION)).is_some_and(|condition| {
            condition.reason == Delay::NoReplacement.to_string()
                || (condition.reason == Delay::HoldsData.to_string() && binding.is_reschedule_due())
        });
        let is_waiting =
            lacks_room || cannot_leave || tasks.any(|task| task.reason == keys::PREEMPTED_REASON);
        if is_waiting {
            vec![String::new(), binding.spec.priority().to_string()]
        } else {
            Vec::new()
        }
    },
};

/// Those whose removals the brake holds, all under the empty value.
pub const HELD_BINDINGS: Index<Binding> = Index {
    name: "held",
    values: |binding| {
        Vec::from_iter((!held_clusters(&binding.metadata).is_empty()).then(String::new))
    },
};

/// By the permanent ID of their binding.
pub const WORKS_BY_BINDING: Index<Work> = Index {
    name: "binding",
    values: |work| binding_of(work).into_iter().map(str::to_owned).collect(),
};

/// By the [key of their binding](binding_key), which may be gone.
pub const WORKS_BY_BINDING_NAME: Index<Work> = Index {
    name: "binding name",
    values: |work| binding_key(work).iter().map(ToString::to_string).collect(),
};

/// By the UID of their owner. Only a namespace's Works have one.
pub const WORKS_BY_OWNER: Index<Work> = Index {
    name: "owner",
    values: |work| {
        work.metadata.owner_references.iter().flatten().map(|owner| owner.uid.clone()).collect()
    },
};

/// By the key of their FederatedResourceQuota, which may be gone.
pub const WORKS_BY_QUOTA: Index<Work> = Index {
    name: "quota",
    values: |work| source_key(work, quota::WORK_LABELS).iter().map(ToString::to_string).collect(),
};

/// Likewise, of their MultiClusterService.
pub const WORKS_BY_SHARED_SERVICE: Index<Work> = Index {
    name: "shared service",
    values: |work| {
        source_key(work, services::WORK_LABELS).iter().map(ToString::to_string).collect()
    },
};

/// By the key of their rollout, which may be gone.
pub(crate) const REVISIONS_BY_ROLLOUT: Index<StoredRevision> = Index {
    name: "rollout",
    values: |revision| {
        let rollout =
            revision.rollout().map(|(namespace, name)| ObjectKey::namespaced(namespace, name));
        rollout.iter().map(ToString::to_string).collect()
    },
};

pub(crate) const REVISIONS_BY_OBJECT: Index<StoredRevision> =
    Index { name: "object", values: StoredRevision::keys };

pub(crate) const REVISIONS_BY_CHUNK: Index<StoredRevision> =
    Index { name: "chunk", values: StoredRevision::chunks };

/// By the names of the Secrets of their revisions in use.
pub(crate) const ROLLOUTS_BY_REVISION: Index<StagedRollout> = Index {
    name: "revision",
    values: |rollout| {
        let numbers = rollout.status.iter().flat_map(StagedRolloutStatus::revisions_in_use);
        numbers.map(|number| rollout.revision_name(number)).collect()
    },
};

/// By the key of the policy that last moved them on.
pub(crate) const ROLLOUTS_BY_POLICY: Index<StagedRollout> = Index {
    name: "policy",
    values: |rollout| {
        let namespace = rollout.metadata.namespace.as_deref();
        rollout.status.iter().map(|it| ObjectKey::new(namespace, &it.policy).to_string()).collect()
    },
};

/// By what their selectors ask for.
pub(super) const ROLLOUT_POLICIES_BY_SELECTOR: Index<RolloutPolicy> = Index {
    name: "selector",
    values: |it| selector_values(it.metadata.namespace.as_deref(), &it.spec.resource_selectors),
};

/// Those of releases, by namespace.
pub(crate) const RELEASES: Index<StagedRollout> = Index {
    name: "release",
    values: |it| Vec::from_iter(it.metadata.namespace.clone().filter(|_| it.spec.is_release())),
};

/// By the namespace and name of their release's policy.
pub(crate) const BINDINGS_BY_RELEASE: Index<Binding> = Index {
    name: "release",
    values: |binding| Vec::from_iter(super::release_key(binding).map(|key| key.to_string())),
};

/// Every index of policies.
pub(super) fn of_policies() -> Vec<Index<Policy>> {
    vec![POLICIES_BY_SELECTOR, POLICIES_BY_TYPE, POLICIES_BY_CLASS, POLICIES_BY_OVERRIDE]
}

/// Every index of bindings.
pub(super) fn of_bindings() -> Vec<Index<Binding>> {
    vec![
        BINDINGS_BY_TEMPLATE,
        BINDINGS_BY_TYPE,
        BINDINGS_BY_NEEDED_KIND,
        BINDINGS_BY_POLICY,
        BINDINGS_BY_DEPENDENCY,
        BINDINGS_BY_USER,
        BINDINGS_BY_RELEASE,
        WAITING_BINDINGS,
        HELD_BINDINGS,
    ]
}

/// Every index of Works.
pub(super) fn of_works() -> Vec<Index<Work>> {
    vec![
        WORKS_BY_BINDING,
        WORKS_BY_BINDING_NAME,
        WORKS_BY_OWNER,
        WORKS_BY_QUOTA,
        WORKS_BY_SHARED_SERVICE,
    ]
}

/// The object that these labels of a Work name.
pub fn source_key(work: &Work, labels: SourceLabels) -> Option<ObjectKey> {
    source_of(work, labels).map(|(namespace, name)| ObjectKey::namespaced(namespace, name))
}

/// One version of a kind, as an index value.
pub fn type_name(api_version: &str, kind: &str) -> String {
    format!("{api_version} {kind}")
}

/// The `apiVersion` and the kind in a [`type_name`].
pub fn parse_type(name: &str) -> Option<(&str, GroupKind)> {
    name.split_once(' ').map(|(version, kind)| (version, GroupKind::new(version, kind)))
}

/// The scopes of every selector that could match a template.
pub(super) fn scopes_of(key: &TemplateKey) -> Vec<String> {
    let mut scopes = Vec::new();
    for namespace in key.namespace.as_deref().map(Some).into_iter().chain([None]) {
        scopes
            .extend([Some(key.name.as_str()), None].map(|name| scope(&key.kind, namespace, name)));
    }
    scopes
}

/// The binding that a Work's annotations name.
pub fn binding_key(work: &Work) -> Option<ObjectKey> {
    binding_name_of(work).map(|(namespace, name)| ObjectKey::new(namespace, name))
}

pub(super) fn scope(kind: &GroupKind, namespace: Option<&str>, name: Option<&str>) -> String {
    format!("{kind}/{}/{}", namespace.unwrap_or_default(), name.unwrap_or_default())
}

//! The lookups that spare controllers a scan.

use flotilla_api::{conditions, keys, work::Work};
use flotilla_planner::{Binding, GroupKind, Policy, TemplateKey, binding_of, claimant};
use flotilla_runtime::Index;

/// By the [scopes](scopes_of) of their selectors.
pub(crate) const POLICIES_BY_SCOPE: Index<Policy> = Index {
    name: "scope",
    values: |policy| {
        let selectors = policy.spec.resource_selectors.iter();
        selectors
            .map(|selector| {
                let namespace =
                    policy.metadata.namespace.as_deref().or(selector.namespace.as_deref());
                scope(
                    &GroupKind::new(&selector.api_version, &selector.kind),
                    namespace,
                    selector.name.as_deref(),
                )
            })
            .collect()
    },
};

/// By the [`type_name`] of each selector.
pub(crate) const POLICIES_BY_TYPE: Index<Policy> = Index {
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

/// By the text of their [`TemplateKey`].
pub(crate) const BINDINGS_BY_TEMPLATE: Index<Binding> = Index {
    name: "template",
    values: |binding| vec![TemplateKey::of(&binding.spec.resource).to_string()],
};

/// By the [`type_name`] of their template.
pub(crate) const BINDINGS_BY_TYPE: Index<Binding> = Index {
    name: "type",
    values: |binding| {
        vec![type_name(&binding.spec.resource.api_version, &binding.spec.resource.kind)]
    },
};

/// By the permanent ID of their policy.
pub(crate) const BINDINGS_BY_POLICY: Index<Binding> = Index {
    name: "policy",
    values: |binding| claimant(&binding.metadata).into_iter().map(str::to_owned).collect(),
};

/// Those that more room may help, all under the empty value.
pub(crate) const WAITING_BINDINGS: Index<Binding> = Index {
    name: "waiting",
    values: |binding| {
        let lacks_room = binding.condition(keys::SCHEDULED_CONDITION).is_some_and(|condition| {
            !conditions::holds(condition) && condition.reason != keys::NO_CLUSTER_FIT_REASON
        });
        let mut tasks = binding.spec.graceful_eviction_tasks.iter();
        let is_waiting = lacks_room || tasks.any(|task| task.reason == keys::PREEMPTED_REASON);
        Vec::from_iter(is_waiting.then(String::new))
    },
};

/// By the permanent ID of their binding.
pub(crate) const WORKS_BY_BINDING: Index<Work> = Index {
    name: "binding",
    values: |work| binding_of(work).into_iter().map(str::to_owned).collect(),
};

/// By the UID of their owner. Only a namespace's Works have one.
pub(crate) const WORKS_BY_OWNER: Index<Work> = Index {
    name: "owner",
    values: |work| {
        work.metadata.owner_references.iter().flatten().map(|owner| owner.uid.clone()).collect()
    },
};

pub(super) fn of_policies() -> Vec<Index<Policy>> {
    vec![POLICIES_BY_SCOPE, POLICIES_BY_TYPE, POLICIES_BY_CLASS]
}

pub(super) fn of_bindings() -> Vec<Index<Binding>> {
    vec![BINDINGS_BY_TEMPLATE, BINDINGS_BY_TYPE, BINDINGS_BY_POLICY, WAITING_BINDINGS]
}

pub(super) fn of_works() -> Vec<Index<Work>> {
    vec![WORKS_BY_BINDING, WORKS_BY_OWNER]
}

/// One version of a kind, as an index value.
pub(crate) fn type_name(api_version: &str, kind: &str) -> String {
    format!("{api_version} {kind}")
}

/// The scopes of every selector that could match a template.
pub(crate) fn scopes_of(key: &TemplateKey) -> Vec<String> {
    let mut scopes = Vec::new();
    for namespace in key.namespace.as_deref().map(Some).into_iter().chain([None]) {
        scopes
            .extend([Some(key.name.as_str()), None].map(|name| scope(&key.kind, namespace, name)));
    }
    scopes
}

fn scope(kind: &GroupKind, namespace: Option<&str>, name: Option<&str>) -> String {
    format!("{kind}/{}/{}", namespace.unwrap_or_default(), name.unwrap_or_default())
}

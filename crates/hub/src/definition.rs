//! The little that the hub keeps of a CRD.

use std::collections::HashMap;

use flotilla_planner::GroupKind;
use flotilla_runtime::{Change, ObjectKey};
use parking_lot::Mutex;
use serde::{Deserialize, de::IgnoredAny};

#[derive(Deserialize)]
pub(crate) struct Definition {
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    accepted_names: Names,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Names {
    kind: String,
}

#[derive(Deserialize)]
struct Spec {
    group: String,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    #[serde(default)]
    subresources: Subresources,
}

#[derive(Default, Deserialize)]
struct Subresources {
    status: Option<IgnoredAny>,
}

impl Definition {
    /// The kind that it serves. A CRD that asks for another's kind is given none.
    pub(crate) fn kind(&self) -> Option<GroupKind> {
        let kind = &self.status.accepted_names.kind;
        (!kind.is_empty()).then(|| GroupKind { group: self.spec.group.clone(), kind: kind.clone() })
    }

    /// Whether status is an ordinary field in this version, rather than a subresource.
    pub(crate) fn has_inline_status(&self, version: &str) -> bool {
        let mut versions = self.spec.versions.iter();
        versions.any(|one| one.name == version && one.subresources.status.is_none())
    }
}

/// The CRDs that this leader has seen deleted, by their kind. Only that shows that a kind's objects
/// are gone: a kind that is merely not served may come back with all of them.
#[derive(Default)]
pub(crate) struct DeletedDefinitions(Mutex<HashMap<GroupKind, ObjectKey>>);

impl DeletedDefinitions {
    pub(crate) fn note(&self, change: &Change<Definition>) {
        let Some(kind) = change.states().last().and_then(Definition::kind) else {
            return;
        };
        match change.new {
            Some(_) => self.0.lock().remove(&kind),
            None => self.0.lock().insert(kind, change.key.clone()),
        };
    }

    pub(crate) fn of(&self, kind: &GroupKind) -> Option<ObjectKey> {
        self.0.lock().get(kind).cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_kind_counts_as_deleted_from_its_own_definitions_going_until_the_next_comes() {
        let accepted_as = |kind: &str| {
            let definition = json!({"spec": {"group": "example.com", "versions": []},
                "status": {"acceptedNames": {"kind": kind}}});
            Some(Arc::new(serde_json::from_value::<Definition>(definition).unwrap()))
        };
        let deleted = DeletedDefinitions::default();
        let after = |name, old, new| {
            deleted.note(&Change { key: ObjectKey::global(name), old, new, initial: false });
            deleted.of(&GroupKind::new("example.com/v1", "Pool")).map(|key| key.name)
        };
        assert_eq!(after("pools", accepted_as("Pool"), accepted_as("Pool")), None);
        assert_eq!(after("rivals", accepted_as(""), None), None);
        assert_eq!(after("pools", accepted_as("Pool"), None).unwrap(), "pools");
        assert_eq!(after("pools", None, accepted_as("Pool")), None);
    }
}

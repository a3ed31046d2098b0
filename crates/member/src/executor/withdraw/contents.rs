//! What the deletion of a namespace or of a CRD would take along.

use flotilla_api::{Metadata, keys};
use flotilla_runtime::{Endpoint, ObjectKey, ServedKind, with_causes};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    executor::{Error, Shared, fields, kinds::is_searchable},
    verdict::Contents,
};

/// Lists that one search has under way at once.
const CONCURRENT_LISTS: usize = 4;

/// The contents that count, and one object that shows it, in words.
pub(super) type Found = (Contents, String);

pub(super) fn nothing() -> Found {
    (Contents::Expendable, String::new())
}

impl Shared {
    pub(super) async fn namespace_contents(&self, namespace: &str) -> Result<Found, Error> {
        let catalog = self.kinds.fresh_catalog().await?;
        let kinds = catalog.preferred_kinds().filter(|kind| kind.namespaced && is_searchable(kind));
        let searches: Vec<_> = kinds.map(|kind| self.contents_of(kind, Some(namespace))).collect();
        let found: Vec<Found> = stream::iter(searches).buffered(CONCURRENT_LISTS).collect().await;
        let silent = catalog.unavailable().iter().map(|api| unknown(api, "it does not answer"));
        Ok(found.into_iter().chain(silent).max().unwrap_or_else(nothing))
    }

    pub(super) async fn definition_contents(&self, definition: &Value) -> Result<Found, Error> {
        let text =
            |pointer| definition.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (group, kind) = (text("/spec/group"), text("/status/acceptedNames/kind"));
        Ok(match self.kinds.fresh_catalog().await?.preferred(group, kind) {
            Some(served) => self.contents_of(served, None).await,
            // A CRD whose names were never accepted has never stored anything.
            None if kind.is_empty() => nothing(),
            None => unknown(kind, "no version of it is served"),
        })
    }

    async fn contents_of(&self, kind: &ServedKind, namespace: Option<&str>) -> Found {
        let (name, endpoint) =
            (&kind.resource.kind, Endpoint::new(self.searcher.clone(), kind.resource.clone()));
        match endpoint.list_metadata(namespace, None).await {
            Ok(objects) => {
                let found = objects.iter().map(|object| {
                    let contents =
                        judge((&kind.resource.group, name), object, self.is_leaving(object));
                    (contents, format!("{name} {}", ObjectKey::of(object)))
                });
                found.max().unwrap_or_else(nothing)
            }
            // Its CRD has gone since the discovery.
            Err(error) if error.is_not_found() => nothing(),
            Err(error) => unknown(name, &with_causes(&error)),
        }
    }

    /// Whether the Work that owns an object is being deleted. `None` if no Work does.
    fn is_leaving(&self, object: &ObjectMeta) -> Option<bool> {
        let name = object.annotation(keys::WORK_NAME_ANNOTATION)?;
        let work = self.works.get(&ObjectKey::namespaced(&self.namespace, name))?;
        (object.label(keys::WORK_ID_LABEL) == Some(work.permanent_id()))
            .then(|| work.metadata.is_deleting())
    }
}

fn unknown(what: &str, why: &str) -> Found {
    (Contents::Unsettled, format!("what cannot be listed of {what} ({why})"))
}

/// What one object inside a namespace, or of a CRD's kind, counts as.
fn judge(kind: (&str, &str), object: &ObjectMeta, is_leaving: Option<bool>) -> Contents {
    let is_edited = || {
        let entries = object.managed_fields.iter().flatten();
        entries.map(|entry| json!(entry)).any(|entry| fields::is_outsider(&entry))
    };
    let has_owner = object.owner_references.as_ref().is_some_and(|owners| !owners.is_empty());
    match (kind, object.name()) {
        _ if object.is_deleting() => Contents::Expendable,
        _ if is_leaving == Some(true) => Contents::Departing,
        // Its own template may have gone a moment after this one.
        _ if is_leaving.is_some() => Contents::Unsettled,
        // Every namespace is given these.
        (("", "ConfigMap"), "kube-root-ca.crt") => Contents::Expendable,
        (("", "ServiceAccount"), "default") if !is_edited() => Contents::Expendable,
        // These follow their owner or their Service, if that has gone.
        (("", "Endpoints"), _) if !is_edited() => Contents::Unsettled,
        _ if has_owner => Contents::Unsettled,
        _ => Contents::Protected,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::{Contents::*, *};

    #[test]
    fn only_what_kubernetes_made_or_is_removing_may_go_with_a_namespace() {
        let by = |manager| json!([{"manager": manager, "operation": "Update"}]);
        let owners =
            json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "1"}]);
        for (kind, metadata, is_leaving, expected) in [
            ("Secret", json!({"name": "own"}), None, Protected),
            ("Secret", json!({"name": "default"}), None, Protected),
            ("Secret", json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), None, Expendable),
            ("Secret", json!({"name": "copy"}), Some(true), Departing),
            ("Secret", json!({"name": "copy"}), Some(false), Unsettled),
            ("ConfigMap", json!({"name": "kube-root-ca.crt"}), None, Expendable),
            ("ServiceAccount", json!({"name": "default"}), None, Expendable),
            (
                "ServiceAccount",
                json!({"name": "default", "managedFields": by("kubectl")}),
                None,
                Protected,
            ),
            ("Endpoints", json!({"managedFields": by("kube-controller-manager")}), None, Unsettled),
            ("Endpoints", json!({"managedFields": by("kubectl")}), None, Protected),
            ("Pod", json!({"ownerReferences": owners}), None, Unsettled),
            // A StatefulSet's claim, which outlives it.
            (
                "PersistentVolumeClaim",
                json!({"managedFields": by("kube-controller-manager")}),
                None,
                Protected,
            ),
        ] {
            let object = from_value(metadata.clone()).unwrap();
            assert_eq!(judge(("", kind), &object, is_leaving), expected, "{kind} {metadata}");
        }
    }
}

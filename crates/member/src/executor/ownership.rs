//! The marks that tie a member object to its Work.

use flotilla_api::{keys, work::Work};
use flotilla_runtime::ObjectKey;
use serde_json::{Map, Value, json};

/// Prefixes of the labels and annotations that propagation adds.
const MARK_PREFIXES: [&str; 7] = [
    keys::MANAGED_LABEL,
    "work.karmada.io/",
    "resourcebinding.karmada.io/",
    "clusterresourcebinding.karmada.io/",
    "propagationpolicy.karmada.io/",
    "clusterpropagationpolicy.karmada.io/",
    "resourcetemplate.karmada.io/",
];

/// The manifest as it is sent. The planner's have these marks already; one written by hand may not,
/// and may carry fields that only a server sets.
pub(super) fn stamped(mut manifest: Value, work: &Work) -> Value {
    let marks = json!({"status": null, "metadata": {
        "labels": {keys::MANAGED_LABEL: "true", keys::WORK_ID_LABEL: work.permanent_id()},
        "annotations": {
            keys::WORK_NAMESPACE_ANNOTATION: work.metadata.namespace,
            keys::WORK_NAME_ANNOTATION: work.metadata.name,
        },
        "uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null, "managedFields": null,
    }});
    json_patch::merge(&mut manifest, &marks);
    manifest
}

/// The Work that an object's annotations name.
pub(super) fn named_work(object: &Value) -> Option<ObjectKey> {
    let annotation = |key: &str| object["metadata"]["annotations"][key].as_str();
    Some(ObjectKey::namespaced(
        annotation(keys::WORK_NAMESPACE_ANNOTATION)?,
        annotation(keys::WORK_NAME_ANNOTATION)?,
    ))
}

/// Whether `object` is this Work's. The permanent ID decides. If somebody has stripped it, the
/// annotations or the UID that we last wrote to do.
pub(super) fn owns(work: &Work, object: &Value, written_uid: Option<&str>) -> bool {
    match object["metadata"]["labels"][keys::WORK_ID_LABEL].as_str() {
        Some(id) => id == work.permanent_id(),
        None => {
            named_work(object) == Some(ObjectKey::of(&work.metadata))
                || written_uid.is_some_and(|uid| object["metadata"]["uid"] == uid)
        }
    }
}

/// Whether the manifest may take over an object that no Work owns: it asks to, or the object is a
/// namespace that was released from this very template.
pub(super) fn adopts(object: &Value, manifest: &Value) -> bool {
    let was_released = object["kind"] == "Namespace"
        && template_uid(manifest).is_some_and(|uid| template_uid(object) == Some(uid));
    was_released || overwrites(manifest)
}

/// Whether writing the [`stamped`] manifest takes `object` from somebody else.
pub(super) fn is_takeover(object: &Value, manifest: &Value) -> bool {
    let is_ours = match object["metadata"]["labels"].get(keys::WORK_ID_LABEL) {
        Some(id) => *id == manifest["metadata"]["labels"][keys::WORK_ID_LABEL],
        None => named_work(object) == named_work(manifest),
    };
    !is_ours && overwrites(manifest)
}

/// Whether no policy has a say in the manifest's conflicts: it has no binding, or another claimant.
pub(super) fn lacks_policy(manifest: &Value) -> bool {
    let metadata = &manifest["metadata"];
    metadata["annotations"][keys::CONFLICT_RESOLUTION_ANNOTATION].is_null()
        || !metadata["labels"][keys::CLAIMED_BY_LABEL].is_null()
}

fn overwrites(manifest: &Value) -> bool {
    manifest["metadata"]["annotations"][keys::CONFLICT_RESOLUTION_ANNOTATION] == "overwrite"
}

/// Whether `object` is the template that the manifest was rendered from.
pub(super) fn is_template(object: &Value, manifest: &Value) -> bool {
    template_uid(manifest).is_some_and(|uid| object["metadata"]["uid"] == uid)
}

fn template_uid(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][keys::TEMPLATE_UID_ANNOTATION].as_str()
}

/// A merge patch that makes `object` the member's own. A namespace keeps its template's UID, so
/// that it follows again if its cluster returns.
pub(super) fn release_patch(object: &Value) -> Value {
    let removals = |field: &str| -> Map<String, Value> {
        let present = object["metadata"][field].as_object().into_iter().flat_map(Map::keys);
        present
            .filter(|key| MARK_PREFIXES.iter().any(|prefix| key.starts_with(prefix)))
            .filter(|key| object["kind"] != "Namespace" || *key != keys::TEMPLATE_UID_ANNOTATION)
            .map(|key| (key.clone(), Value::Null))
            .collect()
    };
    json!({"metadata": {"labels": removals("labels"), "annotations": removals("annotations")}})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(id: &str) -> Work {
        let metadata = json!({"name": "w", "namespace": "karmada-es-a", "uid": id});
        serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap()
    }

    #[test]
    fn another_hubs_work_of_the_same_name_does_not_own_our_object() {
        let object = stamped(json!({"metadata": {"name": "a"}}), &work("ours"));
        assert!(owns(&work("ours"), &object, None));
        assert!(!owns(&work("theirs"), &object, None));
    }

    #[test]
    fn a_stripped_object_is_ours_only_if_we_wrote_that_very_one() {
        let object = json!({"metadata": {"name": "a", "uid": "1"}});
        assert!(owns(&work("ours"), &object, Some("1")));
        assert!(!owns(&work("ours"), &object, Some("2")));
        assert!(!owns(&work("ours"), &object, None));
    }

    #[test]
    fn a_released_object_keeps_only_its_users_marks() {
        let original = json!({"metadata": {"labels": {"app": "a"}, "annotations": {"note": "b"}}});
        let mut object = stamped(original.clone(), &work("ours"));
        let patch = release_patch(&object);
        json_patch::merge(&mut object, &patch);
        assert_eq!(object, original);
    }
}

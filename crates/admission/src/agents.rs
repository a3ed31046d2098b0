//! What a pull-mode agent may change.
//!
//! It needs to patch its Works for the sake of one finalizer, and RBAC cannot grant less than the
//! whole object.

use flotilla_api::keys::WORK_FINALIZER;
use serde_json::Value;

/// Whether an update changes nothing but the member side's own finalizer.
pub(crate) fn may_write(object: &Value, stored: Option<&Value>) -> bool {
    stored.is_some_and(|stored| guarded(stored) == guarded(object))
}

fn guarded(object: &Value) -> (Value, Vec<Value>) {
    let (mut object, mut finalizers) = (object.clone(), Vec::new());
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
        if let Some(Value::Array(all)) = metadata.remove("finalizers") {
            finalizers.extend(all.into_iter().filter(|finalizer| finalizer != WORK_FINALIZER));
        }
    }
    (object, finalizers)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_its_own_finalizer_may_change() {
        let stored = json!({"metadata": {"name": "w", "finalizers": ["other"]}, "spec": {}});
        let may = |patch: Value| {
            let mut object = stored.clone();
            json_patch::merge(&mut object, &patch);
            (may_write(&object, Some(&stored)), may_write(&stored, Some(&object)))
        };
        let own = json!({"finalizers": ["other", WORK_FINALIZER], "managedFields": []});
        assert_eq!(may(json!({"metadata": own})), (true, true));
        for patch in [
            json!({"metadata": {"finalizers": [WORK_FINALIZER]}}),
            json!({"metadata": {"labels": {"a": "b"}}}),
            json!({"metadata": {"annotations": {"a": "b"}}}),
            json!({"metadata": {"ownerReferences": [{}]}}),
            json!({"spec": {"suspendDispatching": true}}),
        ] {
            assert_eq!(may(patch.clone()), (false, false), "{patch}");
        }
        assert!(!may_write(&stored, None));
    }
}

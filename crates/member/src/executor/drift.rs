//! Whether a member's object still says what its manifest says.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

/// Whether every field of `desired` has that value in `live`. What others have added is no drift:
/// fields, and entries in lists of named things such as containers.
pub(super) fn contains(live: &Value, desired: &Value) -> bool {
    match (live, desired) {
        (_, Value::Null) => true,
        (Value::Null | Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(name, value)| contains(&live[name], value)),
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        (Value::Array(present), Value::Array(wanted)) => {
            let may_grow = wanted.iter().all(|item| item["name"].is_string());
            let mut rest = present.iter();
            (present.len() == wanted.len() || may_grow)
                && wanted
                    .iter()
                    .all(|item| rest.any(|candidate| contains(candidate, item)))
        }
        _ => live == desired,
    }
}

/// A digest of what users and admission write: all but the status and the server's bookkeeping.
pub(super) fn fingerprint(object: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (name, value) in object.as_object().into_iter().flatten() {
        match name.as_str() {
            "apiVersion" | "kind" | "status" => {}
            "metadata" => {
                (&value["uid"], &value["labels"], &value["annotations"]).hash(&mut hasher)
            }
            _ => (name, value).hash(&mut hasher),
        }
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn additions_and_omitted_empty_values_are_no_drift() {
        let desired =
            json!({"resources": {}, "ports": [], "containers": [{"name": "app", "image": "a"}]});
        let containers = json!([{"name": "sidecar"}, {"name": "app", "image": "a", "tty": true}]);
        assert!(contains(
            &json!({"containers": containers, "paused": true}),
            &desired
        ));
    }

    #[test]
    fn changed_and_removed_values_are_drift() {
        let desired = json!({"replicas": 0, "data": {"empty": ""}});
        assert!(contains(&desired, &desired));
        assert!(!contains(
            &json!({"replicas": 1, "data": {"empty": ""}}),
            &desired
        ));
        assert!(!contains(&json!({"replicas": 0}), &desired));
    }

    #[test]
    fn a_list_of_unnamed_things_must_match_whole_and_in_order() {
        assert!(!contains(&json!(["-v", "--debug"]), &json!(["-v"])));
        assert!(!contains(&json!(["b", "a"]), &json!(["a", "b"])));
        assert!(!contains(
            &json!([{"verbs": ["get"]}, {"verbs": ["*"]}]),
            &json!([{"verbs": ["get"]}])
        ));
    }

    #[test]
    fn status_and_bookkeeping_leave_the_fingerprint_alone() {
        let object = |version: &str, replicas: i32| json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}, "status": {"at": version}});
        assert_eq!(fingerprint(&object("1", 2)), fingerprint(&object("2", 2)));
        assert_ne!(fingerprint(&object("1", 2)), fingerprint(&object("1", 3)));
    }
}

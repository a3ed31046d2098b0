//! Carries a change to a typed object over to the JSON that it was decoded from.

use serde_json::{Map, Value};

/// Makes in `target` the changes that turn `before` into `after`, and no others.
///
/// Encoding a typed object drops unknown fields and respells empty ones. Comparing two encodings
/// cancels that out, and leaves what was changed on purpose.
pub(crate) fn overlay(target: &mut Value, before: &Value, after: Value) {
    if *before == after {
        return;
    }
    if target.is_null() && after.is_object() {
        *target = Value::Object(Map::new());
    }
    match (target, before, after) {
        (Value::Object(target), before, Value::Object(after)) => {
            target.retain(|key, _| before.get(key).is_none() || after.contains_key(key));
            for (key, after) in after {
                let before = &before[&key];
                if *before != after {
                    overlay(target.entry(key).or_insert(Value::Null), before, after);
                }
            }
        }
        (Value::Array(target), Value::Array(before), Value::Array(after))
            if target.len() == after.len() && before.len() == after.len() =>
        {
            for ((target, before), after) in target.iter_mut().zip(before).zip(after) {
                overlay(target, before, after);
            }
        }
        (target, _, after) => *target = after,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_type_does_not_know_is_kept() {
        let mut target = json!({"new": 1, "empty": [], "list": [{"new": 2, "gone": 3}]});
        let before = json!({"list": [{"gone": 3}]});
        overlay(&mut target, &before, json!({"list": [{"added": 4}]}));
        assert_eq!(target, json!({"new": 1, "empty": [], "list": [{"new": 2, "added": 4}]}));
    }

    #[test]
    fn a_parent_that_only_the_type_has_is_created() {
        let mut target = json!({});
        let before = json!({"metadata": {}, "spec": {}});
        let after = json!({"metadata": {"labels": {"a": "b"}}, "spec": {}});
        overlay(&mut target, &before, after);
        assert_eq!(target, json!({"metadata": {"labels": {"a": "b"}}}));
    }
}

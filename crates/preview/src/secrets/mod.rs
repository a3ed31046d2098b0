//! Keeping secret values out of plans, errors and snapshots.
//!
//! A plan [masks](mask) them. A snapshot has to tell later whether one has changed, so it holds a
//! [keyed digest](Seal) of each, and not the key. Without that, no guess at a value can be tested.

mod seal;
mod values;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

pub(crate) use self::seal::MIN_KEY_BYTES;
pub use self::seal::Seal;
use self::values::visit;

const MASK: &str = "***";

/// Shows whether each secret value of a manifest differs between its two states, and nothing else.
pub(crate) fn mask(before: &mut Value, after: &mut Value) {
    if !is_secret(before) && !is_secret(after) {
        return;
    }
    let (old, new) = (before.clone(), after.clone());
    for (manifest, other, label) in [(before, &new, "before"), (after, &old, "after")] {
        let masked = |own: &Value, other: Option<&Value>| -> Value {
            if other.is_none_or(|other| other == own) {
                MASK.into()
            } else {
                format!("{MASK} ({label})").into()
            }
        };
        // Some tools keep a copy of the whole object in an annotation.
        let mut pointers = vec!["/metadata/annotations".to_owned()];
        // A mistyped field is meant to be content too.
        let fields = manifest.as_object().into_iter().flat_map(serde_json::Map::keys);
        let content = fields.filter(|it| {
            !["apiVersion", "immutable", "kind", "metadata", "type"].contains(&it.as_str())
        });
        pointers.extend(content.map(|it| format!("/{}", it.replace('~', "~0").replace('/', "~1"))));
        for pointer in &pointers {
            match manifest.pointer_mut(pointer) {
                Some(Value::Object(entries)) => {
                    for (key, value) in entries {
                        *value = masked(value, other.pointer(pointer).and_then(|it| it.get(key)));
                    }
                }
                Some(value) => *value = masked(value, other.pointer(pointer)),
                None => {}
            }
        }
    }
}

/// Whether what is said about this object might give a secret value away.
pub(crate) fn is_sensitive(object: &Value) -> bool {
    let mut has_values = false;
    visit(&mut object.clone(), &mut |_, _| has_values = true);
    is_secret(object) || has_values
}

/// Stands for a refusal of a [sensitive](is_sensitive) object, with the fields that it names.
pub(crate) fn discreet_refusal(fields: impl Iterator<Item = String>) -> String {
    let fields: Vec<String> = fields.collect();
    let place =
        if fields.is_empty() { String::new() } else { format!(" for {}", fields.join(", ")) };
    format!(
        "the hub would refuse it{place}. Its message may quote a secret value; `kubectl apply --dry-run=server` shows it"
    )
}

/// What the server would refuse in a Secret's values.
pub(crate) fn fault(object: &Value) -> Option<String> {
    let is_faulty = |field: &str, is_valid: fn(&str) -> bool| match &object[field] {
        Value::Object(entries) => {
            !entries.values().all(|it| it.is_null() || it.as_str().is_some_and(is_valid))
        }
        other => !other.is_null(),
    };
    let data =
        is_faulty("data", |text| decode(text).is_some()).then_some("data must map keys to base64");
    let text = is_faulty("stringData", |_| true).then_some("stringData must map keys to text");
    data.or(text).filter(|_| is_secret(object)).map(str::to_owned)
}

/// Moves a Secret's `stringData` into its `data`, as the server does.
pub(crate) fn fold_string_data(object: &mut Value) {
    if is_secret(object)
        && let Some(Value::Object(entries)) =
            object.as_object_mut().and_then(|it| it.remove("stringData"))
    {
        for (key, value) in entries {
            if let (Some(text), Value::Object(_) | Value::Null) = (value.as_str(), &object["data"])
            {
                object["data"][key] = STANDARD.encode(text).into();
            }
        }
    }
}

/// As the server does, which skips line ends.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use flotilla_api::keys;

    fn secret(name: &str, fields: &Value) -> Value {
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
        json_patch::merge(&mut secret, fields);
        secret
    }

    #[test]
    fn a_mask_shows_which_values_changed_and_no_more() {
        let mut before = secret("a", &json!({"data": {"same": "x", "edited": "y", "gone": "z"}}));
        let mut after =
            secret("a", &json!({"data": {"same": "x", "edited": "w"}, "stringData": "misplaced"}));
        mask(&mut before, &mut after);
        assert_eq!(before["data"], json!({"same": "***", "edited": "*** (before)", "gone": "***"}));
        assert_eq!(
            after,
            secret(
                "a",
                &json!({"data": {"same": "***", "edited": "*** (after)"}, "stringData": "***"})
            )
        );
    }

    #[test]
    fn a_digest_depends_on_the_key_the_object_and_the_value_but_not_its_spelling() {
        let sealed = |key: u8, name, fields: Value| {
            let mut object = secret(name, &fields);
            Seal::with_key(&[key; 32]).unwrap().conceal(&mut object);
            fold_string_data(&mut object);
            object["data"]["k"].as_str().unwrap().to_owned()
        };
        let first = sealed(1, "a", json!({"stringData": {"k": "hunter2"}}));
        assert_eq!(first, sealed(1, "a", json!({"data": {"k": "aHVudGVyMg=="}})));
        for (key, name, value) in [(2, "a", "hunter2"), (1, "b", "hunter2"), (1, "a", "hunter3")] {
            assert_ne!(first, sealed(key, name, json!({"stringData": {"k": value}})));
        }
        assert!(Seal::with_key(b"guessable").is_err());
    }

    #[test]
    fn records_and_overrides_are_concealed_where_they_can_reach_a_secret() {
        let rules = json!([{"overriders": {
            "plaintext": [{"path": "/stringData/k", "value": "hunter2"}, {"path": "/spec/paused", "value": "public"}],
            "fieldOverrider": [{"fieldPath": "/data/k", "yaml": [{"subPath": "/pin", "value": {"a": ["hunter2", 4_321_987]}}]}],
        }}]);
        let mut policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "spec": {"overrideRules": rules}});
        let mut login = secret(
            "a",
            &json!({"stringData": {"k": "hunter2"}, "metadata": {"annotations": {"copy": "hunter2"}, "labels": {"a": "public"}}}),
        );
        for object in [&mut policy, &mut login] {
            object["metadata"]["annotations"][keys::LAST_APPLIED_ANNOTATION] =
                object.to_string().into();
            Seal::random().unwrap().conceal(object);
            let text = object.to_string();
            assert!(!text.contains("hunter2") && !text.contains("4321987"), "{text}");
            assert_eq!(text.matches("public").count(), 2, "{text}");
        }
        policy["spec"]["resourceSelectors"] = json!([{"kind": "ConfigMap"}]);
        assert!(!is_sensitive(&policy));
    }
}

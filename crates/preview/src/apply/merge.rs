//! The three-way merge of `kubectl apply`, between the last input, this one and the stored object.

use serde_json::{Map, Value};

/// The lists of built-in kinds whose items merge, each with the fields that may identify an item.
/// Every other list is replaced whole, as are all those of a custom kind.
const MERGE_KEYS: &[(&str, &[&str])] = &[
    ("containers", &["name"]),
    ("env", &["name"]),
    ("ephemeralContainers", &["name"]),
    ("hostAliases", &["ip"]),
    ("imagePullSecrets", &["name"]),
    ("initContainers", &["name"]),
    ("matchConditions", &["name"]),
    ("ownerReferences", &["uid"]),
    ("ports", &["containerPort", "port"]),
    ("resourceClaims", &["name"]),
    ("schedulingGates", &["name"]),
    ("secrets", &["name"]),
    ("topologySpreadConstraints", &["topologyKey"]),
    ("variables", &["name"]),
    ("volumeDevices", &["devicePath"]),
    ("volumeMounts", &["mountPath"]),
    ("volumes", &["name"]),
    ("webhooks", &["name"]),
];

/// Unions, which an edit leaves with only the fields that the input names.
const UNIONS: [&str; 3] = ["resourceClaims", "strategy", "volumes"];

/// What `input` makes of `stored`. A field that `last` had and `input` lacks goes, and one that
/// neither has stays.
pub(super) fn merge(last: &Value, input: &Value, stored: &Value) -> Value {
    let kind = stored["kind"].as_str().unwrap_or_default();
    let group = flotilla_interpreter::api_group(stored["apiVersion"].as_str().unwrap_or_default());
    Merger { kind, is_built_in: is_built_in(group) }.value("", last, input, stored)
}

/// The JSON merge patch that turns `old` into `new`.
pub(super) fn patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (old, new) else {
        return new.clone();
    };
    let removed =
        before.keys().filter(|key| !after.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = after.iter().filter(|(key, value)| old[key] != **value);
    removed.chain(changed.map(|(key, value)| (key.clone(), patch(&old[key], value)))).collect()
}

/// Kubernetes' own groups have no domain, or one of a few that no CRD uses.
pub(super) fn is_built_in(group: &str) -> bool {
    const NAMES: [&str; 11] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "networking",
        "node",
        "rbac.authorization",
        "scheduling",
        "storage",
    ];
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| NAMES.contains(&name))
}

struct Merger<'a> {
    kind: &'a str,
    is_built_in: bool,
}

impl Merger<'_> {
    fn value(&self, field: &str, last: &Value, input: &Value, stored: &Value) -> Value {
        match input {
            Value::Object(fields) => self.object(field, last, fields, stored),
            Value::Array(items) => {
                self.list(field, last, items, stored).unwrap_or_else(|| input.clone())
            }
            _ => input.clone(),
        }
    }

    fn object(
        &self,
        field: &str,
        last: &Value,
        input: &Map<String, Value>,
        stored: &Value,
    ) -> Value {
        let mut merged = stored.as_object().cloned().unwrap_or_default();
        merged.retain(|key, _| input.contains_key(key) || last.get(key).is_none());
        for (key, value) in input {
            if value.is_null() {
                merged.remove(key);
            } else if self.kind == "PodDisruptionBudget" && key == "selector" {
                merged.insert(key.clone(), value.clone());
            } else {
                merged.insert(key.clone(), self.value(key, &last[key], value, &stored[key]));
            }
        }
        if self.is_built_in && UNIONS.contains(&field) && stored.as_object() != Some(&merged) {
            merged.retain(|key, _| input.contains_key(key));
        }
        merged.into()
    }

    /// `None` for a list that is replaced whole.
    fn list(&self, field: &str, last: &Value, input: &[Value], stored: &Value) -> Option<Value> {
        let identity = self.identity(field)?;
        let items = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
        let (last, stored) = (items(last), items(stored));
        let ids: Vec<Value> = input.iter().map(&identity).collect();
        let is_ambiguous = |(at, id): (usize, &Value)| id.is_null() || ids[..at].contains(id);
        if ids.iter().enumerate().any(is_ambiguous) {
            return None;
        }
        let position =
            |list: &[Value], id: &Value| list.iter().position(|item| identity(item) == *id);
        let find =
            |list: &[Value], id| position(list, id).map(|at| list[at].clone()).unwrap_or_default();
        // Others' items stay, each ahead of the input's items that it preceded.
        let mut others = (stored.iter().enumerate())
            .filter(|(_, item)| {
                !ids.contains(&identity(item)) && position(&last, &identity(item)).is_none()
            })
            .peekable();
        let mut merged = Vec::new();
        for (item, id) in input.iter().zip(&ids) {
            let place = position(&stored, id).unwrap_or_default();
            while let Some((_, other)) = others.next_if(|(at, _)| *at < place) {
                merged.push(other.clone());
            }
            merged.push(self.value(field, &find(&last, id), item, &find(&stored, id)));
        }
        merged.extend(others.map(|(_, other)| other.clone()));
        Some(merged.into())
    }

    fn identity(&self, field: &str) -> Option<impl Fn(&Value) -> Value + use<>> {
        let is_atomic = matches!(
            (self.kind, field),
            ("NetworkPolicy" | "Endpoints" | "EndpointSlice", "ports")
                | ("ServiceAccount", "imagePullSecrets")
        );
        let keys = match MERGE_KEYS.iter().find(|(list, _)| *list == field) {
            _ if !self.is_built_in || is_atomic => return None,
            Some((_, keys)) => *keys,
            None if field == "finalizers" => &[],
            None => return None,
        };
        Some(move |item: &Value| match keys {
            [] => item.clone(),
            _ => keys.iter().find_map(|key| item.get(key)).cloned().unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(api_version: &str, [last, input, stored]: [Value; 3]) -> Value {
        let whole = |spec| json!({"apiVersion": api_version, "kind": "Deployment", "spec": spec});
        let (stored, after) =
            (whole(stored.clone()), merge(&whole(last), &whole(input), &whole(stored)));
        let mut patched = stored.clone();
        json_patch::merge(&mut patched, &patch(&stored, &after));
        assert_eq!(patched, after);
        after["spec"].clone()
    }

    #[test]
    fn only_what_the_last_input_set_is_removed() {
        let stored = json!({"replicas": 7, "paused": true});
        assert_eq!(
            merged("apps/v1", [json!({"paused": true}), json!({}), stored.clone()]),
            json!({"replicas": 7})
        );
        assert_eq!(
            merged("apps/v1", [json!({"replicas": 2}), json!({}), stored.clone()]),
            json!({"paused": true})
        );
        assert_eq!(
            merged("apps/v1", [json!({}), json!({"paused": null}), stored]),
            json!({"replicas": 7})
        );
    }

    #[test]
    fn items_merge_by_name_in_a_built_in_kind_and_not_in_a_custom_one() {
        let lists = [
            json!({"containers": [{"name": "a"}, {"name": "b"}]}),
            json!({"containers": [{"name": "a", "image": "2"}, {"name": "c"}]}),
            json!({"containers": [{"name": "injected"}, {"name": "a", "image": "1", "tty": true}, {"name": "b"}]}),
        ];
        let expected =
            json!([{"name": "injected"}, {"name": "a", "image": "2", "tty": true}, {"name": "c"}]);
        assert_eq!(merged("apps/v1", lists.clone())["containers"], expected);
        assert_eq!(merged("gateway.networking.k8s.io/v1", lists.clone()), lists[1]);
    }

    #[test]
    fn an_edited_union_loses_its_other_member() {
        let stored =
            json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}});
        let (same, other) = (
            json!({"strategy": {"type": "RollingUpdate"}}),
            json!({"strategy": {"type": "Recreate"}}),
        );
        assert_eq!(merged("apps/v1", [json!({}), same, stored.clone()]), stored);
        assert_eq!(merged("apps/v1", [json!({}), other.clone(), stored]), other);
    }
}

//! What a member's cache keeps of one of our objects.

use flotilla_runtime::{FIELD_MANAGER, ObjectKey, split_managed_fields};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, value::RawValue};

use super::fields;

/// A member object that carries our label. A tree is built only for a pass that looks into it.
pub(super) struct Managed {
    /// The Work that its annotations name.
    pub(super) work: Option<ObjectKey>,
    /// Without `managedFields`.
    json: Box<str>,
    /// Whether somebody else holds a part of its content, and so may have added to it.
    pub(super) has_outsiders: bool,
    /// Whether some of our fields have yet to be credited to our apply.
    pub(super) has_predecessor: bool,
}

#[derive(Deserialize)]
struct Object {
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
struct Metadata {
    annotations: Option<Annotations>,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(rename = "work.karmada.io/namespace")]
    work_namespace: Option<String>,
    #[serde(rename = "work.karmada.io/name")]
    work_name: Option<String>,
}

/// An entry of `managedFields`, without its fields.
#[derive(Deserialize)]
struct Author<'a> {
    manager: Option<&'a str>,
    operation: Option<&'a str>,
    subresource: Option<&'a str>,
}

impl Managed {
    /// It fails only for an object that is nested too deeply.
    pub(super) fn to_value(&self) -> Result<Value, serde_json::Error> {
        serde_json::from_str(&self.json)
    }

    fn read(whole: &str) -> Result<Self, serde_json::Error> {
        let (json, entries) = split_managed_fields(whole)?;
        let Object { metadata } = serde_json::from_str(&json)?;
        let work = (metadata.annotations)
            .and_then(|it| Some(ObjectKey::namespaced(&it.work_namespace?, &it.work_name?)));
        let entries: Vec<Value> = match entries {
            Some(entries) if !are_all_expected(entries) => serde_json::from_str(entries)?,
            _ => Vec::new(),
        };
        Ok(Self {
            work,
            json: json.into(),
            has_outsiders: fields::has_outsiders(&entries),
            has_predecessor: entries.iter().any(fields::is_predecessor),
        })
    }
}

impl<'de> Deserialize<'de> for Managed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(<&RawValue>::deserialize(deserializer)?.get()).map_err(Error::custom)
    }
}

/// Whether only our apply and the cluster itself have written, so that it matters not what.
fn are_all_expected(entries: &str) -> bool {
    serde_json::from_str::<Vec<Author<'_>>>(entries).is_ok_and(|authors| {
        authors.iter().all(|author| {
            (author.manager, author.operation) == (Some(FIELD_MANAGER), Some("Apply"))
                || author.subresource.is_some()
                || author.manager.is_some_and(fields::is_component)
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::ownership, *};

    fn entry(manager: &str, operation: &str, part: &str) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": {part: {}}})
    }

    #[test]
    fn an_object_is_kept_whole_but_for_its_managed_fields_and_names_its_work() {
        let work = json!({"metadata": {"name": "w", "namespace": "karmada-es-a"}, "spec": {}});
        let object = json!({"metadata": {"name": "a"}, "data": {"b": "c"}});
        let object = ownership::stamped(object, &serde_json::from_value(work).unwrap());
        let mut stored = object.clone();
        stored["metadata"]["managedFields"] = json!([entry("flotilla", "Apply", "f:data")]);
        let managed: Managed = serde_json::from_str(&stored.to_string()).unwrap();
        assert_eq!(managed.work, Some(ObjectKey::namespaced("karmada-es-a", "w")));
        assert_eq!(managed.to_value().unwrap(), object);
    }

    #[test]
    fn outsiders_and_predecessors_are_found_beside_our_own_entry() {
        for (other, expected) in [
            (entry("kube-controller-manager", "Update", "f:spec"), (false, false)),
            (
                json!({"manager": "hpa", "subresource": "scale", "fieldsV1": {"f:spec": {}}}),
                (false, false),
            ),
            (entry("kubectl", "Update", "f:metadata"), (false, false)),
            (entry("kubectl", "Apply", "f:spec"), (true, false)),
            (entry("an \"odd\" name", "Update", "f:spec"), (true, false)),
            (entry("flotilla", "Update", "f:spec"), (false, true)),
            (entry("karmada-agent", "Update", "f:spec"), (true, true)),
        ] {
            let entries = [entry("flotilla", "Apply", "f:spec"), other];
            let object = json!({"metadata": {"managedFields": entries}}).to_string();
            let managed = Managed::read(&object).unwrap();
            assert_eq!((managed.has_outsiders, managed.has_predecessor), expected, "{object}");
        }
    }

    #[test]
    fn an_object_too_deep_for_a_tree_is_an_error_when_looked_into() {
        let object = format!(r#"{{"metadata":{{}},"a":{}{}}}"#, "[".repeat(9999), "]".repeat(9999));
        assert!(Managed::read(&object).unwrap().to_value().is_err());
    }
}

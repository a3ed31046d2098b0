//! The metadata that every object has.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{NameRule, name_fault, required_name_fault, stated};
use crate::field::{Error, ErrorList, ErrorType, Path};
use crate::names;

const MAX_ANNOTATIONS_KIB: usize = 256;

/// Whether the objects of a kind live in namespaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Each has a namespace.
    Namespaced,
    /// None has.
    Cluster,
}

/// Checks the metadata of an object about to be stored, so any name has already been generated.
///
/// Upstream: `validation.ValidateObjectMeta`. Differs: `generation`, `ownerReferences`,
/// `managedFields` and conflicts between finalizers are left to the API server.
pub fn validate(
    metadata: &ObjectMeta,
    scope: Scope,
    name_rule: NameRule,
    path: &Path,
) -> ErrorList {
    let mut errors = ErrorList::new();
    if let Some(prefix) = stated(metadata.generate_name.as_ref())
        && let Err(fault) = names::prefix(prefix, name_rule)
    {
        errors.push(Error::invalid(path.child("generateName"), prefix, fault));
    }
    let name = metadata.name.as_deref().unwrap_or_default();
    errors.extend(required_name_fault(name_rule, name, path.child("name")));

    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    errors.extend(match scope {
        Scope::Namespaced => {
            required_name_fault(names::dns_label, namespace, path.child("namespace"))
        }
        Scope::Cluster => (!namespace.is_empty())
            .then(|| Error::forbidden(path.child("namespace"), "this kind is cluster-scoped")),
    });

    if let Some(labels) = &metadata.labels {
        errors.extend(validate_labels(labels, &path.child("labels")));
    }
    if let Some(annotations) = &metadata.annotations {
        errors.extend(validate_annotations(annotations, &path.child("annotations")));
    }
    for finalizer in metadata.finalizers.iter().flatten() {
        errors.extend(name_fault(names::qualified_name, finalizer, path.child("finalizers")));
    }
    errors
}

/// Checks the keys and values of labels.
///
/// Upstream: `validation.ValidateLabels`.
pub fn validate_labels(labels: &BTreeMap<String, String>, path: &Path) -> ErrorList {
    let faults = labels.iter().flat_map(|(key, value)| {
        [
            name_fault(names::qualified_name, key, path.clone()),
            name_fault(names::label_value, value, path.clone()),
        ]
    });
    faults.flatten().collect()
}

/// Checks the keys of annotations, in which case does not matter, and their total size.
///
/// Upstream: `validation.ValidateAnnotations`.
pub fn validate_annotations(annotations: &BTreeMap<String, String>, path: &Path) -> ErrorList {
    let in_any_case: NameRule = |key| names::qualified_name(&key.to_ascii_lowercase());
    let mut errors: ErrorList =
        (annotations.keys()).filter_map(|key| name_fault(in_any_case, key, path.clone())).collect();
    let sizes = (annotations.iter()).map(|(key, value)| key.len() + value.len());
    if sizes.sum::<usize>() > MAX_ANNOTATIONS_KIB << 10 {
        let detail = format!("may hold at most {MAX_ANNOTATIONS_KIB} KiB in all");
        errors.push(Error::new(path.clone(), ErrorType::TooLong, detail));
    }
    errors
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn faults(metadata: Value) -> Vec<String> {
        let metadata = from_value(metadata).unwrap();
        validate(&metadata, Scope::Cluster, names::dns_label, &Path::default())
            .iter()
            .map(|error| format!("{} {:?}", error.path, error.kind))
            .collect()
    }

    #[test]
    fn prefixes_may_end_in_a_dash_and_annotation_keys_ignore_case() {
        let metadata = json!({"name": "a-x", "generateName": "a-", "annotations": {"A.b/c": "?"}});
        assert_eq!(faults(metadata), [""; 0]);
    }

    #[test]
    fn every_fault_is_listed() {
        let metadata = json!({
            "generateName": "Web-",
            "namespace": "shop",
            "labels": {"a": "?"},
            "annotations": {"?": "x".repeat(256 << 10)},
            "finalizers": ["?"],
        });
        assert_eq!(
            faults(metadata),
            [
                "generateName Invalid",
                "name Required",
                "namespace Forbidden",
                "labels Invalid",
                "annotations Invalid",
                "annotations TooLong",
                "finalizers Invalid",
            ]
        );
    }
}

//! Whether an object that was written to another cluster has changed there since.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

/// A mark that changes whenever an object's content does.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Version {
    /// Preferred, since writes to the status leave it alone. So do most writes to the metadata.
    Generation(i64),
    /// For kinds that count no generations, such as ConfigMap. Any write changes it.
    ResourceVersion(String),
}

impl Version {
    /// The object's generation if it has one, or else its resource version.
    ///
    /// Upstream: KubeFed's `ObjectVersion`.
    pub fn of(object: &ObjectMeta) -> Self {
        match object.generation {
            None | Some(0) => {
                Self::ResourceVersion(object.resource_version.clone().unwrap_or_default())
            }
            Some(generation) => Self::Generation(generation),
        }
    }
}

/// Whether `live` may no longer be what the last write, which gave the version `recorded`, left.
///
/// `expected` is the metadata that it should have. Where admission adds labels or annotations, pass
/// what that write returned rather than what it sent. A change in the content that the caller wants
/// is not seen here: forget `recorded` when there is one.
///
/// Upstream: KubeFed's `ObjectNeedsUpdate`. Differs: if `expected` has a UID, an object with another
/// needs an update, since a recreated object counts generations from 1 again.
pub fn needs_update(expected: &ObjectMeta, live: &ObjectMeta, recorded: &Version) -> bool {
    let is_recreated = expected.uid.is_some() && expected.uid != live.uid;
    is_recreated
        || Version::of(live) != *recorded
        || matches!(recorded, Version::Generation(_)) && !metadata_equivalent(expected, live)
}

/// Whether two objects have the same name, namespace, labels and annotations. Empty equals absent.
///
/// Upstream: KubeFed's `ObjectMetaObjEquivalent`.
pub fn metadata_equivalent(a: &ObjectMeta, b: &ObjectMeta) -> bool {
    portable(a) == portable(b)
}

type Entries<'a> = Option<&'a BTreeMap<String, String>>;

/// The metadata that means the same in any cluster.
fn portable(object: &ObjectMeta) -> ([&str; 2], [Entries<'_>; 2]) {
    (
        [&object.name, &object.namespace].map(|text| text.as_deref().unwrap_or_default()),
        [&object.labels, &object.annotations].map(|map| map.as_ref().filter(|map| !map.is_empty())),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn changed(written: &Value, field: &str, value: Value) -> bool {
        let mut live = written.clone();
        live[field] = value;
        let written = from_value(written.clone()).unwrap();
        needs_update(&written, &from_value(live).unwrap(), &Version::of(&written))
    }

    #[test]
    fn a_generation_ignores_status_writes_but_not_edits() {
        let written = json!({"name": "web", "uid": "a", "generation": 1, "resourceVersion": "7"});
        assert!(!changed(&written, "resourceVersion", json!("8")));
        assert!(!changed(&written, "finalizers", json!(["example.com/hold"])));
        assert!(!changed(&written, "labels", json!({})));
        assert!(changed(&written, "generation", json!(2)));
        assert!(changed(&written, "labels", json!({"tier": ""})));
        assert!(changed(&written, "annotations", json!({"note": "x"})));
        assert!(changed(&written, "namespace", json!("shop")));
        assert!(changed(&written, "uid", json!("b")));
    }

    #[test]
    fn without_a_generation_the_resource_version_alone_decides() {
        let written = json!({"generation": 0, "resourceVersion": "7"});
        assert!(changed(&written, "resourceVersion", json!("8")));
        assert!(changed(&written, "generation", json!(7)));
        assert!(!changed(&written, "labels", json!({"added": "by admission"})));
    }
}

//! The little that the hub keeps of a CRD.

use serde::{Deserialize, de::IgnoredAny};

#[derive(Deserialize)]
pub(crate) struct Definition {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    #[serde(default)]
    subresources: Subresources,
}

#[derive(Default, Deserialize)]
struct Subresources {
    status: Option<IgnoredAny>,
}

impl Definition {
    /// Whether status is an ordinary field in this version, rather than a subresource.
    pub(crate) fn has_inline_status(&self, version: &str) -> bool {
        let mut versions = self.spec.versions.iter();
        versions.any(|one| one.name == version && one.subresources.status.is_none())
    }
}

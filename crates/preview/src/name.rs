use std::fmt;

use flotilla_api::Metadata;
use flotilla_planner::{Policy, TemplateKey};
use serde::Serialize;

/// Names an object on the hub.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Name {
    /// Its namespace, if it has one.
    pub namespace: Option<String>,
    /// Its kind.
    pub kind: String,
    /// Its kind's API group. The core group's is empty.
    pub group: String,
    /// Its name.
    pub name: String,
}

impl Name {
    pub(crate) fn of_policy(policy: &Policy) -> Self {
        Self::of_twin(
            "PropagationPolicy",
            policy.metadata.namespace.as_deref(),
            policy.metadata.name(),
        )
    }

    /// A policy of the namespaced `kind`, or with no namespace of its cluster-scoped twin.
    pub(crate) fn of_twin(kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            namespace: namespace.map(str::to_owned),
            kind: format!("{}{kind}", if namespace.is_some() { "" } else { "Cluster" }),
            group: "policy.karmada.io".to_owned(),
            name: name.to_owned(),
        }
    }
}

impl From<&TemplateKey> for Name {
    fn from(key: &TemplateKey) -> Self {
        let TemplateKey { kind, namespace, name } = key.clone();
        Self { namespace, kind: kind.kind, group: kind.group, name }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

use std::fmt;

use flotilla_api::{Metadata, networking::MultiClusterService};
use flotilla_planner::{GroupKind, Policy, TemplateKey, is_shared_service, policy_name};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;

use crate::world::kind_of;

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
        let metadata = &policy.metadata;
        Self::of_claim(metadata, metadata.namespace.as_deref(), metadata.name())
    }

    /// The policy whose marks a template or binding carries.
    pub(crate) fn of_claimant(metadata: &ObjectMeta) -> Option<Self> {
        policy_name(metadata).map(|(namespace, name)| Self::of_claim(metadata, namespace, name))
    }

    fn of_claim(marked: &ObjectMeta, namespace: Option<&str>, name: &str) -> Self {
        let policy = Self::of_twin("PropagationPolicy", namespace, name);
        if !is_shared_service(marked) {
            return policy;
        }
        let GroupKind { group, kind } = kind_of::<MultiClusterService>();
        Self { kind, group, ..policy }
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

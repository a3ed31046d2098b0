//! What a rollout sends, and how the hub stores it.
//!
//! A revision is an immutable Secret in the hub's own namespace. It may hold Secrets' content, and
//! whoever could write one could send anything anywhere.

use std::sync::Arc;

use k8s_openapi::{
    ByteString,
    api::core::v1::Secret,
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use serde::{Deserialize, Serialize};

use super::StagedRollout;
use crate::{
    Metadata, RawJson, config::DependentObjectReference, keys, names::HUB_NAMESPACE,
    policy::OverridePolicy,
};

/// The most that a Secret holds.
pub const MAX_REVISION_BYTES: usize = 1 << 20;

const SECRET_TYPE: &str = "flotilla.dev/revision.v1";
const SECRET_KEY: &str = "revision";

/// One state of a template, its overrides and its dependencies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// The template.
    pub template: Captured,
    /// What it refers to, if that is sent along with it.
    pub needs: Option<Vec<DependentObjectReference>>,
    /// The objects that `needs` stood for.
    pub dependencies: Vec<Captured>,
}

/// One object in a revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Captured {
    /// Its kind, namespace and name.
    pub key: String,
    /// What its author wrote, with no replicas.
    pub object: RawJson,
    /// The override policies that select it.
    pub overrides: Vec<OverridePolicy>,
    /// Its generation when it was first seen like this.
    pub generation: Option<i64>,
    /// The time then.
    pub since: MicroTime,
}

/// A revision as read from its Secret.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Secret")]
pub struct StoredRevision {
    /// The Secret's metadata.
    pub metadata: ObjectMeta,
    /// Its content.
    pub revision: Arc<Revision>,
}

/// A Secret holds no revision. The cause is left out, since it may quote the content.
#[derive(Debug, thiserror::Error)]
#[error("the Secret holds no readable revision")]
pub struct NotARevision;

impl Captured {
    /// Whether both give every cluster the same manifest.
    pub fn is_same(&self, other: &Self) -> bool {
        self.object == other.object && self.overrides == other.overrides
    }
}

impl Revision {
    /// The template or dependency with this key.
    pub fn find(&self, key: &str) -> Option<&Captured> {
        self.objects().find(|captured| captured.key == key)
    }

    /// The template, and then its dependencies.
    pub fn objects(&self) -> impl Iterator<Item = &Captured> {
        [&self.template].into_iter().chain(&self.dependencies)
    }

    /// Whether `other` has all of this, unchanged. It may have further dependencies.
    pub fn is_within(&self, other: &Self) -> bool {
        let is_needed = |need| other.needs.iter().flatten().any(|theirs| theirs == need);
        self.objects().all(|own| other.find(&own.key).is_some_and(|theirs| own.is_same(theirs)))
            && self.needs.iter().flatten().all(is_needed)
    }

    /// Whether both give every cluster the same manifests.
    pub fn is_same(&self, other: &Self) -> bool {
        self.is_within(other) && other.is_within(self)
    }

    /// The bytes that its Secret holds.
    pub fn encode(&self) -> Vec<u8> {
        // Every map in it has text for keys, so this cannot fail.
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// The Secret that stores it as a rollout's revision `number`.
    pub fn to_secret(&self, rollout: &StagedRollout, number: i64) -> Secret {
        let owner = &rollout.metadata;
        let namespace = owner.namespace.as_deref().unwrap_or_default();
        let note = (keys::ROLLOUT_ANNOTATION.into(), format!("{namespace}/{}", owner.name()));
        Secret {
            metadata: ObjectMeta {
                name: Some(rollout.revision_name(number)),
                namespace: Some(HUB_NAMESPACE.to_owned()),
                labels: Some([(keys::REVISION_LABEL.into(), number.to_string())].into()),
                annotations: Some([note].into()),
                ..ObjectMeta::default()
            },
            type_: Some(SECRET_TYPE.to_owned()),
            immutable: Some(true),
            data: Some([(SECRET_KEY.to_owned(), ByteString(self.encode()))].into()),
            string_data: None,
        }
    }
}

impl StagedRollout {
    /// The name of the Secret that stores one of its revisions.
    pub fn revision_name(&self, number: i64) -> String {
        format!("revision-{}-{number}", self.metadata.uid())
    }
}

impl StoredRevision {
    /// The namespace and name of its rollout.
    pub fn rollout(&self) -> Option<(&str, &str)> {
        self.metadata.annotation(keys::ROLLOUT_ANNOTATION)?.split_once('/')
    }

    /// Whether this rollout lists it, or is about to.
    pub fn is_kept_by(&self, rollout: &StagedRollout) -> bool {
        let status = rollout.status.clone().unwrap_or_default();
        let listed = status.history.iter().map(|entry| entry.revision);
        (listed.chain([status.next_revision()]))
            .any(|number| rollout.revision_name(number) == self.metadata.name())
    }
}

impl TryFrom<Secret> for StoredRevision {
    type Error = NotARevision;

    fn try_from(secret: Secret) -> Result<Self, NotARevision> {
        let data = secret.data.as_ref().filter(|_| secret.type_.as_deref() == Some(SECRET_TYPE));
        let ByteString(bytes) = data.and_then(|data| data.get(SECRET_KEY)).ok_or(NotARevision)?;
        let revision = serde_json::from_slice(bytes).map_err(|_| NotARevision)?;
        Ok(Self { metadata: secret.metadata, revision })
    }
}

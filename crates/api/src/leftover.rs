//! What Flotilla has left behind on members: `flotilla.dev/v1alpha1`.
//!
//! The marks on the member's object are the truth. The member side keeps one [`Leftover`] on the hub
//! for each, so that they can be listed and deleted from there, push or pull.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Metadata, names, resource::resource, work::ObjectReference};

resource! {
    /// An object that no Work maintains any more, on the cluster whose execution namespace this is in.
    Leftover {
        group: "flotilla.dev",
        version: "v1alpha1",
        plural: "leftovers",
        scope: NamespaceResourceScope,
        spec: LeftoverSpec,
    }
}

/// One object on a member, and why it is still there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeftoverSpec {
    /// The object.
    pub object: ObjectReference,
    /// Why it was left.
    pub cause: LeftoverCause,
    /// When it was left, or else first found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// What a person has asked to be done with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<LeftoverRequest>,
    /// Why the last request was not carried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// Why an object was left on a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LeftoverCause {
    /// It is a claim or a volume, and may hold data.
    HoldsData,
    /// Deleting it would have taken other objects along.
    HoldsOthers,
    /// It was the member's own before it was adopted as a dependency.
    Adopted,
    /// A policy or an annotation asked for it to be preserved.
    Preserved,
    /// Its cluster left the fleet, and nothing replaced it.
    NoOtherHome,
    /// Its Work went with no cause, or was lost in a restore of the hub or of the member.
    #[default]
    Orphaned,
}

/// What can be done with a leftover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LeftoverRequest {
    /// Delete it from the member.
    Delete,
    /// Make it the member's own, and stop listing it.
    Forget,
}

impl Leftover {
    /// The cluster that the object is on.
    pub fn cluster(&self) -> &str {
        self.metadata.namespace.as_deref().and_then(names::cluster_of).unwrap_or_default()
    }

    /// The UID of the object, which is this record's name.
    pub fn object_uid(&self) -> &str {
        self.metadata.name()
    }
}

impl fmt::Display for LeftoverCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HoldsData => "it may hold data",
            Self::HoldsOthers => "other objects would go with it",
            Self::Adopted => "it was the cluster's own before",
            Self::Preserved => "it was to be preserved",
            Self::NoOtherHome => "it had no other home",
            Self::Orphaned => "the hub has no record of it",
        })
    }
}

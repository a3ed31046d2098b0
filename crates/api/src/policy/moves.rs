//! What a propagation policy's annotations say about moving its workloads.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::SignedDuration};

use crate::{Metadata, keys};

/// How a policy's workloads move between clusters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MovePreferences {
    /// Whether new replicas are healthy before old ones go. If unset, that holds wherever the old
    /// ones are serving.
    pub add_before_remove: Option<bool>,
    /// Whether a workload may be moved away from its volumes.
    pub move_without_data: bool,
    /// How long a cluster must have been healthy before workloads return to it, if they ever do.
    pub failback_after: Option<SignedDuration>,
}

/// An annotation's value cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{annotation} must be {expected}")]
pub struct MovePreferenceError {
    /// The annotation.
    pub annotation: &'static str,
    /// What it should hold.
    pub expected: &'static str,
}

impl MovePreferences {
    /// Reads a policy's annotations.
    pub fn of(policy: &ObjectMeta) -> Result<Self, MovePreferenceError> {
        let switch = |key| read(policy, key, r#""true" or "false""#, |text| text.parse().ok());
        Ok(Self {
            add_before_remove: switch(keys::ADD_BEFORE_REMOVE_ANNOTATION)?,
            move_without_data: switch(keys::MOVE_WITHOUT_DATA_ANNOTATION)?.unwrap_or_default(),
            failback_after: read(
                policy,
                keys::FAILBACK_ANNOTATION,
                "a positive duration, such as 90s or 1h30m",
                |text| text.parse().ok().filter(SignedDuration::is_positive),
            )?,
        })
    }
}

fn read<T>(
    policy: &ObjectMeta,
    annotation: &'static str,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, MovePreferenceError> {
    let fault = MovePreferenceError { annotation, expected };
    policy.annotation(annotation).map(|text| parse(text).ok_or(fault)).transpose()
}

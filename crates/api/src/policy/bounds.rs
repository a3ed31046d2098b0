//! Limits on each cluster's share of a divided workload.

use std::{collections::BTreeMap, str::FromStr};

use serde::Deserialize;

/// Stands for every cluster.
const ANY_CLUSTER: &str = "*";

/// The value of a policy's [annotation](crate::keys::REPLICA_BOUNDS_ANNOTATION), such as
/// `{"*": {"max": 5}, "edge": {"min": 1}}`. A cluster's own bound replaces the one under `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplicaBounds(BTreeMap<String, Entry>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with min or max")]
struct Entry {
    min: Option<u32>,
    max: Option<u32>,
}

/// Why a text is not [`ReplicaBounds`].
#[derive(Debug, thiserror::Error)]
pub enum BoundsError {
    /// It has another shape.
    #[error(r#"must be JSON such as {{"*": {{"max": 5}}, "edge": {{"min": 1}}}}: {0}"#)]
    Syntax(serde_json::Error),
    /// A cluster's bounds exclude every count.
    #[error("the min of {0:?} is above its max")]
    Inverted(String),
}

impl ReplicaBounds {
    /// No cluster is bounded.
    pub const NONE: Self = Self(BTreeMap::new());

    /// Whether no cluster is bounded.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The fewest and the most replicas that `cluster` may have.
    pub fn of(&self, cluster: &str) -> (u32, u32) {
        let [own, shared] =
            [cluster, ANY_CLUSTER].map(|key| self.0.get(key).copied().unwrap_or_default());
        (own.min.or(shared.min).unwrap_or(0), own.max.or(shared.max).unwrap_or(u32::MAX))
    }

    /// Gives `cluster` a minimum of one, unless its bounds already decide whether it has any.
    pub fn keep_one_on(&mut self, cluster: &str) {
        if let (0, 1..) = self.of(cluster) {
            self.0.entry(cluster.to_owned()).or_default().min = Some(1);
        }
    }

    /// The clusters that have bounds of their own.
    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|name| *name != ANY_CLUSTER)
    }
}

impl FromStr for ReplicaBounds {
    type Err = BoundsError;

    fn from_str(text: &str) -> Result<Self, BoundsError> {
        let bounds = Self(serde_json::from_str(text).map_err(BoundsError::Syntax)?);
        let is_inverted = |name: &&String| matches!(bounds.of(name), (min, max) if min > max);
        match bounds.0.keys().find(is_inverted) {
            Some(name) => Err(BoundsError::Inverted(name.clone())),
            None => Ok(bounds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clusters_own_bound_replaces_the_shared_one() {
        let bounds: ReplicaBounds =
            r#"{"*": {"min": 1, "max": 5}, "a": {"max": 9}}"#.parse().unwrap();
        assert_eq!([bounds.of("a"), bounds.of("b")], [(1, 9), (1, 5)]);
        assert_eq!(ReplicaBounds::NONE.of("a"), (0, u32::MAX));
    }

    #[test]
    fn faults_are_named() {
        let fault = |text: &str| text.parse::<ReplicaBounds>().unwrap_err().to_string();
        assert_eq!(
            fault(r#"{"*": {"max": 1}, "a": {"min": 2}}"#),
            r#"the min of "a" is above its max"#
        );
        assert!(fault(r#"{"a": {"minimum": 2}}"#).contains("unknown field `minimum`"));
        assert!(fault(r#"{"a": {"min": -1}}"#).contains("invalid value: integer `-1`"));
        assert!(fault("a=2").starts_with("must be JSON such as"));
    }
}

//! Taints and the tolerations that match them.

mod edits;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Taint, Toleration};

use crate::field::{Error, ErrorList, Path};
use crate::names;
pub use edits::{Edits, Fault, ParseError, Removal, parse};

/// The effect that keeps new work away.
pub const NO_SCHEDULE: &str = "NoSchedule";
/// The effect that makes a place a last resort.
pub const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
/// The effect that keeps new work away and evicts what is there.
pub const NO_EXECUTE: &str = "NoExecute";

/// Whether `text` is one of the three effects.
///
/// Upstream: `taints.validateTaintEffect`.
pub fn is_effect(text: &str) -> bool {
    matches!(text, NO_SCHEDULE | PREFER_NO_SCHEDULE | NO_EXECUTE)
}

/// Checks the taints of a cluster. They are like a node's, but without `PreferNoSchedule`.
///
/// Upstream: Karmada's `ValidateClusterTaints`.
pub fn validate_cluster_taints(taints: &[Taint], path: &Path) -> ErrorList {
    let mut errors = ErrorList::new();
    let mut seen = BTreeSet::new();
    for (index, Taint { key, value, effect, .. }) in taints.iter().enumerate() {
        let path = path.index(index);
        if let Err(fault) = names::qualified_name(key) {
            errors.push(Error::invalid(path.child("key"), key, fault));
        }
        if let Some(value) = value
            && let Err(fault) = names::label_value(value)
        {
            errors.push(Error::invalid(path.child("value"), value, fault));
        }
        match effect.as_str() {
            NO_SCHEDULE | NO_EXECUTE => {}
            "" => errors.push(Error::required(path.child("effect"), "use NoSchedule or NoExecute")),
            other => {
                let supported = [NO_SCHEDULE, NO_EXECUTE];
                errors.push(Error::not_supported(path.child("effect"), other, &supported));
            }
        }
        if !seen.insert((key, effect)) {
            errors.push(Error::duplicate(path, format!("{key}:{effect}")));
        }
    }
    errors
}

/// Whether `toleration` matches `taint`, for however long.
///
/// An empty key or effect matches any. An unknown operator matches nothing.
///
/// Upstream: `Toleration.ToleratesTaint`. Differs: the feature-gated operators `Gt` and `Lt` match
/// nothing.
pub fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers = |wanted: Option<&str>, actual: &str| {
        wanted.is_none_or(|wanted| wanted.is_empty() || wanted == actual)
    };
    let value_matches = match toleration.operator.as_deref().unwrap_or_default() {
        "Exists" => true,
        "Equal" | "" => {
            toleration.value.as_deref().unwrap_or_default()
                == taint.value.as_deref().unwrap_or_default()
        }
        _ => false,
    };
    value_matches
        && covers(toleration.key.as_deref(), &taint.key)
        && covers(toleration.effect.as_deref(), &taint.effect)
}

/// Whether any of `tolerations` matches `taint`.
///
/// Upstream: `corev1.TolerationsTolerateTaint`.
pub fn is_tolerated(taint: &Taint, tolerations: &[Toleration]) -> bool {
    (tolerations.iter()).any(|toleration| tolerates(toleration, taint))
}

/// The first taint that keeps new work with these `tolerations` away.
///
/// Upstream: `corev1.FindMatchingUntoleratedTaint`, with the scheduler's filter on effects.
pub fn first_blocking<'a>(taints: &'a [Taint], tolerations: &[Toleration]) -> Option<&'a Taint> {
    taints.iter().find(|taint| {
        matches!(taint.effect.as_str(), NO_SCHEDULE | NO_EXECUTE)
            && !is_tolerated(taint, tolerations)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn blocks(effect: &str, toleration: Value) -> bool {
        let taints = [from_value(json!({"key": "gpu", "value": "a1", "effect": effect})).unwrap()];
        first_blocking(&taints, &[from_value(toleration).unwrap()]).is_some()
    }

    #[test]
    fn an_empty_key_or_effect_matches_any() {
        assert!(!blocks(NO_EXECUTE, json!({"operator": "Exists"})));
        assert!(!blocks(NO_SCHEDULE, json!({"key": "gpu", "value": "a1"})));
    }

    #[test]
    fn each_stated_part_must_agree() {
        assert!(blocks(NO_SCHEDULE, json!({"key": "gpu"})));
        assert!(blocks(NO_SCHEDULE, json!({"key": "tpu", "value": "a1"})));
        assert!(blocks(NO_SCHEDULE, json!({"value": "a1", "effect": NO_EXECUTE})));
        assert!(blocks(NO_SCHEDULE, json!({"value": "a1", "operator": "Like"})));
    }

    #[test]
    fn a_preference_never_blocks() {
        assert!(!blocks(PREFER_NO_SCHEDULE, json!({"key": "other"})));
    }
}

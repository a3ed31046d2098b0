//! What a binding's copies use of their namespace's quotas.

use std::collections::BTreeMap;

use flotilla_api::{
    Metadata, keys,
    work::{ResourceBinding, TargetCluster},
};

use crate::{capacity::pods_of, is_whole_set, pods_in};

/// Amounts in scheduling units, under `requests.NAME` and `limits.NAME`. A pod requests one of `pods`.
pub type Usage = BTreeMap<String, u64>;

/// What one share of a binding uses, by the binding's own description of its pods.
pub fn usage(binding: &ResourceBinding, share: &TargetCluster) -> Usage {
    let mut usage = Usage::new();
    let sets = if is_whole_set(&binding.spec) { 1 } else { pods_in(&binding.spec, share).into() };
    for (pod, count) in pods_of(binding) {
        for (key, each) in pod.charges().filter(|(_, each)| *each > 0 && sets > 0) {
            let total = usage.entry(key).or_default();
            *total = total.saturating_add(each.saturating_mul(count).saturating_mul(sets));
        }
    }
    usage
}

/// The least that each cluster counts for, where it may run more than the binding describes.
pub fn floors(binding: &ResourceBinding) -> BTreeMap<String, Usage> {
    let text = binding.metadata.annotation(keys::QUOTA_FLOORS_ANNOTATION);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

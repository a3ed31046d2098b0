//! What a namespace's ResourceQuota leaves room for.

use flotilla_api::capacity::QuotaRemainder;
use k8s_openapi::api::core::v1::ScopedResourceSelectorRequirement;

use super::{Demand, amounts::unsigned};

/// How many pods with `demand` the quota admits, given that it is of their namespace.
pub(super) fn admits(quota: &QuotaRemainder, demand: &Demand) -> u64 {
    if !counts(quota, demand) {
        return u64::MAX;
    }
    let requests = quota.requests.iter().map(|(name, left)| (left, demand.requests.get(name)));
    let limits = quota.limits.iter().map(|(name, left)| (left, demand.limit(name)));
    (requests.chain(limits))
        .filter_map(|(left, each)| unsigned(*left).checked_div(each))
        .fold(u64::MAX, u64::min)
}

/// Takes `count` pods off what is left, or gives them back, as `operation` does with two numbers.
pub(super) fn adjust(
    quota: &mut QuotaRemainder,
    demand: &Demand,
    count: u64,
    operation: fn(i64, i64) -> i64,
) {
    if !counts(quota, demand) {
        return;
    }
    let requests = quota.requests.iter_mut().map(|(name, left)| (left, demand.requests.get(name)));
    let limits = quota.limits.iter_mut().map(|(name, left)| (left, demand.limit(name)));
    for (left, each) in requests.chain(limits) {
        *left = operation(*left, each.saturating_mul(count).try_into().unwrap_or(i64::MAX));
    }
}

fn counts(quota: &QuotaRemainder, demand: &Demand) -> bool {
    quota.scopes.iter().all(|scope| is_in(scope, demand))
}

/// A binding does not tell of deadlines or pod affinity, so its pods are taken to have neither.
fn is_in(scope: &ScopedResourceSelectorRequirement, demand: &Demand) -> bool {
    let is_best_effort = demand.limit("cpu") == 0 && demand.limit("memory") == 0;
    let class = demand.priority_class.as_ref();
    let is_listed = || scope.values.iter().flatten().any(|value| Some(value) == class);
    match (scope.scope_name.as_str(), scope.operator.as_str()) {
        ("NotTerminating", _) => true,
        ("BestEffort", _) => is_best_effort,
        ("NotBestEffort", _) => !is_best_effort,
        ("PriorityClass", "In") => is_listed(),
        ("PriorityClass", "NotIn") => !is_listed(),
        ("PriorityClass", "Exists") => class.is_some(),
        ("PriorityClass", "DoesNotExist") => class.is_none(),
        _ => false,
    }
}

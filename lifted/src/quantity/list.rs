//! Quantities by resource name.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;

use super::{ParseError, Quantity};

/// Amounts by resource name, such as a container's requests.
pub type ResourceList = BTreeMap<String, Quantity>;

/// An entry of a resource list that is not a quantity.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid amount of {resource}: {cause}")]
pub struct ListError {
    /// The entry's name.
    pub resource: String,
    /// What is wrong with its value.
    pub cause: ParseError,
}

/// Parses a resource list from the form it has in API objects.
///
/// Upstream: none.
pub fn parse_list<'a>(
    list: impl IntoIterator<Item = (&'a String, &'a ApiQuantity)>,
) -> Result<ResourceList, ListError> {
    list.into_iter()
        .map(|(name, amount)| match Quantity::try_from(amount) {
            Ok(amount) => Ok((name.clone(), amount)),
            Err(cause) => Err(ListError { resource: name.clone(), cause }),
        })
        .collect()
}

/// Writes a resource list in the form it has in API objects.
///
/// Upstream: none.
pub fn format_list(list: &ResourceList) -> BTreeMap<String, ApiQuantity> {
    list.iter().map(|(name, &amount)| (name.clone(), amount.into())).collect()
}

/// An amount as schedulers count it: thousandths of CPU or whole units of anything else, rounded up.
///
/// Upstream: the scheduler's `Resource.Add`.
pub fn scheduling_units(resource: &str, amount: Quantity) -> i64 {
    if resource == "cpu" { amount.milli_value() } else { amount.value() }
}

/// Adds each entry of `other` to `total`.
///
/// Upstream: `resource.addResourceList`.
pub fn add_list(total: &mut ResourceList, other: &ResourceList) {
    merge(total, other, |ours, theirs| ours + theirs);
}

/// Raises each entry of `peak` to at least that of `other`.
///
/// Upstream: `resource.maxResourceList`.
pub fn max_list(peak: &mut ResourceList, other: &ResourceList) {
    merge(peak, other, Ord::max);
}

fn merge(
    list: &mut ResourceList,
    other: &ResourceList,
    combine: fn(Quantity, Quantity) -> Quantity,
) {
    for (name, &theirs) in other {
        if let Some(ours) = list.get_mut(name) {
            *ours = combine(*ours, theirs);
        } else {
            list.insert(name.clone(), theirs);
        }
    }
}

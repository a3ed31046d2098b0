//! The names of compute and quota resources, and the amounts that they may have.
//!
//! ```
//! use lifted::{field::Path, resources};
//!
//! assert!(resources::is_extended("example.com/gpu"));
//! let half = "500m".parse()?;
//! assert!(resources::validate_quantity("cpu", half, &Path::new("cpu")).is_empty());
//! assert!(!resources::validate_quantity("pods", half, &Path::new("pods")).is_empty());
//! # Ok::<(), lifted::quantity::ParseError>(())
//! ```

use crate::field::{Error, ErrorList, Path};
use crate::names;
use crate::quantity::Quantity;

/// What a container consumes. A quota may also name each after `requests.` or `limits.`.
const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// What a quota counts.
const COUNTED: [&str; 9] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];
const REQUESTS: &str = "requests.";
const LIMITS: &str = "limits.";

/// Whether Kubernetes defines this name, for any purpose.
///
/// Upstream: `helper.IsStandardResourceName`.
pub fn is_standard(name: &str) -> bool {
    name == "storage" || is_standard_quota(name)
}

/// Whether a quota may limit this resource without a domain before its name.
///
/// Upstream: `helper.IsStandardQuotaResourceName`.
pub fn is_standard_quota(name: &str) -> bool {
    let compute = (name.strip_prefix(REQUESTS)).or_else(|| name.strip_prefix(LIMITS));
    COMPUTE.contains(&compute.unwrap_or(name))
        || COUNTED.contains(&name)
        || name == "requests.storage"
        || is_quota_huge_page(name)
}

/// Whether a container may request this resource without a domain before its name.
///
/// Upstream: `helper.IsStandardContainerResourceName`.
pub fn is_standard_container(name: &str) -> bool {
    COMPUTE.contains(&name) || is_huge_page(name)
}

/// Whether the resource comes only in whole units.
///
/// Upstream: `helper.IsIntegerResourceName`.
pub fn is_integer(name: &str) -> bool {
    COUNTED.contains(&name) || is_extended(name)
}

/// Whether the name is a third party's, such as `example.com/gpu`.
///
/// It must stay a qualified name when a quota puts `requests.` before it.
///
/// Upstream: `helper.IsExtendedResourceName`.
pub fn is_extended(name: &str) -> bool {
    !is_native(name)
        && !name.starts_with(REQUESTS)
        && names::qualified_name(&format!("{REQUESTS}{name}")).is_ok()
}

/// Whether the name is reserved for Kubernetes: it has no domain, or that of Kubernetes.
///
/// Upstream: `helper.IsNativeResource`.
pub fn is_native(name: &str) -> bool {
    !name.contains('/') || is_prefixed_native(name)
}

/// Whether the name has a domain that ends in `kubernetes.io`.
///
/// Upstream: `helper.IsPrefixedNativeResource`.
pub fn is_prefixed_native(name: &str) -> bool {
    name.contains("kubernetes.io/")
}

/// Whether the name is that of a page size, such as `hugepages-2Mi`.
///
/// Upstream: `helper.IsHugePageResourceName`.
pub fn is_huge_page(name: &str) -> bool {
    name.starts_with("hugepages-")
}

/// Whether the name is that of a page size, with or without `requests.` before it.
///
/// Upstream: `helper.IsQuotaHugePageResourceName`.
pub fn is_quota_huge_page(name: &str) -> bool {
    is_huge_page(name.strip_prefix(REQUESTS).unwrap_or(name))
}

/// Whether the name is that of a node's limit on attached volumes.
///
/// Upstream: `helper.IsAttachableVolumeResourceName`.
pub fn is_attachable_volume(name: &str) -> bool {
    name.starts_with("attachable-volumes-")
}

/// Whether a scheduler counts this resource beside CPU, memory, ephemeral storage and pods.
///
/// Upstream: `util.IsScalarResourceName`.
pub fn is_scalar(name: &str) -> bool {
    is_huge_page(name)
        || is_attachable_volume(name)
        || is_prefixed_native(name)
        || is_extended(name)
}

/// Checks the name of a resource that a quota limits.
///
/// Upstream: `validation.ValidateResourceQuotaResourceName`.
pub fn validate_quota_name(name: &str, path: &Path) -> ErrorList {
    let is_known = name.contains('/') || is_standard_quota(name);
    let remedy = "use a quota resource such as requests.cpu or pods, or a name with a domain";
    validate_name(name, is_known, remedy, path)
}

/// Checks the name of a resource that a container requests.
///
/// Upstream: `validation.ValidateContainerResourceName`.
pub fn validate_container_name(name: &str, path: &Path) -> ErrorList {
    let is_known = is_standard_container(name) && !name.contains('/')
        || is_prefixed_native(name)
        || is_extended(name);
    let remedy = "use cpu, memory, ephemeral-storage, hugepages-<size> \
                  or an extended resource such as example.com/gpu";
    validate_name(name, is_known, remedy, path)
}

fn validate_name(name: &str, is_known: bool, remedy: &str, path: &Path) -> ErrorList {
    match names::qualified_name(name) {
        Err(fault) => vec![Error::invalid(path.clone(), name, fault)],
        Ok(()) if is_known => ErrorList::new(),
        Ok(()) => vec![Error::invalid(path.clone(), name, remedy)],
    }
}

/// Checks an amount of the resource `name`: not negative, and whole if the resource
/// [is counted](is_integer). Wholeness is judged after rounding up to thousandths.
///
/// Upstream: `validation.ValidateResourceQuantityValue`.
pub fn validate_quantity(name: &str, amount: Quantity, path: &Path) -> ErrorList {
    let mut errors = validate_non_negative(amount, path);
    let is_whole = amount.is_integer() || amount.milli_value() % 1000 == 0;
    if is_integer(name) && !is_whole {
        let detail = "this resource comes only in whole units";
        errors.push(Error::invalid(path.clone(), amount.to_string(), detail));
    }
    errors
}

/// Checks that an amount is zero or more.
///
/// Upstream: `validation.ValidateNonnegativeQuantity`.
pub fn validate_non_negative(amount: Quantity, path: &Path) -> ErrorList {
    let fault = || Error::invalid(path.clone(), amount.to_string(), "must not be negative");
    amount.is_negative().then(fault).into_iter().collect()
}

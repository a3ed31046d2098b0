//! Each kind's defaults, faults and warnings, as pure functions of typed objects.

mod identity;
pub(crate) mod placement;
mod propagation;
mod selector;

use k8s_openapi::Resource;
use lifted::{
    field::{Error, ErrorList, Path},
    names::NameError,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::advice::Advice;

/// What admission does with one kind, beyond what its CRD's schema does.
pub(crate) trait Rules: Resource + Clone + PartialEq + Serialize + DeserializeOwned {
    /// Whether the kind has [`Self::default_fields`] or [`Self::initialize`]. If not, its writes
    /// are spared a call to the mutating webhook.
    const HAS_DEFAULTS: bool;

    /// Fills in what was left out. Doing so twice changes nothing more.
    fn default_fields(&mut self) {}

    /// Adds what an object is given once, when it is created.
    fn initialize(&mut self) {}

    /// Every fault of a defaulted object.
    fn validate(&self) -> ErrorList;

    /// Every forbidden change since `stored`.
    fn validate_update(&self, _stored: &Self) -> ErrorList {
        ErrorList::new()
    }

    /// Points out likely mistakes.
    fn advise(&self, _advice: &mut Advice<'_>) {}
}

fn spec_path(field: &str) -> Path {
    Path::new("spec").child(field)
}

/// An optional string, where absent and empty mean the same.
fn text(value: Option<&String>) -> &str {
    value.map_or("", String::as_str)
}

/// The fault of a `value` that breaks one of [`lifted::names`]' rules.
fn name_fault(rule: fn(&str) -> Result<(), NameError>, value: &str, path: Path) -> Option<Error> {
    (rule(value).err()).map(|fault| Error::invalid(path, value, fault))
}

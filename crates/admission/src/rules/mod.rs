//! Each kind's defaults, faults and warnings, as pure functions of typed objects.

mod address;
mod cluster;
mod cron;
mod customization;
mod hpa;
mod identity;
mod interpreter_webhook;
pub(crate) mod metadata;
mod multicluster;
mod networking;
mod overrides;
pub(crate) mod placement;
mod propagation;
mod quota;
mod rebalancer;
mod registry;
mod remedy;
mod resource_models;
mod rollout;
mod scheduling;
mod selector;
mod taint_policy;
mod work;

use k8s_openapi::{Metadata, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use lifted::{
    field::{Error, ErrorList, Path},
    names::dns_subdomain,
    validation::NameRule,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Fleet, advice::Advice};

/// What admission does with one kind, beyond what its CRD's schema does.
pub(crate) trait Rules:
    Metadata<Ty = ObjectMeta> + Clone + PartialEq + Serialize + DeserializeOwned
{
    /// Whether the kind has [`Self::stamp`] or [`Self::default_fields`]. If not, its writes
    /// are spared a call to the mutating webhook.
    const HAS_DEFAULTS: bool;
    /// What its objects may be called.
    const NAME_RULE: NameRule = dns_subdomain;

    /// Sets what depends on history, such as an ID or a time. A new object has no `stored` version.
    fn stamp(&mut self, _stored: Option<&Self>) {}

    /// Fills in what was left out. Doing so twice changes nothing more.
    fn default_fields(&mut self) {}

    /// Every fault of a defaulted object, apart from those that any metadata can have.
    fn validate(&self) -> ErrorList;

    /// Every clash with another stored object.
    fn conflicts(&self, _fleet: &dyn Fleet) -> ErrorList {
        ErrorList::new()
    }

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

fn port_fault(port: i32, path: Path) -> Option<Error> {
    (!(1..=65535).contains(&port)).then(|| Error::invalid(path, port, "must be from 1 to 65535"))
}

fn name_fault(rule: NameRule, value: &str, path: Path) -> Option<Error> {
    (rule(value).err()).map(|fault| Error::invalid(path, value, fault))
}

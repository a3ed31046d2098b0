//! Names, namespaces, and annotations that several kinds share.

use flotilla_api::{Metadata, cluster::MAX_NAME_LENGTH, drift::DriftMode, keys};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lifted::{
    field::{Error, ErrorList, Path},
    names::{NameError, dns_label},
    validation::{
        NameRule,
        metadata::{self, Scope},
    },
};

/// The faults of an object's metadata, whose name must satisfy `name_rule`.
pub(crate) fn validate(object: &ObjectMeta, name_rule: NameRule) -> ErrorList {
    // Whether there should be a namespace has been settled by now.
    let scope = namespace(object).map_or(Scope::Cluster, |_| Scope::Namespaced);
    metadata::validate(object, scope, name_rule, &Path::new("metadata"))
}

/// An object's namespace. A manifest may leave it for kubectl to choose.
pub(super) fn namespace(object: &ObjectMeta) -> Option<&str> {
    (object.namespace.as_deref()).filter(|namespace| !namespace.is_empty())
}

/// The fault of an annotation that names no drift mode.
pub(super) fn drift_fault(object: &ObjectMeta) -> Option<Error> {
    let key = keys::DRIFT_ANNOTATION;
    let value = object.annotation(key).filter(|_| DriftMode::of(object).is_err())?;
    let path = Path::new("metadata.annotations").key(key);
    Some(Error::not_supported(path, value, &["correct", "prune", "report"]))
}

/// Checks a cluster's name.
pub(super) fn cluster_name(name: &str) -> Result<(), NameError> {
    if name.len() > MAX_NAME_LENGTH {
        return Err(NameError::TooLong(MAX_NAME_LENGTH));
    }
    dns_label(name)
}

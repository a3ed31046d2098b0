//! Permanent IDs, which tie objects together whatever their names.

use flotilla_api::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lifted::field::{Error, Path};
use uuid::Uuid;

/// Gives a new object an ID of its own, even if it was copied from an object that has one.
pub(super) fn assign(metadata: &mut ObjectMeta, label: &str) {
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(label.to_owned(), Uuid::new_v4().to_string());
}

/// Refuses to change or remove an ID. An object that was stored without one may gain one.
pub(super) fn change_fault(new: &ObjectMeta, stored: &ObjectMeta, label: &str) -> Option<Error> {
    let id = stored.label(label).filter(|id| !id.is_empty())?;
    (new.label(label) != Some(id)).then(|| {
        let path = Path::new("metadata").child("labels").key(label);
        Error::forbidden(path, format!("is set at creation and must stay {id:?}"))
    })
}

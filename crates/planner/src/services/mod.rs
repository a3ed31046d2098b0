//! Services whose endpoints are on other clusters.
//!
//! ```text
//! provider's EndpointSlices -> EndpointReport -+-> Works for the consumers     MultiClusterService
//!                                              +-> EndpointSlices on the hub   ServiceExport
//! ServiceImport -> derived Service on the hub; both it and those slices follow the import
//! ```

mod exports;
mod ingress;
mod providers;
mod sharing;

pub use self::{
    exports::{derived_service, exporters, imported_slices},
    ingress::{backends, ingress_status},
    providers::{Supply, report_for},
    sharing::{Sharing, WORK_LABELS, policy_of},
};
use crate::{GroupKind, TemplateKey};

/// The template that is the Service with this name.
pub fn service_key(namespace: &str, name: &str) -> TemplateKey {
    key("v1", "Service", namespace, name)
}

/// The template that is the ServiceExport with this name.
pub fn export_key(namespace: &str, name: &str) -> TemplateKey {
    key("multicluster.x-k8s.io/v1alpha1", "ServiceExport", namespace, name)
}

fn key(api_version: &str, kind: &str, namespace: &str, name: &str) -> TemplateKey {
    let kind = GroupKind::new(api_version, kind);
    TemplateKey { kind, namespace: Some(namespace.to_owned()), name: name.to_owned() }
}

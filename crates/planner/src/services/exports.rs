//! What the hub derives from ServiceExports and ServiceImports.

use std::collections::BTreeSet;

use flotilla_api::{
    Metadata, keys,
    multicluster::{ImportedPort, ServiceImport, ServiceImportType},
    names,
};
use k8s_openapi::{
    api::{
        core::v1::{ClientIPConfig, Service, ServicePort, ServiceSpec, SessionAffinityConfig},
        discovery::v1::EndpointSlice,
    },
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};

use super::{
    Supply, export_key,
    providers::{Destination, holders},
};
use crate::{Stored, namespace::is_reserved};

/// Kubernetes' default for session affinity.
const AFFINITY_SECONDS: i32 = 3 * 60 * 60;

/// The clusters that a Service is exported from.
pub fn exporters(namespace: &str, service: &str, stored: &dyn Stored) -> BTreeSet<String> {
    holders(&export_key(namespace, service), stored)
}

/// The EndpointSlices that the hub should hold for an exported Service.
pub fn imported_slices(namespace: &str, service: &str, supply: &Supply<'_>) -> Vec<EndpointSlice> {
    let service = &names::derived_service(service);
    let to = Destination { namespace, service, prefix: "imported-", manager: keys::IMPORT_MANAGER };
    supply.slices().map(|(provider, slice)| to.slice(provider, slice)).collect()
}

/// The Service that a ServiceImport stands for. The API server's defaults are spelled out, so that
/// its ports and affinity compare equal with the stored ones.
pub fn derived_service(import: &ServiceImport) -> Option<Service> {
    let (metadata, spec) = (&import.metadata, import.spec.as_ref()?);
    if metadata.is_deleting() || metadata.namespace.as_deref().is_none_or(is_reserved) {
        return None;
    }
    let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let port = |port: &ImportedPort| ServicePort {
        name: given(&port.name),
        protocol: given(&port.protocol).or_else(|| Some("TCP".to_owned())),
        app_protocol: port.app_protocol.clone(),
        port: port.port,
        target_port: Some(IntOrString::Int(port.port)),
        node_port: None,
    };
    let affinity = given(&spec.session_affinity).unwrap_or_else(|| "None".to_owned());
    let timeout = spec.session_affinity_config.as_ref().and_then(|it| it.client_ip.as_ref());
    let timeout_seconds = timeout.and_then(|it| it.timeout_seconds).or(Some(AFFINITY_SECONDS));
    let client_ip = Some(ClientIPConfig { timeout_seconds });
    Some(Service {
        metadata: ObjectMeta {
            namespace: metadata.namespace.clone(),
            name: Some(names::derived_service(metadata.name())),
            labels: Some([(keys::DERIVED_LABEL.to_owned(), "true".to_owned())].into()),
            ..ObjectMeta::default()
        },
        spec: Some(ServiceSpec {
            cluster_ip: (spec.type_ == ServiceImportType::Headless).then(|| "None".to_owned()),
            ports: (!spec.ports.is_empty()).then(|| spec.ports.iter().map(port).collect()),
            session_affinity_config: (affinity != "None")
                .then_some(SessionAffinityConfig { client_ip }),
            session_affinity: Some(affinity),
            ..ServiceSpec::default()
        }),
        status: None,
    })
}

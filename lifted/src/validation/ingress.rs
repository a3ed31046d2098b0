//! The rules, paths, backends and TLS settings of an Ingress.

use k8s_openapi::api::core::v1::TypedLocalObjectReference;
use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, IngressBackend, IngressRule, IngressServiceBackend, IngressSpec, IngressTLS,
};

use super::{host_fault, name_fault, required_name_fault, stated};
use crate::field::{Error, ErrorList, ErrorType, Path};
use crate::names::{self, NameError};

const PATH_TYPES: [&str; 3] = ["Exact", "ImplementationSpecific", "Prefix"];

/// Faults to overlook, so that an object stored before they were checked can still be updated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Options {
    /// Do not check the names of TLS secrets.
    pub allow_invalid_secret_name: bool,
    /// Do not check the paths of a rule whose host has a wildcard.
    pub allow_invalid_wildcard_host_rule: bool,
}

/// Checks an Ingress's spec.
///
/// Upstream: `validation.ValidateIngressSpec`. Differs: an empty `pathType` counts as missing
/// rather than unsupported, since the Rust type cannot tell the two apart.
pub fn validate_spec(spec: &IngressSpec, path: &Path, options: Options) -> ErrorList {
    let mut errors = ErrorList::new();
    let rules = spec.rules.as_deref().unwrap_or_default();
    match &spec.default_backend {
        Some(backend) => errors.extend(backend_faults(backend, &path.child("defaultBackend"))),
        None if rules.is_empty() => errors.push(invalid(path, "set rules, defaultBackend or both")),
        None => {}
    }
    for (index, rule) in rules.iter().enumerate() {
        errors.extend(rule_faults(rule, &path.child("rules").index(index), options));
    }
    for (index, tls) in spec.tls.iter().flatten().enumerate() {
        errors.extend(tls_faults(tls, &path.child("tls").index(index), options));
    }
    if let Some(class) = &spec.ingress_class_name {
        errors.extend(name_fault(names::dns_subdomain, class, path.child("ingressClassName")));
    }
    errors
}

fn rule_faults(rule: &IngressRule, path: &Path, options: Options) -> ErrorList {
    let host = stated(rule.host.as_ref());
    let mut errors = ErrorList::from_iter(
        host.and_then(|host| host_fault(host_pattern, host, path.child("host"))),
    );
    let is_exempt =
        options.allow_invalid_wildcard_host_rule && host.is_some_and(|host| host.contains('*'));
    if let Some(http) = rule.http.as_ref().filter(|_| !is_exempt) {
        let path = path.child("http").child("paths");
        if http.paths.is_empty() {
            errors.push(Error::required(path.clone(), "list at least one path"));
        }
        for (index, route) in http.paths.iter().enumerate() {
            errors.extend(route_faults(route, &path.index(index)));
        }
    }
    errors
}

fn host_pattern(host: &str) -> Result<(), NameError> {
    if host.contains('*') {
        names::wildcard_dns_subdomain(host)
    } else {
        names::dns_subdomain(host)
    }
}

fn route_faults(route: &HTTPIngressPath, path: &Path) -> ErrorList {
    let url_path = route.path.as_deref().unwrap_or_default();
    let bad_path = |detail| Some(Error::invalid(path.child("path"), url_path, detail));
    let fault = match route.path_type.as_str() {
        "" => {
            let detail = format!("use one of {}", PATH_TYPES.join(", "));
            return vec![Error::required(path.child("pathType"), detail)];
        }
        other if !PATH_TYPES.contains(&other) => {
            Some(Error::not_supported(path.child("pathType"), other, &PATH_TYPES))
        }
        "ImplementationSpecific" if url_path.is_empty() => None,
        _ if !url_path.starts_with('/') => bad_path("must start with '/'"),
        "Exact" | "Prefix" if !is_normalized(url_path) => {
            bad_path("must not hold '//', '%2F', or a segment that is '.' or '..'")
        }
        _ => None,
    };
    let backend = backend_faults(&route.backend, &path.child("backend"));
    fault.into_iter().chain(backend).collect()
}

/// Whether every proxy would split the path into the same segments.
fn is_normalized(url_path: &str) -> bool {
    !["//", "%2f", "%2F"].iter().any(|text| url_path.contains(text))
        && !url_path.split('/').any(|segment| matches!(segment, "." | ".."))
}

fn backend_faults(backend: &IngressBackend, path: &Path) -> ErrorList {
    match (&backend.service, &backend.resource) {
        (Some(service), None) => service_faults(service, path),
        (None, Some(resource)) => resource_faults(resource, &path.child("resource")),
        _ => vec![invalid(path, "set exactly one of service and resource")],
    }
}

/// Kubernetes reports a missing or doubled port on the backend, so `backend` is that path.
fn service_faults(service: &IngressServiceBackend, backend: &Path) -> ErrorList {
    let path = backend.child("service");
    let port = service.port.as_ref();
    let port_name = port.and_then(|port| stated(port.name.as_ref()));
    let port_number = port.and_then(|port| port.number).filter(|number| *number != 0);
    let port_fault = match (port_name, port_number) {
        (Some(name), None) => name_fault(names::port_name, name, path.child("port").child("name")),
        (None, Some(1..=65535)) => None,
        (None, Some(number)) => {
            let path = path.child("port").child("number");
            Some(Error::invalid(path, number, "must be from 1 to 65535"))
        }
        (Some(_), Some(_)) => {
            Some(invalid(backend, "give the port's name or its number, not both"))
        }
        (None, None) => {
            Some(Error::required(backend.clone(), "give the port's name or its number"))
        }
    };
    let name_fault = required_name_fault(names::dns_1035_label, &service.name, path.child("name"));
    name_fault.into_iter().chain(port_fault).collect()
}

fn resource_faults(resource: &TypedLocalObjectReference, path: &Path) -> ErrorList {
    let faults = [
        (resource.api_group.as_ref())
            .and_then(|group| name_fault(names::dns_subdomain, group, path.child("apiGroup"))),
        required_name_fault(names::path_segment, &resource.kind, path.child("kind")),
        required_name_fault(names::path_segment, &resource.name, path.child("name")),
    ];
    faults.into_iter().flatten().collect()
}

fn tls_faults(tls: &IngressTLS, path: &Path, options: Options) -> ErrorList {
    let hosts = (tls.hosts.iter().flatten().enumerate()).filter_map(|(index, host)| {
        name_fault(host_pattern, host, path.child("hosts").index(index))
    });
    let secret = stated(tls.secret_name.as_ref())
        .filter(|_| !options.allow_invalid_secret_name)
        .and_then(|name| name_fault(names::dns_subdomain, name, path.child("secretName")));
    hosts.chain(secret).collect()
}

/// A fault in how a structure's fields combine, which has no one value to quote.
fn invalid(path: &Path, detail: &str) -> Error {
    Error::new(path.clone(), ErrorType::Invalid, detail)
}

//! The addresses that a load balancer reports.

use k8s_openapi::api::core::v1::LoadBalancerStatus;
use k8s_openapi::api::networking::v1::IngressLoadBalancerStatus;

use super::{host_fault, is_ip_address, stated};
use crate::field::{Error, ErrorList, Path};
use crate::names;

/// Checks a Service's `status.loadBalancer`.
///
/// Upstream: `validation.ValidateLoadBalancerStatus`. Differs: as in Karmada, `ipMode` is not
/// checked and an address may have leading zeros.
pub fn validate_service_status(status: &LoadBalancerStatus, path: &Path) -> ErrorList {
    let points = status.ingress.iter().flatten();
    validate(points.map(|point| (point.ip.as_ref(), point.hostname.as_ref())), path)
}

/// Checks an Ingress's `status.loadBalancer`.
///
/// Upstream: `validation.ValidateIngressLoadBalancerStatus`. Differs: as in Karmada, an address may
/// have leading zeros.
pub fn validate_ingress_status(status: &IngressLoadBalancerStatus, path: &Path) -> ErrorList {
    let points = status.ingress.iter().flatten();
    validate(points.map(|point| (point.ip.as_ref(), point.hostname.as_ref())), path)
}

fn validate<'a>(
    points: impl Iterator<Item = (Option<&'a String>, Option<&'a String>)>,
    path: &Path,
) -> ErrorList {
    let mut errors = ErrorList::new();
    for (index, (ip, hostname)) in points.enumerate() {
        let path = path.child("ingress").index(index);
        if let Some(ip) = stated(ip).filter(|ip| !is_ip_address(ip)) {
            errors.push(Error::invalid(path.child("ip"), ip, "use an IPv4 or IPv6 address"));
        }
        if let Some(host) = stated(hostname) {
            errors.extend(host_fault(names::dns_subdomain, host, path.child("hostname")));
        }
    }
    errors
}

//! The variables through which a container finds Services.

use k8s_openapi::api::core::v1::{PodSpec, Service};
use kube::ResourceExt;

use super::env::Variables;

/// Those of the API server's Service, and of the Services in the pod's namespace unless it opts out.
pub(super) fn variables<'a>(
    services: impl Iterator<Item = &'a Service>,
    spec: &PodSpec,
    namespace: &str,
) -> Variables {
    let is_in =
        |service: &Service, wanted: &str| service.metadata.namespace.as_deref() == Some(wanted);
    let (own, others): (Vec<_>, Vec<_>) = services
        .partition(|service| is_in(service, namespace) && spec.enable_service_links != Some(false));
    let api = others
        .into_iter()
        .filter(|service| is_in(service, "default") && service.name_any() == "kubernetes");
    api.chain(own).filter_map(of_service).flatten().collect()
}

fn of_service(service: &Service) -> Option<Variables> {
    let spec = service.spec.as_ref()?;
    let ip = spec.cluster_ip.as_ref().filter(|ip| !matches!(ip.as_str(), "" | "None"))?;
    let host = if ip.contains(':') { format!("[{ip}]") } else { ip.clone() };
    let shout = |name: &str| name.to_ascii_uppercase().replace('-', "_");
    let (prefix, mut variables) = (shout(&service.name_any()), Variables::new());
    // The first port's value stands where several ports share a variable.
    let mut set = |suffix: &str, value: &str| {
        variables.entry(format!("{prefix}_{suffix}")).or_insert_with(|| value.to_owned());
    };
    set("SERVICE_HOST", ip);
    for port in spec.ports.iter().flatten() {
        let (number, protocol) = (port.port.to_string(), port.protocol.as_deref().unwrap_or("TCP"));
        let scheme = protocol.to_ascii_lowercase();
        let url = format!("{scheme}://{host}:{number}");
        set("SERVICE_PORT", &number);
        if let Some(name) = &port.name {
            set(&format!("SERVICE_PORT_{}", shout(name)), &number);
        }
        set("PORT", &url);
        for (suffix, value) in [("", &url), ("_PROTO", &scheme), ("_PORT", &number), ("_ADDR", ip)]
        {
            set(&format!("PORT_{number}_{protocol}{suffix}"), value);
        }
    }
    Some(variables)
}

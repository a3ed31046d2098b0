//! A pod's host name and `/etc/hosts`.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;

const LONGEST_LABEL: usize = 63;
/// The kernel's limit.
const LONGEST_NAME: usize = 64;

/// Empty for a pod that shares the node's.
pub(super) fn in_kernel(pod: &Pod, spec: &PodSpec, domain: &str) -> Result<String, String> {
    if spec.host_network == Some(true) {
        return Ok(String::new());
    }
    match qualified(pod, spec, domain).filter(|_| spec.set_hostname_as_fqdn == Some(true)) {
        Some(name) if name.len() > LONGEST_NAME => {
            Err(format!("the host name {name} is longer than {LONGEST_NAME} characters"))
        }
        name => Ok(name.unwrap_or_else(|| short(pod, spec))),
    }
}

/// The entries for a pod that has a network of its own.
pub(in crate::cri) fn own_hosts(
    pod: &Pod,
    spec: &PodSpec,
    domain: &str,
    address: Option<IpAddr>,
) -> String {
    let names: Vec<_> =
        qualified(pod, spec, domain).into_iter().chain([short(pod, spec)]).collect();
    let own = address.map(|address| format!("{address}\t{}\n", names.join("\t")));
    format!(
        "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n{}",
        own.unwrap_or_default()
    )
}

pub(in crate::cri) fn with_aliases(hosts: &str, spec: &PodSpec) -> String {
    let aliases = spec.host_aliases.iter().flatten().map(|alias| {
        format!("{}\t{}", alias.ip, alias.hostnames.as_deref().unwrap_or_default().join("\t"))
    });
    hosts.lines().map(str::to_owned).chain(aliases).map(|line| line + "\n").collect()
}

fn short(pod: &Pod, spec: &PodSpec) -> String {
    let name = spec.hostname.clone().unwrap_or_else(|| pod.name_any());
    name[..name.floor_char_boundary(LONGEST_LABEL)].trim_end_matches(['-', '.']).to_owned()
}

fn qualified(pod: &Pod, spec: &PodSpec, domain: &str) -> Option<String> {
    let (subdomain, namespace) = (spec.subdomain.as_ref()?, pod.namespace()?);
    Some(format!("{}.{subdomain}.{namespace}.svc.{domain}", short(pod, spec)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_host_name_is_cut_to_a_label_but_a_qualified_one_is_never_cut() {
        let name = |name: &str, spec: Value| {
            let pod = from_value(json!({"metadata": {"name": name, "namespace": "n"}})).unwrap();
            in_kernel(&pod, &from_value(spec).unwrap(), "local")
        };
        let long = format!("{}-b", "a".repeat(62));
        assert_eq!(name(&long, json!({})).unwrap(), "a".repeat(62));
        let qualified = json!({"subdomain": "s", "setHostnameAsFQDN": true});
        assert_eq!(name("web", qualified.clone()).unwrap(), "web.s.n.svc.local");
        assert!(name(&long, qualified).is_err());
    }
}

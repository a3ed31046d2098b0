//! From a Pod to what the runtime is asked for. All of it is pure.

pub(super) mod devices;
mod dns;
pub(super) mod downward;
pub(super) mod env;
pub(super) mod hostname;
pub(super) mod security;
mod services;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::ResourceExt;

use super::api::{self, Labels};
use super::{Site, labels, layout};
use crate::cgroup::CPU_PERIOD;
use crate::manager::Allotment;
use crate::pod::{lasting_containers, uid};
use devices::Devices;
pub(crate) use dns::Dns;
use env::Variables;

/// `resolv_conf` is the content of the node's own.
pub(super) fn sandbox(
    site: &Site,
    pod: &Pod,
    spec: &PodSpec,
    attempt: u32,
    resolv_conf: &str,
) -> Result<api::PodSandboxConfig, String> {
    let namespace = pod.namespace().unwrap_or_default();
    let sysctls = spec.security_context.iter().flat_map(|context| context.sysctls.iter().flatten());
    let mut all_labels = pod.labels().clone();
    all_labels.extend(labels::of_pod(&site.name, pod));
    Ok(api::PodSandboxConfig {
        hostname: hostname::in_kernel(pod, spec, &site.dns.cluster_domain)?,
        log_directory: layout::text(&site.layout.logs(pod)),
        dns_config: Some(site.dns.for_pod(spec, &namespace, resolv_conf)),
        port_mappings: port_mappings(spec),
        labels: all_labels,
        annotations: pod.annotations().clone(),
        linux: Some(api::LinuxPodSandboxConfig {
            cgroup_parent: site.manager.cgroup_of(pod).to_string(),
            security_context: Some(security::of_sandbox(spec)),
            sysctls: sysctls.map(|one| (one.name.replace('/', "."), one.value.clone())).collect(),
        }),
        metadata: Some(api::PodSandboxMetadata {
            name: pod.name_any(),
            uid: uid(pod).to_owned(),
            namespace,
            attempt,
        }),
    })
}

/// What has been got ready for one run of a container.
pub(super) struct Launch {
    pub(super) attempt: u32,
    pub(super) streak: u32,
    pub(super) image_id: String,
    pub(super) variables: Variables,
    pub(super) mounts: Vec<api::Mount>,
    pub(super) security: api::LinuxContainerSecurityContext,
    pub(super) devices: Devices,
    pub(super) allotment: Allotment,
}

pub(super) fn container(
    site: &Site,
    pod: &Pod,
    container: &Container,
    launch: Launch,
) -> api::ContainerConfig {
    let Launch { attempt, streak, image_id, mut variables, mounts, security, devices, allotment } =
        launch;
    devices.add_variables(&mut variables);
    let expand = |words: &Option<Vec<String>>| {
        words.iter().flatten().map(|word| env::expand(word, &variables)).collect()
    };
    let mut all_labels = labels::of_pod(&site.name, pod);
    all_labels.insert(labels::CONTAINER_NAME.to_owned(), container.name.clone());
    let mut config = api::ContainerConfig {
        metadata: Some(api::ContainerMetadata { name: container.name.clone(), attempt }),
        // By ID, so that the image whose user was checked is the one that runs.
        image: Some(api::ImageSpec { image: image_id }),
        command: expand(&container.command),
        args: expand(&container.args),
        working_dir: container.working_dir.clone().unwrap_or_default(),
        mounts,
        labels: all_labels,
        annotations: Labels::from([
            (labels::IMAGE.to_owned(), container.image.clone().unwrap_or_default()),
            (labels::STREAK.to_owned(), streak.to_string()),
        ]),
        log_path: log_path(&container.name, attempt),
        stdin: container.stdin == Some(true),
        stdin_once: container.stdin_once == Some(true),
        tty: container.tty == Some(true),
        linux: Some(api::LinuxContainerConfig {
            resources: Some(resources(allotment)),
            security_context: Some(security),
        }),
        envs: variables.into_iter().map(|(key, value)| api::KeyValue { key, value }).collect(),
        ..api::ContainerConfig::default()
    };
    devices.add_to(&mut config);
    config
}

/// Within the pod's log folder.
pub(super) fn log_path(container: &str, attempt: u32) -> String {
    format!("{container}/{attempt}.log")
}

fn resources(allotment: Allotment) -> api::LinuxContainerResources {
    let Allotment { limits, memory_and_swap, oom_score_adj, pins, huge_pages } = allotment;
    let limit = |(page_size, bytes): (String, i64)| api::HugepageLimit {
        page_size,
        limit: bytes.unsigned_abs(),
    };
    api::LinuxContainerResources {
        cpu_period: CPU_PERIOD,
        cpu_quota: limits.cpu_quota.unwrap_or_default(),
        cpu_shares: limits.cpu_shares,
        memory_limit_in_bytes: limits.memory.unwrap_or_default(),
        memory_swap_limit_in_bytes: memory_and_swap.unwrap_or_default(),
        oom_score_adj,
        cpuset_cpus: pins.cpus.into(),
        cpuset_mems: pins.memory_nodes.into(),
        hugepage_limits: huge_pages.into_iter().map(limit).collect(),
    }
}

fn port_mappings(spec: &PodSpec) -> Vec<api::PortMapping> {
    let ports = lasting_containers(spec).flat_map(|container| container.ports.iter().flatten());
    ports
        .filter_map(|port| {
            let protocol = match port.protocol.as_deref() {
                Some("UDP") => api::Protocol::Udp,
                Some("SCTP") => api::Protocol::Sctp,
                _ => api::Protocol::Tcp,
            };
            Some(api::PortMapping {
                protocol: protocol.into(),
                container_port: port.container_port,
                host_port: port.host_port?,
                host_ip: port.host_ip.clone().unwrap_or_default(),
            })
        })
        .collect()
}

//! What a host's Node and Lease should say.

use std::collections::BTreeMap;
use std::env::consts;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::{
    DaemonEndpoint, Node, NodeAddress, NodeCondition, NodeDaemonEndpoints, NodeStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, Time};
use kube::{Resource, ResourceExt};
use lifted::quantity::{ResourceList, format_list};

use super::extended;
use crate::host::Health;
use crate::{Error, Host};

/// How often an unchanged status is written anyway. The Lease is what proves the node alive.
pub(super) const HEARTBEAT_PERIOD: Duration = Duration::from_mins(5);

/// The release of the kubelet whose behaviour the agent follows.
const KUBELET_VERSION: &str = concat!("v1.34.0+flotilla.", env!("CARGO_PKG_VERSION"));

/// Type, status, reason and message. The reasons are the kubelet's, which tools look for.
const HEALTHY: [[&str; 4]; 4] = [
    ["MemoryPressure", "False", "KubeletHasSufficientMemory", "memory is not short"],
    ["DiskPressure", "False", "KubeletHasNoDiskPressure", "disk space is not short"],
    ["PIDPressure", "False", "KubeletHasSufficientPID", "process IDs are not short"],
    ["Ready", "True", "KubeletReady", "the node agent is accepting pods"],
];

fn conditions(health: &Health) -> [[&str; 4]; 4] {
    let [mut memory, disk, pids, mut ready] = HEALTHY;
    if health.has_memory_pressure {
        memory = ["MemoryPressure", "True", "KubeletHasInsufficientMemory", "memory is short"];
    }
    if let Some(fault) = &health.fault {
        ready = ["Ready", "False", "KubeletNotReady", fault];
    }
    [memory, disk, pids, ready]
}

/// Refuses a Node that another kind of runtime serves, whose pods we would misreport.
pub(crate) fn check_ownership(host: &Host, node: &Node) -> Result<(), Error> {
    let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
    let theirs = info.map_or("", |info| &info.container_runtime_version);
    if theirs.is_empty() || theirs.split("://").next() == host.runtime.version().split("://").next()
    {
        return Ok(());
    }
    Err(Error::ForeignNode { name: host.name.clone(), runtime: theirs.to_owned() })
}

pub(super) fn new_node(host: &Host, now: &Time) -> Node {
    let blank = Node::default();
    Node {
        metadata: ObjectMeta {
            name: Some(host.name.clone()),
            labels: Some(missing_labels(host, &blank)),
            annotations: Some(extended::annotations(host, &blank)).filter(|all| !all.is_empty()),
            ..ObjectMeta::default()
        },
        spec: None,
        status: status_update(host, &blank, now),
    }
}

/// The host's labels that the Node lacks or has wrong.
pub(super) fn missing_labels(host: &Host, node: &Node) -> BTreeMap<String, String> {
    let well_known = [
        ("kubernetes.io/hostname", host.name.as_str()),
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", architecture()),
    ];
    let mut labels = host.labels.clone();
    labels.extend(well_known.map(|(key, value)| (key.to_owned(), value.to_owned())));
    labels.retain(|key, value| node.labels().get(key) != Some(value));
    labels
}

/// What pods may request.
pub(crate) fn allocatable(host: &Host, node: &Node) -> ResourceList {
    let mut allocatable = extended::inherited(node);
    allocatable.extend(host.container_manager.allocatable());
    allocatable
}

/// The status to write, if the Node's is wrong or a heartbeat is due.
pub(super) fn status_update(host: &Host, node: &Node, now: &Time) -> Option<NodeStatus> {
    let mut status = node.status.clone().unwrap_or_default();
    let mut capacity = extended::withdrawn(node);
    capacity.extend(host.container_manager.capacity());
    status.capacity.get_or_insert_default().extend(format_list(&capacity));
    status.allocatable.get_or_insert_default().extend(format_list(&allocatable(host, node)));

    if let Some(machine) = &host.machine {
        let addresses =
            [("InternalIP", machine.address.to_string()), ("Hostname", host.name.clone())]
                .map(|(type_, address)| NodeAddress { type_: type_.to_owned(), address });
        status.addresses = Some(addresses.into());
        let kubelet_endpoint = Some(DaemonEndpoint { port: machine.port.into() });
        status.daemon_endpoints = Some(NodeDaemonEndpoints { kubelet_endpoint });
        status.node_info = Some(machine.system.clone());
    }
    let info = status.node_info.get_or_insert_default();
    architecture().clone_into(&mut info.architecture);
    "linux".clone_into(&mut info.operating_system);
    KUBELET_VERSION.clone_into(&mut info.kubelet_version);
    info.container_runtime_version = host.runtime.version();

    let health = host.health.lock().clone();
    for condition in conditions(&health) {
        set_condition(status.conditions.get_or_insert_default(), condition, now);
    }
    if node.status.as_ref() == Some(&status) && !until_heartbeat(node, now).is_zero() {
        return None;
    }
    for condition in status.conditions.iter_mut().flatten() {
        if HEALTHY.iter().any(|[type_, ..]| *type_ == condition.type_) {
            condition.last_heartbeat_time = Some(now.clone());
        }
    }
    Some(status)
}

fn set_condition(conditions: &mut Vec<NodeCondition>, wanted: [&str; 4], now: &Time) {
    let [type_, status, reason, message] = wanted.map(str::to_owned);
    let mut condition = NodeCondition {
        type_,
        status,
        reason: Some(reason),
        message: Some(message),
        last_transition_time: Some(now.clone()),
        last_heartbeat_time: None,
    };
    let Some(old) = conditions.iter_mut().find(|old| old.type_ == condition.type_) else {
        return conditions.push(condition);
    };
    if old.status == condition.status {
        condition.last_transition_time = old.last_transition_time.take();
        condition.last_heartbeat_time = old.last_heartbeat_time.take();
    }
    *old = condition;
}

/// Counts from the heartbeat on the Node, so that a restart does not bring the next one forward.
pub(super) fn until_heartbeat(node: &Node, now: &Time) -> Duration {
    let last = (node.status.iter())
        .flat_map(|status| status.conditions.iter().flatten())
        .find(|condition| condition.type_ == "Ready")
        .and_then(|ready| ready.last_heartbeat_time.as_ref());
    last.map_or(Duration::ZERO, |last| {
        HEARTBEAT_PERIOD.saturating_sub(now.0.duration_since(last.0).unsigned_abs())
    })
}

pub(super) fn lease(node: &Node, duration: Duration, now: Timestamp) -> Lease {
    Lease {
        metadata: ObjectMeta {
            name: node.metadata.name.clone(),
            namespace: Some("kube-node-lease".to_owned()),
            owner_references: node.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: node.metadata.name.clone(),
            lease_duration_seconds: duration.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(now)),
            ..LeaseSpec::default()
        }),
    }
}

/// As Go spells it.
fn architecture() -> &'static str {
    match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;
    use crate::simulated;

    fn host(cpu: i64) -> Host {
        simulated::host("n1", [("cpu".to_owned(), cpu.into())].into()).unwrap()
    }

    fn at(second: i64) -> Time {
        Time(Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn a_settled_node_is_written_only_for_its_heartbeat() {
        let node = new_node(&host(4), &at(0));
        assert_eq!(node.labels()[simulated::LABEL], "true");
        assert!(missing_labels(&host(4), &node).is_empty());
        assert_eq!(status_update(&host(4), &node, &at(299)), None);

        let status = status_update(&host(4), &node, &at(300)).unwrap();
        let ready = &status.conditions.unwrap()[3];
        assert_eq!(ready.last_heartbeat_time, Some(at(300)));
        assert_eq!(ready.last_transition_time, Some(at(0)));
    }

    #[test]
    fn a_new_capacity_is_reported_at_once() {
        let status = status_update(&host(8), &new_node(&host(4), &at(0)), &at(1));
        assert_eq!(to_value(status).unwrap()["allocatable"], json!({"cpu": "8"}));
    }

    #[test]
    fn a_node_given_up_on_recovers_and_keeps_what_others_added() {
        let theirs = json!({"type": "KernelDeadlock", "status": "False"});
        let node = json!({"status": {
            "capacity": {"example.com/gpu": "2"},
            "conditions": [theirs, {"type": "Ready", "status": "Unknown"}],
        }});
        let status = status_update(&host(4), &from_value(node).unwrap(), &at(60));
        let status = to_value(status).unwrap();
        assert_eq!(status["allocatable"], json!({"cpu": "4", "example.com/gpu": "2"}));
        assert_eq!(status["conditions"][0], theirs);
        assert_eq!(status["conditions"][1]["status"], "True");
        assert_eq!(status["conditions"][1]["lastTransitionTime"], "1970-01-01T00:01:00Z");
    }

    #[test]
    fn a_fault_and_memory_pressure_are_reported_at_once() {
        let host = host(4);
        let node = new_node(&host, &at(0));
        *host.health.lock() = Health { fault: Some("no CNI".into()), has_memory_pressure: true };
        let status = to_value(status_update(&host, &node, &at(1))).unwrap();
        assert_eq!(status["conditions"][0]["reason"], "KubeletHasInsufficientMemory");
        let ready = &status["conditions"][3];
        assert_eq!([&ready["status"], &ready["message"]], ["False", "no CNI"]);
    }

    #[test]
    fn a_node_of_another_runtime_is_not_taken() {
        let is_ours = |runtime: &str| {
            let node = json!({"status": {"nodeInfo": {"containerRuntimeVersion": runtime}}});
            check_ownership(&host(4), &from_value(node).unwrap()).is_ok()
        };
        assert!(is_ours("") && is_ours("simulated://0.0.1"));
        assert!(!is_ours("containerd://1.6.20"));
    }
}

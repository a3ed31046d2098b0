//! Which pods fit on a node.

mod affinity;
mod ports;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::mem;

use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use lifted::quantity::{ListError, ResourceList, add_list};
use lifted::{pods, taints};

use super::ending::EVICTED;
use super::{has_started, is_critical, is_finished, uid};
use crate::manager::QosClass;
use crate::{Refusal, Runtime};
use ports::HostPort;

/// A refusal names the first resource that is short, and these come before the others.
const CHECKED_FIRST: [&str; 3] = ["pods", "cpu", "memory"];

/// What a node offers to new pods.
pub(super) struct Room<'a> {
    pub(super) node: &'a Node,
    pub(super) allocatable: ResourceList,
    pub(super) has_memory_pressure: bool,
    pub(super) runtime: &'a dyn Runtime,
}

/// What the admitted pods hold.
#[derive(Default)]
struct Taken<'a> {
    resources: ResourceList,
    ports: Vec<HostPort<'a>>,
}

/// One node's verdicts by pod UID. They bind from the moment they are made, before the pods'
/// status shows them.
#[derive(Debug, Default)]
pub(super) struct Ledger(HashMap<String, Result<(), Refusal>>);

impl Ledger {
    pub(super) fn verdict(&self, pod: &Pod) -> Option<Result<(), Refusal>> {
        self.0.get(uid(pod)).cloned()
    }

    /// Given all the node's pods, decides on the new ones, oldest first, and forgets those that
    /// have finished or gone. A pod that has started stays, even if it no longer fits.
    pub(super) fn review<'a>(&mut self, pods: impl Iterator<Item = &'a Pod>, room: &Room<'_>) {
        let mut earlier = mem::take(&mut self.0);
        let mut pods: Vec<_> = (pods.filter(|pod| !is_finished(pod)))
            .map(|pod| (has_started(pod).then_some(Ok(())).or(earlier.remove(uid(pod))), pod))
            .filter(|(verdict, pod)| verdict.is_some() || pod.metadata.deletion_timestamp.is_none())
            .collect();
        pods.sort_by_key(|(verdict, pod)| (verdict.is_none(), &pod.metadata.creation_timestamp));

        let mut taken = Taken::default();
        for (verdict, pod) in pods {
            let verdict = verdict.unwrap_or_else(|| judge(pod, &taken, room));
            if verdict.is_ok() {
                add_list(&mut taken.resources, &demand(pod).unwrap_or_default());
                taken.ports.extend(HostPort::all_of(pod));
            }
            self.0.insert(uid(pod).to_owned(), verdict);
        }
    }
}

fn judge(pod: &Pod, taken: &Taken<'_>, room: &Room<'_>) -> Result<(), Refusal> {
    if room.has_memory_pressure && !may_start_under_pressure(pod) {
        let message = "The node is short of memory, and takes no BestEffort pod";
        return Err(Refusal::new(EVICTED, message));
    }
    room.runtime.admit(pod)?;
    let demand = demand(pod).map_err(|error| {
        let message = format!("The node cannot read the pod's requests: {error}");
        Refusal::unexpected(message)
    })?;
    fit(&demand, &taken.resources, &room.allocatable)?;
    if !pod.spec.as_ref().is_none_or(|spec| affinity::is_met(spec, room.node)) {
        let message = "The node does not match the pod's node selector or required affinity";
        return Err(Refusal::new("NodeAffinity", message));
    }
    match HostPort::all_of(pod).find(|port| taken.ports.iter().any(|other| port.clashes(other))) {
        Some(port) => Err(Refusal::new("NodePorts", format!("The host port {port} is taken"))),
        None => Ok(()),
    }
}

fn may_start_under_pressure(pod: &Pod) -> bool {
    let taint = Taint {
        key: "node.kubernetes.io/memory-pressure".to_owned(),
        effect: "NoSchedule".to_owned(),
        ..Taint::default()
    };
    let tolerations = pod.spec.as_ref().and_then(|spec| spec.tolerations.as_deref());
    QosClass::of(pod) != QosClass::BestEffort
        || is_critical(pod)
        || taints::is_tolerated(&taint, tolerations.unwrap_or_default())
}

/// The pod's requests, and its slot.
fn demand(pod: &Pod) -> Result<ResourceList, ListError> {
    let mut demand = pod.spec.as_ref().map(pods::requests).transpose()?.unwrap_or_default();
    demand.insert("pods".to_owned(), 1.into());
    Ok(demand)
}

fn fit(
    demand: &ResourceList,
    used: &ResourceList,
    allocatable: &ResourceList,
) -> Result<(), Refusal> {
    for resource in CHECKED_FIRST.into_iter().chain(demand.keys().map(String::as_str)) {
        let [wanted, used, total] =
            [demand, used, allocatable].map(|list| list.get(resource).copied().unwrap_or_default());
        if wanted.is_positive() && used + wanted > total {
            return Err(Refusal {
                reason: format!("OutOf{resource}"),
                message: format!(
                    "The node is short of {resource}: the pod needs {wanted}, and {used} of {total} \
                     is taken"
                ),
            });
        }
    }
    Ok(())
}

//! The pod resources API, which tells monitors who holds what.

use std::sync::Arc;

use flotilla_kubelet_api::pod_resources::{
    self as api, Allocatable, ClaimResource, ContainerResources, DynamicResource, GetRequest,
    GetResponse, ListResponse, PodResources,
};
use flotilla_kubelet_api::{CdiDevice, NumaNode, Routes, Status, TopologyInfo};
use flotilla_runtime::{ObjectKey, Store};
use futures::future::ready;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;

use super::claims::uses;
use super::records::{ClaimedDevice, Records, Share};
use super::topology::Bytes;
use super::{Hardware, IdSet};
use crate::pod::{is_finished, lasting_containers, uid};

#[derive(Clone)]
struct Lister {
    hardware: Arc<Hardware>,
    pods: Store<Pod>,
}

pub(super) fn routes(hardware: &Arc<Hardware>, pods: &Store<Pod>) -> Routes {
    let lister = Lister { hardware: hardware.clone(), pods: pods.clone() };
    let (getter, hardware) = (lister.clone(), hardware.clone());
    Routes::default()
        .unary(&api::LIST, move |()| ready(lister.list()))
        .unary(&api::GET, move |request| ready(getter.get(&request)))
        .unary(&api::GET_ALLOCATABLE, move |()| ready(Ok(allocatable(&hardware))))
}

impl Lister {
    fn list(&self) -> Result<ListResponse, Status> {
        let records = self.records()?;
        let active = self.pods.list(None).into_iter().filter(|pod| !is_finished(pod));
        Ok(ListResponse { pods: active.map(|pod| of_pod(&records, &pod)).collect() })
    }

    fn get(&self, request: &GetRequest) -> Result<GetResponse, Status> {
        let records = self.records()?;
        let key = ObjectKey::namespaced(&request.pod_namespace, &request.pod_name);
        let pod = self.pods.get(&key).filter(|pod| !is_finished(pod));
        let pod =
            pod.ok_or_else(|| Status::not_found(format!("no pod {key} runs on this node")))?;
        Ok(GetResponse { pod: Some(of_pod(&records, &pod)) })
    }

    /// An empty answer would tell a monitor that all is free.
    fn records(&self) -> Result<Arc<Records>, Status> {
        if !self.pods.is_synced() {
            return Err(Status::unavailable("the agent has yet to list its pods"));
        }
        Ok(self.hardware.checkpoint.records())
    }
}

/// All that could be given, whether or not it has been.
pub(super) fn allocatable(hardware: &Hardware) -> Allocatable {
    let mut answer = Allocatable::default();
    for (resource, all) in hardware.inventory() {
        let healthy = all.iter().filter(|(_, device)| device.is_healthy);
        answer.devices.extend(healthy.map(|(id, it)| device(&resource, id, &it.nodes)));
    }
    answer.cpu_ids = hardware.pool.cpus.as_ref().map(numbers).unwrap_or_default();
    for (&node, bytes) in hardware.pool.memory.iter().flatten() {
        answer.memory.extend(memory(bytes, &IdSet::from_iter([node])));
    }
    answer
}

pub(super) fn of_pod(records: &Records, pod: &Pod) -> PodResources {
    let containers = pod.spec.iter().flat_map(lasting_containers);
    PodResources {
        name: pod.name_any(),
        namespace: pod.namespace().unwrap_or_default(),
        containers: containers.map(|container| of_container(records, pod, container)).collect(),
    }
}

fn of_container(records: &Records, pod: &Pod, container: &Container) -> ContainerResources {
    let nothing = Share::default();
    let share = records.share(uid(pod), &container.name).unwrap_or(&nothing);
    let devices = share.devices.iter().flat_map(|(resource, grant)| {
        grant.ids.iter().map(move |(id, nodes)| device(resource, id, nodes))
    });
    let claims = uses::of_container(records, pod, container).into_iter();
    let claims = claims.map(|(claim, devices)| DynamicResource {
        claim_name: claim.name.clone(),
        claim_namespace: claim.namespace.clone(),
        claim_resources: devices.into_iter().map(claimed).collect(),
    });
    ContainerResources {
        name: container.name.clone(),
        devices: devices.collect(),
        cpu_ids: numbers(&share.cpus),
        memory: memory(&share.memory, &share.memory_nodes),
        dynamic_resources: claims.collect(),
    }
}

fn device(resource: &str, id: &str, nodes: &IdSet) -> api::Devices {
    let (resource_name, device_ids) = (resource.to_owned(), vec![id.to_owned()]);
    api::Devices { resource_name, device_ids, topology: topology(nodes) }
}

fn claimed(device: &ClaimedDevice) -> ClaimResource {
    ClaimResource {
        cdi_devices: device.cdi_names.iter().map(|name| CdiDevice { name: name.clone() }).collect(),
        driver_name: device.driver.clone(),
        pool_name: device.pool.clone(),
        device_name: device.name.clone(),
    }
}

fn memory(bytes: &Bytes, nodes: &IdSet) -> Vec<api::Memory> {
    let blocks = bytes.iter().filter(|(_, size)| **size > 0).map(|(resource, size)| api::Memory {
        memory_type: resource.clone(),
        size: size.unsigned_abs(),
        topology: topology(nodes),
    });
    blocks.collect()
}

fn topology(nodes: &IdSet) -> Option<TopologyInfo> {
    let all = numbers(nodes).into_iter().map(|id| NumaNode { id });
    (!nodes.is_empty()).then(|| TopologyInfo { nodes: all.collect() })
}

fn numbers(ids: &IdSet) -> Vec<i64> {
    ids.iter().copied().map(i64::from).collect()
}

//! On a fake sysfs, with a device plugin on a real socket.

mod placement;
mod restarts;

use std::fs;
use std::time::Duration;

use flotilla_kubelet_api::device_plugin as api;
use flotilla_kubelet_api::{NumaNode, Peer, Routes, TopologyInfo, socket};
use futures::future::ok;
use futures::{StreamExt, stream};
use serde_json::{Value, from_value, json};
use std::sync::Arc;

use super::*;
use crate::Obstacle;

const GPU: &str = "example.com/gpu";

/// Each NUMA node has 4 cores of 2 threads, and 16Gi of which 2Gi are huge pages. With two nodes,
/// the first has the CPUs 0-3 and 8-11, and 0 and 8 share a core.
fn topology(sockets: u16, nodes: u16) -> Topology {
    let sys = tempfile::tempdir().unwrap();
    let write = |path: String, content: String| {
        let path = sys.path().join("devices/system").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content + "\n").unwrap();
    };
    let cores = nodes * 4;
    write("cpu/online".into(), format!("0-{}", cores * 2 - 1));
    write("node/online".into(), format!("0-{}", nodes - 1));
    for cpu in 0..cores * 2 {
        let (core, dir) = (cpu % cores, format!("cpu/cpu{cpu}/topology"));
        write(format!("{dir}/thread_siblings_list"), format!("{core},{}", core + cores));
        write(format!("{dir}/physical_package_id"), (core * sockets / cores).to_string());
    }
    for node in 0..nodes {
        let (first, dir) = (node * 4, format!("node/node{node}"));
        let cpus = format!("{first}-{},{}-{}", first + 3, first + cores, first + cores + 3);
        write(format!("{dir}/cpulist"), cpus);
        write(format!("{dir}/meminfo"), format!("Node {node} MemTotal:  16777216 kB"));
        write(format!("{dir}/hugepages/hugepages-2048kB/nr_hugepages"), "1024".into());
        write(format!("{dir}/hugepages/hugepages-1048576kB/nr_hugepages"), "0".into());
    }
    Topology::read(sys.path(), 0).unwrap()
}

fn pinning(alignment: Alignment) -> HardwareSettings {
    HardwareSettings { pins_cpus: true, pins_memory: true, alignment, ..Default::default() }
}

/// Two sockets, with the first core and 1Gi of each node reserved.
pub(crate) fn open(dir: &Path, alignment: Alignment) -> Hardware {
    let pool = Pool::new(topology(2, 2), &pinning(alignment), 1500, 2 << 30);
    Hardware::open(dir, pool.unwrap()).unwrap()
}

/// A Guaranteed pod, from its containers' limits. An init container named `sidecar` in them is one.
pub(crate) fn pod(name: &str, init: &[Value], main: &[Value]) -> Pod {
    let containers = |prefix: &str, all: &[Value]| -> Vec<Value> {
        let container = |(index, limits): (usize, &Value)| {
            let mut limits = limits.clone();
            let policy = limits.as_object_mut().unwrap().remove("sidecar").map(|_| "Always");
            json!({"name": format!("{prefix}{index}"), "restartPolicy": policy, "resources": {"limits": limits}})
        };
        all.iter().enumerate().map(container).collect()
    };
    let spec =
        json!({"initContainers": containers("init", init), "containers": containers("app", main)});
    let metadata = json!({"namespace": "ns", "name": name, "uid": name});
    from_value(json!({"metadata": metadata, "spec": spec, "status": {"qosClass": "Guaranteed"}}))
        .unwrap()
}

struct Machine {
    dir: tempfile::TempDir,
    hardware: Arc<Hardware>,
    pods: Vec<Arc<Pod>>,
}

impl Machine {
    fn new(alignment: Alignment) -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { hardware: Arc::new(open(dir.path(), alignment)), dir, pods: Vec::new() }
    }

    /// Registers a plugin whose GPUs `g0`, `g1` and so on are on these NUMA nodes.
    async fn plug_in(&self, nodes: &[i64]) {
        let sockets = tempfile::tempdir_in(self.dir.path()).unwrap().keep();
        let device = |(index, &id)| api::Device {
            id: format!("g{index}"),
            health: api::HEALTHY.into(),
            topology: Some(TopologyInfo { nodes: vec![NumaNode { id }] }),
        };
        let list = api::DeviceList { devices: nodes.iter().enumerate().map(device).collect() };
        let edits =
            api::AllocateResponse { containers: vec![ContainerAllocateResponse::default()] };
        let routes = Routes::default()
            .unary(&api::GET_OPTIONS, |()| ok(api::Options::default()))
            .unary(&api::ALLOCATE, move |_| ok(edits.clone()))
            .streaming(&api::LIST_AND_WATCH, move |()| {
                stream::once(ok(list.clone())).chain(stream::pending()).boxed()
            });
        tokio::spawn(routes.serve(socket::listen(&sockets.join("gpu")).unwrap()));

        let (hardware, kubelet) = (self.hardware.clone(), Peer::at(&sockets.join("kubelet")));
        let listener = socket::listen(&sockets.join("kubelet")).unwrap();
        tokio::spawn(
            async move { plugins::accept_device_plugins(listener, sockets, &hardware).await },
        );
        let register = |version: &str, endpoint: &str, resource: &str| {
            let [version, endpoint, resource_name] =
                [version, endpoint, resource].map(String::from);
            let request = api::RegisterRequest { version, endpoint, resource_name };
            kubelet.call(&api::REGISTER, request, Duration::from_mins(1))
        };
        for (outcome, complaint) in [
            (register("v1alpha", "gpu", GPU).await, "the node speaks v1beta1"),
            (register("v1beta1", "../gpu", GPU).await, "is no name in"),
            (register("v1beta1", "gpu", "cpu").await, "is no extended resource"),
        ] {
            assert!(outcome.unwrap_err().to_string().contains(complaint));
        }
        register("v1beta1", "gpu", GPU).await.unwrap();
        while self.hardware.stock.lock().plugin(GPU).is_none() {
            self.hardware.news().await;
        }
    }

    /// For each container `CPUS/MEMORY NODES/DEVICES`, or else why the pod got nothing.
    async fn admit(&mut self, init: &[Value], main: &[Value]) -> String {
        let pod = Arc::new(pod(&format!("p{}", self.pods.len()), init, main));
        match self.hardware.assign(&pod, &self.pods).await {
            Ok(()) => self.pods.push(pod.clone()),
            Err(Obstacle::Refused(it)) => return format!("{}: {}", it.reason, it.message),
            Err(Obstacle::Awaiting(message)) => return message,
        }
        let records = self.hardware.checkpoint.records();
        let shares = records.pods.get(uid(&pod)).into_iter().flat_map(|pod| &pod.shares);
        let shares = shares.map(|share| {
            let ids: String =
                share.devices.values().flat_map(|it| it.ids.keys().cloned()).collect();
            format!("{}/{}/{ids}", share.cpus, share.memory_nodes)
        });
        shares.collect::<Vec<_>>().join(" ")
    }

    async fn run(&mut self, limits: Value) -> String {
        self.admit(&[], &[limits]).await
    }
}

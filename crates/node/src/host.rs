//! The machine behind a Node.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use flotilla_runtime::ObjectKey;
use futures::future::{self, BoxFuture, FutureExt};
use k8s_openapi::api::core::v1::{ContainerStatus, NodeSystemInfo, Pod};
use lifted::names;
use lifted::quantity::ResourceList;
use parking_lot::Mutex;

use crate::Error;

/// One node that the agent serves.
#[derive(Clone)]
pub struct Host {
    pub(crate) name: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) container_manager: Arc<dyn ContainerManager>,
    /// Only a host that has one needs [upkeep](crate::upkeep).
    pub(crate) machine: Option<Arc<Machine>>,
    pub(crate) health: Arc<Mutex<Health>>,
}

/// What a real host knows of itself beyond its resources.
pub(crate) struct Machine {
    pub(crate) address: IpAddr,
    /// Where it serves logs, exec and metrics.
    pub(crate) port: u16,
    pub(crate) system: NodeSystemInfo,
    /// How long memory must have been ample before the pressure counts as over.
    pub(crate) pressure_period: Duration,
}

/// What a Node's conditions report.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Health {
    pub(crate) fault: Option<String>,
    pub(crate) has_memory_pressure: bool,
}

impl Host {
    /// A host whose Node is called `name`, which must also be valid as its hostname label.
    pub fn new(
        name: &str,
        runtime: Arc<dyn Runtime>,
        container_manager: Arc<dyn ContainerManager>,
    ) -> Result<Self, Error> {
        Self::check_name(name)?;
        let name = name.to_owned();
        let (labels, health) = (BTreeMap::new(), Arc::default());
        Ok(Self { name, labels, runtime, container_manager, machine: None, health })
    }

    pub(crate) fn check_name(name: &str) -> Result<(), Error> {
        let checked = names::dns_subdomain(name).and(names::label_value(name));
        checked.map_err(|cause| Error::Name { name: name.to_owned(), cause })
    }

    /// Keeps a label on the Node, beside the well-known ones.
    #[must_use]
    pub fn with_label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }
}

/// Runs pods' containers.
///
/// Calls for one pod never overlap. Any call may be repeated, also by a restarted agent.
pub trait Runtime: Send + Sync {
    /// What the Node reports as its runtime: `name://version`.
    fn version(&self) -> String;

    /// Brings the pod's containers towards its spec, and reports them as they are now.
    fn sync_pod<'a>(&'a self, pod: &'a Pod) -> BoxFuture<'a, Result<PodState, HostError>>;

    /// Stops the pod's containers within its grace period, and reports how they ended.
    fn stop_pod<'a>(&'a self, pod: &'a Pod) -> BoxFuture<'a, Result<PodState, HostError>>;

    /// Removes whatever is left of the pod with this UID, running or not.
    fn remove_pod<'a>(&'a self, uid: &'a str) -> BoxFuture<'a, Result<(), HostError>>;

    /// Refuses a pod that asks for something which this runtime cannot give.
    fn admit(&self, _pod: &Pod) -> Result<(), Refusal> {
        Ok(())
    }

    /// Whether the pod has a sandbox on this machine now.
    fn is_running<'a>(&'a self, _pod: &'a Pod) -> BoxFuture<'a, Result<bool, HostError>> {
        future::ok(true).boxed()
    }

    /// Whether a driver has yet to unprepare a claim of the pod with this UID.
    fn holds_claims(&self, _uid: &str) -> bool {
        false
    }

    /// Whether a started container's resources follow changes to its spec.
    fn can_resize(&self) -> bool {
        true
    }

    /// Why no pod can be started now, if so.
    fn fault(&self) -> Option<String> {
        None
    }

    /// The UIDs of the pods of which anything is left.
    fn residents(&self) -> BoxFuture<'_, Result<Vec<String>, HostError>> {
        future::ok(Vec::new()).boxed()
    }

    /// Waits until some pods need another pass although their Pods are unchanged, and names them.
    fn changes(&self) -> BoxFuture<'_, Vec<ObjectKey>> {
        future::pending().boxed()
    }
}

/// Knows the machine's resources and sets each pod's share aside.
///
/// Calls for one pod never overlap. Any call may be repeated, also by a restarted agent.
pub trait ContainerManager: Send + Sync {
    /// Everything that the machine has, `pods` included.
    fn capacity(&self) -> ResourceList;

    /// The part of its capacity that pods may request.
    fn allocatable(&self) -> ResourceList;

    /// Waits until its capacity or a device's health has changed, or an [`Obstacle`] may have gone.
    fn changes(&self) -> BoxFuture<'_, ()> {
        future::pending().boxed()
    }

    /// Chooses the devices, CPUs and memory of a pod that fits the node and has not started.
    /// `neighbours` are all the pods that are bound to the node.
    fn assign<'a>(
        &'a self,
        _pod: &'a Pod,
        _neighbours: &'a [Arc<Pod>],
    ) -> BoxFuture<'a, Result<(), Obstacle>> {
        future::ok(()).boxed()
    }

    /// Whether it knows which devices the pod with this UID has, if the pod has any.
    fn has_assigned(&self, _uid: &str) -> bool {
        true
    }

    /// Makes a place for the pod, before any of its containers starts.
    fn prepare_pod<'a>(&'a self, pod: &'a Pod) -> BoxFuture<'a, Result<(), HostError>>;

    /// Gives up the place of the pod with this UID, after its containers are gone.
    fn release_pod<'a>(&'a self, uid: &'a str) -> BoxFuture<'a, Result<(), HostError>>;

    /// The UIDs of pods whose places may have been left behind.
    fn residents(&self) -> Result<Vec<String>, HostError> {
        Ok(Vec::new())
    }

    /// Whether available memory is below the eviction threshold.
    fn is_short_of_memory(&self) -> Result<bool, HostError> {
        Ok(false)
    }

    /// The working set of the pod with this UID in bytes, if it has a place.
    fn memory_in_use(&self, _uid: &str) -> Option<i64> {
        None
    }
}

/// Why a pod may not start on a node, or may not go on. It fails with this reason and message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// The kubelet's word for it, such as `OutOfcpu`.
    pub reason: String,
    /// A sentence for people.
    pub message: String,
}

impl Refusal {
    pub(crate) fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into() }
    }

    /// What the kubelet says when it has no reason of its own for a refusal.
    pub(crate) fn unexpected(message: String) -> Self {
        Self::new("UnexpectedAdmissionError", message)
    }
}

/// Why a pod that fits a node has not been given its hardware.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    /// It cannot have it, and fails.
    Refused(Refusal),
    /// It stays pending, with this message.
    Awaiting(String),
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// What a [`Runtime`] sees of a pod. The agent derives the phase and conditions from it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodState {
    /// Whether the pod's sandbox and network are up.
    pub sandbox_ready: bool,
    /// The pod's address, once it has one.
    pub ip: Option<IpAddr>,
    /// One entry for each init container, in the spec's order.
    pub init_containers: Vec<ContainerStatus>,
    /// One entry for each container, in the spec's order.
    pub containers: Vec<ContainerStatus>,
    /// When to look again, if the state can change while the Pod does not.
    pub recheck_after: Option<Duration>,
}

/// A failure on the machine. The agent tries again, with back-off.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}")]
pub struct HostError {
    /// What was being done, such as `create the sandbox`.
    pub action: &'static str,
    /// Why it failed.
    pub source: Box<dyn std::error::Error + Send + Sync>,
}

impl HostError {
    /// For `map_err`.
    pub(crate) fn during<E>(action: &'static str) -> impl FnOnce(E) -> Self
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        move |source| Self { action, source: source.into() }
    }
}

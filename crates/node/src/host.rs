//! The machine behind a Node.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use lifted::names;
use lifted::quantity::ResourceList;

use crate::Error;

/// One node that the agent serves.
#[derive(Clone)]
pub struct Host {
    pub(crate) name: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) container_manager: Arc<dyn ContainerManager>,
}

impl Host {
    /// A host whose Node is called `name`, which must also be valid as its hostname label.
    pub fn new(
        name: &str,
        runtime: Arc<dyn Runtime>,
        container_manager: Arc<dyn ContainerManager>,
    ) -> Result<Self, Error> {
        let name = name.to_owned();
        if let Err(cause) = names::dns_subdomain(&name).and(names::label_value(&name)) {
            return Err(Error::Name { name, cause });
        }
        Ok(Self { name, labels: BTreeMap::new(), runtime, container_manager })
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
}

/// Knows the machine's resources and sets each pod's share aside.
///
/// Calls for one pod never overlap. Any call may be repeated, also by a restarted agent.
pub trait ContainerManager: Send + Sync {
    /// Everything that the machine has, `pods` included.
    fn capacity(&self) -> ResourceList;

    /// The part of its capacity that pods may request.
    fn allocatable(&self) -> ResourceList;

    /// Makes a place for the pod, before any of its containers starts.
    fn prepare_pod<'a>(&'a self, pod: &'a Pod) -> BoxFuture<'a, Result<(), HostError>>;

    /// Gives up the place of the pod with this UID, after its containers are gone.
    fn release_pod<'a>(&'a self, uid: &'a str) -> BoxFuture<'a, Result<(), HostError>>;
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

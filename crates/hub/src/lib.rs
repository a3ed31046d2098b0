//! Flotilla's control plane: every controller and the admission webhooks, over one shared cache.
//!
//! [`install`] prepares a hub's API server, [`run`] is the control plane, and [`membership`] adds
//! and removes clusters. Controllers decide nothing: they gather a snapshot, ask the planner, and
//! write what differs.

pub mod brake;
mod certificate;
mod controllers;
mod definition;
mod extenders;
mod identity;
pub mod install;
mod leadership;
pub mod leftovers;
mod losses;
pub mod membership;
mod metrics;
mod proxy;
mod replica;
pub mod restore;
pub mod rollouts;
mod server;
mod settings;
mod state;
mod templates;
mod twin;
mod undecodable;

use std::{
    io,
    net::{SocketAddr, TcpListener},
    pin::pin,
    time::Duration,
};

pub use flotilla_member::Probing;
pub use flotilla_planner::{OnNoFit, brake::BrakeRules, moves::EvictionRules};
use flotilla_runtime::{
    RequestError, connect,
    election::{self, Election},
};
pub use flotilla_scheduler::{Registry, Schedulers};
use tokio::task::{JoinError, JoinSet};

use self::{certificate::Certificate, extenders::Extenders, replica::Replica};
pub use self::{extenders::ExtenderError, settings::Settings};

/// What a preview takes from the hub, so that the two cannot come to differ.
pub mod shared {
    pub use crate::{
        controllers::{clusters::taints::wanted as wanted_taints, kinds::choose_versions},
        extenders::Extenders,
        state::{indexes, matching::policies_for},
        templates::can_watch,
    };
}

/// How the control plane runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where it serves webhooks, the cluster proxy, health and metrics, over HTTPS.
    pub listen: SocketAddr,
    /// What happens to a placed workload when no cluster fits it any more.
    pub on_no_fit: OnNoFit,
    /// The scheduling profiles.
    pub schedulers: Schedulers,
    /// The SchedulerConfiguration that they were built from, if any.
    pub scheduler_configuration: Option<serde_json::Value>,
    /// How long replicas must be unschedulable on a member before they move.
    pub unschedulable_threshold: Duration,
    /// When evictions pause, and when they give up waiting.
    pub eviction: EvictionRules,
    /// The time between one workload's eviction and the next, once a burst is spent.
    pub eviction_interval: Duration,
    /// How much one change may remove without approval.
    pub brake: BrakeRules,
    /// How members' health is judged.
    pub probing: Probing,
    /// How long other replicas wait for a leader that has fallen silent.
    pub lease_duration: Duration,
    /// Whether deletions on members wait, as they should after a restore.
    pub hold_deletions: bool,
    /// How long a pull member's agent may be silent before its readiness is unknown.
    pub agent_grace_period: Duration,
    /// Whether every step gets an Event, and not only placements and failures.
    pub tells_every_step: bool,
}

impl Options {
    fn planner(&self) -> flotilla_planner::Planner {
        flotilla_planner::Planner {
            schedulers: self.schedulers.clone(),
            on_no_fit: self.on_no_fit,
            unschedulable_threshold: self.unschedulable_threshold,
            eviction: self.eviction,
            brake: self.brake,
        }
    }
}

/// The control plane could not start, or has ended.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kubeconfig's credentials are unusable.
    #[error(transparent)]
    Connect(#[from] connect::Error),
    /// The hub's API server is unreachable or refuses us.
    #[error("cannot use the hub's API server")]
    Request(#[from] RequestError),
    /// What `init` creates is missing.
    #[error("the hub is not installed on this API server ({0}); run `flotilla init` first")]
    NotInstalled(String),
    /// The replica cannot stand for leader.
    #[error(transparent)]
    Election(#[from] election::Error),
    /// The scheduler's configuration is unusable.
    #[error(transparent)]
    Extender(#[from] ExtenderError),
    /// The listener or its certificate is unusable.
    #[error("cannot serve on {0}")]
    Serve(SocketAddr, #[source] io::Error),
    /// A controller's own loop has panicked.
    #[error("a controller has stopped")]
    Stopped(#[from] JoinError),
}

/// Runs one replica of the control plane against the API server that `config` names, until `stop`
/// resolves. It may also be dropped or killed at any point.
pub async fn run(
    config: kube::Config,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    // Or a replica would learn of its bad configuration only when it is needed.
    Extenders::new(&options.schedulers)?;
    let cannot_serve = |cause| Error::Serve(options.listen, cause);
    let listener = TcpListener::bind(options.listen).map_err(cannot_serve)?;
    let config = identity::assume(config);
    let transport = connect::transport(config.clone())?;
    let client = transport.client();
    let mut stop = pin!(stop);
    let certificate = tokio::select! {
        certificate = Certificate::load(&client, options.listen) => certificate?,
        () = &mut stop => return Ok(()),
    };

    let mut tasks = JoinSet::new();
    let replica = Replica::start(&client, &options, &mut tasks);
    let server = certificate.server();
    tasks.spawn(certificate.maintain(replica.metrics.queue("certificate")));
    let election = Election::new(config, leadership::candidate(&listener, &options))?;
    let lead = |fence| leadership::lead(&replica, &transport, &options, fence);

    tracing::info!("serving on https://{}", options.listen);
    tokio::select! {
        ended = server.serve(listener, server::routes(&replica)) => ended.map_err(cannot_serve),
        ended = election.run(stop, lead) => ended.unwrap_or(Ok(())),
        Some(Err(panic)) = tasks.join_next() => Err(panic.into()),
    }
}

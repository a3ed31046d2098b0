//! Flotilla's control plane: every controller and the admission webhooks, over one shared cache.
//!
//! [`install`] prepares a hub's API server, [`run`] is the control plane, and [`membership`] adds
//! and removes clusters. Controllers decide nothing: they gather a snapshot, ask the planner, and
//! write what differs.

mod certificate;
mod controllers;
mod definition;
mod extenders;
mod identity;
pub mod install;
pub mod membership;
mod server;
mod state;
mod templates;
mod twin;

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

pub use flotilla_member::Probing;
pub use flotilla_planner::OnNoFit;
use flotilla_runtime::{RequestError, connect};
pub use flotilla_scheduler::{Registry, Schedulers};
use tokio::task::{JoinError, JoinSet};

pub use self::extenders::ExtenderError;
use self::{certificate::Certificate, extenders::Extenders, state::Hub};

/// How the control plane runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where it serves webhooks, health and metrics, over HTTPS.
    pub listen: SocketAddr,
    /// What happens to a placed workload when no cluster fits it any more.
    pub on_no_fit: OnNoFit,
    /// The scheduling profiles.
    pub schedulers: Schedulers,
    /// How long replicas must be unschedulable on a member before they move.
    pub unschedulable_threshold: Duration,
    /// How members' health is judged.
    pub probing: Probing,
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

/// Runs the control plane against the API server that `config` names, until dropped. It may be
/// dropped or killed at any point.
pub async fn run(config: kube::Config, options: Options) -> Result<(), Error> {
    let extenders = Extenders::new(&options.schedulers)?;
    let cannot_serve = |cause| Error::Serve(options.listen, cause);
    let listener = TcpListener::bind(options.listen).map_err(cannot_serve)?;
    let client = identity::assume(config)?;
    let certificate = Certificate::load(&client, options.listen).await?;

    let mut tasks = JoinSet::new();
    let hub = Arc::new(Hub::new(client, &options, extenders, &mut tasks));
    controllers::start(&hub, &mut tasks);
    hub.follow(&mut tasks);
    let server = certificate.server();
    tasks.spawn(certificate.maintain(hub.metrics.queue("certificate")));

    tracing::info!("serving on https://{}", options.listen);
    tokio::select! {
        ended = server.serve(listener, server::routes(&hub)) => ended.map_err(cannot_serve),
        Some(Err(panic)) = tasks.join_next() => Err(panic.into()),
    }
}

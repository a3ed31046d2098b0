//! Flotilla's control plane: every controller and the admission webhooks, over one shared cache.
//!
//! It gives propagation its reads, writes, queues and timers, and decides nothing about a template
//! itself. Each layer below uses only those before it.

// What the hub and operators' commands agree on.
pub mod access;
pub mod identity;

// Plumbing.
mod error;
mod extenders;
mod host;

mod options;
mod settings;

// One term's state, and the controllers that share it.
mod controllers;
mod metrics;
mod state;

// What every replica runs, leader or not.
pub mod certificate;
mod leadership;
mod prometheus;
mod proxy;
mod replica;
mod server;
mod views;

use std::{net::TcpListener, pin::pin};

pub use flotilla_member::Probing;
pub use flotilla_planner::{OnNoFit, Planner, brake::BrakeRules, moves::EvictionRules};
use flotilla_runtime::{connect, election::Election};
pub use flotilla_scheduler::{Registry, Schedulers};
use tokio::task::JoinSet;

use self::{certificate::Certificate, extenders::Extenders, replica::Replica};
pub use self::{error::Error, extenders::ExtenderError, options::Options};

/// Runs one replica of the control plane against the API server that `config` names, until `stop`
/// resolves. It may also be dropped or killed at any point.
pub async fn run(
    config: kube::Config,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    // Or a replica would learn of its bad configuration only when it is needed.
    Extenders::new(&options.planner.schedulers)?;
    let cannot_serve = |cause| Error::Serve(options.listen, cause);
    let listener = TcpListener::bind(options.listen).map_err(cannot_serve)?;
    let impersonator = connect::client(identity::speaking_as(None, config.clone()))?;
    let config = identity::assume(config);
    let transport = connect::transport(config.clone())?;
    let client = transport.client();
    let mut stop = pin!(stop);
    let certificate = tokio::select! {
        certificate = Certificate::load(&client, options.listen) => certificate?,
        () = &mut stop => return Ok(()),
    };

    let mut tasks = JoinSet::new();
    let replica =
        Replica::start(&client, impersonator, certificate.path_keys.clone(), &options, &mut tasks);
    let server = certificate.server();
    let keys = server::Keys {
        paths: certificate.path_keys.clone(),
        metrics_token_file: options.metrics_token_file.clone(),
    };
    tasks.spawn(certificate.maintain(replica.metrics.queue("certificate")));
    let election = Election::new(config, leadership::candidate(&listener, &options))?;
    let lead = |fence| leadership::lead(&replica, &transport, &options, fence);

    tracing::info!("serving on https://{}", options.listen);
    tokio::select! {
        ended = server.serve(listener, server::routes(&replica, &client, keys)) => ended.map_err(cannot_serve),
        ended = election.run(stop, lead) => ended.unwrap_or(Ok(())),
        Some(Err(panic)) = tasks.join_next() => Err(panic.into()),
    }
}

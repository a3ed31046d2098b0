//! `metrics.k8s.io` for a cluster whose nodes are all on this machine, as a local fleet's are.
//!
//! It stands in for metrics-server, which cannot run where pods are simulated or have no way to the
//! API server. A real node's figures come from its agent. A simulated pod uses what its
//! [annotation](USAGE_ANNOTATION) says.

mod figures;
mod registration;
mod routes;
mod scraper;

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flotilla_runtime::aggregation::FrontProxy;
use flotilla_runtime::connect;
use flotilla_runtime::tls::{Identity, Server};
use kube::{Client, Config};

use crate::{HostError, files};
pub use figures::USAGE_ANNOTATION;
use scraper::Scraper;

/// The name that the serving certificate must have.
pub const SERVER_NAME: &str = "flotilla-metrics.kube-system.svc";

const GROUP: &str = "metrics.k8s.io";
const VERSION: &str = "v1beta1";
const API_VERSION: &str = "metrics.k8s.io/v1beta1";

/// Where to serve, and as whom.
#[derive(Debug, Clone)]
pub struct Settings {
    /// On loopback.
    pub port: u16,
    /// The serving certificate.
    pub certificate: PathBuf,
    /// Its key.
    pub key: PathBuf,
    /// Its authority, which the API server is told to trust.
    pub authority: PathBuf,
}

/// What requests are answered from.
struct Backend {
    client: Client,
    front_proxy: FrontProxy,
    scraper: Scraper,
    is_registered: AtomicBool,
}

/// Registers the API with the cluster of `config`, and serves it until dropped. It waits out an API
/// server that is down. The credentials in `config` are also shown to the nodes.
pub async fn run(config: Config, settings: Settings) -> Result<Infallible, HostError> {
    let read = |path| files::read(path).map_err(HostError::during("set up TLS"));
    let identity =
        Identity { certificate: read(&settings.certificate)?, key: read(&settings.key)? };
    let authority = read(&settings.authority)?;
    let server = Server::asking_for_certificates(identity).await;
    let server = server.map_err(HostError::during("set up TLS"))?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, settings.port));
    let listener = listener.map_err(HostError::during("listen"))?;
    let client =
        connect::client(config.clone()).map_err(HostError::during("use the kubeconfig"))?;
    let backend = Arc::new(Backend {
        front_proxy: FrontProxy::new(&client),
        scraper: Scraper::new(&client, config),
        is_registered: AtomicBool::new(false),
        client,
    });

    let registration = async {
        registration::register(&backend.client, settings.port, &authority).await;
        backend.is_registered.store(true, Ordering::Relaxed);
    };
    let background = async {
        tokio::join!(backend.front_proxy.follow(), backend.scraper.run(), registration);
        Ok(())
    };
    tokio::try_join!(server.serve(listener, routes::all(&backend)), background)
        .map_err(HostError::during("serve"))?;
    std::future::pending().await
}

//! From a kubeconfig to a client.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use kube::{
    Client, Config,
    config::{InferConfigError, KubeConfigOptions, Kubeconfig, KubeconfigError},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// No client could be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The named file is unreadable or lacks the context.
    #[error("cannot use the kubeconfig {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<KubeconfigError>,
    },
    /// The default kubeconfig is unreadable or lacks the context.
    #[error("cannot use the default kubeconfig: {0}")]
    Context(Box<KubeconfigError>),
    /// Neither a kubeconfig nor a pod's credentials were found.
    #[error("no cluster is configured; pass --kubeconfig or set KUBECONFIG ({0})")]
    Unconfigured(Box<InferConfigError>),
    /// The certificates, key or proxy are unusable.
    #[error("cannot make a client: {0}")]
    Client(Box<kube::Error>),
}

/// Reads `kubeconfig`. Without one: `KUBECONFIG`, `~/.kube/config`, then the pod's own credentials.
pub async fn config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config, Error> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
    match (kubeconfig, context) {
        (Some(path), _) => {
            let failed = |cause| Error::File { path: path.to_owned(), cause: Box::new(cause) };
            let file = Kubeconfig::read_from(path).map_err(failed)?;
            Config::from_custom_kubeconfig(file, &options).await.map_err(failed)
        }
        (None, Some(_)) => {
            Config::from_kubeconfig(&options).await.map_err(|cause| Error::Context(cause.into()))
        }
        (None, None) => Config::infer().await.map_err(|cause| Error::Unconfigured(cause.into())),
    }
}

/// A client that never retries by itself: kube's retries take minutes, unseen by any deadline or
/// queue.
pub fn client(mut config: Config) -> Result<Client, Error> {
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Client::try_from(config).map_err(|cause| Error::Client(cause.into()))
}

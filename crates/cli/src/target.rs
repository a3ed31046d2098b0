use std::path::PathBuf;

use flotilla_runtime::connect;
use kube::config::Kubeconfig;

use crate::progress;

/// The flags that choose a cluster.
#[derive(clap::Args)]
pub struct Target {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's own credentials]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context in that kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Target {
    pub async fn config(&self) -> Result<kube::Config, connect::Error> {
        connect::config(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    /// The kubeconfig itself, with the chosen context as its current one.
    pub fn file(&self) -> Result<Kubeconfig, connect::Error> {
        let mut file = connect::file(self.kubeconfig.as_deref())?;
        file.current_context = self.context.clone().or(file.current_context);
        Ok(file)
    }

    pub async fn client(&self) -> Result<kube::Client, connect::Error> {
        Ok(connect::transport(self.config().await?)?.metered(progress::count_bytes).client())
    }
}

/// A client for `--cluster-kubeconfig` and `--cluster-context`, if the first is given.
pub async fn member_client(
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
) -> Result<Option<kube::Client>, connect::Error> {
    Ok(match kubeconfig {
        Some(_) => Some(Target { kubeconfig, context }.client().await?),
        None => None,
    })
}

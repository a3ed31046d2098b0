//! Reaching members through the hub's cluster proxy.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use flotilla_admin::membership::check_name;
use flotilla_runtime::{with_causes, within};
use kube::Client;

use crate::{output::one_line, target::Target};

/// For an answer that is not a stream. Longer than the proxy takes to give up on connecting.
pub const DEADLINE: Duration = Duration::from_secs(15);

/// The flags that choose one member.
#[derive(clap::Args)]
pub struct Member {
    /// The member cluster
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    cluster: String,
    #[command(flatten)]
    hub: Target,
}

impl Member {
    /// See [`on`].
    pub async fn with<T>(&self, work: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
        on(&proxy(&self.hub).await?, &self.cluster, work).await
    }
}

/// Runs `work` with a client of a member. Its error may quote the member, and is made harmless.
pub async fn on<T>(
    hub: &Client,
    cluster: &str,
    work: impl AsyncFnOnce(Client) -> Result<T>,
) -> Result<T> {
    let outcome = work(flotilla_proxy::in_fleet(hub, cluster)).await;
    outcome.map_err(|error| anyhow!(complaint(cluster, &error)))
}

/// A client of the hub, once its proxy is known to answer.
pub async fn proxy(hub: &Target) -> Result<Client> {
    let hub = hub.client().await?;
    let request = http::Request::get(flotilla_proxy::api_path()).body(Vec::new())?;
    match within(DEADLINE, hub.request_text(request)).await {
        Ok(_) => Ok(hub),
        Err(error) if error.is_not_found() => bail!(
            "this API server has no cluster proxy; check --kubeconfig, or run `flotilla init --cluster-proxy=on`"
        ),
        Err(error) if error.status().is_some_and(|status| status.code == 503) => {
            bail!("the cluster proxy does not answer; is `flotilla hub` running?")
        }
        Err(error) => Err(error).context("cannot use the hub"),
    }
}

/// What went wrong on a member, as one line that cannot steer the terminal.
pub fn complaint(cluster: &str, error: &anyhow::Error) -> String {
    let causes = one_line(&with_causes(error.as_ref()));
    // The proxy's own messages begin with the name.
    if causes.starts_with(&format!("{cluster} ")) { causes } else { format!("{cluster}: {causes}") }
}

/// Parses a cluster's name.
pub fn cluster_name(text: &str) -> Result<String, String> {
    check_name(text).map(|()| text.to_owned()).map_err(|error| error.to_string())
}

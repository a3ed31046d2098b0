use std::time::Duration;

use flotilla_api::{Metadata, cluster::Cluster};
use flotilla_runtime::{Endpoint, ObjectKey};
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use tokio::time::Instant;

use super::{Error, Poll, account, cluster_id, wait};

/// What [`unjoin`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// The cluster was Ready, so the hub took its copies back.
    Emptied,
    /// The cluster was not Ready, so its copies are still on it.
    Abandoned,
    /// It had left already, and only the hub's account or the agent on it remained.
    AlreadyGone,
}

/// Removes a member, and waits up to `timeout` until the hub has let go of it. With a client for
/// the member, also removes the hub's account or the agent there.
pub async fn unjoin(
    hub: &Client,
    name: &str,
    member: Option<&Client>,
    timeout: Duration,
) -> Result<Departure, Error> {
    let (clusters, key) = (Endpoint::of::<Cluster>(hub), ObjectKey::global(name));
    let read = || async {
        match clusters.get::<Cluster>(&key).await {
            Err(error) if error.is_not_found() => Err(Error::NotInstalled),
            read => read.map_err(Error::cannot("read the Cluster")),
        }
    };
    let mut departure = Departure::AlreadyGone;
    if let Some(cluster) = read().await? {
        if let Some(member) = member
            && cluster.spec.id.is_some()
            && cluster_id(member).await? != cluster.spec.id
        {
            return Err(Error::OtherCluster(name.to_owned()));
        }
        clusters
            .delete(&key, cluster.metadata.uid())
            .await
            .map_err(Error::cannot("delete the Cluster"))?;
        let was_ready = parking_lot::Mutex::new(cluster.is_ready());
        wait(Instant::now() + timeout, || async {
            Ok(match read().await?.filter(|now| now.metadata.uid == cluster.metadata.uid) {
                Some(leaving) => {
                    if let Some(copies) = crate::brake::held_copies(&leaving) {
                        return Err(Error::Braked(name.to_owned(), copies));
                    }
                    *was_ready.lock() &= leaving.is_ready();
                    Poll::Pending(format!(
                        "the hub is still removing {name}; is `flotilla hub` running?"
                    ))
                }
                None => Poll::Ready(()),
            })
        })
        .await?;
        departure = if was_ready.into_inner() { Departure::Emptied } else { Departure::Abandoned };

        // The garbage collector would follow, but a new `join` could then lose its Secrets to it.
        for secret in
            [cluster.spec.secret_ref, cluster.spec.impersonator_secret_ref].iter().flatten()
        {
            let key = ObjectKey::namespaced(&secret.namespace, &secret.name);
            (account::remove_if_present(&Endpoint::of::<Secret>(hub), &key).await)
                .map_err(Error::cannot("delete the member's credentials from the hub"))?;
        }
    }
    let mut had_account = false;
    if let Some(member) = member {
        had_account = (account::remove(member, name).await)
            .map_err(Error::cannot("remove the hub's account from the member"))?;
        had_account |= flotilla_agent::uninstall(member, name).await?;
    }
    if departure == Departure::AlreadyGone && !had_account {
        return Err(Error::NotJoined(name.to_owned()));
    }
    Ok(departure)
}

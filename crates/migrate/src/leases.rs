//! Whether the controllers of either side are running, going by their Leases.

use std::time::Duration;

use flotilla_api::{
    Metadata,
    names::{CLUSTER_NAMESPACE, HUB_NAMESPACE},
};
use flotilla_runtime::{Endpoint, ObjectKey};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Client;
use tokio::time::Instant;

use crate::Error;

const POLL: Duration = Duration::from_millis(500);
/// A holder with a longer Lease still renews it within this.
const LONGEST_WAIT: Duration = Duration::from_mins(1);
/// An agent's heartbeat states no length. This is how long a hub waits for one by default.
const HEARTBEAT_SECONDS: i32 = 40;

/// The Leases that somebody renews. Clocks may disagree, so it watches them for a while.
pub(crate) async fn renewed(client: &Client) -> Result<Vec<String>, Error> {
    let list = async || {
        let listed = Endpoint::of::<Lease>(client).list::<Lease>(None).await;
        let leases = listed.map_err(Error::cannot("list the Leases"))?;
        Ok::<_, Error>(leases.into_iter().filter(is_held_by_a_controller).collect::<Vec<_>>())
    };
    let (first, now) = (list().await?, Timestamp::now());
    let wait = first.iter().map(|lease| time_to_watch(lease, now)).max();
    let deadline = Instant::now() + wait.unwrap_or_default();
    let mut renewed = Vec::new();
    while Instant::now() < deadline {
        tokio::time::sleep(POLL).await;
        let mut leases = list().await?;
        leases.retain(|lease| !first.contains(lease));
        renewed = leases.iter().map(|lease| ObjectKey::of(&lease.metadata).to_string()).collect();
        if renewed.len() >= first.len() {
            break;
        }
    }
    Ok(renewed)
}

/// Karmada's controller manager, schedulers and agents, or a hub or its agents.
fn is_held_by_a_controller(lease: &Lease) -> bool {
    let namespace = lease.metadata.namespace.as_deref();
    // Karmada's heartbeats have a length, and its own Leases already tell whether it runs.
    let is_heartbeat = namespace == Some(CLUSTER_NAMESPACE)
        && lease.spec.as_ref().is_some_and(|spec| spec.lease_duration_seconds.is_none());
    let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref());
    holder.is_some_and(|holder| !holder.is_empty())
        && (lease.metadata.name().starts_with("karmada-")
            || namespace == Some(HUB_NAMESPACE)
            || is_heartbeat)
}

/// Until it has run out by our clock, and at least for a third of its length, in which a holder renews.
fn time_to_watch(lease: &Lease, now: Timestamp) -> Duration {
    let spec = lease.spec.clone().unwrap_or_default();
    let seconds = spec.lease_duration_seconds.unwrap_or(HEARTBEAT_SECONDS).unsigned_abs();
    let length = Duration::from_secs(seconds.into()).min(LONGEST_WAIT);
    let age = spec.renew_time.and_then(|at| now.duration_since(at.0).try_into().ok());
    length.saturating_sub(age.unwrap_or_default()).max(length / 3)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(name: &str, holder: &str, renewed_at: i64) -> Lease {
        let renewed_at = format!("{:.6}", Timestamp::from_second(renewed_at).unwrap());
        let spec =
            json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed_at});
        serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
    }

    #[test]
    fn kubernetes_own_leases_and_freed_ones_do_not_count() {
        assert!(is_held_by_a_controller(&lease("karmada-scheduler", "a", 0)));
        assert!(!is_held_by_a_controller(&lease("karmada-scheduler", "", 0)));
        assert!(!is_held_by_a_controller(&lease("kube-controller-manager", "a", 0)));
    }

    #[test]
    fn an_agents_heartbeat_counts() {
        let metadata = json!({"namespace": CLUSTER_NAMESPACE, "name": "edge"});
        let heartbeat = json!({"metadata": metadata, "spec": {"holderIdentity": "edge"}});
        assert!(is_held_by_a_controller(&serde_json::from_value(heartbeat).unwrap()));
    }

    #[test]
    fn a_lease_is_watched_whatever_its_holders_clock_says() {
        let now = Timestamp::from_second(1000).unwrap();
        let seconds = [998, 0, 5000].map(|at| time_to_watch(&lease("a", "a", at), now).as_secs());
        assert_eq!(seconds, [13, 5, 15]);
    }
}

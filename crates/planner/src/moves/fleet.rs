//! Whether the hub should believe what it sees of the fleet.

use flotilla_api::{Metadata, cluster::Cluster, conditions, keys};
use jiff::Timestamp;
use lifted::taints::NO_SCHEDULE;

/// When most clusters seem to fail together, the hub's own network is the likelier fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    MostlyDown {
        down: usize,
        of: usize,
    },
    /// Enough clusters have been Ready since then.
    UpSince(Timestamp),
}

impl Outlook {
    pub(crate) fn of(clusters: &[&Cluster], tolerated_percent: u8) -> Self {
        let members = clusters.iter().filter(|cluster| !cluster.metadata.is_deleting());
        let probed: Vec<_> = members.filter_map(|cluster| cluster.readiness()).collect();
        let mut up: Vec<Timestamp> = (probed.iter().filter(|ready| conditions::holds(ready)))
            .map(|ready| ready.last_transition_time.0)
            .collect();
        up.sort_unstable();
        let tolerated = probed.len() * usize::from(tolerated_percent) / 100;
        let Some(last_needed) = probed.len().checked_sub(tolerated + 1) else {
            return Self::UpSince(Timestamp::MIN);
        };
        up.get(last_needed)
            .map_or(Self::MostlyDown { down: probed.len() - up.len(), of: probed.len() }, |since| {
                Self::UpSince(*since)
            })
    }
}

/// Whether a cluster is Ready but still tainted for its outage. One write removes the hub's own
/// taint and those of its policies, so the first speaks for the rest.
pub(crate) fn has_stale_taints(cluster: &Cluster) -> bool {
    let is_outage = |key: &str| [keys::NOT_READY_TAINT, keys::UNREACHABLE_TAINT].contains(&key);
    let mut taints = cluster.spec.taints.iter();
    cluster.is_ready() && taints.any(|taint| is_outage(&taint.key) && taint.effect == NO_SCHEDULE)
}

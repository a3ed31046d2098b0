//! Whether the hub should believe what it sees of the fleet.

use flotilla_api::{Metadata, cluster::Cluster, conditions};
use jiff::Timestamp;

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

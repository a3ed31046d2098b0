//! Notices when a pull cluster's agent falls silent.
//!
//! Silence is measured on the hub's clock, from when it saw the Lease change. The times in the
//! Lease are the agent's, and are only compared with each other.

use std::{collections::HashMap, sync::Arc, time::Duration};

use flotilla_api::{Metadata, cluster::Cluster, conditions, keys, names::CLUSTER_NAMESPACE};
use flotilla_runtime::{Endpoint, Next, ObjectKey, RequestError, Selection, Store};
use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::Condition};
use kube::Client;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Contact;

const UNKNOWN: &str = "Unknown";

pub(super) struct Heartbeats {
    leases: Store<Lease>,
    grace_period: Duration,
    /// When each agent was last heard, or first listened for.
    heard: Arc<Mutex<HashMap<String, Instant>>>,
}

impl Heartbeats {
    pub(super) fn new(client: &Client, grace_period: Duration) -> Self {
        let leases = Store::<Lease>::new(Endpoint::of::<Lease>(client), Vec::new());
        let heard = Arc::<Mutex<HashMap<_, _>>>::default();
        let record = heard.clone();
        leases.subscribe(move |change| {
            if change.new.is_some()
                && change.affects(|lease| lease.spec.as_ref().map(|spec| &spec.renew_time))
                && let Some(last) = record.lock().get_mut(&change.key.name)
            {
                *last = Instant::now();
            }
        });
        Self { leases, grace_period, heard }
    }

    pub(super) async fn follow(&self) {
        let namespace = Some(CLUSTER_NAMESPACE.to_owned());
        self.leases.follow(Selection { namespace, ..Selection::default() }).await;
    }

    pub(super) async fn check(&self, cluster: &Cluster) -> Result<Contact, RequestError> {
        let name = cluster.metadata.name();
        if cluster.readiness().is_some_and(|ready| ready.status == UNKNOWN) {
            // The agent's next report brings a pass, and a whole new grace period.
            self.forget(name);
            return Ok(Contact::Kept(Next::Idle));
        }
        if self.time_left(name).is_zero() {
            // The hub itself may be the one that is cut off. Then the count begins again.
            let lease = self.leases.refresh(&ObjectKey::namespaced(CLUSTER_NAMESPACE, name)).await;
            lease.inspect_err(|_| self.forget(name))?;
        }
        let left = self.time_left(name);
        Ok(if left.is_zero() {
            Contact::Lost(silent(cluster))
        } else {
            Contact::Kept(Next::After(left))
        })
    }

    pub(super) fn forget(&self, name: &str) {
        self.heard.lock().remove(name);
    }

    fn time_left(&self, name: &str) -> Duration {
        let heard = *self.heard.lock().entry(name.to_owned()).or_insert_with(Instant::now);
        self.grace_period.saturating_sub(heard.elapsed())
    }
}

fn silent(cluster: &Cluster) -> Condition {
    let (reason, message) = match cluster.readiness() {
        Some(_) => ("ClusterStatusUnknown", "its agent has stopped reporting"),
        None => {
            ("ClusterStatusNeverUpdated", "no agent has reported; is `flotilla agent` running?")
        }
    };
    let not_ready =
        conditions::new(keys::READY_CONDITION, false, reason, message, Timestamp::now());
    Condition { status: UNKNOWN.to_owned(), ..not_ready }
}

//! What the steps of a plan, and its readers, share about workloads that are leaving a cluster.
//!
//! A copy that leaves whole has an eviction task on its binding. A share that only shrinks is
//! [held](shares) at its old size. Every timer is on the binding or the Cluster, so a restart loses
//! none.

mod drain;
mod fleet;
mod state;
mod taints;

use std::{collections::BTreeMap, time::Duration};

use flotilla_api::{
    Metadata,
    capacity::Share,
    keys,
    policy::PurgeMode,
    work::{GracefulEvictionTask, ManifestStatus, ResourceHealth, TargetCluster, Work},
};
use flotilla_scheduler::pods_in;
use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, de::DeserializeOwned};

pub use self::{
    drain::{Fate, fate, is_waiting_to_leave},
    state::{Fault as PathFault, check_path},
    taints::{Expiry, expiry},
};
pub(crate) use self::{
    fleet::{Outlook, has_stale_taints},
    state::{inherited_labels, preserved_labels},
};
use crate::{Binding, binding::annotate};

/// How long a replacement waits for a copy that is purged directly, unless its task says otherwise.
/// A cluster that is down never confirms the deletion.
const PURGE_PATIENCE: SignedDuration = SignedDuration::from_mins(10);

/// Ends what a binding says of a copy that is [not movable](Delay::NotMovable).
pub(crate) const NOT_MOVABLE: &str = "it stays, since no other cluster would take over";
/// Likewise, of the last copy that its placement allows.
pub(crate) const PINNED: &str = "it stays, since no other cluster fits";
/// Likewise, of a Job or Pod that has run.
pub(crate) const FINISHED: &str = "it stays, since it has finished";

/// Likewise, of a workload that [has volumes](Delay::HoldsData).
pub(crate) const WITH_DATA: &str = "it stays with its volumes, unless its policy gets the annotation \
    flotilla.dev/move-without-data=true and lets it start on empty ones";

/// Likewise, of a workload that [awaits a rebalance](Delay::AwaitingRebalance).
pub(crate) const UNMET_SPREAD: &str = "its clusters do not meet the spread constraints; it stays \
    until a WorkloadRebalancer places it afresh";

/// The hub's rules for evictions.
#[derive(Clone, Copy, Debug)]
pub struct EvictionRules {
    /// The longest that an old copy waits for a healthy replacement, if its task has no grace period.
    pub timeout: Option<Duration>,
    /// Evictions pause while more than this percentage of the clusters is not Ready.
    pub pause_above_percent: u8,
    /// How long the other clusters have to follow when one fails or returns, before anything leaves it.
    pub recovery: Duration,
}

impl Default for EvictionRules {
    fn default() -> Self {
        Self { timeout: None, pause_above_percent: 50, recovery: Duration::from_secs(30) }
    }
}

/// A cluster that a workload has yet to leave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    /// The cluster.
    pub cluster: String,
    /// What it waits for.
    pub delay: Delay,
    /// The same, for people.
    pub detail: String,
}

/// Why a workload has not left a cluster. Of several, the least is the one to report.
/// It displays as the reason on the binding's condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Delay {
    /// The other clusters cannot take its replicas.
    NoReplacement,
    /// Its volumes are there.
    HoldsData,
    /// The state that its replacement needs cannot be read.
    StateUnreadable,
    /// Most of the fleet is not Ready, or a change of readiness is too fresh to act on.
    Paused,
    /// Nothing is placing it.
    NotScheduling,
    /// A new cluster has yet to get its copy.
    AwaitingDelivery,
    /// The new placement is not healthy yet.
    AwaitingReplacement,
    /// Other evictions go first.
    Throttled,
    /// It tolerates the cluster's taint for a while.
    Tolerated,
    /// The old copy is to be removed by hand.
    DeletionSuppressed,
    /// It is a whole copy, which no other cluster would take over, or it has finished.
    NotMovable,
    /// Its clusters do not meet its spread constraints, and nobody has asked for a move.
    AwaitingRebalance,
}

/// The tasks whose copies keep running for now.
pub fn leaving(binding: &Binding) -> impl Iterator<Item = &GracefulEvictionTask> {
    binding.spec.graceful_eviction_tasks.iter().filter(|task| !is_direct(task))
}

/// The binding's clusters, each with the replicas that it should run for now.
pub fn shares(binding: &Binding) -> Vec<TargetCluster> {
    let held: BTreeMap<String, i32> = recall(binding, keys::HELD_REPLICAS_ANNOTATION);
    let mut shares = binding.spec.clusters.clone();
    for share in &mut shares {
        share.replicas = held.get(&share.name).copied().unwrap_or(share.replicas);
    }
    shares
}

pub(crate) fn is_direct(task: &GracefulEvictionTask) -> bool {
    task.purge_mode == Some(PurgeMode::Directly)
}

/// Until when nothing may start while this task's copy exists, since two must never run at once.
pub(crate) fn end_of_fence(task: &GracefulEvictionTask) -> Option<Timestamp> {
    let began = task.creation_timestamp.as_ref()?.0;
    let patience = task.grace_period_seconds.map_or(PURGE_PATIENCE, seconds);
    (is_direct(task) && task.reason != keys::PREEMPTED_REASON).then(|| later(began, patience))
}

/// The pods that a Work stands for.
pub(crate) fn pods_of(work: &Work) -> u32 {
    let share = work.metadata.annotation(keys::SHARE_ANNOTATION).and_then(Share::parse);
    share.map_or(0, |share| share.pods)
}

/// Whether a Work's cluster has been given `target`. One that has yet to get its new share speaks only
/// for the old one.
pub(crate) fn has_share(work: &Work, binding: &Binding, target: &TargetCluster) -> bool {
    pods_of(work) == pods_in(&binding.spec, target)
        && !work.metadata.is_deleting()
        && work.is_applied()
}

pub(crate) fn is_healthy(work: &Work) -> bool {
    work.copy().and_then(|copy| copy.health) == Some(ResourceHealth::Healthy)
}

/// Whether a copy is there, and its kind is meant to have a status that nothing has written.
pub(crate) fn is_mute(work: &Work) -> bool {
    let is_unwritten = |copy: &ManifestStatus| {
        copy.health == Some(ResourceHealth::Unknown)
            && copy.status.as_ref().is_none_or(|it| it.as_str() == "{}")
    };
    work.is_applied() && work.copy().is_some_and(is_unwritten)
}

/// Whether anybody would miss the copy. One that is halfway through a rollout is not healthy, and serves.
pub(crate) fn is_serving(work: &Work) -> bool {
    let status = work.copy().and_then(|copy| copy.status.as_ref());
    is_healthy(work) || status.is_some_and(|it| it.to_value()["readyReplicas"].as_i64() > Some(0))
}

/// Reads an annotation that holds a value for each of some names.
pub(crate) fn recall<T: DeserializeOwned>(binding: &Binding, key: &str) -> BTreeMap<String, T> {
    let text = binding.metadata.annotation(key);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub(crate) fn remember<T: Serialize>(binding: &mut Binding, key: &str, all: &BTreeMap<String, T>) {
    annotate(binding, key, serde_json::to_string(all).ok().filter(|_| !all.is_empty()));
}

pub(crate) fn seconds(count: impl Into<i64>) -> SignedDuration {
    SignedDuration::from_secs(count.into().max(0))
}

pub(crate) fn later(start: Timestamp, wait: impl TryInto<SignedDuration>) -> Timestamp {
    wait.try_into().ok().and_then(|wait| start.checked_add(wait).ok()).unwrap_or(Timestamp::MAX)
}

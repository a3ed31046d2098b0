//! How far a drain has come, from what the hub stores.

use std::ops::Deref;

use flotilla_api::{Metadata, cluster::Cluster, keys, work::TargetCluster};

use super::{FINISHED, NOT_MOVABLE, PINNED, UNMET_SPREAD, WITH_DATA, expiry, leaving};
use crate::{Binding, claimant};

/// What becomes of one copy on a cluster that is being drained.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It will go, and waits for this.
    Moving(String),
    /// It stays, for this reason.
    Staying(&'static str),
}

/// The fate of a binding's copy on `cluster`. `find` gives a binding by namespace and name.
pub fn fate<B: Deref<Target = Binding>>(
    binding: &Binding,
    cluster: &Cluster,
    find: impl Fn(Option<&str>, &str) -> Option<B>,
) -> Fate {
    let name = cluster.metadata.name();
    let is_here = |targets: &[TargetCluster]| targets.iter().any(|target| target.name == name);
    let said = delay_on(binding, name);
    let says = |text| said.is_some_and(|said| said.contains(text));
    let moving = || Fate::Moving(said.unwrap_or("waiting for the hub").to_owned());
    let task = leaving(binding).find(|task| task.from_cluster == name);
    if task.is_some() || is_here(&binding.spec.clusters) {
        let evicting = expiry(binding, cluster).map(|expiry| expiry.taint);
        let takes_all = evicting.is_some_and(|it| it.value.as_deref() == Some(keys::DRAIN_ALL));
        return match task {
            _ if claimant(&binding.metadata).is_none() => Fate::Staying("no policy claims it"),
            Some(task) if task.suppress_deletion == Some(true) => {
                Fate::Staying("its eviction task has suppressDeletion")
            }
            None if evicting.is_none() => Fate::Staying("its policy tolerates the drain"),
            None if says(FINISHED) => Fate::Staying("it has finished"),
            None if says(WITH_DATA) => Fate::Staying("its volumes are here"),
            None if says(PINNED) => Fate::Staying("no other cluster fits its placement"),
            None if !takes_all && says(NOT_MOVABLE) => {
                Fate::Staying("no other cluster would take it over")
            }
            _ => moving(),
        };
    }
    let mut users = binding.spec.required_by.iter().filter(|user| is_here(&user.clusters));
    let is_needed = users.any(|user| {
        find(user.namespace.as_deref(), &user.name).is_some_and(|user| {
            is_here(&user.spec.clusters) || leaving(&user).any(|task| task.from_cluster == name)
        })
    });
    if is_needed { Fate::Staying("a workload here needs it") } else { moving() }
}

/// Whether the binding says that its copy will leave `cluster`, once something has happened.
pub fn is_waiting_to_leave(binding: &Binding, cluster: &str) -> bool {
    let staying = [FINISHED, NOT_MOVABLE, PINNED, UNMET_SPREAD, WITH_DATA];
    delay_on(binding, cluster).is_some_and(|said| !staying.iter().any(|why| said.contains(why)))
}

/// What the binding says of why its copy is still on `cluster`.
fn delay_on<'a>(binding: &'a Binding, cluster: &str) -> Option<&'a str> {
    let lines = binding.condition(keys::MOVED_CONDITION)?.message.split('\n');
    let mut parts = lines.filter_map(|line| line.split_once(": "));
    parts.find(|(names, _)| names.split(", ").any(|name| name == cluster)).map(|(_, why)| why)
}

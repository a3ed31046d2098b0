//! Which CPUs, memory and devices one container gets. All of it is pure.

mod cpus;
mod memory;
mod need;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::IdSet;
use super::pool::{Alignment, Pool};
use super::records::{Device, Holding, Inventory, Share};
pub(super) use need::{Need, limits};

/// The machine, as one container finds it.
pub(super) struct Scene<'a> {
    pub(super) pool: &'a Pool,
    pub(super) inventory: &'a Inventory,
    pub(super) other_pods: Vec<&'a Holding>,
    /// Those of its own pod that run while it does.
    pub(super) beside: Vec<&'a Share>,
    /// The rest of its pod. Using what these hold keeps the pod within its request.
    pub(super) apart: Vec<&'a Share>,
}

#[derive(Debug, Default)]
pub(super) struct Placement {
    pub(super) cpus: IdSet,
    pub(super) memory_nodes: IdSet,
    /// By resource.
    pub(super) offers: BTreeMap<String, Offer>,
}

/// The devices from which a plugin may choose.
#[derive(Debug)]
pub(super) struct Offer {
    pub(super) count: usize,
    pub(super) available: Vec<String>,
    /// Those that the pod holds already.
    pub(super) required: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Shortage {
    /// Of this resource, on the whole machine.
    Of(String),
    /// There is enough, but not on one NUMA node.
    Scattered,
}

impl<'a> Scene<'a> {
    /// The scene of the container at `index` in a pod that has `shares` so far.
    pub(super) fn new(
        pool: &'a Pool,
        inventory: &'a Inventory,
        other_pods: Vec<&'a Holding>,
        shares: &'a [Share],
        index: usize,
    ) -> Self {
        let (mut beside, mut apart) = (Vec::new(), Vec::new());
        for (other, share) in shares.iter().enumerate() {
            let earlier_ends = shares.get(other.min(index)).is_some_and(|first| first.is_brief);
            if earlier_ends { &mut apart } else { &mut beside }.push(share);
        }
        Self { pool, inventory, other_pods, beside, apart }
    }

    pub(super) fn place(&self, need: &Need) -> Result<Placement, Shortage> {
        let all = self.pool.topology.nodes();
        let anywhere = self.within(&all, need)?;
        let widest = match self.pool.alignment {
            Alignment::None => return Ok(anywhere),
            Alignment::BestEffort => all.len(),
            Alignment::SingleNode => 1,
        };
        let best_of = |width| {
            let fitting = subsets(&all, width).filter_map(|nodes| self.within(&nodes, need).ok());
            fitting.min_by_key(|placement| Reverse(self.reuse(placement)))
        };
        (1..=widest).find_map(best_of).ok_or(Shortage::Scattered)
    }

    fn within(&self, nodes: &IdSet, need: &Need) -> Result<Placement, Shortage> {
        let short = |resource: &str| Shortage::Of(resource.to_owned());
        let mut placement = Placement::default();
        if need.cpus > 0 {
            let taken: IdSet = self.rivals().map(|share| &share.cpus).collect();
            let pinnable = self.pool.cpus.clone().unwrap_or_default();
            let free = &(&pinnable & &self.pool.topology.cpus_on(nodes)) - &taken;
            placement.cpus = cpus::choose(&self.pool.topology, &free, &self.own_cpus(), need.cpus)
                .ok_or_else(|| short("exclusive CPUs"))?;
        }
        if !need.memory.is_empty() {
            placement.memory_nodes = memory::choose(self, nodes, &need.memory)
                .ok_or_else(|| short(&need.memory.keys().rev().join(" with ")))?;
        }
        for (resource, &count) in &need.devices {
            let offer = self.offer(resource, count, nodes).ok_or_else(|| short(resource))?;
            placement.offers.insert(resource.clone(), offer);
        }
        Ok(placement)
    }

    fn offer(&self, resource: &str, count: usize, nodes: &IdSet) -> Option<Offer> {
        let holds = |share: &Share, id: &String| {
            share.devices.get(resource).is_some_and(|grant| grant.ids.contains_key(id))
        };
        let is_near = |device: &Device| {
            !device.nodes.is_disjoint(nodes)
                || device.nodes.iter().all(|node| !self.pool.topology.memory.contains_key(node))
        };
        let available: Vec<String> = (self.inventory.get(resource)?.iter())
            .filter(|(_, device)| device.is_healthy && is_near(device))
            .filter(|(id, _)| !self.rivals().any(|share| holds(share, id)))
            .map(|(id, _)| id.clone())
            .collect();
        let own = available.iter().filter(|id| self.apart.iter().any(|share| holds(share, id)));
        let required = own.take(count).cloned().collect();
        (available.len() >= count).then_some(Offer { count, available, required })
    }

    /// The containers with which nothing can be shared.
    fn rivals(&self) -> impl Iterator<Item = &'a Share> {
        self.other_pods.iter().flat_map(|pod| &pod.shares).chain(self.beside.iter().copied())
    }

    fn own_cpus(&self) -> IdSet {
        self.apart.iter().map(|share| &share.cpus).collect()
    }

    /// How many of its CPUs and devices the pod holds already.
    fn reuse(&self, placement: &Placement) -> usize {
        let devices: usize = placement.offers.values().map(|offer| offer.required.len()).sum();
        devices + (&placement.cpus & &self.own_cpus()).len()
    }
}

impl Offer {
    pub(super) fn leaves_a_choice(&self) -> bool {
        self.required.len() < self.count && self.count < self.available.len()
    }

    /// Follows a plugin's preference, as far as that keeps to the offer.
    pub(super) fn choose<'a>(
        &'a self,
        preferred: &'a [String],
    ) -> impl Iterator<Item = &'a String> {
        let preferred = preferred.iter().filter(|id| self.available.contains(id));
        self.required.iter().chain(preferred).chain(&self.available).unique().take(self.count)
    }
}

/// Lowest numbers first.
fn subsets(nodes: &IdSet, width: usize) -> impl Iterator<Item = IdSet> {
    nodes.iter().copied().combinations(width).map(IdSet::from_iter)
}

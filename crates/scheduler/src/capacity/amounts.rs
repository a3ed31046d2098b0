//! Resources as plain numbers.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use lifted::quantity::{Quantity, scheduling_units};

/// Amounts in [`scheduling_units`]. The three that every pod needs are kept out of the map, for speed.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amounts {
    /// First, so that a pod that needs something rare counts as large.
    others: BTreeMap<String, u64>,
    pub(crate) cpu: u64,
    pub(crate) memory: u64,
    pub(crate) pods: u64,
}

impl Amounts {
    /// What a pod asks for. An amount that cannot be read fits nowhere.
    pub(crate) fn asked(list: &BTreeMap<String, ApiQuantity>) -> Self {
        let units = |name: &str, amount| match Quantity::try_from(amount) {
            Ok(amount) => unsigned(scheduling_units(name, amount)),
            Err(_) => u64::MAX,
        };
        list.iter().map(|(name, amount)| (name.as_str(), units(name, amount))).collect()
    }

    pub(crate) fn get(&self, resource: &str) -> u64 {
        match resource {
            "cpu" => self.cpu,
            "memory" => self.memory,
            "pods" => self.pods,
            _ => self.others.get(resource).copied().unwrap_or_default(),
        }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        ["cpu", "memory", "pods"].into_iter().chain(self.others.keys().map(String::as_str))
    }

    /// How many times `request` goes into these amounts.
    pub(crate) fn holds(&self, request: &Self) -> u64 {
        let mut count = u64::MAX;
        // Dividing is slow, and most resources are not the scarce one.
        let mut limit = |supply: u64, need: u64| {
            if count.checked_mul(need).is_none_or(|total| total > supply) {
                count = if need == 1 { supply } else { supply / need };
            }
        };
        limit(self.pods, request.pods);
        limit(self.cpu, request.cpu);
        limit(self.memory, request.memory);
        for (resource, need) in &request.others {
            limit(self.get(resource), *need);
        }
        count
    }

    /// Adds or takes away `count` times `request`, as `operation` does with two numbers.
    pub(crate) fn adjust(&mut self, request: &Self, count: u64, operation: fn(u64, u64) -> u64) {
        let apply = |amount: &mut u64, each: u64| {
            *amount = operation(*amount, each.saturating_mul(count));
        };
        apply(&mut self.cpu, request.cpu);
        apply(&mut self.memory, request.memory);
        apply(&mut self.pods, request.pods);
        for (resource, each) in &request.others {
            apply(self.others.entry(resource.clone()).or_default(), *each);
        }
    }
}

impl<'a> FromIterator<(&'a str, u64)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (&'a str, u64)>>(entries: I) -> Self {
        let mut amounts = Self::default();
        for (resource, amount) in entries {
            match resource {
                "cpu" => amounts.cpu = amount,
                "memory" => amounts.memory = amount,
                "pods" => amounts.pods = amount,
                _ if amount == 0 => {}
                _ => drop(amounts.others.insert(resource.to_owned(), amount)),
            }
        }
        amounts
    }
}

/// A stored count or amount, where a negative one is none.
pub(crate) fn unsigned(amount: impl Into<i64>) -> u64 {
    amount.into().try_into().unwrap_or_default()
}

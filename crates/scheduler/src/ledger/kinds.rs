//! Which kinds each cluster serves, as bits. Searching every cluster's list of APIs by name would
//! take a third of a decision's time.

use std::collections::HashMap;

use fixedbitset::FixedBitSet;
use flotilla_api::cluster::Cluster;

/// Numbers every kind that any cluster has served, by `apiVersion` and then by name.
#[derive(Debug, Default)]
pub(super) struct Kinds {
    numbers: HashMap<String, HashMap<String, usize>>,
    count: usize,
}

impl Kinds {
    pub(super) fn number(&self, api_version: &str, kind: &str) -> Option<usize> {
        self.numbers.get(api_version)?.get(kind).copied()
    }

    pub(super) fn served_by(&mut self, cluster: &Cluster) -> FixedBitSet {
        let mut served = FixedBitSet::with_capacity(self.count);
        for api in cluster.status.iter().flat_map(|status| &status.api_enablements) {
            let numbers = self.numbers.entry(api.group_version.clone()).or_default();
            for resource in &api.resources {
                let number = *numbers.entry(resource.kind.clone()).or_insert(self.count);
                self.count = self.count.max(number + 1);
                served.grow_and_insert(number);
            }
        }
        served
    }
}

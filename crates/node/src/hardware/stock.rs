//! The devices that plugins offer now.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::plugins::DevicePlugin;
use super::records::{Devices, Inventory};

/// By resource. One whose plugin has gone stays, so that it is never taken for a mere number.
#[derive(Default)]
pub(super) struct Stock(BTreeMap<String, Resource>);

#[derive(Default)]
struct Resource {
    /// The last one counts. There are two while a plugin is being replaced.
    lists: Vec<(Arc<DevicePlugin>, Devices)>,
    /// What the last agent knew, while its plugin has yet to come back.
    remembered: Option<Devices>,
}

impl Stock {
    pub(super) fn remembering(inventory: &Inventory) -> Self {
        let resource = |devices: &Devices| Resource {
            lists: Vec::new(),
            remembered: Some(devices.clone()).filter(|devices| !devices.is_empty()),
        };
        Self(inventory.iter().map(|(name, devices)| (name.clone(), resource(devices))).collect())
    }

    pub(super) fn stop_waiting(&mut self) {
        self.0.values_mut().for_each(|resource| resource.remembered = None);
    }

    pub(super) fn list(&mut self, plugin: &Arc<DevicePlugin>, devices: Devices) {
        let resource = self.0.entry(plugin.resource.clone()).or_default();
        resource.remembered = None;
        match resource.lists.iter_mut().find(|(known, _)| Arc::ptr_eq(known, plugin)) {
            Some((_, known)) => *known = devices,
            None => resource.lists.push((plugin.clone(), devices)),
        }
    }

    pub(super) fn withdraw(&mut self, plugin: &Arc<DevicePlugin>) {
        if let Some(resource) = self.0.get_mut(&plugin.resource) {
            resource.lists.retain(|(known, _)| !Arc::ptr_eq(known, plugin));
        }
    }

    pub(super) fn plugin(&self, resource: &str) -> Option<Arc<DevicePlugin>> {
        Some(self.0.get(resource)?.lists.last()?.0.clone())
    }

    pub(super) fn awaits(&self, resource: &str) -> bool {
        self.0.get(resource).is_some_and(|resource| resource.remembered.is_some())
    }

    pub(super) fn inventory(&self) -> Inventory {
        let devices = |resource: &Resource| {
            let listed = resource.lists.last().map(|(_, devices)| devices);
            listed.or(resource.remembered.as_ref()).cloned().unwrap_or_default()
        };
        self.0.iter().map(|(name, resource)| (name.clone(), devices(resource))).collect()
    }
}

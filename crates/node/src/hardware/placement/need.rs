use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Pod};
use lifted::quantity::ResourceList;
use lifted::resources::is_huge_page;

use crate::hardware::pool::Pool;
use crate::hardware::records::Inventory;
use crate::hardware::topology::{Bytes, MEMORY};
use crate::manager::QosClass;

/// What a container must have to itself.
#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::hardware) struct Need {
    pub(in crate::hardware) cpus: usize,
    pub(in crate::hardware) memory: Bytes,
    /// By resource.
    pub(in crate::hardware) devices: BTreeMap<String, usize>,
}

impl Need {
    pub(in crate::hardware) fn of(
        pod: &Pod,
        container: &Container,
        pool: &Pool,
        inventory: &Inventory,
    ) -> Self {
        let is_guaranteed = QosClass::of(pod) == QosClass::Guaranteed;
        let mut need = Self::default();
        for (resource, amount) in limits(container) {
            let count = usize::try_from(amount.value()).unwrap_or(usize::MAX);
            if inventory.contains_key(&resource) {
                need.devices.insert(resource, count);
            } else if is_guaranteed && resource == "cpu" {
                need.cpus = if pool.cpus.is_some() && amount.is_integer() { count } else { 0 };
            } else if is_guaranteed
                && pool.memory.is_some()
                && (resource == MEMORY || is_huge_page(&resource))
            {
                need.memory.insert(resource, amount.value());
            }
        }
        need
    }

    pub(in crate::hardware) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Those above zero. For all that can be assigned, a request equals its limit.
pub(in crate::hardware) fn limits(container: &Container) -> ResourceList {
    let mut limits = crate::manager::limits(container);
    limits.retain(|_, amount| amount.is_positive());
    limits
}

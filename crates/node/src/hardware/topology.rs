//! The machine's cores, NUMA nodes and huge pages, as sysfs shows them.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use lifted::quantity::{Format, Quantity};

use super::IdSet;
use crate::files;

pub(super) const MEMORY: &str = "memory";
const HUGE_PAGES: &str = "hugepages-";

/// By resource: `memory`, or huge pages of one size.
pub(super) type Bytes = BTreeMap<String, i64>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Topology {
    /// In order of their first CPU.
    pub(super) cores: Vec<Core>,
    /// By NUMA node. `memory` leaves out what is set aside as huge pages.
    pub(super) memory: BTreeMap<u16, Bytes>,
}

#[derive(Debug, Clone)]
pub(super) struct Core {
    /// Its hardware threads that are online.
    pub(super) cpus: IdSet,
    pub(super) socket: i64,
    pub(super) node: u16,
}

impl Topology {
    /// A kernel without NUMA has one node, with all of the machine's `memory`.
    pub(crate) fn read(sys: &Path, memory: i64) -> io::Result<Self> {
        let (cpus, nodes) = (sys.join("devices/system/cpu"), sys.join("devices/system/node"));
        let (mut topology, mut homes) = (Self::default(), BTreeMap::new());
        let online = files::unless_missing(read_ids(&nodes.join("online")))?.unwrap_or_default();
        for &node in online.iter() {
            let dir = nodes.join(format!("node{node}"));
            homes.extend(read_ids(&dir.join("cpulist"))?.iter().map(|&cpu| (cpu, node)));
            let total = read_total(&dir.join("meminfo"))?;
            topology.memory.insert(node, divide(total, &dir.join("hugepages"))?);
        }
        if online.is_empty() {
            topology.memory.insert(0, divide(memory, &sys.join("kernel/mm/hugepages"))?);
        }

        let online = read_ids(&cpus.join("online"))?;
        for &cpu in online.iter() {
            let dir = cpus.join(format!("cpu{cpu}/topology"));
            let siblings = files::unless_missing(read_ids(&dir.join("thread_siblings_list")))?;
            let cpus = siblings.map_or_else(|| IdSet::from_iter([cpu]), |all| &all & &online);
            if cpus.first() == Some(&cpu) {
                let socket = files::read_number(&dir.join("physical_package_id"));
                let socket = files::unless_missing(socket)?.unwrap_or_default();
                let node = homes.get(&cpu).copied().unwrap_or_default();
                topology.cores.push(Core { cpus, socket, node });
            }
        }
        Ok(topology)
    }

    pub(super) fn nodes(&self) -> IdSet {
        self.memory.keys().copied().collect()
    }

    pub(super) fn cpus(&self) -> IdSet {
        self.cores.iter().map(|core| &core.cpus).collect()
    }

    pub(super) fn cpus_on(&self, nodes: &IdSet) -> IdSet {
        self.cores.iter().filter(|core| nodes.contains(&core.node)).map(|core| &core.cpus).collect()
    }

    /// Every size that the kernel offers, even with no page of it.
    pub(super) fn huge_pages(&self) -> Bytes {
        let mut all = sum(self.memory.values());
        all.remove(MEMORY);
        all
    }
}

pub(super) fn sum<'a>(parts: impl IntoIterator<Item = &'a Bytes>) -> Bytes {
    let mut total = Bytes::new();
    for (resource, bytes) in parts.into_iter().flatten() {
        let sum = total.entry(resource.clone()).or_default();
        *sum = sum.saturating_add(*bytes);
    }
    total
}

/// The bytes in one page of a resource such as `hugepages-2Mi`.
pub(crate) fn page_size(resource: &str) -> Option<i64> {
    Some(resource.strip_prefix(HUGE_PAGES)?.parse::<Quantity>().ok()?.value())
}

pub(super) fn quantity(bytes: i64) -> Quantity {
    Quantity::from(bytes).with_format(Format::BinarySI)
}

/// Splits `total` into the huge pages that `dir` lists, and the rest.
fn divide(total: i64, dir: &Path) -> io::Result<Bytes> {
    let (mut parts, mut rest) = (Bytes::new(), total);
    for name in files::subfolders(dir)? {
        let size = name.strip_prefix(HUGE_PAGES).and_then(|size| size.strip_suffix("kB"));
        let Some(size) = size.and_then(kibibytes) else { continue };
        let bytes = files::read_number(&dir.join(name).join("nr_hugepages"))?.saturating_mul(size);
        parts.insert(format!("{HUGE_PAGES}{}", quantity(size)), bytes);
        rest = rest.saturating_sub(bytes);
    }
    parts.insert(MEMORY.to_owned(), rest.max(0));
    Ok(parts)
}

/// From the line `Node 0 MemTotal: 1024 kB`.
fn read_total(path: &Path) -> io::Result<i64> {
    let text = files::read(path)?;
    let total = text.split_whitespace().skip_while(|word| *word != "MemTotal:").nth(1);
    total.and_then(kibibytes).ok_or_else(|| files::at(path)(io::Error::other("no MemTotal")))
}

fn kibibytes(count: &str) -> Option<i64> {
    count.parse::<i64>().ok()?.checked_mul(1024)
}

fn read_ids(path: &Path) -> io::Result<IdSet> {
    files::read(path)?.parse().map_err(|error| files::at(path)(io::Error::other(error)))
}

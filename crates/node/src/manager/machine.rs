//! What the machine has, and what it is.

use std::io;
use std::path::Path;
use std::time::Duration;

use k8s_openapi::api::core::v1::NodeSystemInfo;
use lifted::quantity::{Format, Quantity, ResourceList};

use crate::cgroup::Usage;
use crate::files;

/// `/proc/stat` counts in hundredths of a second on every architecture that Kubernetes runs on.
const TICK: Duration = Duration::from_millis(10);

/// Amounts of everything that can be reserved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Capacity {
    pub(crate) millicores: i64,
    pub(crate) memory: i64,
    pub(crate) storage: i64,
    pub(crate) pids: i64,
    pub(crate) pods: i64,
}

impl Capacity {
    /// Storage is that of the file system which holds `data`.
    pub(crate) fn measure(proc: &Path, data: &Path, pods: u32) -> io::Result<Self> {
        let stat = files::read(&proc.join("stat"))?;
        let is_core = |line: &&str| line.starts_with("cpu") && !line.starts_with("cpu ");
        let disk = rustix::fs::statvfs(data).map_err(|error| files::at(data)(error.into()))?;
        let kernel = |name| files::read_number(&proc.join("sys/kernel").join(name));
        Ok(Self {
            millicores: stat.lines().filter(is_core).map(|_| 1000).sum(),
            memory: memory(proc, "MemTotal:")?,
            storage: disk.f_blocks.saturating_mul(disk.f_frsize).try_into().unwrap_or(i64::MAX),
            pids: kernel("pid_max")?.min(kernel("threads-max")?),
            pods: pods.into(),
        })
    }

    pub(super) fn resources(&self) -> ResourceList {
        let bytes = |count| Quantity::from(count).with_format(Format::BinarySI);
        ResourceList::from([
            ("cpu".to_owned(), Quantity::from_milli(self.millicores)),
            ("memory".to_owned(), bytes(self.memory)),
            ("ephemeral-storage".to_owned(), bytes(self.storage)),
            ("pods".to_owned(), self.pods.into()),
        ])
    }
}

/// What the whole machine has used. Its working set is what the kernel could not make available.
pub(super) fn usage(proc: &Path) -> io::Result<Usage> {
    let stat = files::read(&proc.join("stat"))?;
    let ticks = stat.lines().next().unwrap_or_default().split_whitespace().skip(1);
    // user, nice, system, irq and softirq, but not idle, iowait or steal.
    let busy = ticks.zip([true, true, true, false, false, true, true]).filter(|(_, busy)| *busy);
    let ticks: f64 = busy.filter_map(|(count, _)| count.parse::<f64>().ok()).sum();
    Ok(Usage {
        cpu: Duration::try_from_secs_f64(ticks * TICK.as_secs_f64()).unwrap_or_default(),
        working_set: memory(proc, "MemTotal:")? - memory(proc, "MemAvailable:")?,
    })
}

/// A fact that the machine does not tell is left empty.
pub(crate) fn system(proc: &Path) -> NodeSystemInfo {
    let fact = |path: &Path| files::read(path).unwrap_or_default().trim().to_owned();
    let release = fact(Path::new("/etc/os-release"));
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    NodeSystemInfo {
        boot_id: fact(&proc.join("sys/kernel/random/boot_id")),
        kernel_version: fact(&proc.join("sys/kernel/osrelease")),
        machine_id: fact(Path::new("/etc/machine-id")),
        system_uuid: fact(Path::new("/sys/class/dmi/id/product_uuid")),
        os_image: name.unwrap_or("Linux").trim_matches('"').to_owned(),
        ..NodeSystemInfo::default()
    }
}

pub(crate) fn memory(proc: &Path, key: &str) -> io::Result<i64> {
    Ok(files::read_entry(&proc.join("meminfo"), key)?.saturating_mul(1024))
}

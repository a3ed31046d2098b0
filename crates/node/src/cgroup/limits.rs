//! A cgroup's limits, as each version's files spell them.

use std::io;
use std::path::Path;

use super::{Cgroup, Cgroups};
use crate::files;

/// The span to which a CPU quota applies, in microseconds.
pub const CPU_PERIOD: i64 = 100_000;

const MIN_SHARES: i64 = 2;
const MAX_SHARES: i64 = 262_144;
const MAX_WEIGHT: i64 = 10_000;
/// The least quota that the kernel takes.
const MIN_QUOTA: i64 = 1000;
/// v1 shows no memory limit as the largest multiple of the page size.
const UNLIMITED_MEMORY: i64 = 1 << 62;

/// What a cgroup may use. `None` is no limit, and the default is what a new cgroup has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// Its part of the CPUs when they are contended, 1024 to a core. v2 keeps it more coarsely.
    pub cpu_shares: i64,
    /// Microseconds of CPU in each [`CPU_PERIOD`].
    pub cpu_quota: Option<i64>,
    /// Bytes.
    pub memory: Option<i64>,
    /// Processes and threads.
    pub pids: Option<i64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { cpu_shares: 1024, cpu_quota: None, memory: None, pids: None }
    }
}

impl Limits {
    /// For a request of so many millicores, with no limit.
    pub(crate) fn requesting(millicores: i64) -> Self {
        let cpu_shares = (millicores.saturating_mul(1024) / 1000).clamp(MIN_SHARES, MAX_SHARES);
        Self { cpu_shares, ..Self::default() }
    }

    pub(crate) fn quota_for(millicores: i64) -> i64 {
        millicores.saturating_mul(CPU_PERIOD / 1000).max(MIN_QUOTA)
    }
}

impl Cgroups {
    /// Replaces all of the cgroup's limits.
    pub fn set_limits(&self, cgroup: &Cgroup, limits: &Limits) -> io::Result<()> {
        let or = |limit: Option<i64>, none: &str| limit.map_or(none.to_owned(), |n| n.to_string());
        let write =
            |controller, file, value| files::write(&self.dir(controller, cgroup).join(file), value);
        if self.is_v2 {
            let above_least = limits.cpu_shares.clamp(MIN_SHARES, MAX_SHARES) - MIN_SHARES;
            let weight = 1 + above_least * (MAX_WEIGHT - 1) / (MAX_SHARES - MIN_SHARES);
            write("cpu", "cpu.weight", weight.to_string())?;
            write("cpu", "cpu.max", format!("{} {CPU_PERIOD}", or(limits.cpu_quota, "max")))?;
            write("memory", "memory.max", or(limits.memory, "max"))?;
        } else {
            write("cpu", "cpu.shares", limits.cpu_shares.to_string())?;
            write("cpu", "cpu.cfs_period_us", CPU_PERIOD.to_string())?;
            write("cpu", "cpu.cfs_quota_us", or(limits.cpu_quota, "-1"))?;
            write("memory", "memory.limit_in_bytes", or(limits.memory, "-1"))?;
        }
        write("pids", "pids.max", or(limits.pids, "max"))
    }

    /// Limits huge pages of a `size` such as `2MB`, if the machine has the controller for that.
    pub(crate) fn limit_huge_pages(
        &self,
        cgroup: &Cgroup,
        size: &str,
        bytes: i64,
    ) -> io::Result<()> {
        let file = format!("hugetlb.{size}.{}", if self.is_v2 { "max" } else { "limit_in_bytes" });
        let path = self.dir("hugetlb", cgroup).join(file);
        if path.exists() { files::write(&path, bytes.to_string()) } else { Ok(()) }
    }

    /// The limits that the kernel holds for the cgroup.
    pub fn limits(&self, cgroup: &Cgroup) -> io::Result<Limits> {
        let (cpu, memory) = (self.dir("cpu", cgroup), self.dir("memory", cgroup));
        let (cpu_shares, quota, memory_limit) = if self.is_v2 {
            let weight = files::read_number(&cpu.join("cpu.weight"))?.clamp(1, MAX_WEIGHT);
            // Rounded up, so that setting what was read gives the same weight.
            let scaled = (weight - 1) * (MAX_SHARES - MIN_SHARES) + MAX_WEIGHT - 2;
            (MIN_SHARES + scaled / (MAX_WEIGHT - 1), "cpu.max", "memory.max")
        } else {
            let shares = files::read_number(&cpu.join("cpu.shares"))?;
            (shares, "cpu.cfs_quota_us", "memory.limit_in_bytes")
        };
        Ok(Limits {
            cpu_shares,
            cpu_quota: read_limit(&cpu.join(quota))?,
            memory: read_limit(&memory.join(memory_limit))?,
            pids: read_limit(&self.dir("pids", cgroup).join("pids.max"))?,
        })
    }
}

fn read_limit(path: &Path) -> io::Result<Option<i64>> {
    let limit = files::read(path)?.split_whitespace().next().and_then(|word| word.parse().ok());
    Ok(limit.filter(|limit| (0..UNLIMITED_MEMORY).contains(limit)))
}

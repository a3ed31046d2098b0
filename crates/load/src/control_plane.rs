//! The processes that are measured, and how they are restarted.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flotilla_local::Fleet;
use tokio::process::Command;

use crate::process::{self, Usage};

pub enum Source<'a> {
    /// Someone else's processes, listed in a file, and a shell command that restarts them.
    Listed { pids: PathBuf, restart: Option<String> },
    /// Children of a fleet of ours. A restart is the hub's alone.
    Children { fleet: &'a Fleet, hub: &'static str, agents: Vec<String> },
}

pub struct ControlPlane<'a> {
    source: Source<'a>,
    /// Empty during a restart.
    pids: RefCell<Vec<u32>>,
    /// The last reading of every process so far, so that the sum never falls.
    cpu_seconds: RefCell<HashMap<u32, f64>>,
}

impl<'a> ControlPlane<'a> {
    pub fn new(source: Source<'a>) -> Result<Self> {
        let plane = Self { pids: source.pids()?.into(), source, cpu_seconds: RefCell::default() };
        plane.usage().map(|_| plane)
    }

    /// The memory of its present processes, and the CPU of all that it has had. The high-water mark
    /// is the highest of any one, since they need not peak together.
    pub fn usage(&self) -> Result<Usage> {
        let (mut cpu_seconds, mut total) = (self.cpu_seconds.borrow_mut(), Usage::default());
        for &pid in self.pids.borrow().iter() {
            let usage = process::usage(pid)
                .with_context(|| format!("the control plane's process {pid} is not running"))?;
            cpu_seconds.insert(pid, usage.cpu_seconds);
            total.rss_mib += usage.rss_mib;
            total.high_water_mib = total.high_water_mib.max(usage.high_water_mib);
        }
        Ok(Usage { cpu_seconds: cpu_seconds.values().sum(), ..total })
    }

    /// Says whether every process's mark was reset.
    pub fn reset_high_water(&self) -> bool {
        self.pids.borrow().iter().all(|&pid| process::reset_high_water(pid))
    }

    pub fn connections(&self) -> Result<usize> {
        self.pids.borrow().iter().map(|&pid| process::connections(pid)).sum()
    }

    pub fn can_restart(&self) -> bool {
        !matches!(self.source, Source::Listed { restart: None, .. })
    }

    pub async fn restart(&self) -> Result<()> {
        self.pids.take();
        match &self.source {
            Source::Listed { restart: None, .. } => bail!("a restart needs --restart"),
            Source::Listed { restart: Some(command), .. } => {
                let mut shell = Command::new("sh");
                // Standard output is the table's.
                shell.arg("-c").arg(command).stdout(std::io::stderr());
                let status = shell.status().await.context("cannot run the restart command")?;
                ensure!(status.success(), "the restart command failed with {status}");
            }
            Source::Children { fleet, hub, .. } => {
                ensure!(fleet.restart(hub)?, "{hub} is not running");
            }
        }
        self.pids.replace(self.source.pids()?);
        Ok(())
    }
}

impl Source<'_> {
    fn pids(&self) -> Result<Vec<u32>> {
        match self {
            Self::Listed { pids, .. } => {
                read_pids(pids).with_context(|| format!("cannot use {}", pids.display()))
            }
            Self::Children { fleet, hub, agents } => (agents
                .iter()
                .map(String::as_str)
                .chain([*hub]))
            .map(|name| fleet.process_id(name).with_context(|| format!("{name} is not running")))
            .collect(),
        }
    }
}

fn read_pids(file: &Path) -> Result<Vec<u32>> {
    parse_pids(&fs::read_to_string(file)?)
}

fn parse_pids(text: &str) -> Result<Vec<u32>> {
    let mut pids = (text.trim_start_matches('\u{feff}').split_whitespace())
        .map(|word| word.parse().with_context(|| format!("{word:?} is not a process ID")))
        .collect::<Result<Vec<u32>>>()?;
    ensure!(!pids.is_empty(), "it lists no process");
    pids.sort_unstable();
    pids.dedup();
    Ok(pids)
}

#[cfg(test)]
mod tests {
    use super::parse_pids;

    #[test]
    fn each_listed_process_counts_once() {
        assert_eq!(parse_pids("\u{feff}30 12\r\n30\t7\r\n").unwrap(), [7, 12, 30]);
    }

    #[test]
    fn a_list_of_anything_else_is_refused() {
        assert_eq!(parse_pids(" \n").unwrap_err().to_string(), "it lists no process");
        assert_eq!(parse_pids("1 hub").unwrap_err().to_string(), "\"hub\" is not a process ID");
    }
}

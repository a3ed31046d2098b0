//! What the folder knows of each child, which is enough for any process to stop it.

use std::{
    fs,
    io::{self, ErrorKind},
    path::PathBuf,
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    folder::{Folder, remove},
};

/// How long a tier has to exit after each signal.
const GRACE: Duration = Duration::from_secs(if cfg!(test) { 2 } else { 10 });

/// When a process is stopped. Each tier needs the later ones in order to exit promptly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tier {
    Client,
    Server,
    Store,
}

/// The content of `run/NAME.json`. IDs are reused, but never with the same boot and start time.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    name: String,
    tier: Tier,
    pid: u32,
    boot_id: String,
    start_ticks: u64,
}

/// What `/proc/PID/stat` says of a process.
#[derive(Debug, PartialEq)]
struct Stat {
    start_ticks: u64,
    has_ended: bool,
}

pub(super) fn save(folder: &Folder, name: &str, tier: Tier, pid: u32) -> Result<(), Error> {
    let path = path(folder, name);
    let write = || {
        let record = Record {
            name: name.to_owned(),
            tier,
            pid,
            boot_id: boot_id()?,
            start_ticks: Stat::of(pid)?.start_ticks,
        };
        // Not synced: whatever loses the file ends the process too.
        fs::write(&path, serde_json::to_vec(&record)?)
    };
    write().map_err(Error::io("record a process in", &path))
}

/// The recorded processes that have not ended.
pub(crate) fn running(folder: &Folder) -> Result<Vec<Record>, Error> {
    let dir = folder.run();
    let entries = match fs::read_dir(&dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(Error::io("read", &dir))?,
    };
    Ok(entries
        .filter_map(|entry| serde_json::from_slice(&fs::read(entry.ok()?.path()).ok()?).ok())
        .filter(Record::is_running)
        .collect())
}

/// Stops every recorded process, a tier at a time, and counts them. Blocks until they are gone.
pub(crate) fn stop_all(folder: &Folder) -> Result<usize, Error> {
    let records = running(folder)?;
    for tier in [Tier::Client, Tier::Server, Tier::Store] {
        let left = || records.iter().filter(|record| record.tier == tier && record.is_running());
        for signal in [Signal::TERM, Signal::KILL] {
            left().for_each(|record| record.signal(signal));
            let deadline = Instant::now() + GRACE;
            while left().next().is_some() && Instant::now() < deadline {
                sleep(Duration::from_millis(20));
            }
        }
    }
    for record in &records {
        if record.is_running() {
            return Err(Error::Unstoppable { name: record.name.clone(), pid: record.pid });
        }
        folder.note(format_args!("stopped {}", record.name));
        remove(&path(folder, &record.name))?;
    }
    Ok(records.len())
}

impl Record {
    fn is_running(&self) -> bool {
        Stat::of(self.pid).is_ok_and(|stat| stat.start_ticks == self.start_ticks && !stat.has_ended)
            && boot_id().is_ok_and(|id| id == self.boot_id)
    }

    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid.try_into().ok().and_then(Pid::from_raw) {
            // Whether it worked shows in whether the process goes.
            let _ = kill_process(pid, signal);
        }
    }
}

impl Stat {
    fn of(pid: u32) -> io::Result<Self> {
        let line = fs::read(format!("/proc/{pid}/stat"))?;
        Self::parse(&String::from_utf8_lossy(&line)).ok_or_else(|| ErrorKind::InvalidData.into())
    }

    fn parse(line: &str) -> Option<Self> {
        // The second field is the command in parentheses, which may hold any character.
        let after_command: Vec<_> = line.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| after_command.get(number - 3).copied();
        let (state, threads, start_ticks) = (field(3)?, field(20)?, field(22)?);
        Some(Self {
            start_ticks: start_ticks.parse().ok()?,
            // A process shows as a zombie once its first thread ends, while others hold its ports.
            has_ended: matches!(state, "Z" | "X") && matches!(threads, "0" | "1"),
        })
    }
}

fn boot_id() -> io::Result<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").map(|id| id.trim().to_owned())
}

fn path(folder: &Folder, name: &str) -> PathBuf {
    folder.run().join(format!("{name}.json"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_has_ended_once_all_its_threads_have() {
        let stat = |state, threads| {
            Stat::parse(&format!(
                "7 (a) b (c) {state} 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 4242 0 0"
            ))
            .map(|stat| (stat.start_ticks, stat.has_ended))
        };
        assert_eq!(stat("S", 1), Some((4242, false)));
        assert_eq!(stat("Z", 3), Some((4242, false)));
        assert_eq!(stat("Z", 1), Some((4242, true)));
        assert_eq!(Stat::parse("7 (a) S 1"), None);
    }
}

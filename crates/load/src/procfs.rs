//! What `/proc` says of a process.

use std::{collections::HashSet, fs};

use anyhow::{Context, Result};

use crate::numbers::real;

/// `USER_HZ`, which is part of Linux's ABI and does not follow the kernel's own tick rate.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Usage {
    pub cpu_seconds: f64,
    pub rss_mib: f64,
}

/// `None` once the process has ended.
pub fn usage(pid: u32) -> Option<Usage> {
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    Some(Usage {
        cpu_seconds: real(cpu_ticks(&read("stat")?)?) / TICKS_PER_SECOND,
        rss_mib: real(rss_kib(&read("status")?)?) / 1024.0,
    })
}

/// How many established TCP connections the process holds, in either direction.
pub fn connections(pid: u32) -> Result<usize> {
    // A kernel without IPv6 lacks the second.
    let tables = ["tcp", "tcp6"]
        .map(|table| fs::read_to_string(format!("/proc/{pid}/net/{table}")).unwrap_or_default());
    let sockets: HashSet<_> = tables.iter().flat_map(|table| established(table)).collect();
    let files = fs::read_dir(format!("/proc/{pid}/fd"))
        .with_context(|| format!("cannot list the open files of process {pid}"))?;
    let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    Ok(targets.filter(|target| sockets.contains(&*target.to_string_lossy())).count())
}

/// User and system time: the 14th and 15th fields. The second, the name, may hold anything.
fn cpu_ticks(stat: &str) -> Option<u64> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let mut next = || fields.next()?.parse::<u64>().ok();
    next()?.checked_add(next()?)
}

fn rss_kib(status: &str) -> Option<u64> {
    let value = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    value.split_whitespace().next()?.parse().ok()
}

/// The established sockets of a table, as the links in `fd` name them.
fn established(table: &str) -> impl Iterator<Item = String> {
    table.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        let (state, inode) = (fields.nth(3)?, fields.nth(5)?);
        (state == "01").then(|| format!("socket:[{inode}]"))
    })
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn cpu_time_is_found_after_any_name() {
        let stat = "42 (a b) c) S 1 42 42 0 -1 4194560 900 0 0 0 150 25 7 8 20 0 3 0 100";
        assert_eq!(cpu_ticks(stat), Some(175));
        assert_eq!(cpu_ticks("42 (short) S 1"), None);
    }

    #[test]
    fn a_zombie_has_no_resident_memory() {
        assert_eq!(rss_kib("Name:\thub\nVmHWM:\t 9000 kB\nVmRSS:\t  2048 kB\n"), Some(2048));
        assert_eq!(rss_kib("Name:\thub\nState:\tZ (zombie)\n"), None);
    }

    #[test]
    fn both_ends_of_a_connection_count_and_a_listener_does_not() {
        let own = std::process::id();
        let before = connections(own).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let _server = listener.accept().unwrap();
        assert_eq!(connections(own).unwrap(), before + 2);
        assert!(usage(own).unwrap().rss_mib > 0.0);
    }
}

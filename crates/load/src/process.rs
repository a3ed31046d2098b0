//! What the kernel says of a process.

use std::{collections::HashSet, time::Duration};

use anyhow::{Context, Result};
use nix::{time::clock_getcpuclockid, unistd::Pid};
use procfs::{
    net::TcpState,
    process::{ClearRefs, FDTarget, Process, Status},
};

use crate::numbers::real;

#[derive(Default)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub rss_mib: f64,
    /// The kernel's high-water mark of resident memory.
    pub high_water_mib: f64,
}

impl Usage {
    fn of(cpu: Duration, status: &Status) -> Option<Self> {
        Some(Self {
            cpu_seconds: cpu.as_secs_f64(),
            rss_mib: real(status.vmrss?) / 1024.0,
            high_water_mib: real(status.vmhwm?) / 1024.0,
        })
    }
}

/// `None` once the process has ended.
pub fn usage(pid: u32) -> Option<Usage> {
    let pid = pid.cast_signed();
    let status = Process::new(pid).ok()?.status().ok()?;
    // `/proc` counts CPU in ticks of 10 ms, which is more than a small edit takes.
    let cpu = clock_getcpuclockid(Pid::from_raw(pid)).ok()?.now().ok()?;
    Usage::of(cpu.into(), &status)
}

/// Lowers the high-water mark to the present size. Only the process's owner may.
pub fn reset_high_water(pid: u32) -> bool {
    Process::new(pid.cast_signed()).and_then(|it| it.clear_refs(ClearRefs::PeakRSS)).is_ok()
}

/// How many established TCP connections the process holds, in either direction.
pub fn connections(pid: u32) -> Result<usize> {
    let unlisted = || format!("cannot list the connections of process {pid}");
    let process = Process::new(pid.cast_signed()).with_context(unlisted)?;
    // A kernel without IPv6 lacks the second.
    let tables = [process.tcp().with_context(unlisted)?, process.tcp6().unwrap_or_default()];
    let established: HashSet<_> = (tables.iter().flatten())
        .filter(|socket| socket.state == TcpState::Established)
        .map(|socket| socket.inode)
        .collect();
    let files = process.fd().with_context(unlisted)?.flatten();
    Ok(files
        .filter(
            |file| matches!(file.target, FDTarget::Socket(inode) if established.contains(&inode)),
        )
        .count())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_zombie_has_no_resident_memory() {
        let rss_mib = |kib| {
            let mut status = Process::myself().unwrap().status().unwrap();
            status.vmrss = kib;
            Usage::of(Duration::ZERO, &status).map(|usage| usage.rss_mib)
        };
        assert_eq!(rss_mib(Some(2048)), Some(2.0));
        assert_eq!(rss_mib(None), None);
    }

    #[test]
    fn freed_memory_shows_in_the_high_water_mark_until_a_reset() {
        let own = std::process::id();
        drop(std::hint::black_box(vec![1_u8; 100 << 20]));
        let before = usage(own).unwrap();
        assert!(before.high_water_mib > before.rss_mib + 50.0);
        assert!(reset_high_water(own));
        let after = usage(own).unwrap();
        assert!(after.high_water_mib < before.high_water_mib - 50.0);
        assert!(after.cpu_seconds > before.cpu_seconds);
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

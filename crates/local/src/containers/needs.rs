//! What the machine must have in order to run containers.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use flotilla_node::cgroup::{self, Cgroups};

use crate::Error;

/// Each with the Debian package that holds it.
const PROGRAMS: [(&str, &str); 8] = [
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("runc", "runc"),
    ("iptables", "iptables"),
    ("ip", "iproute2"),
    ("mount", "mount"),
    ("nsenter", "util-linux"),
    ("unshare", "util-linux"),
];
const CNI_FOLDERS: [&str; 3] = ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"];
const CNI_PLUGINS: [&str; 4] = ["bridge", "host-local", "loopback", "portmap"];
/// containerd and the agents see empty folders in place of these.
const HIDDEN: [&str; 2] = ["/run", "/var/lib"];

/// Where each need was found.
#[derive(Debug)]
pub(crate) struct Needs {
    pub(super) busybox: PathBuf,
    pub(super) cni_plugins: PathBuf,
    pub(super) cgroups: Cgroups,
}

impl Needs {
    /// Names everything that is missing at once, and changes nothing.
    pub fn check(dir: &Path, flotilla: &Path, archives: &[PathBuf]) -> Result<Self, Error> {
        let search: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let find = |name: &'static str| {
            search.iter().map(move |dir| dir.join(name)).filter(|path| path.is_file())
        };
        let mut missing = Vec::new();
        if !rustix::process::geteuid().is_root() {
            missing.push("root".to_owned());
        }
        for (program, package) in PROGRAMS {
            if find(program).next().is_none() {
                missing.push(format!("{program} (package {package})"));
            }
        }
        let busybox = find("busybox").find(|path| fs::read(path).is_ok_and(|elf| is_static(&elf)));
        if busybox.is_none() {
            missing.push("a statically linked busybox (package busybox-static)".to_owned());
        }
        let has_plugins = |dir: &PathBuf| CNI_PLUGINS.iter().all(|name| dir.join(name).is_file());
        let cni_plugins = CNI_FOLDERS.into_iter().map(PathBuf::from).find(has_plugins);
        if cni_plugins.is_none() {
            missing.push("the CNI plugins (package containernetworking-plugins)".to_owned());
        }
        let cgroups = Cgroups::at(Path::new(cgroup::MOUNT));
        missing.extend(cgroups.as_ref().err().map(|error| format!("cgroups ({error})")));
        let (Some(busybox), Some(cni_plugins), Ok(cgroups), true) =
            (busybox, cni_plugins, cgroups, missing.is_empty())
        else {
            return Err(Error::Unequipped(missing));
        };

        check_path(dir, true)?;
        check_path(flotilla, false)?;
        for archive in archives {
            if fs::metadata(archive).map_err(Error::io("read", archive))?.is_dir() {
                return Err(Error::ImageArchive {
                    archive: archive.clone(),
                    complaint: "it is a folder".to_owned(),
                });
            }
        }
        Ok(Self { busybox, cni_plugins, cgroups })
    }
}

fn check_path(path: &Path, holds_layers: bool) -> Result<(), Error> {
    let resolved =
        path.ancestors().find_map(|part| fs::canonicalize(part).ok()).unwrap_or_default();
    let flaw = if HIDDEN.iter().any(|hidden| resolved.starts_with(hidden)) {
        "is under /run or /var/lib, which containerd is given its own of"
    } else if holds_layers && path.to_str().is_none_or(|text| text.contains([',', ':'])) {
        "must be UTF-8 with no comma or colon, to be named in a mount"
    } else {
        return Ok(());
    };
    Err(Error::UnusablePath { path: path.to_owned(), flaw })
}

/// Whether a 64-bit, little-endian ELF file names no interpreter.
fn is_static(elf: &[u8]) -> bool {
    const INTERPRETER: usize = 3;
    let number = |at: usize, width: usize| {
        let bytes = elf.get(at..at.checked_add(width)?)?;
        Some(bytes.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    };
    let check = || {
        let (table, entry_size, entries) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
        let kind = |index: usize| number(table.checked_add(index * entry_size)?, 4);
        Some((0..entries).all(|index| kind(index).is_some_and(|kind| kind != INTERPRETER)))
    };
    elf.starts_with(b"\x7fELF\x02\x01") && check() == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dynamic_or_truncated_program_is_not_static() {
        let shell = fs::read("/bin/sh").unwrap();
        assert!(!is_static(&shell) && !is_static(&shell[..70]) && !is_static(b"#!/bin/sh"));
    }

    #[test]
    fn a_folder_that_containerd_could_not_use_is_refused() {
        let is_usable = |path: &str| check_path(Path::new(path), true).is_ok();
        assert!(is_usable("/tmp/my fleet"));
        assert!(!is_usable("/var/lib/new/fleet") && !is_usable("/tmp/a:b"));
    }
}

//! The kernel settings that Kubernetes presumes.

use std::io;
use std::path::Path;

use crate::files;

const WANTED: [(&str, i64); 6] = [
    // Memory is bounded by cgroups, and running out of it kills a process rather than the machine.
    ("vm.overcommit_memory", 1),
    ("vm.panic_on_oom", 0),
    // A damaged kernel reboots after ten seconds.
    ("kernel.panic", 10),
    ("kernel.panic_on_oops", 1),
    // Each container takes a key.
    ("kernel.keys.root_maxkeys", 1_000_000),
    ("kernel.keys.root_maxbytes", 25_000_000),
];

/// What to do about a kernel setting that differs from what Kubernetes presumes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TunableMode {
    /// Log it.
    #[default]
    Warn,
    /// Refuse to start.
    Error,
    /// Change it, for the whole machine.
    Modify,
}

/// Checks the settings under `proc`. Gives those that were wrong, unless the mode makes that an error.
pub(crate) fn apply(proc: &Path, mode: TunableMode) -> io::Result<Vec<String>> {
    let mut wrong = Vec::new();
    for (name, wanted) in WANTED {
        let path = proc.join("sys").join(name.replace('.', "/"));
        match files::read_number(&path) {
            Ok(value) if value == wanted => {}
            Ok(value) => {
                if mode == TunableMode::Modify {
                    files::write(&path, wanted.to_string())?;
                }
                wrong.push(format!("{name} is {value} rather than {wanted}"));
            }
            Err(error) if mode == TunableMode::Modify => return Err(error),
            Err(error) => wrong.push(format!("{name} is unreadable ({error})")),
        }
    }
    if mode == TunableMode::Error && !wrong.is_empty() {
        return Err(io::Error::other(wrong.join("; ")));
    }
    Ok(wrong)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_modify_writes_and_only_error_refuses() {
        let proc = tempfile::tempdir().unwrap();
        for (name, wanted) in WANTED {
            let path = proc.path().join("sys").join(name.replace('.', "/"));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{}\n", if name == "kernel.panic" { 0 } else { wanted }))
                .unwrap();
        }
        let complaint = "kernel.panic is 0 rather than 10";
        let run = |mode| apply(proc.path(), mode).map_err(|error| error.to_string());
        assert_eq!(run(TunableMode::default()).unwrap(), [complaint]);
        assert_eq!(run(TunableMode::Error).unwrap_err(), complaint);
        assert_eq!(run(TunableMode::Modify).unwrap(), [complaint]);
        assert_eq!(run(TunableMode::Error), Ok(Vec::new()));

        fs::remove_file(proc.path().join("sys/vm/panic_on_oom")).unwrap();
        assert!(run(TunableMode::Warn).unwrap()[0].starts_with("vm.panic_on_oom is unreadable"));
    }
}

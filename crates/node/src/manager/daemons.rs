//! Cgroups for what is not a pod: the system's processes, the runtime and the agent.

use std::io;
use std::path::Path;

use crate::cgroup::{Cgroup, Cgroups, Limits};
use crate::files;

const RUNTIME_MEMORY_PERCENT: i64 = 70;
const LEAST_RUNTIME_MEMORY: i64 = 150 << 20;
const RUNTIME_OOM_SCORE: i64 = -900;
const AGENT_OOM_SCORE: i64 = -999;

/// Where the processes that are not pods' belong. Those without a cgroup are left as they are.
#[derive(Debug, Clone, Default)]
pub struct DaemonCgroups {
    /// For every process in the root cgroup but init and the kernel's.
    pub system: Option<Cgroup>,
    /// For the container runtime.
    pub runtime: Option<Cgroup>,
    /// For the agent itself.
    pub agent: Option<Cgroup>,
}

/// The machine on which [`DaemonCgroups`] are kept.
pub(crate) struct Daemons<'a> {
    pub(crate) cgroups: &'a Cgroups,
    pub(crate) proc: &'a Path,
    pub(crate) memory: i64,
    pub(crate) runtime_pid: Option<u32>,
    pub(crate) agent_pid: u32,
}

impl DaemonCgroups {
    /// What is wrong with the choice, given the root of the pods' tree.
    pub(crate) fn flaw(&self, pods_root: &Cgroup) -> Option<&'static str> {
        let kubepods = pods_root.child("kubepods");
        if self.system.as_ref().is_some_and(Cgroup::is_root) {
            Some("the system cgroup may not be /, which is where its processes are taken from")
        } else if self.runtime.as_ref().is_some_and(|runtime| kubepods.is_within(runtime)) {
            Some("the runtime's cgroup may not hold the pods', which its memory limit would bind")
        } else if self.all().any(|cgroup| cgroup.is_within(&kubepods)) {
            Some("only pods belong under kubepods")
        } else {
            None
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Cgroup> {
        [&self.system, &self.runtime, &self.agent].into_iter().flatten()
    }

    /// Puts each process where it belongs. Gives the OOM scores that the kernel refused to set.
    pub(crate) fn enforce(&self, machine: &Daemons<'_>) -> io::Result<Vec<io::Error>> {
        let Daemons { cgroups, proc, .. } = machine;
        self.all().try_for_each(|cgroup| cgroups.create(cgroup))?;
        let mut refusals = Vec::new();
        let mut settle = |cgroup: &Cgroup, pid: u32, score: i64| {
            let file = proc.join(format!("{pid}/oom_score_adj"));
            // Lowering a score takes CAP_SYS_RESOURCE, which nested machines often lack.
            refusals.extend(files::write(&file, score.to_string()).err());
            cgroups.attach(cgroup, pid)
        };
        if let Some(cgroup) = &self.agent {
            settle(cgroup, machine.agent_pid, AGENT_OOM_SCORE)?;
        }
        if let Some(cgroup) = &self.runtime {
            let share = machine.memory / 100 * RUNTIME_MEMORY_PERCENT;
            let memory = Some(share.max(LEAST_RUNTIME_MEMORY));
            cgroups.set_limits(cgroup, &Limits { memory, ..Limits::default() })?;
            let unknown = || io::Error::other("the runtime's process cannot be seen from here");
            settle(cgroup, machine.runtime_pid.ok_or_else(unknown)?, RUNTIME_OOM_SCORE)?;
        }
        if let Some(cgroup) = &self.system {
            // A kernel thread has no executable.
            let is_user_process = |pid: u32| proc.join(format!("{pid}/exe")).read_link().is_ok();
            for pid in cgroups.processes(&Cgroup::default())? {
                if pid != 1
                    && is_user_process(pid)
                    && let Err(error) = cgroups.attach(cgroup, pid)
                    // Unless it has just exited.
                    && is_user_process(pid)
                {
                    return Err(error);
                }
            }
        }
        Ok(refusals)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::cgroup::tests::fake_v2;

    fn named(system: &str, runtime: &str, agent: &str) -> DaemonCgroups {
        DaemonCgroups {
            system: system.parse().ok(),
            runtime: runtime.parse().ok(),
            agent: agent.parse().ok(),
        }
    }

    #[test]
    fn cgroups_that_would_swallow_the_machine_or_the_pods_are_refused() {
        let flaw = |daemons: DaemonCgroups| daemons.flaw(&"/node".parse().unwrap());
        assert!(flaw(named("/", "", "")).unwrap().starts_with("the system cgroup may not be /"));
        assert!(
            flaw(named("", "/node", "")).is_some()
                && flaw(named("", "", "/node/kubepods/a")).is_some()
        );
        assert_eq!(flaw(named("/system", "/node/runtime", "/")), None);
    }

    #[test]
    fn each_process_is_moved_and_the_runtime_is_limited() {
        let ((root, cgroups), proc) = (fake_v2(), tempfile::tempdir().unwrap());
        for pid in [1, 2, 30, 40, 50] {
            fs::create_dir(proc.path().join(pid.to_string())).unwrap();
        }
        for pid in [1, 30] {
            std::os::unix::fs::symlink("/bin/sh", proc.path().join(format!("{pid}/exe"))).unwrap();
        }
        // A fake file keeps only the last write, so the processes that must stay come last.
        fs::write(root.path().join("cgroup.procs"), "30\n1\n2\n").unwrap();
        let enforce = |memory| {
            let machine = Daemons {
                cgroups: &cgroups,
                proc: proc.path(),
                memory,
                runtime_pid: Some(40),
                agent_pid: 50,
            };
            assert!(named("/system", "/runtime", "/agent").enforce(&machine).unwrap().is_empty());
            cgroups.limits(&"/runtime".parse().unwrap()).unwrap().memory.unwrap()
        };
        assert_eq!([enforce(1000 << 20), enforce(200 << 20)], [700 << 20, 150 << 20]);

        let members = ["/system", "/runtime", "/agent"]
            .map(|name| cgroups.processes(&name.parse().unwrap()).unwrap());
        assert_eq!(members, [[30], [40], [50]]);
        let score =
            |pid| files::read_number(&proc.path().join(format!("{pid}/oom_score_adj"))).unwrap();
        assert_eq!([score(40), score(50)], [-900, -999]);
    }
}

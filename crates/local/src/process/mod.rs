//! Child processes: started with a log and a record, watched, and stopped in order.

mod record;

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

pub(crate) use record::{Tier, running};

use crate::{
    Error, containers,
    folder::{Folder, open_log},
};

/// A process to start.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub name: String,
    pub tier: Tier,
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

/// A process that we started. Dropping this leaves it running.
#[derive(Debug)]
pub(crate) struct Child {
    pub launch: Launch,
    process: std::process::Child,
    /// Where this run's output begins in its log.
    log_start: u64,
}

impl Child {
    pub fn spawn(launch: Launch, folder: &Folder) -> Result<Self, Error> {
        let log = folder.log(&launch.name);
        let stdout = open_log(&log).map_err(Error::io("open", &log))?;
        let stderr = stdout.try_clone().map_err(Error::io("open", &log))?;
        let log_start = stdout.metadata().map_err(Error::io("open", &log))?.len();

        let mut command = Command::new(&launch.program);
        command.args(&launch.args).stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        // Out of reach of Ctrl-C, which would stop etcd along with its clients.
        command.process_group(0);
        for (variable, _) in std::env::vars_os().filter(|(name, _)| would_interfere(name)) {
            command.env_remove(variable);
        }
        let mut process = command.spawn().map_err(|source| Error::Spawn {
            name: launch.name.clone(),
            program: launch.program.clone(),
            log: folder.own_log(),
            source,
        })?;

        if let Err(error) = record::save(folder, &launch.name, launch.tier, process.id()) {
            // Without a record nothing would ever stop it.
            let _ = process.kill().and_then(|()| process.wait());
            return Err(error);
        }
        folder.note(format_args!("started {} as process {}", launch.name, process.id()));
        Ok(Self { launch, process, log_start })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Reaps the process if it has ended, and describes the end as a crash.
    pub fn crash(&mut self, folder: &Folder) -> Option<Error> {
        let status = self.process.try_wait().ok()??;
        let log = folder.log(&self.launch.name);
        Some(Error::Crashed {
            name: self.launch.name.clone(),
            status,
            last_words: last_words(&log, self.log_start).unwrap_or_default(),
            log,
        })
    }

    /// Kills the process, and starts it again as it was started before.
    pub fn restart(&mut self, folder: &Folder) -> Result<(), Error> {
        let ended = self.process.kill().and_then(|()| self.process.wait());
        ended.map_err(Error::io("stop", &self.launch.program))?;
        *self = Self::spawn(self.launch.clone(), folder)?;
        Ok(())
    }

    /// Collects the process if it has ended, so that it leaves no zombie.
    pub fn reap(mut self) {
        let _ = self.process.try_wait();
    }
}

/// Stops every recorded process, and counts them, and then every container. Blocks meanwhile.
pub(crate) fn stop_all(folder: &Folder) -> Result<usize, Error> {
    let stopped = record::stop_all(folder);
    let torn_down = containers::tear_down(folder);
    stopped.and_then(|count| torn_down.map(|()| count))
}

/// [`stop_all`], on a thread that may block.
pub(crate) async fn stop_all_in_background(folder: &Folder) -> Result<usize, Error> {
    let owned = folder.clone();
    tokio::task::spawn_blocking(move || stop_all(&owned))
        .await
        .map_err(|interrupted| Error::io("stop the fleet in", folder.root())(interrupted.into()))?
}

/// etcd reads settings from its environment, and a proxy cannot reach our loopback.
fn would_interfere(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy().to_ascii_uppercase();
    name.starts_with("ETCD_") || matches!(&*name, "HTTP_PROXY" | "HTTPS_PROXY" | "ALL_PROXY")
}

/// The last few lines of a log, none from before `start`.
fn last_words(log: &Path, start: u64) -> io::Result<String> {
    const LINES: usize = 3;
    const BYTES: u64 = 2048;
    let mut file = File::open(log)?;
    let end = file.metadata()?.len();
    file.seek(SeekFrom::Start(end.saturating_sub(BYTES).max(start)))?;
    let mut tail = Vec::new();
    file.take(BYTES).read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = tail.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines.iter().skip(lines.len().saturating_sub(LINES));
    Ok(last.flat_map(|line| ["\n  ", line]).collect())
}

#[cfg(test)]
mod tests;

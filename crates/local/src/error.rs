//! What can go wrong with a fleet.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitStatus,
    time::Duration,
};

use crate::ProgramsError;

/// Why a fleet could not start, stop or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Processes are told apart through Linux's `/proc`.
    #[error("a local fleet needs Linux")]
    NotLinux,

    /// There is no default folder.
    #[error("cannot find your home folder; name the fleet's folder with --dir")]
    NoHome,

    /// More members or nodes were asked for than a fleet may have.
    #[error("a local fleet has at most {limit} {what}")]
    TooMany {
        /// What was counted.
        what: &'static str,
        /// The most allowed.
        limit: u16,
    },

    /// The folder holds someone else's files.
    #[error("{0} is not empty and is not a fleet's folder, so it was left alone")]
    NotAFleet(PathBuf),

    /// The state file does not parse.
    #[error("{path} is damaged")]
    DamagedState {
        /// The file.
        path: PathBuf,
        /// What is wrong in it.
        source: serde_json::Error,
    },

    /// The state file is from a later release.
    #[error("{path} has format version {version}, which needs a newer Flotilla")]
    NewerState {
        /// The file.
        path: PathBuf,
        /// Its format version.
        version: u64,
    },

    /// The fleet is up already, in whole or in part.
    #[error(
        "the fleet in {dir} is already running (logs: {logs}); stop it with `flotilla down` and the same --dir"
    )]
    AlreadyRunning {
        /// The fleet's folder.
        dir: PathBuf,
        /// Its logs.
        logs: PathBuf,
    },

    /// The fleet's processes were stopped, but whatever started them still holds the folder.
    #[error("the fleet is stopped, but the `flotilla up` that holds {0} has not exited")]
    StillHeld(PathBuf),

    /// etcd and Kubernetes' programs are not to be had.
    #[error("cannot get Kubernetes' programs (log: {log})")]
    Programs {
        /// The fleet's own log.
        log: PathBuf,
        /// Why not.
        source: Box<ProgramsError>,
    },

    /// Keys or certificates could not be made or used.
    #[error("cannot set up the fleet's credentials")]
    Credentials(#[source] Box<dyn std::error::Error + Send + Sync>),

    /// No loopback port could be bound.
    #[error("cannot find a free loopback port")]
    NoFreePort(#[source] io::Error),

    /// A child's name cannot name its log and record.
    #[error(
        "cannot name a process {0:?}: use lowercase letters, digits and dashes, and each name once"
    )]
    ProcessName(String),

    /// A child could not be started.
    #[error("cannot start {name} from {program} (log: {log})")]
    Spawn {
        /// The child.
        name: String,
        /// Its executable.
        program: PathBuf,
        /// The fleet's own log.
        log: PathBuf,
        /// The system's reason.
        source: io::Error,
    },

    /// A child exited by itself.
    #[error("{name} stopped unexpectedly with {status} (log: {log}){last_words}")]
    Crashed {
        /// The child.
        name: String,
        /// How it ended.
        status: ExitStatus,
        /// Its log.
        log: PathBuf,
        /// The end of what it logged, each line indented on a line of its own.
        last_words: String,
    },

    /// A server runs but does not serve.
    #[error("{name} was not ready after {waited:?}: {answer} (log: {log})")]
    NotReady {
        /// The server.
        name: String,
        /// How long it was given.
        waited: Duration,
        /// The outcome of the last probe.
        answer: String,
        /// Its log.
        log: PathBuf,
    },

    /// [`down`](crate::down) asked the fleet to stop. Its holder should stop or drop it.
    #[error("the fleet was stopped by `flotilla down`")]
    StopRequested,

    /// A child outlived SIGKILL, or may not be signalled.
    #[error("cannot stop {name} (process {pid})")]
    Unstoppable {
        /// The child.
        name: String,
        /// Its process ID.
        pid: u32,
    },

    /// The machine cannot run containers.
    #[error("running containers needs what is missing here: {}", .0.join(", "))]
    Unequipped(Vec<String>),

    /// The fleet's folder, or the executable, is where containerd cannot use it.
    #[error("{path} {flaw}")]
    UnusablePath {
        /// The folder or file.
        path: PathBuf,
        /// What is wrong with it.
        flaw: &'static str,
    },

    /// A fleet keeps the runtime that it began with, since its Nodes belong to that.
    #[error("the fleet in {dir} has the runtime {had}; use another folder or purge this one")]
    OtherRuntime {
        /// The fleet's folder.
        dir: PathBuf,
        /// Its runtime's name.
        had: &'static str,
    },

    /// A resource was given for a member that the fleet does not have.
    #[error("the fleet has no member {name:?}; it has {members}, named member1, member2 and so on")]
    NoSuchMember {
        /// The name that was given.
        name: String,
        /// How many there are.
        members: u16,
    },

    /// Only simulated nodes can be said to have hardware.
    #[error("nodes that run containers get extended resources from device plugins alone")]
    ResourcesOnRealNodes,

    /// containerd did not take an archive.
    #[error("cannot import {archive} as an uncompressed OCI or Docker archive: {complaint}")]
    ImageArchive {
        /// The file.
        archive: PathBuf,
        /// Why not.
        complaint: String,
    },

    /// The fleet's cgroups could not be made or removed.
    #[error("cannot manage the fleet's cgroups")]
    Cgroup(#[source] io::Error),

    /// A file or folder could not be used.
    #[error("cannot {action} {path}")]
    Io {
        /// What was tried.
        action: &'static str,
        /// On what.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    pub(crate) fn credentials(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Credentials(source.into())
    }
}

/// An error and its causes on one line.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

//! The layout of a fleet's folder, and the right to use it.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::Error;

/// Names the kubeconfig of the fleet endpoint.
pub const WHOLE_FLEET: &str = "fleet";
const SUBFOLDERS: [&str; 5] = ["bin", "etcd", "logs", "pki", "run"];

/// Where a fleet lives unless told otherwise: `flotilla/fleet` in the user's data folder.
pub fn default_dir() -> Result<PathBuf, Error> {
    Ok(dirs::data_dir().ok_or(Error::NoHome)?.join("flotilla/fleet"))
}

/// The paths in a fleet's folder, all absolute.
#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

/// Held by the one process that may start or remove things in a folder.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Folder {
    pub fn at(dir: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(dir).map_err(Error::io("find the folder", dir))?;
        Ok(Self(absolute.components().collect()))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn state(&self) -> PathBuf {
        self.0.join("fleet.json")
    }

    pub fn kubeconfig(&self, cluster: &str) -> PathBuf {
        self.0.join(format!("{cluster}.kubeconfig"))
    }

    pub fn kubectl(&self) -> PathBuf {
        self.0.join("bin/kubectl")
    }

    pub fn etcd_data(&self) -> PathBuf {
        self.0.join("etcd")
    }

    /// Holds containerd's images and each node's volumes and logs, in a fleet that has them.
    pub fn containers(&self) -> PathBuf {
        self.0.join("containers")
    }

    /// Names the parent of the fleet's cgroups, for as long as that may exist.
    pub fn cgroup_record(&self) -> PathBuf {
        self.run().join("cgroup")
    }

    pub fn node_kubeconfig(&self, node: &str) -> PathBuf {
        self.run().join(format!("{node}.kubeconfig"))
    }

    /// The keys of etcd, or of one cluster or node.
    pub fn pki(&self, owner: &str) -> PathBuf {
        self.0.join("pki").join(owner)
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn log(&self, process: &str) -> PathBuf {
        self.logs().join(format!("{process}.log"))
    }

    /// The log of what was started and what went wrong.
    pub fn own_log(&self) -> PathBuf {
        self.log("up")
    }

    /// Holds what matters only while the fleet runs.
    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// Exists while `down` waits for the lock's holder to stop.
    pub fn stop_request(&self) -> PathBuf {
        self.run().join("stop")
    }

    pub fn is_empty(&self) -> Result<bool, Error> {
        match fs::read_dir(&self.0) {
            Ok(mut entries) => Ok(entries.next().is_none()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
            Err(error) => Err(Error::io("read", &self.0)(error)),
        }
    }

    /// Locks the folder itself, which leaves no trace in one that turns out not to be ours.
    pub fn try_lock(&self) -> Result<Option<Lock>, Error> {
        Lock::try_on(&self.0).map_err(Error::io("lock", &self.0))
    }

    /// Closes the folder to other users and makes its subfolders.
    pub fn furnish(&self) -> Result<(), Error> {
        fs::set_permissions(&self.0, Permissions::from_mode(0o700))
            .map_err(Error::io("restrict access to", &self.0))?;
        SUBFOLDERS.iter().try_for_each(|name| create_private(&self.0.join(name)))
    }

    pub fn link_kubectl(&self, program: &Path) -> Result<(), Error> {
        let link = self.kubectl();
        // `FLOTILLA_KUBE_BIN` may name this very folder.
        if fs::canonicalize(&link)
            .is_ok_and(|old| fs::canonicalize(program).is_ok_and(|new| old == new))
        {
            return Ok(());
        }
        remove(&link)?;
        std::os::unix::fs::symlink(program, &link).map_err(Error::io("create", &link))
    }

    /// Adds a line to the fleet's own log. A fleet goes on when it cannot.
    pub fn note(&self, message: impl std::fmt::Display) {
        if let Ok(mut log) = open_log(&self.own_log()) {
            let _ = writeln!(log, "{:.3} {message}", jiff::Timestamp::now());
        }
    }

    /// Removes all that the fleet made, then the folder if that leaves it empty. Says if it did.
    pub fn purge(&self, clusters: impl Iterator<Item = String>) -> Result<bool, Error> {
        let subfolders = SUBFOLDERS.iter().map(|name| self.0.join(name));
        let kubeconfigs =
            clusters.chain([WHOLE_FLEET.to_owned()]).map(|cluster| self.kubeconfig(&cluster));
        // The state goes last, so that an interrupted purge can be repeated.
        for path in subfolders.chain(kubeconfigs).chain([self.state()]) {
            remove(&path)?;
        }
        // This fails, as it should, on the user's own files, a mount point or a link.
        Ok(fs::remove_dir(&self.0).is_ok())
    }
}

impl Lock {
    /// Takes the advisory lock on a file or folder, unless someone else has it.
    pub fn try_on(path: &Path) -> io::Result<Option<Self>> {
        let file = File::open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while another thread is between fork and exec.
        let _ = self.0.unlock();
    }
}

pub(crate) fn create_private(dir: &Path) -> Result<(), Error> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    created.map_err(Error::io("create the folder", dir))
}

/// Replaces a file in one step with one that only the user can read.
pub(crate) fn write_private(path: &Path, content: &str) -> Result<(), Error> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(Error::io("write", path))
}

pub(crate) fn open_log(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

/// Removes whatever is at `path`, following no link.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    let removed = fs::symlink_metadata(path).and_then(|metadata| {
        if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    });
    match removed {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::io("remove", path)(error)),
        _ => Ok(()),
    }
}

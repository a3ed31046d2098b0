//! Where pods' files are.
//!
//! ```text
//! ROOT/pods/UID/hosts
//! ROOT/pods/UID/volumes/VOLUME
//! ROOT/pods/UID/volumes/.subpaths/CONTAINER/INDEX
//! ROOT/pods/UID/messages/CONTAINER.ATTEMPT
//! ROOT/seccomp/PROFILE
//! LOGS/NAMESPACE_POD_UID/CONTAINER/ATTEMPT.log
//! ```

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::volumes::remove_tree;
use crate::files;
use crate::pod::uid;

pub(crate) struct Layout {
    root: PathBuf,
    logs: PathBuf,
}

impl Layout {
    /// Makes the folders. Their paths are resolved, since mounts are found by path.
    pub(crate) fn create(root: &Path, logs: &Path) -> io::Result<Self> {
        let resolve = |dir: &Path, mode| {
            let made = DirBuilder::new().recursive(true).mode(mode).create(dir);
            let dir = made.and_then(|()| fs::canonicalize(dir)).map_err(files::at(dir))?;
            match dir.to_str() {
                Some(_) => Ok(dir),
                None => Err(files::at(&dir)(io::Error::other("a runtime takes only UTF-8 paths"))),
            }
        };
        let root = resolve(root, 0o700)?;
        resolve(&root.join("pods"), 0o700)?;
        Ok(Self { root, logs: resolve(logs, 0o750)? })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn seccomp_profiles(&self) -> PathBuf {
        self.root.join("seccomp")
    }

    pub(super) fn hosts(&self, pod: &Pod) -> PathBuf {
        self.pod(uid(pod)).join("hosts")
    }

    pub(super) fn volumes(&self, pod: &Pod) -> PathBuf {
        self.pod(uid(pod)).join("volumes")
    }

    pub(super) fn messages(&self, pod: &Pod) -> PathBuf {
        self.pod(uid(pod)).join("messages")
    }

    pub(super) fn message(&self, pod: &Pod, container: &str, attempt: u32) -> PathBuf {
        self.messages(pod).join(format!("{container}.{attempt}"))
    }

    pub(super) fn logs(&self, pod: &Pod) -> PathBuf {
        let namespace = pod.namespace().unwrap_or_default();
        // A file's name has at most 255 bytes, and a pod's may have 253.
        let name: String = pod.name_any().chars().take(150).collect();
        self.logs.join(format!("{namespace}_{name}_{}", uid(pod)))
    }

    /// The UIDs of the pods that have files.
    pub(super) fn pods(&self) -> io::Result<Vec<String>> {
        files::subfolders(&self.root.join("pods"))
    }

    pub(super) async fn remove_pod(&self, uid: &str) -> io::Result<()> {
        if uid.is_empty() || uid.contains(['/', '.']) {
            return Err(io::Error::other(format!("{uid:?} is no UID")));
        }
        let suffix = format!("_{uid}");
        for name in files::subfolders(&self.logs)?.iter().filter(|name| name.ends_with(&suffix)) {
            remove_tree(self.logs.join(name)).await?;
        }
        // Last, since it is what marks the pod as a resident.
        remove_tree(self.pod(uid)).await
    }

    fn pod(&self, uid: &str) -> PathBuf {
        self.root.join("pods").join(uid)
    }
}

/// A path under the layout, or from a Pod, both of which are UTF-8.
pub(super) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

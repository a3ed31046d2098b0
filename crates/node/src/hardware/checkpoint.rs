//! The records on disk. Nothing counts as given or taken back until it is there.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::records::Records;
use crate::files;

const FILE: &str = "hardware.json";
const VERSION: u64 = 1;

pub(super) struct Checkpoint {
    path: PathBuf,
    records: Mutex<Arc<Records>>,
}

/// A checkpoint that the agent cannot go on from. The file is left as it is.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CheckpointError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error(
        "{} is damaged: {cause}. It says which pods hold which devices and CPUs, so delete the \
         node's pods before you remove it", path.display()
    )]
    Damaged { path: PathBuf, cause: String },
    #[error("{} has the format {version}, which needs a later release", path.display())]
    Newer { path: PathBuf, version: u64 },
    #[error(
        "the pod {pod} holds {what}, which cannot be pinned now. Drain the node under its earlier \
         settings, or delete the node's pods and remove {}", path.display()
    )]
    Outgrown { path: PathBuf, pod: String, what: String },
}

impl Checkpoint {
    /// The one in `dir`, or an empty one.
    pub(super) fn open(dir: &Path) -> Result<Self, CheckpointError> {
        let path = dir.join(FILE);
        let saved = files::unless_missing(fs::read(&path)).map_err(files::at(&path))?;
        let records = saved.map(|bytes| decode(&bytes, &path)).transpose()?.unwrap_or_default();
        Ok(Self { path, records: Mutex::new(Arc::new(records)) })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn records(&self) -> Arc<Records> {
        self.records.lock().clone()
    }

    /// Makes the change on disk, or not at all.
    pub(super) fn update(&self, change: impl FnOnce(&mut Records)) -> io::Result<()> {
        let mut records = self.records.lock();
        let mut changed = Records::clone(&records);
        change(&mut changed);
        if changed != **records {
            self.save(&changed).map_err(files::at(&self.path))?;
            *records = Arc::new(changed);
        }
        Ok(())
    }

    fn save(&self, records: &Records) -> io::Result<()> {
        let records = serde_json::to_value(records)?;
        let document =
            json!({"version": VERSION, "sha256": checksum(&records), "records": records});
        let draft = self.path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(format!("{document:#}\n").as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, &self.path)?;
        self.path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
    }
}

fn decode(bytes: &[u8], path: &Path) -> Result<Records, CheckpointError> {
    let damaged = |cause: String| CheckpointError::Damaged { path: path.to_owned(), cause };
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let document: Value = serde_json::from_slice(json).map_err(|it| damaged(it.to_string()))?;
    match document["version"].as_u64() {
        Some(version) if version > VERSION => {
            Err(CheckpointError::Newer { path: path.to_owned(), version })
        }
        Some(VERSION) if document["sha256"] == checksum(&document["records"]) => {
            Records::deserialize(&document["records"]).map_err(|it| damaged(it.to_string()))
        }
        _ => Err(damaged("its checksum does not match".to_owned())),
    }
}

/// Of the content, whatever its layout in the file.
fn checksum(records: &Value) -> String {
    let mut records = records.clone();
    records.sort_all_objects();
    hex::encode(digest(&SHA256, records.to_string().as_bytes()))
}

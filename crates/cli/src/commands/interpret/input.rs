//! The files that the command reads.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::work::AggregatedStatusItem;
use flotilla_manifests::Manifest;
use serde_json::Value;

use crate::output::one_line;

pub(super) struct Input {
    pub(super) name: String,
    pub(super) manifests: Vec<Manifest>,
    /// For finding a script's lines.
    pub(super) text: String,
}

/// Keeps what passes through it.
struct Recording<R> {
    reader: R,
    bytes: Vec<u8>,
}

impl<R: Read> Read for Recording<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.bytes.extend(buffer.iter().take(length));
        Ok(length)
    }
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub(super) fn read(path: &Path) -> Result<Input> {
    let name = if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() };
    let unreadable = || format!("cannot read {name}");
    let reader: Box<dyn Read> = if is_stdin(path) {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).with_context(unreadable)?)
    };
    let mut recording = Recording { reader, bytes: Vec::new() };
    let contents = flotilla_manifests::read(&mut recording).with_context(unreadable)?;
    for ignored in contents.ignored {
        eprintln!("{}", one_line(&format!("{name}:{}: warning: {}", ignored.line, ignored.reason)));
    }
    let text = String::from_utf8_lossy(&recording.bytes).into_owned();
    Ok(Input { name, manifests: contents.manifests, text })
}

/// The one object in a file.
pub(super) fn object(path: &Path) -> Result<Value> {
    let Input { name, manifests, .. } = read(path)?;
    let Manifest { object, line, .. } = match <[Manifest; 1]>::try_from(manifests) {
        Ok([manifest]) => manifest,
        Err(others) => bail!("{name} must hold one object, and has {}", others.len()),
    };
    let is_typed = object["apiVersion"].is_string() && object["kind"].is_string();
    ensure!(is_typed, "{name}:{line}: the object needs an apiVersion and a kind");
    Ok(object)
}

/// Each document is one cluster's status, or a binding that lists them.
pub(super) fn statuses(path: &Path) -> Result<Vec<AggregatedStatusItem>> {
    let Input { name, manifests, .. } = read(path)?;
    ensure!(!manifests.is_empty(), "{name} is empty; for no clusters, leave --status-file out");
    let mut statuses = Vec::new();
    for Manifest { object, line, .. } in manifests {
        let items = match object["kind"].as_str() {
            Some("ResourceBinding" | "ClusterResourceBinding") => {
                object["status"]["aggregatedStatus"].as_array().cloned().unwrap_or_default()
            }
            _ => vec![object],
        };
        for item in items {
            let status = serde_json::from_value(item);
            statuses
                .push(status.with_context(|| format!("{name}:{line}: not a cluster's status"))?);
        }
    }
    Ok(statuses)
}

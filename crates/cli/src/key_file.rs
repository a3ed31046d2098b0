//! The key by which `snapshot` and `plan` compare secret values.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use flotilla_preview::Seal;

const MAX_BYTES: usize = 4096;

pub fn read(path: &Path) -> Result<Seal> {
    let read = || {
        let mut key = Vec::new();
        File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut key)?;
        ensure!(key.len() <= MAX_BYTES, "a key has at most {MAX_BYTES} bytes");
        Ok(Seal::with_key(&key)?)
    };
    read().with_context(|| format!("cannot use the key {}", path.display()))
}

//! The files that a path stands for.

use std::{
    io,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::Error;

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// `path` itself or, if it is a folder, its `.yaml`, `.yml` and `.json` files in order of name.
///
/// With `recursive`, those of its subfolders too. Links to folders are not followed below `path`.
pub fn files(path: &Path, recursive: bool) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let depth = if recursive { usize::MAX } else { 1 };
    let mut files = Vec::new();
    for entry in WalkDir::new(path).max_depth(depth).sort_by_file_name() {
        let file = entry.map_err(io::Error::from)?.into_path();
        let extension = file.extension().unwrap_or_default();
        if EXTENSIONS.iter().any(|known| extension == *known) && !file.is_dir() {
            files.push(file);
        }
    }
    if files.is_empty() {
        return Err(Error::EmptyFolder);
    }
    Ok(files)
}

//! File operations whose errors name the file.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Adds the path to an error, and keeps its kind.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub(crate) fn read(path: &Path) -> io::Result<String> {
    fs::read_to_string(path).map_err(at(path))
}

pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    fs::write(path, content).map_err(at(path))
}

/// A file that holds one number.
pub(crate) fn read_number(path: &Path) -> io::Result<i64> {
    read(path)?.trim().parse().map_err(|error| at(path)(io::Error::other(error)))
}

/// The number after `key` in a file of `key number` lines, such as `/proc/meminfo`.
pub(crate) fn read_entry(path: &Path, key: &str) -> io::Result<i64> {
    let number = read(path)?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == key).then(|| words.next()?.parse().ok())?
    });
    number.ok_or_else(|| at(path)(io::Error::other(format!("no number for {key}"))))
}

/// The names of the folders in `dir`, which may be missing.
pub(crate) fn subfolders(dir: &Path) -> io::Result<Vec<String>> {
    let entries = unless_missing(fs::read_dir(dir)).map_err(at(dir))?;
    Ok((entries.into_iter().flatten().flatten())
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect())
}

/// Gives `None` in place of the error that a file does not exist.
pub(crate) fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

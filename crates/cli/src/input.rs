//! The files of `--filename`.

use std::{fs::File, io, path::Path};

use flotilla_manifests::{Contents, Error};

const STANDARD_INPUT: &str = "-";

/// What messages call a file, and what it holds.
pub fn read(path: &Path) -> (&Path, Result<Contents, Error>) {
    if path.as_os_str() == STANDARD_INPUT {
        (Path::new("<stdin>"), flotilla_manifests::read(io::stdin()))
    } else {
        (path, File::open(path).map_err(Into::into).and_then(flotilla_manifests::read))
    }
}

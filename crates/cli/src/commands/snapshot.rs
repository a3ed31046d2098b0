//! `flotilla snapshot`: the hub in a file, for `flotilla plan --snapshot`.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use flotilla_preview::{Seal, Snapshot};
use tempfile::NamedTempFile;

use crate::{
    key_file,
    output::{count, one_line},
    progress::during,
    target::Target,
};

/// Save what `flotilla plan` needs to a file, with no Secret's values
#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write, which only its owner may read, or - for standard output
    #[arg(value_name = "FILE", default_value = "-")]
    file: PathBuf,
    /// A key of at least 32 bytes, with which `plan` can tell whether a secret value has changed
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    #[command(flatten)]
    hub: Target,
}

pub async fn run(Arguments { file, key_file, hub }: Arguments) -> Result<()> {
    let seal = key_file.as_deref().map_or_else(|| Ok(Seal::random()?), key_file::read)?;
    let snapshot = during("Reading the hub", Snapshot::take(&hub.client().await?, &seal)).await?;
    for note in &snapshot.notes {
        eprintln!("warning: {}", one_line(note));
    }
    if file.as_os_str() == "-" {
        return write(&snapshot, io::stdout().lock()).context("cannot write the snapshot");
    }
    save(&snapshot, &file).with_context(|| format!("cannot write {}", file.display()))?;
    eprintln!("Saved {} to {}.", count(snapshot.objects(), "object"), file.display());
    Ok(())
}

/// The file appears whole or not at all, with mode 0600 even where an older one had another.
fn save(snapshot: &Snapshot, path: &Path) -> Result<()> {
    ensure!(!path.exists() || path.is_file(), "it is not a regular file");
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    ensure!(folder.is_dir(), "the folder {} does not exist", folder.display());
    let mut draft = NamedTempFile::new_in(folder).map_err(|error| io::Error::from(error.kind()))?;
    write(snapshot, &mut draft)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop).map_err(|failure| failure.error)?)
}

fn write(snapshot: &Snapshot, target: impl Write) -> Result<()> {
    let mut target = BufWriter::new(target);
    serde_json::to_writer(&mut target, snapshot)?;
    writeln!(target)?;
    Ok(target.flush()?)
}

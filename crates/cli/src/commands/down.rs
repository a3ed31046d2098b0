//! `flotilla down`: stops a local fleet.

use std::{io::Write, path::PathBuf};

use anyhow::Result;

/// Stop a local fleet
#[derive(clap::Args)]
pub struct Arguments {
    /// The fleet's folder [default: flotilla/fleet in your data folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Also delete the fleet's data, keys and logs
    #[arg(long)]
    purge: bool,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let dir = arguments.dir.map_or_else(flotilla_local::default_dir, Ok)?;
    let stopped = flotilla_local::down(&dir, arguments.purge).await?;
    let (mut out, dir) = (std::io::stdout(), dir.display());
    let Some(stopped) = stopped else {
        return Ok(writeln!(out, "There is no fleet in {dir}.")?);
    };
    match stopped.processes {
        0 => writeln!(out, "The fleet in {dir} was not running.")?,
        _ => writeln!(out, "Stopped the fleet in {dir}.")?,
    }
    let data = match (arguments.purge, stopped.folder_removed) {
        (false, _) => "Its data is kept, and `flotilla up` resumes it.",
        (true, true) => "Its folder is deleted.",
        (true, false) => {
            "Its data is deleted. The folder stays, with any files that are not the fleet's."
        }
    };
    Ok(writeln!(out, "{data}")?)
}

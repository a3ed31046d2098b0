//! `flotilla-load table`: compares stored reports.

use std::path::PathBuf;

use anyhow::Result;

use crate::{report::Report, table};

/// Print reports side by side, with the ratio of the first to each other
#[derive(clap::Args)]
pub struct Arguments {
    /// Files that --out wrote
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let reports = arguments.files.iter().map(|file| Report::load(file));
    super::print(&table::render(&reports.collect::<Result<Vec<_>>>()?))
}

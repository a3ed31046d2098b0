//! `flotilla-load run`: measures a control plane that is already running.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::address::Address;
use crate::{cases::Case, settings::Settings, table};

/// Run a case against any control plane. Use throwaway clusters: objects may be left behind
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    address: Address,
    #[arg(long)]
    case: Case,
    /// The report's column in a table [default: the case]
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    /// Also write the report as JSON, with hub writes by verb and resource
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { address, case, label, out, settings } = arguments;
    case.check(&settings)?;
    if let Some(file) = &out {
        let folder = file.parent().filter(|folder| *folder != Path::new(""));
        ensure!(folder.is_none_or(Path::is_dir), "the folder of {} is missing", file.display());
    }
    let rig = address.connect(&settings, case.is_floor()).await?.context("run needs --hub")?;
    let label = label.unwrap_or_else(|| case.name());
    let reports = case.run(&rig, case.size(&settings), &label).await?;
    let saved = out.zip(reports.first()).map_or(Ok(()), |(file, report)| report.save(&file));
    super::print(&table::render(&reports)).and(saved)
}

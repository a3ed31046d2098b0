//! `flotilla-load run`: measures a control plane that is already running.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::{
    cases::Case,
    control_plane::{ControlPlane, Source},
    rig::Rig,
    settings::Settings,
};

/// Run a case against any control plane. Use throwaway clusters: objects may be left behind
#[derive(clap::Args)]
pub struct Arguments {
    /// An administrator's kubeconfig for the hub
    #[arg(long, value_name = "KUBECONFIG")]
    hub: PathBuf,
    /// The same for each member. It is joined under its context's name, and runs no Deployment controller
    #[arg(long = "member", value_name = "KUBECONFIG", required = true, num_args = 1..)]
    members: Vec<PathBuf>,
    /// The control plane's process IDs, separated by white space. Every case but floor needs them
    #[arg(long, value_name = "FILE")]
    pids: Option<PathBuf>,
    /// A shell command that restarts the control plane and rewrites the file of process IDs
    #[arg(long, value_name = "COMMAND")]
    restart: Option<String>,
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
    let Arguments { hub, members, pids, restart, case, label, out, settings } = arguments;
    case.check(&settings)?;
    if let Some(file) = &out {
        let folder = file.parent().filter(|folder| *folder != Path::new(""));
        ensure!(folder.is_none_or(Path::is_dir), "the folder of {} is missing", file.display());
    }
    let mut rig = Rig::connect(&hub, members.iter().map(PathBuf::as_path), settings).await?;
    if case != Case::Floor {
        let pids = pids.with_context(|| format!("the {} case needs --pids", case.name()))?;
        rig.control_plane = Some(ControlPlane::new(Source::Listed { pids, restart })?);
    }
    let report = case.run(&rig, label.unwrap_or_else(|| case.name())).await?;
    let saved = out.map_or(Ok(()), |file| report.save(&file));
    super::print_table(&[report]).and(saved)
}

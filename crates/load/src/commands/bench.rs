//! `flotilla-load bench`: measures Flotilla on bare clusters that last as long as the run.

use std::{
    fs,
    path::{Path, PathBuf},
    pin::pin,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_local::Fleet;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    cases::Case, control_plane::ControlPlane, install, objects::add_node, report::Report, rig::Rig,
    settings::Settings,
};

const MEMBERS: u16 = 3;

/// Run a case against Flotilla, on a throwaway hub and three members with etcd's fsync off
#[derive(clap::Args)]
pub struct Arguments {
    /// With basic, floor is run first
    #[arg(default_value = "basic")]
    case: Case,
    /// The flotilla program to measure
    #[arg(long, value_name = "FILE")]
    flotilla: PathBuf,
    /// Leave out the floor that goes with basic
    #[arg(long)]
    no_floor: bool,
    /// The report's column in a table, and its file's name
    #[arg(long, value_name = "NAME", default_value = "flotilla")]
    label: String,
    /// Also write each report there, as LABEL.json and floor.json
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    arguments.case.check(&arguments.settings)?;
    ensure!(arguments.flotilla.is_file(), "there is no program {}", arguments.flotilla.display());
    let label = &arguments.label;
    ensure!(label != "floor" && !label.contains('/'), "--label may not be floor or hold a slash");
    if let Some(folder) = &arguments.out {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let mut interrupted = pin!(interruption()?);
    let folder = tempfile::Builder::new().prefix("flotilla-bench-").tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    eprintln!("Starting clusters in {}.", folder.path().display());
    let fleet = tokio::select! {
        fleet = Fleet::start_bare(folder.path().to_owned(), MEMBERS) => fleet?,
        () = &mut interrupted => bail!("interrupted"),
    };
    let outcome = tokio::select! {
        // A crash explains whatever else fails along with it.
        biased;
        () = &mut interrupted => Err(anyhow!("interrupted")),
        error = fleet.crashed() => Err(error.into()),
        outcome = Box::pin(measure(&fleet, &arguments)) => {
            outcome.inspect_err(|_| show_end_of(&fleet.log(install::HUB)))
        }
    };
    let stopped = fleet.stop().await;
    outcome.and(stopped.map_err(Into::into))
}

async fn measure(fleet: &Fleet, arguments: &Arguments) -> Result<()> {
    let Arguments { case, settings, out, .. } = arguments;
    let members = fleet.members().iter().map(|member| member.kubeconfig.as_path());
    let mut rig = Rig::connect(&fleet.hub_kubeconfig(), members, settings.clone()).await?;
    for member in &rig.members {
        add_node(member, "node").await?;
    }
    let mut reports = Vec::new();
    let mut keep = |report: Report| {
        let file = out.as_ref().map(|folder| folder.join(format!("{}.json", report.label)));
        let saved = file.map_or(Ok(()), |file| report.save(&file));
        // The floor is run first and shown last.
        reports.insert(0, report);
        saved
    };

    let shares_a_phase = Case::Floor.steps().iter().any(|&step| settings.measures(step));
    if *case == Case::Floor || (*case == Case::Basic && shares_a_phase && !arguments.no_floor) {
        install::definitions(&rig).await?;
        keep(Case::Floor.run(&rig, Case::Floor.name()).await?)?;
    }
    if *case != Case::Floor {
        let hub = install::flotilla(fleet, &arguments.flotilla).await?;
        rig.control_plane = Some(ControlPlane::new(hub)?);
        keep(case.run(&rig, arguments.label.clone()).await?)?;
    }
    super::print_table(&reports)
}

/// Catches the signals from now on, so that none ends us before the clusters.
fn interruption() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// The log is about to be deleted with its folder.
fn show_end_of(log: &Path) {
    const LINES: usize = 10;
    if let Ok(text) = fs::read_to_string(log) {
        let last = text.lines().skip(text.lines().count().saturating_sub(LINES));
        eprintln!("The hub's log ends:\n{}", last.collect::<Vec<_>>().join("\n"));
    }
}

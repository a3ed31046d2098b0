//! `flotilla-load bench`: measures floors, Flotilla and any other control plane, one after another.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};

use super::address::Address;
use crate::{
    cases::Case,
    control_plane::ControlPlane,
    install::{self, Flotilla},
    results::Results,
    rig::{Rig, Tools},
    settings::Settings,
    stage,
    throwaway::{self, with_fleet},
};

const MEMBERS: u16 = 3;

/// Run cases against Flotilla, on a throwaway hub and three members with etcd's fsync off
///
/// With --hub, run them against that control plane too, except those that need Flotilla's own API
/// or commands. Flotilla then gets as many members as it has.
#[derive(clap::Args)]
pub struct Arguments {
    /// They run in this order on one fleet, after their floors
    #[arg(default_value = "basic")]
    cases: Vec<Case>,
    #[command(flatten)]
    flotilla: Flotilla,
    /// Run each case at a tenth of its size first, and show how each figure grows
    #[arg(long)]
    tenfold: bool,
    /// Leave out the floors of basic, admission and wide
    #[arg(long)]
    no_floor: bool,
    /// Flotilla's column in a table, and its file's name
    #[arg(long, value_name = "NAME", default_value = "flotilla")]
    label: String,
    #[command(flatten)]
    other: Address,
    /// The same for the control plane of --hub
    #[arg(long, value_name = "NAME", default_value = "other")]
    other_label: String,
    /// Also write each report there, as LABEL.json or, of several cases or sizes, CASE-N-LABEL.json
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(mut arguments: Arguments) -> Result<()> {
    let runs = arguments.runs()?;
    let program = &mut arguments.flotilla.program;
    ensure!(program.is_file(), "there is no program {}", program.display());
    // A bare name would be looked up in `PATH`.
    *program = std::path::absolute(&*program)?;
    let Arguments { label, other_label, out, .. } = &arguments;
    ensure!(label != other_label, "--label and --other-label are both {label}");
    for label in [label, other_label] {
        ensure!(!Case::is_floor_label(label), "{label} is the label of a floor");
        ensure!(!label.contains('/'), "the label {label} holds a slash");
    }
    if let Some(folder) = out {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let mut results = Results::new(&runs, [label, other_label], out.as_deref());
    let outcome = tokio::select! {
        // Ctrl-C explains whatever else fails along with it.
        biased;
        () = interruption()? => Err(anyhow!("interrupted")),
        outcome = Box::pin(measure(&arguments, &runs, &mut results)) => outcome,
    };
    // What was measured before a failure is still shown.
    let printed = results.tables().try_for_each(|table| super::print(&table));
    outcome.and(printed)
}

impl Arguments {
    /// Each case with each of its sizes, in order.
    fn runs(&self) -> Result<Vec<(Case, u32)>> {
        let (mut runs, mut enlarger) = (Vec::new(), None::<Case>);
        for &case in &self.cases {
            let (name, n) = (case.name(), case.size(&self.settings));
            case.check(&self.settings)?;
            ensure!(runs.iter().all(|&(earlier, _)| earlier != case), "{name} is named twice");
            if let Some(earlier) = enlarger {
                bail!("{} leaves the fleet larger, so it must be the last case", earlier.name());
            }
            enlarger = case.enlarges_the_fleet().then_some(case);
            if self.tenfold {
                ensure!(case != Case::Nodes, "nodes stay, so that case cannot run --tenfold");
                ensure!(n >= 10, "--tenfold needs an -n of 10 or more");
                runs.push((case, n / 10));
            }
            runs.push((case, n));
        }
        Ok(runs)
    }
}

async fn measure(
    arguments: &Arguments,
    runs: &[(Case, u32)],
    results: &mut Results<'_>,
) -> Result<()> {
    let Arguments { cases, flotilla, settings, no_floor, .. } = arguments;
    // A wrong address should show before the long part.
    let other = arguments.other.connect(settings, false).await?;
    let members = other.as_ref().map_or(Ok(MEMBERS), |other| other.members.len().try_into())?;

    for &(case, n) in runs {
        let beside = if *no_floor { &[] } else { case.floors(settings) };
        for floor in beside.iter().copied().chain(case.is_floor().then_some(case)) {
            with_fleet(members, async |fleet| {
                let rig = throwaway::rig(fleet, settings).await?;
                install::definitions(&rig).await?;
                results.add(case, floor.run(&rig, n, &floor.name()).await?)
            })
            .await?;
        }
    }
    let mut runs: Vec<_> = runs.iter().copied().filter(|(case, _)| !case.is_floor()).collect();
    if runs.is_empty() {
        return Ok(());
    }
    with_fleet(members, async |fleet| {
        let mut rig = throwaway::rig(fleet, settings).await?;
        rig.control_plane = Some(ControlPlane::new(flotilla.install(fleet, cases).await?)?);
        rig.has_floors = !no_floor;
        rig.tools = Some(Tools {
            flotilla: flotilla.program.clone(),
            kubectl: fleet.kubectl(),
            hub_kubeconfig: fleet.hub_kubeconfig(),
        });
        run_each(&rig, &runs, &arguments.label, results).await
    })
    .await?;
    // It goes last, since it is still deleting the last case's objects afterwards.
    let Some(other) = other else { return Ok(()) };
    runs.retain(|(case, _)| !case.needs_flotilla());
    run_each(&other, &runs, &arguments.other_label, results).await
}

async fn run_each(
    rig: &Rig<'_>,
    runs: &[(Case, u32)],
    label: &str,
    results: &mut Results<'_>,
) -> Result<()> {
    for &(case, n) in runs {
        stage::cleared(rig).await?;
        results.add(case, case.run(rig, n, label).await?)?;
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    use clap::Parser;

    use crate::Command;

    fn runs(words: &str) -> Result<Vec<String>, String> {
        let line = format!("flotilla-load bench --flotilla=flotilla {words}");
        let Command::Bench(arguments) = Command::parse_from(line.split(' ')) else { panic!() };
        let runs = arguments.runs().map_err(|error| error.to_string())?;
        Ok(runs.into_iter().map(|(case, n)| format!("{} {n}", case.name())).collect())
    }

    #[test]
    fn each_case_runs_at_a_tenth_of_its_own_size_first() {
        let expected = ["basic 50", "basic 500", "wide 20", "wide 200"];
        assert_eq!(runs("basic wide --tenfold").unwrap(), expected);
    }

    #[test]
    fn runs_that_would_mislead_are_refused() {
        for (words, complaint) in [
            ("wide basic", "wide leaves the fleet larger, so it must be the last case"),
            ("basic basic", "basic is named twice"),
            ("basic --tenfold -n 9", "--tenfold needs an -n of 10 or more"),
            ("basic wide --phases=idle", "--phases cannot choose idle in the wide case"),
        ] {
            assert_eq!(runs(words).unwrap_err(), complaint);
        }
    }
}

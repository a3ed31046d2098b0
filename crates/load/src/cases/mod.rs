//! The loads that can be run.

mod backlog;
mod basic;
mod churn;
mod clusters;
mod floor;
mod nodes;
mod published;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tokio::time::{Interval, MissedTickBehavior};

use crate::{
    report::{Phase, Report},
    rig::Rig,
    settings::{Settings, Step},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// Deployments under one policy, with a copy on every member
    Basic,
    /// Only the unavoidable writes of basic, made by the generator while no control plane runs
    Floor,
    /// Deployments with a policy and a ConfigMap each, on the first two members
    Published,
    /// Edits to one Deployment, while a new policy sends many others to every member
    Backlog,
    /// Many Clusters that share the members' API servers
    Clusters,
    /// Many nodes and pods on the first member
    Nodes,
    /// Deployments that come, change and go for a long time
    Churn,
}

/// The phases that have ended.
#[derive(Default)]
struct Log(Vec<Phase>);

impl Log {
    fn add(&mut self, phase: Phase) {
        eprintln!("{phase}");
        self.0.push(phase);
    }
}

impl Case {
    pub fn name(self) -> String {
        name_of(&self)
    }

    /// The phases among which `--phases` chooses.
    pub fn steps(self) -> &'static [Step] {
        match self {
            Self::Basic => Step::value_variants(),
            Self::Floor => &[Step::Create, Step::Status, Step::Delete],
            Self::Published => &[Step::Idle, Step::Create, Step::Restart, Step::Delete],
            Self::Backlog | Self::Clusters | Self::Nodes | Self::Churn => &[],
        }
    }

    pub fn check(self, settings: &Settings) -> Result<()> {
        for step in &settings.phases {
            let (case, name) = (self.name(), name_of(step));
            ensure!(
                self.steps().contains(step),
                "--phases cannot choose {name} in the {case} case"
            );
        }
        Ok(())
    }

    pub async fn run(self, rig: &Rig<'_>, label: String) -> Result<Report> {
        let n = rig.settings.count.unwrap_or(match self {
            Self::Basic | Self::Floor => 500,
            Self::Published | Self::Backlog => 5000,
            Self::Clusters => 100,
            Self::Nodes => 1000,
            Self::Churn => 200,
        });
        eprintln!("Running {} with n = {n}.", self.name());
        let mut log = Log::default();
        match self {
            Self::Basic => basic::run(rig, n, &mut log).await,
            Self::Floor => floor::run(rig, n, &mut log).await,
            Self::Published => published::run(rig, n, &mut log).await,
            Self::Backlog => backlog::run(rig, n, &mut log).await,
            Self::Clusters => clusters::run(rig, n, &mut log).await,
            Self::Nodes => nodes::run(rig, n, &mut log).await,
            Self::Churn => churn::run(rig, n, &mut log).await,
        }?;
        Ok(Report { label, case: self.name(), n, phases: log.0 })
    }
}

fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// Whether to measure a restart. Says so if only the command for it is missing.
fn restarts(rig: &Rig<'_>) -> Result<bool> {
    let (is_wanted, can) =
        (rig.settings.measures(Step::Restart), rig.control_plane()?.can_restart());
    if is_wanted && !can {
        eprintln!("restart: skipped, for want of --restart");
    }
    Ok(is_wanted && can)
}

/// Lets a set-up's after-effects pass, where the control plane may never go quiet.
async fn rest(rig: &Rig<'_>) {
    tokio::time::sleep(Duration::from_secs(2 * u64::from(rig.settings.quiet))).await;
}

/// Ticks `rate` times a second. Late ticks are not made up for in a burst.
fn pace(rate: u16) -> Interval {
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / u32::from(rate.max(1)));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

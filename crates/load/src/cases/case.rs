//! What each case is called, what it needs, and what runs it.

use std::iter::once;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::{Log, admission, backlog, basic, churn, clusters, floor, nodes, published, wide};
use crate::{
    report::Report,
    rig::Rig,
    settings::{Settings, Step},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// 500 Deployments under one policy, with a copy on every member
    Basic,
    /// Only the unavoidable writes of basic, made by the generator while no control plane runs
    Floor,
    /// 5000 dry-run creates of a policy, and a fifth as many real ones
    Admission,
    /// 200 Deployments, with a copy on each of many Clusters that share the members' API servers
    Wide,
    /// The floor of wide, if the hub stores a Work for each copy
    WorkFloor,
    /// The floor of wide, if the hub stores only bindings
    BindingFloor,
    /// 5000 Deployments with a policy and a ConfigMap each, on the first two members
    Published,
    /// Edits to one Deployment, while a new policy sends 5000 others to every member
    Backlog,
    /// 100 Clusters in all, which share the members' API servers
    Clusters,
    /// 1000 nodes and many pods on the first member
    Nodes,
    /// 200 Deployments that come, change and go for a long time
    Churn,
}

impl Case {
    pub fn name(self) -> String {
        name_of(&self)
    }

    pub fn size(self, settings: &Settings) -> u32 {
        settings.count.unwrap_or(match self {
            Self::Clusters => 100,
            Self::Wide | Self::WorkFloor | Self::BindingFloor | Self::Churn => 200,
            Self::Basic | Self::Floor => 500,
            Self::Nodes => 1000,
            Self::Admission | Self::Published | Self::Backlog => 5000,
        })
    }

    /// Whether it runs with no control plane.
    pub fn is_floor(self) -> bool {
        matches!(self, Self::Floor | Self::WorkFloor | Self::BindingFloor)
    }

    pub fn is_floor_label(label: &str) -> bool {
        admission::FLOORS.contains(&label) || Self::from_str(label, false).is_ok_and(Self::is_floor)
    }

    /// Its floors that need clusters of their own, less those with none of the chosen phases.
    pub fn floors(self, settings: &Settings) -> &'static [Self] {
        match self {
            Self::Basic if Self::Floor.steps().iter().any(|&step| settings.measures(step)) => {
                &[Self::Floor]
            }
            Self::Wide => &[Self::WorkFloor, Self::BindingFloor],
            _ => &[],
        }
    }

    /// Whether it leaves Clusters or nodes behind, which would weigh on any other case.
    pub fn enlarges_the_fleet(self) -> bool {
        matches!(self, Self::Wide | Self::Clusters | Self::Nodes)
    }

    /// The phases among which `--phases` chooses.
    fn steps(self) -> &'static [Step] {
        match self {
            Self::Basic => Step::value_variants(),
            Self::Floor => &[Step::Create, Step::Status, Step::Delete],
            Self::Published => &[Step::Idle, Step::Create, Step::Restart, Step::Delete],
            _ => &[],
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

    /// Gives the report of `label`, and then those of the floors that were measured with it.
    pub async fn run(self, rig: &Rig<'_>, n: u32, label: &str) -> Result<Vec<Report>> {
        let name = self.name();
        let title = if name == label { name } else { format!("{name} on {label}") };
        eprintln!("Running {title} with n = {n}.");
        let mut log = Log::default();
        let outcome = Box::pin(self.load(rig, n, &mut log)).await;
        outcome.with_context(|| format!("cannot run {title}"))?;
        let report = |(label, phases): (&str, _)| Report {
            label: label.to_owned(),
            case: self.name(),
            n,
            phases,
        };
        Ok(once((label, log.phases)).chain(log.floors).map(report).collect())
    }

    async fn load(self, rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
        match self {
            Self::Basic => basic::run(rig, n, log).await,
            Self::Floor => floor::run(rig, n, log).await,
            Self::Admission => admission::run(rig, n, log).await,
            Self::Wide => wide::run(rig, n, log).await,
            Self::WorkFloor => wide::floor(rig, n, true, log).await,
            Self::BindingFloor => wide::floor(rig, n, false, log).await,
            Self::Published => published::run(rig, n, log).await,
            Self::Backlog => backlog::run(rig, n, log).await,
            Self::Clusters => clusters::run(rig, n, log).await,
            Self::Nodes => nodes::run(rig, n, log).await,
            Self::Churn => churn::run(rig, n, log).await,
        }
    }
}

fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

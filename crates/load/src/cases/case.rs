//! What each case is called, what it needs, and what runs it.

use std::iter::once;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::{
    Log, admission, backlog, basic, churn, clusters, commands, failover, flapping, floor, nodes,
    published,
    shapes::{self, Operator, chart, custom_kinds},
    wide,
};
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
    /// Create, edit and delete 200 Deployments that share a ConfigMap
    Shared,
    /// The same for 200 ConfigMaps, each with a later policy that selects it with the operator In
    Selectors,
    /// The same with the operator Exists
    SelectorsExists,
    /// Create, edit and delete 20 ConfigMaps of 1 MB
    Large,
    /// The same for 50 releases of --manifests, each in a namespace of its own
    Chart,
    /// The same for 20 CRDs of 400 KB
    Crds,
    /// The same for 200 objects of a custom kind that Lua scripts interpret
    Lua,
    /// The same for 200 Deployments, each with a ConfigMap and a wildcard policy. Flotilla only
    Wildcard,
    /// The same for one staged release of 200 Deployments with a ConfigMap each. Flotilla only
    Release,
    /// One copy's status changes 100 times
    Flapping,
    /// 1000 Deployments leave a tainted member. Flotilla's eviction rate is raised for it
    Failover,
    /// Each command that reads the hub, among 2000 Deployments with a policy each. Flotilla only
    Commands,
}

impl Case {
    pub fn name(self) -> String {
        name_of(&self)
    }

    pub fn size(self, settings: &Settings) -> u32 {
        settings.count.unwrap_or(match self {
            Self::Large | Self::Crds => 20,
            Self::Chart => 50,
            Self::Clusters | Self::Flapping => 100,
            Self::Wide
            | Self::WorkFloor
            | Self::BindingFloor
            | Self::Churn
            | Self::Shared
            | Self::Selectors
            | Self::SelectorsExists
            | Self::Lua
            | Self::Wildcard
            | Self::Release => 200,
            Self::Basic | Self::Floor => 500,
            Self::Nodes | Self::Failover => 1000,
            Self::Commands => 2000,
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

    /// Whether it uses more than Karmada's API.
    pub fn needs_flotilla(self) -> bool {
        matches!(self, Self::Wildcard | Self::Release | Self::Commands)
    }

    pub fn init_flag(self) -> Option<&'static str> {
        (self == Self::Commands).then_some(commands::INIT_FLAG)
    }

    pub fn hub_flag(self) -> Option<&'static str> {
        (self == Self::Failover).then_some(failover::HUB_FLAG)
    }

    /// The phases among which `--phases` chooses.
    fn steps(self) -> &'static [Step] {
        match self {
            Self::Basic => &[
                Step::Idle,
                Step::Latency,
                Step::Create,
                Step::Status,
                Step::Restart,
                Step::Delete,
            ],
            Self::Shared
            | Self::Selectors
            | Self::SelectorsExists
            | Self::Large
            | Self::Chart
            | Self::Crds
            | Self::Lua
            | Self::Wildcard
            | Self::Release => &[Step::Create, Step::Edit, Step::Delete],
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
        if self == Self::Chart {
            chart::manifests(settings)?;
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
            Self::Shared => shapes::shared(rig, n, log).await,
            Self::Selectors => shapes::selectors(rig, n, Operator::In, log).await,
            Self::SelectorsExists => shapes::selectors(rig, n, Operator::Exists, log).await,
            Self::Large => shapes::large(rig, n, log).await,
            Self::Chart => chart::run(rig, n, log).await,
            Self::Crds => custom_kinds::big_definitions(rig, n, log).await,
            Self::Lua => custom_kinds::lua(rig, n, log).await,
            Self::Wildcard => shapes::wildcard(rig, n, log).await,
            Self::Release => shapes::release(rig, n, log).await,
            Self::Flapping => flapping::run(rig, n, log).await,
            Self::Failover => failover::run(rig, n, log).await,
            Self::Commands => commands::run(rig, n, log).await,
        }
    }
}

fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

//! The flags that shape a case.

use std::{path::PathBuf, time::Duration};

use clap::{ValueEnum, value_parser};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Step {
    Idle,
    Latency,
    Create,
    Edit,
    Status,
    Restart,
    Delete,
}

#[derive(Clone, clap::Args)]
pub struct Settings {
    /// How many objects: Deployments, unless the case says otherwise [default: with each case]
    #[arg(short = 'n', value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub count: Option<u32>,
    /// basic, floor, published, and those that create, edit and delete: the phases to measure [default: all, but no delete in published]
    #[arg(long, value_delimiter = ',')]
    pub phases: Vec<Step>,
    /// How many requests may be in flight
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    pub in_flight: u16,
    /// basic: how many single creates, and single scales, are timed
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = value_parser!(u16).range(1..))]
    pub samples: u16,
    /// published: each policy selects by a label, not by name
    #[arg(long)]
    pub by_label: bool,
    /// wide: how many Clusters
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=10_000))]
    pub clusters: u32,
    /// chart: a file of manifests, such as `helm template` prints
    #[arg(long, value_name = "FILE")]
    pub manifests: Option<PathBuf>,
    /// nodes: how many pods
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub pods: u32,
    /// churn: how long it lasts
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = value_parser!(u16).range(1..))]
    pub minutes: u16,
    /// churn: operations a second. nodes: pods replaced a second. flapping: changes a second [default: 2; nodes 20, flapping 10]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=10_000))]
    pub rate: Option<u16>,
    /// How many seconds an idle phase lasts [default: 10; clusters and nodes 30]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u16).range(1..))]
    pub idle: Option<u16>,
    /// How many seconds without a hub write end a phase's costs
    #[arg(long, value_name = "SECONDS", default_value_t = 6, value_parser = value_parser!(u16).range(1..))]
    pub quiet: u16,
    /// How many seconds any one wait may take
    #[arg(long, value_name = "SECONDS", default_value_t = 1800, value_parser = value_parser!(u32).range(1..))]
    pub deadline: u32,
}

impl Settings {
    pub fn measures(&self, step: Step) -> bool {
        self.phases.is_empty() || self.phases.contains(&step)
    }

    pub fn idle_or(&self, seconds: u16) -> Duration {
        Duration::from_secs(self.idle.unwrap_or(seconds).into())
    }
}

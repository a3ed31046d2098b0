//! The flags that say how a member's health is judged.

use std::time::Duration;

use flotilla_hub::Probing;

use crate::duration;

#[derive(clap::Args)]
pub struct ProbingFlags {
    /// The time between health probes of each member
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    cluster_probe_period: Duration,
    /// How long a Ready member's probes must fail before it is not Ready
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    cluster_failure_threshold: Duration,
}

impl ProbingFlags {
    pub fn probing(&self) -> Probing {
        Probing {
            period: self.cluster_probe_period,
            failure_threshold: self.cluster_failure_threshold,
        }
    }
}

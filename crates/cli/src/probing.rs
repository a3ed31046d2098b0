//! The flags that say how a member's health is judged.

use std::time::Duration;

use flotilla_hub::Probing;

use crate::duration;

#[derive(clap::Args)]
#[expect(clippy::struct_field_names, reason = "they name the flags")]
pub struct ProbingFlags {
    /// The time between health probes of each member
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    cluster_probe_period: Duration,
    /// How long a member has to answer a probe
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::parse)]
    cluster_probe_timeout: Duration,
    /// How long a Ready member's probes must fail before it is not Ready
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    cluster_failure_threshold: Duration,
    /// How long a failed member's probes must pass before it is Ready again
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    cluster_success_threshold: Duration,
}

impl ProbingFlags {
    pub fn probing(&self) -> Probing {
        Probing {
            period: self.cluster_probe_period,
            timeout: self.cluster_probe_timeout,
            success_threshold: self.cluster_success_threshold,
            failure_threshold: self.cluster_failure_threshold,
        }
    }
}

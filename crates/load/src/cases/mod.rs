//! The loads that can be run.

mod admission;
mod backlog;
mod basic;
mod case;
mod churn;
mod clusters;
mod commands;
mod failover;
mod flapping;
mod floor;
mod nodes;
mod published;
mod shapes;
mod wide;

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Interval, MissedTickBehavior};

pub use self::case::Case;
use crate::{report::Phase, rig::Rig, settings::Step};

/// The phases that have ended.
#[derive(Default)]
struct Log {
    phases: Vec<Phase>,
    /// Those of floors that were measured along the way, by label.
    floors: Vec<(&'static str, Vec<Phase>)>,
}

impl Log {
    fn add(&mut self, phase: Phase) {
        eprintln!("{phase}");
        self.phases.push(phase);
    }

    fn add_floor(&mut self, label: &'static str, phases: Vec<Phase>) {
        for phase in &phases {
            eprintln!("{label}, {phase}");
        }
        self.floors.push((label, phases));
    }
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

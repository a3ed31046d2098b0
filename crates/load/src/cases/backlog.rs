//! Edits to one Deployment, made just after one policy has claimed thousands of others.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::Log;
use crate::{
    meter::settle,
    mirror::Mirror,
    numbers::{percentile_ms, real},
    objects::{self, REPLICAS, selector},
    report::Phase,
    rig::Rig,
    stage::Stage,
};

const EDITED: &str = "edited";
const EDITS: u32 = 10;
const EDIT_GAP: Duration = Duration::from_millis(500);

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let stage = Stage::open(rig, &rig.members).await?;
    // A selector with no name matches every Deployment.
    let add_policy = async |name: &str, selected: &str| {
        let selectors = [selector("apps/v1", "Deployment", selected)];
        rig.hub.create(&stage.policies, &objects::policy(name, &selectors, stage.members)).await
    };
    add_policy(EDITED, EDITED).await?;
    stage.create(EDITED).await?;
    stage.holds_exactly(1).await?;
    rig.each(&objects::names("app", n), async |name| stage.create(name).await).await?;
    settle(rig).await?;

    add_policy("all", "").await?;
    stage.everywhere("the first of the backlog to arrive", |copies| copies.len() > 1).await?;
    let backlog = || {
        let delivered = stage.copies.iter().map(Mirror::count).max().unwrap_or_default();
        real(n + 1) - real(delivered)
    };
    let mut phase = Phase::named("edits");
    let mut times = Vec::new();
    phase.set("backlog at first edit", backlog());
    for edit in 1..=EDITS {
        sleep(EDIT_GAP).await;
        times.push(stage.timed_scale(EDITED, REPLICAS + edit).await?);
    }
    phase.set("backlog after last edit", backlog());
    phase.set("median edit ms", percentile_ms(&times, 50));
    phase.set("slowest edit ms", percentile_ms(&times, 100));
    log.add(phase);
    stage.close().await
}

//! One copy whose status changes ten times a second.

use anyhow::{Context, Result};
use serde_json::json;

use super::{Log, pace};
use crate::{
    meter::{Until, measure, settle},
    mirror::Mirror,
    objects,
    rig::Rig,
    stage::Stage,
};

const NAME: &str = "flapping";
const RATE: u16 = 10;

/// First its ready replicas rise by one each time. Then one of them comes and goes, and its health
/// with it.
pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let member = rig.members.first().context("the flapping case needs a member")?;
    let stage = Stage::open(rig, std::slice::from_ref(member)).await?;
    let all = [objects::every("apps/v1", "Deployment")];
    rig.hub.create(&stage.policies, &objects::policy("all", &all, stage.members)).await?;
    let mut template = objects::deployment(NAME);
    template["spec"]["replicas"] = json!(n);
    rig.hub.create(&stage.deployments, &template).await?;
    stage.arrived(NAME, n).await?;
    let copy = stage.copies.first().and_then(|copies| copies.get(NAME));
    let healthy = objects::ready_status(copy.context("the copy has gone")?);
    let templates = Mirror::follow(&rig.hub, &stage.deployments).await?;
    settle(rig).await?;

    let rising: Vec<_> = (1..=n).collect();
    let flipping = (0..n).rev().map(|left| n - left % 2).collect();
    for (name, counts) in [("rising", rising), ("flipping", flipping)] {
        let phase = measure(rig, name, Until::Quiet(n), async |_| {
            let mut ticks = pace(rig.settings.rate.unwrap_or(RATE));
            for ready in counts {
                let mut status = healthy.clone();
                status["readyReplicas"] = json!(ready);
                status["availableReplicas"] = json!(ready);
                ticks.tick().await;
                member.patch_status(&stage.deployments, NAME, status).await?;
            }
            let shown = templates.until(|seen| seen.get(NAME).is_some_and(|one| one.ready == n));
            rig.within_deadline("the hub to show the last status", shown).await
        });
        log.add(phase.await?);
    }
    stage.close().await
}

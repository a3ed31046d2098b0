//! Deployments under one policy, with a copy on every member.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::{Log, restarts};
use crate::{
    meter::{Until, idle, measure, settle},
    numbers::percentile_ms,
    objects::{self, REPLICAS},
    report::Phase,
    rig::Rig,
    settings::Step,
    stage::Stage,
};

/// Between single edits, so that each finds the control plane at rest.
const GAP: Duration = Duration::from_millis(500);

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let measures = |step| rig.settings.measures(step);
    let stage = Stage::open(rig, &rig.members).await?;
    let all = [objects::every("apps/v1", "Deployment")];
    rig.hub.create(&stage.policies, &objects::policy("all", &all, stage.members)).await?;
    // The first object of a kind pays for its watches.
    stage.create("warm-up").await?;
    stage.arrived("warm-up", REPLICAS).await?;
    let ready = stage.count_when_ready("warm-up").await?;
    delete_all(&stage, &["warm-up".to_owned()]).await?;
    settle(rig).await?;

    if measures(Step::Idle) {
        log.add(idle(rig, "idle", rig.settings.idle_or(10)).await?);
    }
    if measures(Step::Latency) {
        let probes = objects::names("probe", rig.settings.samples.into());
        log.add(latency(&stage, &probes).await?);
        delete_all(&stage, &probes).await?;
        settle(rig).await?;
    }
    if [Step::Create, Step::Status, Step::Restart, Step::Delete].into_iter().any(measures) {
        bulk(&stage, n, ready, log).await?;
    }
    stage.close().await
}

async fn bulk(stage: &Stage<'_>, n: u32, ready: u32, log: &mut Log) -> Result<()> {
    let rig = stage.rig;
    let mut names = objects::names("app", n);
    let create = measure(rig, "create", Until::Quiet(n), async |phase| {
        let began = Instant::now();
        rig.each(&names, async |name| stage.create(name).await).await?;
        phase.set("submitted after s", began.elapsed().as_secs_f64());
        stage.holds_exactly(names.len()).await
    });
    let create = create.await?;
    if rig.settings.measures(Step::Create) {
        log.add(create);
    }
    if rig.settings.measures(Step::Status) {
        log.add(
            stage.status_phase(&names, ready, async |name| stage.report_ready(name).await).await?,
        );
    }
    if restarts(rig)? {
        let canary = [(&stage.deployments, objects::deployment("canary"))];
        log.add(stage.restart_phase(n, "canary", &canary).await?);
        names.push("canary".to_owned());
    }
    if rig.settings.measures(Step::Delete) {
        let until = Until::Quiet(names.len().try_into()?);
        log.add(measure(rig, "delete", until, async |_| delete_all(stage, &names).await).await?);
    }
    Ok(())
}

async fn latency(stage: &Stage<'_>, probes: &[String]) -> Result<Phase> {
    measure(stage.rig, "latency", Until::Quiet(probes.len().try_into()?), async |phase| {
        let (mut creates, mut scales) = (Vec::new(), Vec::new());
        for name in probes {
            sleep(GAP).await;
            let began = Instant::now();
            stage.create(name).await?;
            stage.arrived(name, REPLICAS).await?;
            creates.push(began.elapsed());
        }
        for name in probes {
            sleep(GAP).await;
            scales.push(stage.timed_scale(name, REPLICAS + 1).await?);
        }
        for (edit, samples) in [("create", creates), ("scale", scales)] {
            for percent in [50, 90, 99] {
                phase.set(&format!("{edit} p{percent} ms"), percentile_ms(&samples, percent));
            }
        }
        Ok(())
    })
    .await
}

async fn delete_all(stage: &Stage<'_>, names: &[String]) -> Result<()> {
    stage.rig.each(names, async |name| stage.delete(name).await).await?;
    stage.holds_exactly(0).await
}

//! Deployments that come, change and go under ever new names, to show whether memory stays flat.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::time::sleep_until;

use super::{Log, pace};
use crate::{
    meter::{Until, measure, settle},
    numbers::{real, short},
    objects::{self, REPLICAS, selector},
    rig::Rig,
    stage::Stage,
};

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let stage = Stage::open(rig, &rig.members).await?;
    let mut alive = 0..u64::from(n);
    rig.each(alive.clone(), async |number| create(&stage, &name(number)).await).await?;
    stage.holds_exactly(n.try_into()?).await?;
    settle(rig).await?;

    let length = Duration::from_mins(rig.settings.minutes.into());
    let churn = measure(rig, "churn", Until::Done, async |phase| {
        let began = Instant::now();
        let (operations, series) =
            tokio::try_join!(operate(&stage, &mut alive, length), sample_memory(rig))?;
        phase.set("operations/s", real(operations) / began.elapsed().as_secs_f64());
        phase.set("first RSS MiB", series.first().copied());
        phase.set("last RSS MiB", series.last().copied());
        phase.set("max RSS MiB", series.iter().copied().reduce(f64::max));
        phase.rss_mib_by_minute = series;
        let names: Vec<_> = alive.clone().map(name).collect();
        stage
            .everywhere("every member to have exactly the live Deployments", |copies| {
                copies.len() == names.len() && names.iter().all(|name| copies.contains_key(name))
            })
            .await
    });
    log.add(churn.await?);
    stage.close().await
}

fn name(number: u64) -> String {
    format!("app-{number}")
}

async fn create(stage: &Stage<'_>, name: &str) -> Result<()> {
    let policy = objects::policy(name, &[selector("apps/v1", "Deployment", name)], stage.members);
    stage.rig.hub.create(&stage.policies, &policy).await?;
    stage.create(name).await
}

/// Each round creates a Deployment, scales one of middle age and reports it ready, and deletes the
/// oldest. Gives the number of those operations.
async fn operate(stage: &Stage<'_>, alive: &mut Range<u64>, length: Duration) -> Result<u64> {
    let (began, mut ticks) = (Instant::now(), pace(stage.rig.settings.rate.unwrap_or(2)));
    let mut operations = 0;
    while began.elapsed() < length {
        let (oldest, middle) = (name(alive.start), name(alive.start.midpoint(alive.end)));
        ticks.tick().await;
        create(stage, &name(alive.end)).await?;
        ticks.tick().await;
        stage.scale(&middle, REPLICAS + 1).await?;
        ticks.tick().await;
        stage.arrived(&middle, REPLICAS + 1).await?;
        stage.report_ready(&middle).await?;
        ticks.tick().await;
        stage.delete(&oldest).await?;
        stage.rig.hub.delete(&stage.policies, &oldest).await?;
        *alive = alive.start + 1..alive.end + 1;
        operations += 4;
    }
    Ok(operations)
}

/// At the start, and after each minute.
async fn sample_memory(rig: &Rig<'_>) -> Result<Vec<f64>> {
    let (began, mut series) = (tokio::time::Instant::now(), Vec::new());
    for minute in 0..=rig.settings.minutes {
        sleep_until(began + Duration::from_mins(minute.into())).await;
        let rss_mib = rig.control_plane()?.usage()?.rss_mib;
        eprintln!("minute {minute}: RSS MiB {}", short(rss_mib));
        series.push(rss_mib);
    }
    Ok(series)
}

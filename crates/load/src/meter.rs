//! Measuring one phase.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::time::sleep;

use crate::{
    control_plane::ControlPlane,
    metrics::{Writes, excess},
    numbers::real,
    report::{CPU, PEAK_RSS, Phase, SECONDS},
    rig::Rig,
};

const MEMORY_INTERVAL: Duration = Duration::from_millis(100);
/// A scrape costs the API server CPU, so there is none while a phase is timed, and few after.
const SCRAPE_INTERVAL: Duration = Duration::from_secs(2);
/// The share of a core above which a control plane is still at work, though it writes nothing.
const BUSY: f64 = 0.1;

/// When a phase's costs stop counting.
#[derive(Clone, Copy)]
pub enum Until {
    /// With its action, for a load that has no end of its own.
    Done,
    /// With the last activity that follows it. Costs are shared among this many objects.
    Quiet(u32),
}

/// Totals since the processes began.
struct Reading {
    hub_writes: Writes,
    api_server_cpu: f64,
    control_plane_cpu: f64,
}

/// Runs `action`, which may add figures of its own, and gives the phase unannounced.
pub async fn measure(
    rig: &Rig<'_>,
    name: &str,
    until: Until,
    action: impl AsyncFnOnce(&mut Phase) -> Result<()>,
) -> Result<Phase> {
    let peak_mib = Cell::new(0.0);
    let mut own = Phase::default();
    let work = async {
        let before = read(rig).await?;
        let began = Instant::now();
        action(&mut own).await?;
        let seconds = began.elapsed().as_secs_f64();
        let after = match until {
            Until::Done => read(rig).await?,
            Until::Quiet(_) => last_activity(rig).await?,
        };
        Ok((before, seconds, after))
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        error = track_peak(rig.control_plane.as_ref(), &peak_mib) => Err(error),
    };
    let (before, seconds, after) = outcome.with_context(|| format!("the {name} phase failed"))?;

    let mut phase = Phase {
        name: name.to_owned(),
        figures: Vec::new(),
        hub_writes: excess(&after.hub_writes, &before.hub_writes),
        rss_mib_by_minute: own.rss_mib_by_minute,
    };
    phase.set(SECONDS, seconds);
    if rig.control_plane.is_some() {
        phase.set(CPU, after.control_plane_cpu - before.control_plane_cpu);
        phase.set(PEAK_RSS, peak_mib.get());
    }
    phase.set("API server CPU s", after.api_server_cpu - before.api_server_cpu);
    let writes = real(phase.hub_writes.values().sum::<u64>());
    phase.set("hub writes", writes);
    if let Until::Quiet(objects) = until {
        phase.set("hub writes/object", writes / real(objects));
    }
    for figure in own.figures {
        phase.set(&figure.name, figure.value);
    }
    Ok(phase)
}

/// What the control plane costs when left alone for this long.
pub async fn idle(rig: &Rig<'_>, name: &str, length: Duration) -> Result<Phase> {
    measure(rig, name, Until::Done, async |phase| {
        sleep(length).await;
        phase.set("TCP connections", real(rig.control_plane()?.connections()?));
        Ok(())
    })
    .await
}

/// Waits for the effects of unmeasured work to end.
pub async fn settle(rig: &Rig<'_>) -> Result<()> {
    last_activity(rig).await.map(drop)
}

/// Waits for quiet, and gives the reading with which it began.
async fn last_activity(rig: &Rig<'_>) -> Result<Reading> {
    let quiet = Duration::from_secs(rig.settings.quiet.into());
    let wait = async {
        let (mut last, mut since) = (read(rig).await?, Instant::now());
        let mut cpu_before = last.control_plane_cpu;
        while since.elapsed() < quiet {
            sleep(SCRAPE_INTERVAL).await;
            let now = read(rig).await?;
            let is_busy = now.control_plane_cpu - cpu_before > BUSY * SCRAPE_INTERVAL.as_secs_f64();
            cpu_before = now.control_plane_cpu;
            if is_busy || now.hub_writes != last.hub_writes {
                (last, since) = (now, Instant::now());
            }
        }
        Ok(last)
    };
    rig.within_deadline("the control plane to go quiet", wait).await
}

async fn read(rig: &Rig<'_>) -> Result<Reading> {
    let metrics = rig.hub.metrics().await?;
    let usage = rig.control_plane.as_ref().map(ControlPlane::usage).transpose()?;
    Ok(Reading {
        hub_writes: excess(&metrics.writes, &rig.hub.own_writes()),
        api_server_cpu: metrics.cpu_seconds,
        control_plane_cpu: usage.map_or(0.0, |usage| usage.cpu_seconds),
    })
}

/// Ends only if one of the control plane's processes does.
async fn track_peak(plane: Option<&ControlPlane<'_>>, peak_mib: &Cell<f64>) -> anyhow::Error {
    let Some(plane) = plane else { return std::future::pending().await };
    // The kernel's mark catches a spike between two samples.
    let is_mark_fresh = plane.reset_high_water();
    loop {
        match plane.usage() {
            Ok(usage) => {
                let mark = if is_mark_fresh { usage.high_water_mib } else { 0.0 };
                peak_mib.set(peak_mib.get().max(usage.rss_mib).max(mark));
            }
            Err(error) => return error,
        }
        sleep(MEMORY_INTERVAL).await;
    }
}

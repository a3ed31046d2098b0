//! Measuring a program that a user runs. The CPU and memory are its own, not the control plane's.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
    time::sleep,
};

use crate::{
    numbers::real,
    process, program,
    report::{CPU, PEAK_RSS, Phase, SECONDS},
    rig::Rig,
    server::Server,
};

/// Of these runs, the one of median length is shown.
const RUNS: usize = 3;
/// A process's high-water mark goes with it. The one that `wait` gives would include our own size.
const MEMORY_INTERVAL: Duration = Duration::from_millis(2);
const UPDATE_INTERVAL: Duration = Duration::from_millis(20);

pub struct Invocation<'a> {
    pub program: &'a Path,
    pub kubeconfig: &'a Path,
    pub folder: &'a Path,
}

struct Cost {
    elapsed: Duration,
    cpu_seconds: f64,
    peak_mib: Option<f64>,
}

impl Invocation<'_> {
    fn spawn(&self, words: &str) -> Result<(Child, u32)> {
        let words: Vec<_> = words.split(' ').collect();
        let mut command = program::command(self.program, self.kubeconfig, &words);
        let child = command.current_dir(self.folder).spawn();
        let child = child.with_context(|| format!("cannot run {}", self.program.display()))?;
        let pid = child.id().context("a new process has no ID")?;
        Ok((child, pid))
    }
}

/// Runs a command, which must end with `status`.
pub async fn command(
    rig: &Rig<'_>,
    name: &str,
    invocation: &Invocation<'_>,
    words: &str,
    status: i32,
) -> Result<Phase> {
    median(rig, name, async || {
        let (cpu_before, began) = (children_cpu_seconds()?, Instant::now());
        let (child, pid) = invocation.spawn(words)?;
        let mut peak_mib = None;
        let track_peak = async {
            loop {
                sleep(MEMORY_INTERVAL).await;
                peak_mib = process::usage(pid).map(|usage| usage.high_water_mib).or(peak_mib);
            }
        };
        let output = tokio::select! {
            output = child.wait_with_output() => output?,
            never = track_peak => never,
        };
        let elapsed = began.elapsed();
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.code() == Some(status),
            "`{words}` should exit with {status}, but ended with {}: {}",
            output.status,
            complaint.trim()
        );
        Ok(Cost { elapsed, cpu_seconds: children_cpu_seconds()? - cpu_before, peak_mib })
    })
    .await
}

/// From `flotilla dashboard` until a page would have so many workloads. No browser draws them.
pub async fn dashboard(
    rig: &Rig<'_>,
    flotilla: &Invocation<'_>,
    workloads: usize,
) -> Result<Phase> {
    median(rig, "dashboard", async || {
        let began = Instant::now();
        let (mut child, pid) = flotilla.spawn("dashboard")?;
        let mut lines = BufReader::new(child.stdout.take().context("it has no output")?).lines();
        let page = loop {
            let line = lines.next_line().await?.context("it printed no link")?;
            if let Some((address, token)) = line.split_once("/#token=") {
                break Server::at("the dashboard", address, token)?;
            }
        };
        let (mut path, mut shown) = ("/api/updates".to_owned(), serde_json::Map::new());
        loop {
            let mut update: Value = page.get(&path).await?;
            let rows = update.pointer_mut("/tables/workloads/rows").and_then(Value::as_object_mut);
            shown.extend(rows.map(std::mem::take).unwrap_or_default());
            if shown.len() >= workloads {
                break;
            }
            path = format!("/api/updates/{}", update["cursor"].as_str().unwrap_or_default());
            sleep(UPDATE_INTERVAL).await;
        }
        let (elapsed, usage) = (began.elapsed(), process::usage(pid).context("it has ended")?);
        child.kill().await?;
        Ok(Cost { elapsed, cpu_seconds: usage.cpu_seconds, peak_mib: Some(usage.high_water_mib) })
    })
    .await
}

async fn median(rig: &Rig<'_>, name: &str, run: impl AsyncFn() -> Result<Cost>) -> Result<Phase> {
    let mut costs = Vec::new();
    for _ in 0..RUNS {
        let cost = rig.within_deadline("it", run()).await;
        costs.push(cost.with_context(|| format!("the {name} phase failed"))?);
    }
    costs.sort_by_key(|cost| cost.elapsed);
    let (cost, mut phase) = (&costs[RUNS / 2], Phase::named(name));
    phase.set(SECONDS, cost.elapsed.as_secs_f64());
    phase.set(CPU, cost.cpu_seconds);
    phase.set(PEAK_RSS, cost.peak_mib);
    Ok(phase)
}

/// Of those that have ended.
fn children_cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(real((usage.user_time() + usage.system_time()).num_microseconds()) / 1e6)
}

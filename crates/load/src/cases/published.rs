//! Karmada's published case: Deployments with a policy and a ConfigMap each, on two members.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::Value;
use tokio::time::sleep;

use super::{Log, restarts};
use crate::{
    meter::{Until, idle, measure, settle},
    mirror::Mirror,
    numbers::{percentile_ms, real},
    objects::{self, REPLICAS, collection},
    report::{CPU, PEAK_RSS, Phase, SECONDS},
    rig::Rig,
    server::Collection,
    settings::Step,
    stage::Stage,
};

/// Delivered before the others, and edited while they queue.
const EARLY: &str = "early";
const EDITS: u32 = 5;
const EDIT_GAP: Duration = Duration::from_millis(200);

struct Apps<'a> {
    stage: Stage<'a>,
    config_maps: Collection,
    config_map_copies: Vec<Mirror>,
}

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let members = rig.members.get(..2).context("the published case needs two members")?;
    let stage = Stage::open(rig, members).await?;
    let config_maps = collection("v1", Some(&stage.namespace), "configmaps");
    let copies = try_join_all(members.iter().map(|one| Mirror::follow(one, &config_maps))).await?;
    let apps = Apps { stage, config_maps, config_map_copies: copies };
    apps.create(EARLY).await?;
    apps.holds_exactly(1).await?;
    settle(rig).await?;

    if rig.settings.measures(Step::Idle) {
        log.add(idle(rig, "idle", rig.settings.idle_or(10)).await?);
    }
    let idle_mib = rig.control_plane()?.usage()?.rss_mib;
    let per_object = |mut phase: Phase| {
        phase.set("CPU ms/object", phase.get(CPU).map(|seconds| seconds * 1000.0 / real(n)));
        let grown_kib = phase.get(PEAK_RSS).map(|peak| (peak - idle_mib) * 1024.0);
        phase.set("RSS KiB/object", grown_kib.map(|kib| kib / real(n)));
        phase
    };

    let mut names = objects::names("app", n);
    let create = measure(rig, "create", Until::Quiet(n), async |phase| {
        apps.create_and_edit(&names, phase).await
    });
    let create = create.await?;
    if rig.settings.measures(Step::Create) {
        log.add(per_object(create));
    }
    names.push(EARLY.to_owned());
    if restarts(rig)? {
        log.add(per_object(apps.stage.restart_phase(n, "canary", &apps.parts("canary")).await?));
        names.push("canary".to_owned());
    }
    if rig.settings.phases.contains(&Step::Delete) {
        let delete = measure(rig, "delete", Until::Quiet(n), async |_| {
            rig.each(&names, async |name| apps.delete(name).await).await?;
            apps.holds_exactly(0).await
        });
        log.add(per_object(delete.await?));
    }
    apps.stage.close().await
}

impl Apps<'_> {
    fn parts(&self, name: &str) -> [(&Collection, Value); 3] {
        let by_label = self.stage.rig.settings.by_label;
        let selector = if by_label { objects::label_selector } else { objects::selector };
        let both = [selector("apps/v1", "Deployment", name), selector("v1", "ConfigMap", name)];
        [
            (&self.stage.policies, objects::policy(name, &both, self.stage.members)),
            (&self.config_maps, objects::config_map(name)),
            (&self.stage.deployments, objects::mounting_deployment(name, name)),
        ]
    }

    async fn create(&self, name: &str) -> Result<()> {
        for (of, object) in self.parts(name) {
            self.stage.rig.hub.create(of, &object).await?;
        }
        Ok(())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        for of in [&self.stage.deployments, &self.config_maps, &self.stage.policies] {
            self.stage.rig.hub.delete(of, name).await?;
        }
        Ok(())
    }

    async fn holds_exactly(&self, count: usize) -> Result<()> {
        self.stage.holds_exactly(count).await?;
        let copies = self.config_map_copies.iter();
        let wait = try_join_all(copies.map(|copies| copies.until(|seen| seen.len() == count)));
        let what = format!("every member to have {count} ConfigMaps");
        self.stage.rig.within_deadline(&what, wait).await.map(drop)
    }

    /// How many of `names` lack their Deployment or ConfigMap on some member.
    fn undelivered(&self, names: &[String]) -> f64 {
        let mirrors = || self.stage.copies.iter().chain(&self.config_map_copies);
        real(names.iter().filter(|name| mirrors().any(|one| one.get(name).is_none())).count())
    }

    async fn create_and_edit(&self, names: &[String], phase: &mut Phase) -> Result<()> {
        let began = Instant::now();
        self.stage.rig.each(names, async |name| self.create(name).await).await?;
        phase.set("submitted after s", began.elapsed().as_secs_f64());
        phase.set("backlog at first edit", self.undelivered(names));
        let edits = async {
            let (mut times, mut backlog) = (Vec::new(), 0.0);
            for edit in 1..=EDITS {
                backlog = self.undelivered(names);
                times.push(self.stage.timed_scale(EARLY, REPLICAS + edit).await?);
                sleep(EDIT_GAP).await;
            }
            Ok((times, backlog))
        };
        // A short backlog is gone before the edits are.
        let delivery =
            async { self.holds_exactly(names.len() + 1).await.map(|()| began.elapsed()) };
        let ((times, backlog), delivered) = tokio::try_join!(edits, delivery)?;
        phase.set(SECONDS, delivered.as_secs_f64());
        phase.set("backlog at last edit", backlog);
        for (number, time) in (1..).zip(&times) {
            phase.set(&format!("edit {number} ms"), time.as_secs_f64() * 1000.0);
        }
        phase.set("slowest edit ms", percentile_ms(&times, 100));
        Ok(())
    }
}

//! Healthy Deployments leave a tainted member, while the generator makes each replacement healthy.

use std::{collections::HashSet, time::Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::Log;
use crate::{
    meter::{Until, measure, settle},
    mirror::{Mirror, Objects},
    objects::{self, clusters},
    report::Phase,
    rig::Rig,
    server::Server,
    stage::Stage,
};

/// The default of one in two seconds would be all that the case measures.
pub const HUB_FLAG: &str = "--resource-eviction-rate=10000";

struct Side<'a> {
    member: &'a Server,
    copies: &'a Mirror,
}

struct Failover<'a> {
    stage: &'a Stage<'a>,
    primary: Side<'a>,
    backup: Side<'a>,
}

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let stage = Stage::open(rig, &rig.members).await?;
    let mut sides =
        (rig.members.iter().zip(&stage.copies)).map(|(member, copies)| Side { member, copies });
    let (Some(primary), Some(backup)) = (sides.next(), sides.next()) else {
        bail!("the failover case needs two members");
    };
    let term =
        |name, side: &Side<'_>| json!({"affinityName": name, "clusterNames": [side.member.name]});
    let mut policy = objects::policy("all", &[objects::every("apps/v1", "Deployment")], &[]);
    policy["spec"]["placement"] =
        json!({"clusterAffinities": [term("primary", &primary), term("backup", &backup)]});
    policy["spec"]["failover"] = json!({"cluster": {"purgeMode": "Gracefully"}});
    rig.hub.create(&stage.policies, &policy).await?;

    let failover = Failover { stage: &stage, primary, backup };
    // A new leader waits before its first eviction.
    failover.measure(&["warm-up".to_owned()]).await?;
    log.add(failover.measure(&objects::names("app", n)).await?);
    stage.close().await
}

impl Failover<'_> {
    async fn measure(&self, names: &[String]) -> Result<Phase> {
        let Self { stage, primary, backup } = self;
        let rig = stage.rig;
        rig.each(names, async |name| stage.create(name).await).await?;
        self.make_healthy(primary, names).await?;
        settle(rig).await?;

        let own_taints = rig.cluster_of(primary.member).await?["spec"]["taints"].take();
        let mut taints = own_taints.as_array().cloned().unwrap_or_default();
        taints.push(json!({"key": "example.com/failover", "effect": "NoExecute"}));
        let phase =
            measure(rig, "failover", Until::Quiet(names.len().try_into()?), async |phase| {
                let began = Instant::now();
                self.set_taints(taints.into()).await?;
                self.make_healthy(backup, names).await?;
                phase.set("replaced after s", began.elapsed().as_secs_f64());
                let what = format!("every copy to leave {}", primary.member.name);
                rig.within_deadline(&what, primary.copies.until(Objects::is_empty)).await
            });
        let phase = phase.await;
        let restored = self.set_taints(own_taints).await;
        let phase = phase?;
        restored?;
        settle(rig).await?;
        Ok(phase)
    }

    async fn set_taints(&self, taints: Value) -> Result<()> {
        let patch = json!({"spec": {"taints": taints}});
        self.stage.rig.hub.patch(&clusters(), &self.primary.member.name, &patch).await
    }

    /// Plays a member's Deployment controller, in whatever order the copies come.
    async fn make_healthy(&self, side: &Side<'_>, names: &[String]) -> Result<()> {
        let Stage { rig, deployments, .. } = self.stage;
        let mut awaited: HashSet<_> = names.iter().collect();
        while !awaited.is_empty() {
            let any =
                side.copies.until(|copies| awaited.iter().any(|name| copies.contains_key(*name)));
            let what = format!("{} more Deployments on {}", awaited.len(), side.member.name);
            rig.within_deadline(&what, any).await?;
            let arrived: Vec<_> =
                awaited.iter().filter_map(|&name| Some((name, side.copies.get(name)?))).collect();
            for (name, _) in &arrived {
                awaited.remove(name);
            }
            rig.each(arrived, async |(name, copy)| {
                side.member.patch_status(deployments, name, objects::ready_status(copy)).await
            })
            .await?;
        }
        Ok(())
    }
}

//! The rate at which the hub admits PropagationPolicies.
//!
//! Each floor is a twin of the hub's own CRD in another group. They all take turns in short rounds,
//! so that a machine whose speed drifts slows them alike.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Log;
use crate::{
    meter::settle,
    no_op_webhooks::NoOpWebhooks,
    numbers::{percentile_ms, real},
    objects::{self, POLICY_API, collection, definitions},
    report::Phase,
    rig::Rig,
    server::Collection,
    stage::Stage,
};

pub const FLOORS: [&str; 2] = ["no-op-webhooks", "no-webhook"];
const RESOURCE: &str = "propagationpolicies";
const ROUNDS: u32 = 20;
/// Lets what one turn has stored be handled before the next is timed.
const TURN_GAP: Duration = Duration::from_millis(100);

/// One way to admit a policy.
struct Contender {
    /// `None` for the control plane.
    floor: Option<&'static str>,
    api: String,
    policies: Collection,
    phases: Vec<Phase>,
}

/// What one contender's turns add up to.
#[derive(Default)]
struct Tally {
    elapsed: Duration,
    cpu_seconds: f64,
    times: RefCell<Vec<Duration>>,
}

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let stage = Stage::open(rig, &rig.members).await?;
    let mut contenders = vec![Contender::new(&stage, None, POLICY_API.to_owned())];
    let groups = ["hooked", "plain"].map(|name| format!("{name}.{}.example.com", stage.namespace));
    let mut webhooks = None;
    if rig.has_floors {
        for (label, group) in FLOORS.into_iter().zip(&groups) {
            rig.define(&rig.hub, &[twin(rig, group).await?]).await?;
            contenders.push(Contender::new(&stage, Some(label), format!("{group}/v1alpha1")));
        }
        let installed = webhooks.insert(NoOpWebhooks::install(&rig.hub, &groups[0]).await?);
        rig.poll("the hub to call the webhooks that do nothing", async || {
            for contender in &contenders {
                contender.turn(&stage, true, &["probe".to_owned()], &mut Tally::default()).await?;
            }
            Ok(installed.are_in_use())
        })
        .await?;
    }
    let warm_up = objects::names("warm-up", n.div_ceil(5));
    for contender in &contenders {
        contender.turn(&stage, true, &warm_up, &mut Tally::default()).await?;
    }
    settle(rig).await?;

    compete(&stage, &mut contenders, true, n).await?;
    compete(&stage, &mut contenders, false, n.div_ceil(5)).await?;
    for Contender { floor, phases, .. } in contenders {
        match floor {
            Some(label) => log.add_floor(label, phases),
            None => phases.into_iter().for_each(|phase| log.add(phase)),
        }
    }
    if let Some(webhooks) = webhooks {
        webhooks.remove(&rig.hub).await?;
        for group in groups {
            rig.hub.delete(&definitions(), &format!("{RESOURCE}.{group}")).await?;
        }
    }
    stage.close().await
}

async fn twin(rig: &Rig<'_>, group: &str) -> Result<Value> {
    let own = rig.hub.find(&definitions(), &format!("{RESOURCE}.policy.karmada.io")).await?;
    let spec = &own.context("the hub has no CRD for PropagationPolicies")?["spec"];
    Ok(json!({
        "metadata": {"name": format!("{RESOURCE}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": "PropagationPolicy", "plural": RESOURCE},
            "scope": spec["scope"],
            "versions": spec["versions"],
        },
    }))
}

/// Gives each contender a phase of `count` creates.
async fn compete(
    stage: &Stage<'_>,
    contenders: &mut [Contender],
    is_dry: bool,
    count: u32,
) -> Result<()> {
    let names = objects::names("policy", count);
    let mut tallies: Vec<_> = contenders.iter().map(|_| Tally::default()).collect();
    let mut order: Vec<_> = contenders.iter().zip(&mut tallies).collect();
    for round in names.chunks(count.div_ceil(ROUNDS).try_into()?) {
        for (contender, tally) in &mut order {
            contender.turn(stage, is_dry, round, tally).await?;
        }
        order.rotate_left(1);
    }
    for (contender, tally) in contenders.iter_mut().zip(tallies) {
        let mut phase = Phase::named(if is_dry { "dry-run" } else { "create" });
        phase.set("creates/s", real(count) / tally.elapsed.as_secs_f64());
        for percent in [50, 90, 99] {
            phase.set(&format!("p{percent} ms"), percentile_ms(&tally.times.borrow(), percent));
        }
        if contender.floor.is_none() {
            phase.set("CPU ms/object", tally.cpu_seconds * 1000.0 / real(count));
        }
        contender.phases.push(phase);
    }
    Ok(())
}

impl Contender {
    fn new(stage: &Stage<'_>, floor: Option<&'static str>, api: String) -> Self {
        let policies = collection(&api, Some(&stage.namespace), RESOURCE);
        Self { floor, api, policies, phases: Vec::new() }
    }

    async fn turn(
        &self,
        stage: &Stage<'_>,
        is_dry: bool,
        names: &[String],
        tally: &mut Tally,
    ) -> Result<()> {
        let (rig, hub) = (stage.rig, &stage.rig.hub);
        let (before, began) = (rig.control_plane()?.usage()?, Instant::now());
        rig.each(names, async |name| {
            let selectors = [objects::selector("apps/v1", "Deployment", name)];
            let mut policy = objects::policy(name, &selectors, stage.members);
            policy["apiVersion"] = json!(self.api);
            let sent = Instant::now();
            if is_dry {
                hub.create_dry(&self.policies, &policy).await?;
            } else {
                hub.create(&self.policies, &policy).await?;
            }
            tally.times.borrow_mut().push(sent.elapsed());
            Ok(())
        })
        .await?;
        tally.elapsed += began.elapsed();
        sleep(TURN_GAP).await;
        tally.cpu_seconds += rig.control_plane()?.usage()?.cpu_seconds - before.cpu_seconds;
        Ok(())
    }
}

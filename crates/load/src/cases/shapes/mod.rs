//! Inputs of many shapes, which all go through one [`lifecycle`].

pub mod chart;
pub mod custom_kinds;
mod lifecycle;

use std::iter::repeat_with;

use anyhow::Result;
use serde_json::{Value, json};

use super::Log;
use crate::{
    objects::{self, every},
    rig::Rig,
    scene::Scene,
};

const LARGE_BYTES: usize = 1_000_000;

pub async fn shared(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let mut scene = Scene::open(rig).await?;
    let mut policy = objects::policy("all", &[every("apps/v1", "Deployment")], &rig.members);
    policy["spec"]["propagateDeps"] = json!(true);
    scene.add(&policy).await?;
    let unit = |name: &str| vec![objects::mounting_deployment(name, "shared")];
    lifecycle::run(scene, n, Some(objects::config_map("shared")), unit, log).await
}

#[derive(Clone, Copy)]
pub enum Operator {
    In,
    Exists,
}

/// Each policy comes when every template is there to be tried.
pub async fn selectors(rig: &Rig<'_>, n: u32, operator: Operator, log: &mut Log) -> Result<()> {
    let unit = |name: &str| {
        let mut template = objects::config_map(name);
        template["metadata"]["labels"][name] = json!("");
        let expression = match operator {
            Operator::In => json!({"key": "app", "operator": "In", "values": [name]}),
            Operator::Exists => json!({"key": name, "operator": "Exists"}),
        };
        let mut selector = every("v1", "ConfigMap");
        selector["labelSelector"] = json!({"matchExpressions": [expression]});
        vec![template, objects::policy(name, &[selector], &rig.members)]
    };
    lifecycle::run(Scene::open(rig).await?, n, None, unit, log).await
}

pub async fn large(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let mut scene = Scene::open(rig).await?;
    scene.add(&objects::policy("all", &[every("v1", "ConfigMap")], &rig.members)).await?;
    let unit = |name: &str| {
        let mut template = objects::config_map(name);
        // Random, so that no cache can compress it away.
        let text: String = repeat_with(fastrand::alphanumeric).take(LARGE_BYTES).collect();
        template["data"] = json!({"blob": text});
        vec![template]
    };
    lifecycle::run(scene, n, None, unit, log).await
}

pub async fn wildcard(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let unit = |name: &str| {
        let policy =
            objects::policy(name, &[objects::label_selector("*", "*", name)], &rig.members);
        [policy].into_iter().chain(application(name)).collect()
    };
    lifecycle::run(Scene::open(rig).await?, n, None, unit, log).await
}

pub async fn release(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let mut scene = Scene::open(rig).await?;
    let kinds = [every("apps/v1", "Deployment"), every("v1", "ConfigMap")];
    let mut rollout = objects::rollout_policy("all", &kinds, &rig.members);
    rollout["spec"]["unit"] = json!("Release");
    rollout["spec"]["quietSeconds"] = json!(1);
    scene.add(&rollout).await?;
    scene.add(&objects::policy("all", &kinds, &rig.members)).await?;
    lifecycle::run(scene, n, None, |name| application(name).into(), log).await
}

fn application(name: &str) -> [Value; 2] {
    [objects::config_map(name), objects::mounting_deployment(name, name)]
}

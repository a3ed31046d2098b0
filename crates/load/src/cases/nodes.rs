//! Many nodes and running pods on the first member, made directly as API objects.

use std::time::Instant;

use anyhow::{Context, Result};
use lifted::quantity::Quantity;
use serde_json::json;

use super::{Log, pace, rest};
use crate::{
    meter::{Until, idle, measure},
    numbers::real,
    objects::{self, collection},
    rig::Rig,
    server::Server,
    stage::fresh_name,
};

/// The nodes and pods stay.
pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let member = rig.members.first().context("the nodes case needs a member")?;
    let (batch, pod_count) = (fresh_name(), rig.settings.pods);
    let (had_nodes, had_pods) = shown(rig, member).await?;
    rig.open_to_pods(member, &batch).await?;

    let pods = collection("v1", Some(&batch), "pods");
    let add_pod = async |number: u32| {
        let (name, node) = (format!("pod-{number}"), format!("{batch}-{}", number % n));
        member.create(&pods, &objects::pod(&name, &node)).await?;
        member.patch_status(&pods, &name, json!({"phase": "Running"})).await
    };
    let fill = measure(rig, "fill", Until::Done, async |phase| {
        let began = Instant::now();
        let nodes = objects::names(&batch, n);
        rig.each(&nodes, async |name| objects::add_node(member, name).await).await?;
        rig.each(0..pod_count, &add_pod).await?;
        phase.set("submitted after s", began.elapsed().as_secs_f64());
        let what = format!(
            "the status of {} to show {n} more nodes and {pod_count} more pods",
            member.name
        );
        rig.poll(&what, async || {
            let (nodes, pods) = shown(rig, member).await?;
            Ok(nodes >= had_nodes + i64::from(n) && pods >= had_pods + i64::from(pod_count))
        })
        .await
    });
    log.add(fill.await?);
    rest(rig).await;
    let length = rig.settings.idle_or(30);
    log.add(idle(rig, "idle", length).await?);

    let change = measure(rig, "pod-churn", Until::Done, async |phase| {
        let (began, mut ticks) = (Instant::now(), pace(rig.settings.rate.unwrap_or(20)));
        let mut replaced = 0;
        while began.elapsed() < length {
            ticks.tick().await;
            member.delete(&pods, &format!("pod-{replaced}")).await?;
            add_pod(pod_count + replaced).await?;
            replaced += 1;
        }
        phase.set("pods replaced/s", real(replaced) / began.elapsed().as_secs_f64());
        Ok(())
    });
    log.add(change.await?);
    Ok(())
}

/// The Ready nodes and the bound pods in the member's Cluster.
async fn shown(rig: &Rig<'_>, member: &Server) -> Result<(i64, i64)> {
    let cluster = rig.cluster_of(member).await?;
    let status = &cluster["status"];
    let pods = status["resourceSummary"]["allocated"]["pods"].as_str().unwrap_or("0");
    let pods: Quantity = pods.parse().context("cannot read a Cluster's count of pods")?;
    Ok((status["nodeSummary"]["readyNum"].as_i64().unwrap_or(0), pods.value()))
}

//! Many Clusters that share the members' API servers and credentials.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Log;
use crate::{
    meter::{Until, idle, measure, settle},
    objects::clusters,
    rig::Rig,
    stage::fresh_name,
};

#[derive(Deserialize)]
struct List {
    items: Vec<Cluster>,
}

#[derive(Deserialize)]
struct Cluster {
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Value>,
}

/// The new Clusters stay: removing one would take its namespaces from the member that it shares.
pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let mut specs = Vec::new();
    for member in &rig.members {
        let cluster = rig.hub.find(&clusters(), &member.name).await?;
        let cluster = cluster.with_context(|| format!("the hub has no Cluster {}", member.name))?;
        specs.push(cluster["spec"].as_object().cloned().unwrap_or_default());
    }
    let added = usize::try_from(n)?.saturating_sub(specs.len());
    ensure!(added > 0, "-n counts the {} members too, so it must be higher", specs.len());
    settle(rig).await?;

    let batch = fresh_name();
    let join = measure(rig, "join", Until::Done, async |_| {
        let copies = specs.iter().cycle().take(added).cloned().enumerate();
        rig.each(copies, async |(number, mut spec)| {
            let name = format!("{batch}-{number}");
            // A second Cluster with a member's ID would be refused as a duplicate.
            spec.insert("id".to_owned(), json!(name));
            let cluster = json!({
                "apiVersion": "cluster.karmada.io/v1alpha1",
                "kind": "Cluster",
                "metadata": {"name": name, "labels": {"batch": batch}},
                "spec": spec,
            });
            rig.hub.create(&clusters(), &cluster).await
        })
        .await?;
        let path = format!("{}?labelSelector=batch%3D{batch}", clusters().path);
        rig.poll(&format!("{added} new Clusters to be Ready"), async || {
            let list: List = rig.hub.get(&path).await?;
            Ok(list.items.iter().filter(|cluster| cluster.is_ready()).count() == added)
        })
        .await
    });
    log.add(join.await?);
    super::rest(rig).await;
    log.add(idle(rig, "idle", rig.settings.idle_or(30)).await?);
    Ok(())
}

impl Cluster {
    fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|one| one["type"] == "Ready" && one["status"] == "True")
    }
}

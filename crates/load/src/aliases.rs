//! More Clusters than there are API servers: each alias has the address and credentials of a member.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{objects::clusters, rig::Rig, server::Server};

#[derive(Deserialize)]
struct List {
    items: Vec<Cluster>,
}

#[derive(Deserialize)]
struct Cluster {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Value>,
}

/// The names of `total` Clusters, each with its API server. The members' own come first.
pub fn spread(members: &[Server], total: u32) -> Result<Vec<(String, &Server)>> {
    let (total, count) = (usize::try_from(total)?, members.len());
    ensure!(total >= count, "{total} Clusters are too few, since the {count} members count too");
    let own = members.iter().map(|member| (member.name.clone(), member));
    Ok(own.chain(endless(members)).take(total).collect())
}

/// The names of aliases, each with its API server.
pub fn endless(members: &[Server]) -> impl Iterator<Item = (String, &Server)> {
    members.iter().cycle().enumerate().map(|(number, member)| (format!("alias-{number}"), member))
}

/// Adds those that the hub lacks, and waits until all are Ready. They stay: removing one would take
/// its namespaces from the member that it shares. Each is reached through its one of `windows`, if any.
pub async fn join(
    rig: &Rig<'_>,
    wanted: &[(String, &Server)],
    windows: &[SocketAddr],
) -> Result<()> {
    let list = async || rig.hub.get::<List>(&clusters().path).await.map(|list| list.items);
    let known = list().await?;
    for member in &rig.members {
        let mut spec =
            rig.cluster_of(member).await?["spec"].as_object().cloned().unwrap_or_default();
        let is_push = spec.get("syncMode").is_some_and(|mode| mode == "Push");
        ensure!(is_push, "{} is not a push member, so no other Cluster can share it", member.name);
        // With it, each alias would compete for the member's one set of proxy roles.
        spec.remove("impersonatorSecretRef");
        let own = wanted.iter().enumerate().filter(|(_, (_, server))| server.name == member.name);
        rig.each(own, async |(number, (name, _))| {
            let mut cluster = json!({
                "apiVersion": "cluster.karmada.io/v1alpha1",
                "kind": "Cluster",
                "metadata": {"name": name},
                "spec": spec,
            });
            // A second Cluster with a member's ID would be refused as a duplicate.
            cluster["spec"]["id"] = json!(name);
            let window = windows.get(number);
            if let Some(address) = window {
                cluster["spec"]["apiEndpoint"] = json!(format!("https://{address}"));
                cluster["spec"]["insecureSkipTLSVerification"] = json!(true);
            }
            match (known.iter().any(|one| one.metadata.name == *name), window) {
                (false, _) => rig.hub.create(&clusters(), &cluster).await,
                (true, Some(_)) => rig.hub.patch(&clusters(), name, &cluster).await,
                (true, None) => Ok(()),
            }
        })
        .await?;
    }
    rig.poll(&format!("{} Clusters to be Ready", wanted.len()), async || {
        let known = list().await?;
        let is_ready = |name| known.iter().any(|one| one.metadata.name == name && one.is_ready());
        Ok(wanted.iter().all(|(name, _)| is_ready(name.as_str())))
    })
    .await
}

impl Cluster {
    fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|one| one["type"] == "Ready" && one["status"] == "True")
    }
}

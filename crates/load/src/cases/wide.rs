//! Deployments duplicated to many Clusters, each of which is a namespace of a member.

use std::time::Instant;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Log;
use crate::{
    aliases,
    bare_client::{BareClient, Target},
    meter::{Until, measure, settle},
    mirror::Mirror,
    numbers::real,
    objects::{self, BINDING_API, POLICY_API, WORK_API, collection, namespaces},
    report::Phase,
    rig::Rig,
    server::Server,
    stage::fresh_name,
    windows::Windows,
};

const MIB: f64 = 1024.0 * 1024.0;

struct Wide<'a> {
    rig: &'a Rig<'a>,
    /// The templates', which is on no member. It also names their batch.
    namespace: String,
    targets: Vec<Target<'a>>,
    /// Each member's, in all its Clusters' namespaces.
    copies: Vec<Mirror>,
}

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let wide = Wide::open(rig).await?;
    let windows = Windows::open(&wide.targets).await?;
    let wanted: Vec<_> = wide.targets.iter().map(|it| (it.cluster.clone(), it.member)).collect();
    aliases::join(rig, &wanted, &windows.addresses).await?;
    let overrides = collection(POLICY_API, None, "clusteroverridepolicies");
    rig.hub.create(&overrides, &wide.move_to_own_namespaces()).await?;
    let clusters: Vec<_> = wide.targets.iter().map(|target| target.cluster.as_str()).collect();
    let all = [objects::every("apps/v1", "Deployment")];
    let policies = collection(POLICY_API, Some(&wide.namespace), "propagationpolicies");
    rig.hub.create(&policies, &objects::policy_for_clusters("all", &all, &clusters)).await?;
    settle(rig).await?;
    log.add(wide.create_phase(n, async |_| Ok(())).await?);
    rig.hub.delete(&namespaces(), &wide.namespace).await
}

/// Its objects stay, since deleting them would take longer than making them.
pub async fn floor(rig: &Rig<'_>, n: u32, stores_works: bool, log: &mut Log) -> Result<()> {
    let wide = Wide::open(rig).await?;
    let mut client = BareClient::new(&rig.hub, &wide.namespace, wide.targets.clone());
    client.stores_works = stores_works;
    log.add(wide.create_phase(n, async |template| client.deliver(template).await).await?);
    Ok(())
}

impl<'a> Wide<'a> {
    async fn open(rig: &'a Rig<'a>) -> Result<Self> {
        let namespace = fresh_name();
        let mut on_hub = objects::namespace(&namespace);
        // Or the Clusters that share an API server would compete for it.
        on_hub["metadata"]["labels"] =
            json!({"namespace.karmada.io/skip-auto-propagation": "true"});
        rig.hub.create(&namespaces(), &on_hub).await?;
        let clusters = aliases::endless(&rig.members).take(rig.settings.clusters.try_into()?);
        let targets: Vec<_> = (clusters.enumerate())
            .map(|(number, (cluster, member))| Target {
                cluster,
                member,
                namespace: format!("{namespace}-{number}"),
            })
            .collect();
        rig.each(&targets, async |target| {
            target.member.create(&namespaces(), &objects::namespace(&target.namespace)).await
        })
        .await?;
        let deployments = collection("apps/v1", None, "deployments");
        let copies = Mirror::of_batch(&rig.members, &deployments, &namespace).await?;
        Ok(Self { rig, namespace, targets, copies })
    }

    fn move_to_own_namespaces(&self) -> Value {
        let rule = |target: &Target<'_>| {
            json!({
                "targetCluster": {"clusterNames": [target.cluster]},
                "overriders": {"plaintext": [
                    {"path": "/metadata/namespace", "operator": "replace", "value": target.namespace},
                ]},
            })
        };
        json!({
            "apiVersion": POLICY_API,
            "kind": "ClusterOverridePolicy",
            "metadata": {"name": self.namespace},
            "spec": {
                "resourceSelectors": [
                    {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": self.namespace},
                ],
                "overrideRules": self.targets.iter().map(rule).collect::<Vec<_>>(),
            },
        })
    }

    /// `deliver` follows each template's creation.
    async fn create_phase(
        &self,
        n: u32,
        deliver: impl AsyncFn(&Value) -> Result<()>,
    ) -> Result<Phase> {
        let rig = self.rig;
        let deployments = collection("apps/v1", Some(&self.namespace), "deployments");
        let create = async |name: &str| {
            let template = objects::in_batch(objects::deployment(name), &self.namespace);
            rig.hub.create(&deployments, &template).await?;
            deliver(&template).await
        };
        // The first object of a kind pays for every Cluster's watch.
        create("warm-up").await?;
        self.copied(1).await?;
        settle(rig).await?;

        let (stored, file) = (stored_bytes(&rig.hub).await?, rig.hub.metrics().await?.etcd_bytes);
        let names = objects::names("app", n);
        let phase = measure(rig, "create", Until::Quiet(n), async |phase| {
            let began = Instant::now();
            rig.each(&names, async |name| create(name).await).await?;
            phase.set("submitted after s", began.elapsed().as_secs_f64());
            self.copied(names.len() + 1).await
        });
        let mut phase = phase.await?;
        let writes = real(phase.hub_writes.values().sum::<u64>());
        phase.set("hub writes/copy", writes / real(n) / real(self.targets.len()));
        let grown_mib = |before, after| (real(after) - real(before)) / MIB;
        let files = file.zip(rig.hub.metrics().await?.etcd_bytes);
        phase.set("bindings and Works MiB", grown_mib(stored, stored_bytes(&rig.hub).await?));
        phase.set("etcd file growth MiB", files.map(|(before, after)| grown_mib(before, after)));
        Ok(phase)
    }

    /// Waits until every Cluster has a copy of so many templates.
    async fn copied(&self, templates: usize) -> Result<()> {
        for (member, copies) in self.rig.members.iter().zip(&self.copies) {
            let clusters = self.targets.iter().filter(|target| target.member.name == member.name);
            let count = templates * clusters.count();
            let what = format!("{count} Deployments on {}", member.name);
            self.rig.within_deadline(&what, copies.until(|seen| seen.len() == count)).await?;
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(default, rename = "continue")]
    next: String,
}

/// The size of the hub's bindings and Works as JSON, which is how etcd holds them.
async fn stored_bytes(hub: &Server) -> Result<u64> {
    let mut bytes = 0;
    for (api, resource) in [(BINDING_API, "resourcebindings"), (WORK_API, "works")] {
        let (path, mut next) = (collection(api, None, resource).path, String::new());
        loop {
            let page = hub.text(&format!("{path}?limit=500&continue={next}")).await?;
            bytes += u64::try_from(page.len())?;
            next = serde_json::from_str::<Page>(&page)?.metadata.next;
            if next.is_empty() {
                break;
            }
        }
    }
    Ok(bytes)
}

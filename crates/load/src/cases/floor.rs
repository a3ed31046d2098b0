//! The least that `basic` can cost: the generator makes a control plane's unavoidable writes itself.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Log;
use crate::{
    bare_client::{BareClient, Target, work_name},
    meter::{Until, measure, settle},
    mirror::Seen,
    objects::{self, REPLICAS, namespaces},
    rig::Rig,
    settings::Step,
    stage::{Stage, fresh_name},
};

struct Floor<'a> {
    stage: Stage<'a>,
    client: BareClient<'a>,
}

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let namespace = fresh_name();
    let servers = || rig.members.iter().chain([&rig.hub]);
    for server in servers() {
        server.create(&namespaces(), &objects::namespace(&namespace)).await?;
    }
    let targets = rig.members.iter().map(|member| Target {
        cluster: member.name.clone(),
        member,
        namespace: namespace.clone(),
    });
    let floor = Floor {
        client: BareClient::new(&rig.hub, &namespace, targets.collect()),
        stage: Stage::within(rig, &rig.members, namespace.clone()).await?,
    };
    floor.create("warm-up").await?;
    floor.delete("warm-up").await?;
    settle(rig).await?;

    let names = objects::names("app", n);
    let create = measure(rig, "create", Until::Quiet(n), async |_| {
        rig.each(&names, async |name| floor.create(name).await).await?;
        floor.stage.holds_exactly(names.len()).await
    });
    let create = create.await?;
    if rig.settings.measures(Step::Create) {
        log.add(create);
    }
    if rig.settings.measures(Step::Status) {
        log.add(
            floor
                .stage
                .status_phase(&names, REPLICAS, async |name| floor.report(name).await)
                .await?,
        );
    }
    let delete = measure(rig, "delete", Until::Quiet(n), async |_| {
        rig.each(&names, async |name| floor.delete(name).await).await?;
        floor.stage.holds_exactly(0).await
    });
    let delete = delete.await?;
    if rig.settings.measures(Step::Delete) {
        log.add(delete);
    }

    // A control plane that started next would spread a namespace that was still there.
    for server in servers() {
        server.delete(&namespaces(), &namespace).await?;
    }
    let is_gone = async || Ok(rig.hub.find(&namespaces(), &namespace).await?.is_none());
    rig.poll(&format!("the namespace {namespace} to go"), is_gone).await
}

impl Floor<'_> {
    async fn create(&self, name: &str) -> Result<()> {
        self.stage.create(name).await?;
        self.client.deliver(&objects::deployment(name)).await
    }

    async fn report(&self, name: &str) -> Result<()> {
        let Stage { namespace, deployments, members, .. } = &self.stage;
        let BareClient { hub, bindings, works, .. } = &self.client;
        self.stage.report_ready(name).await?;
        let ready = |replicas| {
            objects::ready_status(Seen { generation: 1, replicas, ready: replicas, edition: 0 })
        };
        let identifier = json!({
            "ordinal": 0, "group": "apps", "version": "v1", "kind": "Deployment",
            "resource": "deployments", "namespace": namespace, "name": name,
        });
        let reports = members.iter().map(async |member| {
            let copy =
                json!({"identifier": identifier, "status": ready(REPLICAS), "health": "Healthy"});
            let status = json!({"conditions": [condition("Applied")], "manifestStatuses": [copy]});
            hub.patch_status(works, &work_name(name, &member.name), status).await?;
            anyhow::Ok(json!({
                "clusterName": member.name, "applied": true, "health": "Healthy",
                "status": ready(REPLICAS),
            }))
        });
        let aggregated = try_join_all(reports).await?;
        let conditions = ["Scheduled", "FullyApplied"].map(condition);
        let status = json!({"conditions": conditions, "aggregatedStatus": aggregated});
        hub.patch_status(bindings, name, status).await?;
        hub.patch_status(deployments, name, ready(REPLICAS)).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        let BareClient { hub, bindings, works, .. } = &self.client;
        self.stage.delete(name).await?;
        let removals = self.stage.members.iter().map(async |member| {
            member.delete(&self.stage.deployments, name).await?;
            hub.delete(works, &work_name(name, &member.name)).await
        });
        try_join_all(removals).await?;
        hub.delete(bindings, name).await
    }
}

fn condition(kind: &str) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now})
}

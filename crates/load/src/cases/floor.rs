//! The least that `basic` can cost: the generator makes a control plane's unavoidable writes itself.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Log;
use crate::{
    meter::{Until, measure, settle},
    mirror::Seen,
    objects::{self, REPLICAS, collection, namespaces},
    rig::Rig,
    server::{Collection, Server},
    settings::Step,
    stage::{Stage, fresh_name},
};

const WORK_API: &str = "work.karmada.io/v1alpha1";
const BINDING_API: &str = "work.karmada.io/v1alpha2";

struct Floor<'a> {
    stage: Stage<'a>,
    /// Writes to the hub in a control plane's place, so what it writes is counted.
    stand_in: Server,
    bindings: Collection,
    /// Beside their templates, since execution namespaces belong to a control plane.
    works: Collection,
}

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let namespace = fresh_name();
    let servers = || rig.members.iter().chain([&rig.hub]);
    for server in servers() {
        server.create(&namespaces(), &json!({"metadata": {"name": namespace}})).await?;
    }
    let floor = Floor {
        stand_in: rig.hub.stand_in(),
        bindings: collection(BINDING_API, Some(&namespace), "resourcebindings"),
        works: collection(WORK_API, Some(&namespace), "works"),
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
        log.add(floor.stage.status_phase(&names, async |name| floor.report(name).await).await?);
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
        let Stage { namespace, deployments, members, .. } = &self.stage;
        self.stage.create(name).await?;
        let claim = json!({"metadata": {"annotations": {
            "propagationpolicy.karmada.io/namespace": namespace,
            "propagationpolicy.karmada.io/name": "all",
        }}});
        self.stand_in.patch(deployments, name, &claim).await?;
        self.stand_in.create(&self.bindings, &self.binding(name)).await?;
        let mut manifest = objects::deployment(name);
        manifest["metadata"]["namespace"] = json!(namespace);
        let deliveries = members.iter().map(async |member| {
            let work = json!({
                "apiVersion": WORK_API,
                "kind": "Work",
                "metadata": {"name": work_name(name, member)},
                "spec": {"workload": {"manifests": [manifest]}},
            });
            self.stand_in.create(&self.works, &work).await?;
            member.create(deployments, &manifest).await
        });
        try_join_all(deliveries).await.map(drop)
    }

    async fn report(&self, name: &str) -> Result<()> {
        let Stage { namespace, deployments, members, .. } = &self.stage;
        self.stage.report_ready(name).await?;
        let ready =
            |replicas| objects::ready_status(Seen { generation: 1, replicas, ready: replicas });
        let identifier = json!({
            "ordinal": 0, "group": "apps", "version": "v1", "kind": "Deployment",
            "resource": "deployments", "namespace": namespace, "name": name,
        });
        let reports = members.iter().map(async |member| {
            let copy =
                json!({"identifier": identifier, "status": ready(REPLICAS), "health": "Healthy"});
            let status = json!({"conditions": [condition("Applied")], "manifestStatuses": [copy]});
            self.stand_in.patch_status(&self.works, &work_name(name, member), status).await?;
            anyhow::Ok(json!({
                "clusterName": member.name, "applied": true, "health": "Healthy",
                "status": ready(REPLICAS),
            }))
        });
        let aggregated = try_join_all(reports).await?;
        let conditions = ["Scheduled", "FullyApplied"].map(condition);
        let status = json!({"conditions": conditions, "aggregatedStatus": aggregated});
        self.stand_in.patch_status(&self.bindings, name, status).await?;
        let total = ready(REPLICAS * u32::try_from(members.len())?);
        self.stand_in.patch_status(deployments, name, total).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.stage.delete(name).await?;
        let removals = self.stage.members.iter().map(async |member| {
            member.delete(&self.stage.deployments, name).await?;
            self.stand_in.delete(&self.works, &work_name(name, member)).await
        });
        try_join_all(removals).await?;
        self.stand_in.delete(&self.bindings, name).await
    }

    fn binding(&self, name: &str) -> Value {
        let Stage { namespace, members, .. } = &self.stage;
        let share = |member: &Server| json!({"name": member.name, "replicas": REPLICAS});
        json!({
            "apiVersion": BINDING_API,
            "kind": "ResourceBinding",
            "metadata": {"name": name},
            "spec": {
                "resource": {
                    "apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace, "name": name,
                },
                "replicas": REPLICAS,
                "clusters": members.iter().map(share).collect::<Vec<_>>(),
            },
        })
    }
}

fn work_name(template: &str, member: &Server) -> String {
    format!("{template}-{}", member.name)
}

fn condition(kind: &str) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now})
}

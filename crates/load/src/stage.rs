//! A new namespace on the hub and its members, and what users and members do in it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    meter::{Until, measure, settle},
    mirror::{Mirror, Objects},
    objects::{self, POLICY_API, REPLICAS, collection, namespaces},
    report::Phase,
    rig::Rig,
    server::{self, Collection, Server},
};

const PREFIX: &str = "load-";
const RETRY_PAUSE: Duration = Duration::from_millis(20);

pub struct Stage<'a> {
    pub rig: &'a Rig<'a>,
    pub members: &'a [Server],
    pub namespace: String,
    pub deployments: Collection,
    pub policies: Collection,
    /// Each member's Deployments.
    pub copies: Vec<Mirror>,
}

/// A name that no earlier run has used.
pub fn fresh_name() -> String {
    format!("{PREFIX}{}", jiff::Timestamp::now().as_millisecond())
}

/// Waits until the stages that have been closed are gone, with all that they held.
pub async fn cleared(rig: &Rig<'_>) -> Result<()> {
    let path = format!("{}?fieldSelector=status.phase%3DTerminating", namespaces().path);
    rig.poll("the last case's namespaces to go", async || {
        let going: Value = rig.hub.get(&path).await?;
        let mut going = going["items"].as_array().into_iter().flatten();
        Ok(!going.any(|namespace| objects::name_of(namespace).starts_with(PREFIX)))
    })
    .await?;
    settle(rig).await
}

impl<'a> Stage<'a> {
    /// Makes the namespace on the hub, and waits for the control plane to make it on `members`.
    pub async fn open(rig: &'a Rig<'a>, members: &'a [Server]) -> Result<Self> {
        let namespace = fresh_name();
        for member in members {
            rig.cluster_of(member).await?;
        }
        rig.hub.create(&namespaces(), &objects::namespace(&namespace)).await?;
        for member in members {
            let has_it = async || Ok(member.find(&namespaces(), &namespace).await?.is_some());
            rig.poll(&format!("the namespace {namespace} on {}", member.name), has_it).await?;
        }
        Self::within(rig, members, namespace).await
    }

    /// In a namespace that is already everywhere.
    pub async fn within(
        rig: &'a Rig<'a>,
        members: &'a [Server],
        namespace: String,
    ) -> Result<Self> {
        let deployments = collection("apps/v1", Some(&namespace), "deployments");
        let policies = collection(POLICY_API, Some(&namespace), "propagationpolicies");
        let copies = members.iter().map(|member| Mirror::follow(member, &deployments));
        let copies = try_join_all(copies).await?;
        Ok(Self { rig, members, namespace, deployments, policies, copies })
    }

    /// Waits until something holds of every member's Deployments.
    pub async fn everywhere(&self, what: &str, holds: impl Fn(&Objects) -> bool) -> Result<()> {
        let wait = try_join_all(self.copies.iter().map(|copies| copies.until(&holds)));
        self.rig.within_deadline(what, wait).await.map(drop).with_context(|| {
            let counts = self.members.iter().zip(&self.copies);
            let counts =
                counts.map(|(member, copies)| format!("{} {}", member.name, copies.count()));
            format!("Deployments in {}: {}", self.namespace, counts.collect::<Vec<_>>().join(", "))
        })
    }

    pub async fn arrived(&self, name: &str, replicas: u32) -> Result<()> {
        let has_it =
            |copies: &Objects| copies.get(name).is_some_and(|one| one.replicas == replicas);
        self.everywhere(&format!("{name} to have {replicas} replicas on every member"), has_it)
            .await
    }

    pub async fn holds_exactly(&self, count: usize) -> Result<()> {
        let what = format!("every member to have {count} Deployments");
        self.everywhere(&what, |copies| copies.len() == count).await
    }

    pub async fn create(&self, name: &str) -> Result<()> {
        self.rig.hub.create(&self.deployments, &objects::deployment(name)).await
    }

    pub async fn scale(&self, name: &str, replicas: u32) -> Result<()> {
        self.rig.hub.patch(&self.deployments, name, &json!({"spec": {"replicas": replicas}})).await
    }

    /// The time from the request until the last member shows it.
    pub async fn timed_scale(&self, name: &str, replicas: u32) -> Result<Duration> {
        let began = Instant::now();
        self.scale(name, replicas).await?;
        self.arrived(name, replicas).await?;
        Ok(began.elapsed())
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        self.rig.hub.delete(&self.deployments, name).await
    }

    /// Plays each member's Deployment controller.
    pub async fn report_ready(&self, name: &str) -> Result<()> {
        for (member, copies) in self.members.iter().zip(&self.copies) {
            let seen = copies.get(name).with_context(|| format!("{} lacks {name}", member.name))?;
            member.patch_status(&self.deployments, name, objects::ready_status(seen)).await?;
        }
        Ok(())
    }

    /// Reports a Deployment ready, and gives the ready replicas that the hub then shows for it. That
    /// is the sum of the copies' in Karmada, and one copy's in Flotilla.
    pub async fn count_when_ready(&self, name: &str) -> Result<u32> {
        let templates = Mirror::follow(&self.rig.hub, &self.deployments).await?;
        self.report_ready(name).await?;
        let shown = templates.until(|seen| seen.get(name).is_some_and(|one| one.ready >= REPLICAS));
        self.rig.within_deadline(&format!("the hub to show {name} as ready"), shown).await?;
        settle(self.rig).await?;
        Ok(templates.get(name).with_context(|| format!("{name} has gone"))?.ready)
    }

    /// The status phase: runs `report` for each Deployment, until each shows `total` ready on the hub.
    pub async fn status_phase(
        &self,
        names: &[String],
        total: u32,
        report: impl AsyncFn(&String) -> Result<()>,
    ) -> Result<Phase> {
        let templates = Mirror::follow(&self.rig.hub, &self.deployments).await?;
        measure(self.rig, "status", Until::Quiet(names.len().try_into()?), async |_| {
            self.rig.each(names, report).await?;
            let all_ready = templates.until(|seen| seen.values().all(|one| one.ready == total));
            self.rig.within_deadline("the hub's Deployments to show as ready", all_ready).await
        })
        .await
    }

    /// The restart phase, among `count` objects: it ends when the Deployment `name`, which is among
    /// those that are then created, is on every member.
    pub async fn restart_phase(
        &self,
        count: u32,
        name: &str,
        created: &[(&Collection, Value)],
    ) -> Result<Phase> {
        measure(self.rig, "restart", Until::Quiet(count), async |_| {
            self.rig.control_plane()?.restart().await?;
            for (of, object) in created {
                let admitted = self.create_once_admitted(of, object);
                self.rig.within_deadline("the control plane's webhooks", admitted).await?;
            }
            self.arrived(name, REPLICAS).await
        })
        .await
    }

    /// The API server fails a request whose webhook is not up yet.
    async fn create_once_admitted(&self, of: &Collection, object: &Value) -> Result<()> {
        loop {
            match self.rig.hub.create(of, object).await {
                Err(error) if server::code(&error).is_some_and(|code| code.is_server_error()) => {
                    sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Starts the namespace's deletion.
    pub async fn close(self) -> Result<()> {
        self.rig.hub.delete(&namespaces(), &self.namespace).await
    }
}

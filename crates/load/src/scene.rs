//! A stage for objects of any kind.

use anyhow::{Context, Result};
use flotilla_runtime::{Catalog, ServedKind};
use serde_json::Value;

use crate::{
    objects::{self, collection, name_of},
    rig::Rig,
    server::{Collection, Server},
    stage::Stage,
};

pub struct Scene<'a> {
    pub stage: Stage<'a>,
    catalog: Catalog,
    /// What the namespace's deletion would leave behind, oldest first.
    cluster_scoped: Vec<(&'a Server, Collection, String)>,
}

impl<'a> Scene<'a> {
    pub async fn open(rig: &'a Rig<'a>) -> Result<Self> {
        let stage = Stage::open(rig, &rig.members).await?;
        Ok(Self { stage, catalog: catalog(&rig.hub).await?, cluster_scoped: Vec::new() })
    }

    /// Installs CRDs on every cluster.
    pub async fn define(&mut self, definitions: &[Value]) -> Result<()> {
        let rig = self.stage.rig;
        for server in rig.members.iter().chain([&rig.hub]) {
            rig.define(server, definitions).await?;
            let stored = |one| (server, objects::definitions(), name_of(one).to_owned());
            self.cluster_scoped.extend(definitions.iter().map(stored));
        }
        rig.poll("the hub to list the new kinds", async || {
            let catalog = catalog(&rig.hub).await?;
            Ok(definitions.iter().all(|one| catalog.named(name_of(one)).is_some()))
        })
        .await?;
        self.catalog = catalog(&rig.hub).await?;
        Ok(())
    }

    pub fn kind_of(&self, object: &Value) -> Result<&ServedKind> {
        let [api, kind] =
            ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
        (self.catalog.find(api, kind))
            .with_context(|| format!("the hub serves no kind {kind:?} in {api:?}"))
    }

    /// Where an object goes: to the stage's namespace, unless it names another or needs none.
    pub fn home_of(&self, object: &Value) -> Result<Collection> {
        let ServedKind { resource, namespaced, .. } = self.kind_of(object)?;
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.stage.namespace);
        Ok(collection(&resource.api_version, namespaced.then_some(namespace), &resource.plural))
    }

    /// Creates an object that lasts as long as the scene.
    pub async fn add(&mut self, object: &Value) -> Result<()> {
        let (hub, home) = (&self.stage.rig.hub, self.home_of(object)?);
        hub.create(&home, object).await?;
        if !self.kind_of(object)?.namespaced {
            self.cluster_scoped.push((hub, home, name_of(object).to_owned()));
        }
        Ok(())
    }

    pub async fn close(self) -> Result<()> {
        for (server, of, name) in self.cluster_scoped.iter().rev() {
            server.delete(of, name).await?;
            // The next scene may define the same kind.
            let is_gone = async || Ok(server.find(of, name).await?.is_none());
            self.stage.rig.poll(&format!("{name} to go from {}", server.name), is_gone).await?;
        }
        self.stage.close().await
    }
}

async fn catalog(hub: &Server) -> Result<Catalog> {
    Catalog::fetch(&hub.client).await.context("cannot list the hub's kinds")
}

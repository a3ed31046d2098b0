//! The few fields that phases wait for, kept current by a watch.

use std::{collections::HashMap, pin::pin, time::Duration};

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, TryStreamExt, future::try_join_all};
use http::{Request, header::ACCEPT};
use serde::{Deserialize, de::IgnoredAny};
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use crate::{
    objects::{BATCH, EDITION},
    server::{Collection, JSON, Server},
};

/// The counts are zeros, for an object that is not a Deployment.
#[derive(Clone, Copy)]
pub struct Seen {
    pub generation: u64,
    pub replicas: u32,
    pub ready: u32,
    /// How often the generator has edited it.
    pub edition: u32,
}

pub type Objects = HashMap<String, Seen>;

/// The generator's objects in one collection. Dropping it ends the watch.
pub struct Mirror {
    objects: watch::Receiver<Objects>,
    follower: JoinHandle<()>,
}

struct Source {
    server: Server,
    /// With its query.
    path: String,
    detail: Detail,
}

#[derive(Clone, Copy)]
enum Detail {
    /// Objects are known by name.
    Counts,
    /// Objects are known by namespace and name, and may be of any kind or size.
    Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Counts,
    status: Counts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    generation: u64,
    resource_version: String,
    labels: HashMap<String, String>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    replicas: u32,
    ready_replicas: u32,
}

#[derive(Deserialize)]
struct List {
    metadata: Metadata,
    /// Null in an empty list of metadata.
    items: Option<Vec<Object>>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Change {
    Added,
    Modified,
    Deleted,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    change: Change,
    object: Object,
}

impl Mirror {
    /// Of one namespace, by name.
    pub async fn follow(server: &Server, of: &Collection) -> Result<Self> {
        let path = format!("{}?labelSelector=app", of.path);
        Self::start(Source { server: server.stand_in(), path, detail: Detail::Counts }).await
    }

    /// Only the metadata of one batch's objects on each server, by `NAMESPACE/NAME`.
    pub async fn of_batch(servers: &[Server], of: &Collection, batch: &str) -> Result<Vec<Self>> {
        let source = |server: &Server| Source {
            server: server.stand_in(),
            path: format!("{}?labelSelector={BATCH}%3D{batch}", of.path),
            detail: Detail::Metadata,
        };
        try_join_all(servers.iter().map(source).map(Self::start)).await
    }

    async fn start(source: Source) -> Result<Self> {
        let (sender, objects) = watch::channel(Objects::new());
        let mut version = source.list(&sender).await?;
        let follower = tokio::spawn(async move {
            loop {
                let Err(error) = source.watch(&mut version, &sender).await else {
                    continue;
                };
                let name = &source.server.name;
                eprintln!("warning: a watch on {name} broke, so times may be late: {error}");
                sleep(Duration::from_secs(1)).await;
                if let Ok(listed) = source.list(&sender).await {
                    version = listed;
                }
            }
        });
        Ok(Self { objects, follower })
    }

    pub fn get(&self, name: &str) -> Option<Seen> {
        self.objects.borrow().get(name).copied()
    }

    pub fn count(&self) -> usize {
        self.objects.borrow().len()
    }

    pub async fn until(&self, holds: impl FnMut(&Objects) -> bool) -> Result<()> {
        self.objects.clone().wait_for(holds).await.map(drop).context("a watch has ended")
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.follower.abort();
    }
}

impl Object {
    /// A member may lack the controller that would finish a deletion, such as that of a claim.
    fn is_live(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
    }
}

impl Source {
    /// Gives the version to watch from.
    async fn list(&self, objects: &watch::Sender<Objects>) -> Result<String> {
        let accept = self.media_type("PartialObjectMetadataList");
        let list: List = self.server.get_as(&self.path, &accept).await?;
        objects.send_replace(
            list.items
                .into_iter()
                .flatten()
                .filter(Object::is_live)
                .map(|item| self.entry(item))
                .collect(),
        );
        Ok(list.metadata.resource_version)
    }

    /// Ends when the server closes the watch. An `ERROR` event fails to decode, and so is an error.
    async fn watch(&self, version: &mut String, objects: &watch::Sender<Objects>) -> Result<()> {
        let request = Request::get(format!("{}&watch=1&resourceVersion={version}", self.path));
        let request =
            request.header(ACCEPT, self.media_type("PartialObjectMetadata")).body(Vec::new())?;
        let mut lines = pin!(self.server.client.request_stream(request).await?.lines());
        while let Some(line) = lines.try_next().await? {
            let Event { change, object } = serde_json::from_str(&line)?;
            version.clone_from(&object.metadata.resource_version);
            let is_live = change != Change::Deleted && object.is_live();
            let (name, seen) = self.entry(object);
            objects.send_modify(|objects| {
                if is_live {
                    objects.insert(name, seen)
                } else {
                    objects.remove(&name)
                };
            });
        }
        Ok(())
    }

    fn media_type(&self, partial_kind: &str) -> String {
        match self.detail {
            Detail::Counts => JSON.to_owned(),
            Detail::Metadata => format!("{JSON};as={partial_kind};g=meta.k8s.io;v=v1"),
        }
    }

    fn entry(&self, Object { metadata, spec, status }: Object) -> (String, Seen) {
        let Metadata { namespace, name, generation, labels, .. } = metadata;
        let key = match self.detail {
            Detail::Counts => name,
            Detail::Metadata => format!("{namespace}/{name}"),
        };
        let edition = labels.get(EDITION).and_then(|text| text.parse().ok()).unwrap_or(0);
        (key, Seen { generation, replicas: spec.replicas, ready: status.ready_replicas, edition })
    }
}

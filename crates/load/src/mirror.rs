//! The few fields that phases wait for, kept current by a watch.

use std::{collections::HashMap, pin::pin, time::Duration};

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, TryStreamExt};
use http::Request;
use serde::Deserialize;
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use crate::server::{Collection, Server};

/// Zeros, for an object that is not a Deployment.
#[derive(Clone, Copy)]
pub struct Seen {
    pub generation: u64,
    pub replicas: u32,
    pub ready: u32,
}

pub type Objects = HashMap<String, Seen>;

/// The generator's objects in one collection, by name. Dropping it ends the watch.
pub struct Mirror {
    objects: watch::Receiver<Objects>,
    follower: JoinHandle<()>,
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
    name: String,
    generation: u64,
    resource_version: String,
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
    items: Vec<Object>,
}

#[derive(Deserialize)]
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
    pub async fn follow(server: &Server, of: &Collection) -> Result<Self> {
        let server = server.stand_in();
        let path = format!("{}?labelSelector=app", of.path);
        let (sender, objects) = watch::channel(Objects::new());
        let mut version = list(&server, &path, &sender).await?;
        let follower = tokio::spawn(async move {
            loop {
                let Err(error) = watch(&server, &path, &mut version, &sender).await else {
                    continue;
                };
                eprintln!(
                    "warning: a watch on {} broke, so times may be late: {error}",
                    server.name
                );
                sleep(Duration::from_secs(1)).await;
                if let Ok(listed) = list(&server, &path, &sender).await {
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
    fn entry(self) -> (String, Seen) {
        let Metadata { name, generation, .. } = self.metadata;
        (name, Seen { generation, replicas: self.spec.replicas, ready: self.status.ready_replicas })
    }
}

/// Gives the version to watch from.
async fn list(server: &Server, path: &str, objects: &watch::Sender<Objects>) -> Result<String> {
    let list: List = server.get(path).await?;
    objects.send_replace(list.items.into_iter().map(Object::entry).collect());
    Ok(list.metadata.resource_version)
}

/// Ends when the server closes the watch. An `ERROR` event fails to decode, and so is an error.
async fn watch(
    server: &Server,
    path: &str,
    version: &mut String,
    objects: &watch::Sender<Objects>,
) -> Result<()> {
    let request = Request::get(format!("{path}&watch=1&resourceVersion={version}"));
    let mut lines = pin!(server.client.request_stream(request.body(Vec::new())?).await?.lines());
    while let Some(line) = lines.try_next().await? {
        let Event { change, object } = serde_json::from_str(&line)?;
        version.clone_from(&object.metadata.resource_version);
        let (name, seen) = object.entry();
        objects.send_modify(|objects| {
            match change {
                Change::Added | Change::Modified => objects.insert(name, seen),
                Change::Deleted => objects.remove(&name),
            };
        });
    }
    Ok(())
}

//! The user's own manifests, as one release in each of many namespaces.

use std::{fs::File, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::lifecycle;
use crate::{
    cases::Log,
    objects::{self, name_of},
    rig::Rig,
    scene::Scene,
    settings::Settings,
};

/// The file's CRDs are installed once. Its other cluster-scoped objects are left out: releases would
/// compete for them, and a webhook or an APIService would act on the hub itself.
pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let (definitions, others): (Vec<_>, Vec<_>) = (manifests(&rig.settings)?.into_iter())
        .partition(|object| object["kind"] == "CustomResourceDefinition");
    let mut scene = Scene::open(rig).await?;
    scene.define(&definitions).await?;
    let (mut release, mut kinds) = (Vec::new(), Vec::new());
    for object in others {
        let kind = scene.kind_of(&object)?;
        let selector = objects::every(&kind.resource.api_version, &kind.resource.kind);
        if !kind.namespaced {
            eprintln!("Left out: the cluster-scoped {} {}.", kind.resource.kind, name_of(&object));
            continue;
        }
        if !kinds.contains(&selector) {
            kinds.push(selector);
        }
        release.push(object);
    }
    ensure!(!release.is_empty(), "--manifests has no object that lives in a namespace");
    eprintln!("Each release has {} objects of {} kinds.", release.len(), kinds.len());
    release.insert(0, objects::policy("release", &kinds, &rig.members));

    let batch = scene.stage.namespace.clone();
    let unit = |name: &str| {
        let namespace = format!("{batch}-{name}");
        let contents = release.iter().cloned().map(|mut object| {
            object["metadata"]["namespace"] = json!(namespace);
            object
        });
        [objects::namespace(&namespace)].into_iter().chain(contents).collect()
    };
    lifecycle::run(scene, n, None, unit, log).await
}

pub fn manifests(settings: &Settings) -> Result<Vec<Value>> {
    let file = settings.manifests.as_deref().context("the chart case needs --manifests")?;
    read(file).with_context(|| format!("cannot use {}", file.display()))
}

fn read(file: &Path) -> Result<Vec<Value>> {
    let manifests = flotilla_manifests::read(File::open(file)?)?.manifests;
    ensure!(!manifests.is_empty(), "it has no objects");
    let checked = manifests.into_iter().map(|manifest| {
        let (object, line) = (manifest.object, manifest.line);
        let labels = &object["metadata"]["labels"];
        ensure!(!name_of(&object).is_empty(), "the object at line {line} has no name");
        ensure!(labels.is_null() || labels.is_object(), "the labels at line {line} are not a map");
        Ok(object)
    });
    checked.collect()
}

#[cfg(test)]
mod tests {
    fn read(text: &str) -> Result<usize, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        super::read(file.path()).map(|objects| objects.len()).map_err(|error| error.to_string())
    }

    #[test]
    fn helms_empty_documents_are_passed_over() {
        assert_eq!(read("---\r\n# Source: a\r\n---\r\nmetadata: {name: a, labels: }\r\n"), Ok(1));
    }

    #[test]
    fn objects_that_could_not_be_labelled_are_refused() {
        assert_eq!(read("# nothing\n").unwrap_err(), "it has no objects");
        assert_eq!(read("metadata: web").unwrap_err(), "the object at line 1 has no name");
        let listed = read("metadata: {name: a, labels: [b]}");
        assert_eq!(listed.unwrap_err(), "the labels at line 1 are not a map");
    }
}

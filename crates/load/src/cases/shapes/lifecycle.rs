//! Creates, edits and deletes many units of input, and waits each time for every member.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    cases::Log,
    meter::{Until, measure, settle},
    mirror::{Mirror, Objects},
    numbers::percentile_ms,
    objects::{self, EDITION, POLICY_API, collection, name_of},
    scene::Scene,
    server::Collection,
    settings::Step,
};

const EDITS: u32 = 10;
/// Between single edits, so that each finds the control plane at rest.
const EDIT_GAP: Duration = Duration::from_millis(500);

/// An object that the generator applies.
struct Part {
    object: Value,
    home: Collection,
    /// Its kind, in every namespace. `None` for a policy or a namespace, whose copies are not awaited.
    copies: Option<Collection>,
    /// As mirrors know it.
    key: String,
}

struct Lifecycle<'a> {
    scene: &'a Scene<'a>,
    /// Each member's, by the path of their kind.
    mirrors: BTreeMap<String, Vec<Mirror>>,
    dependency: Option<Part>,
}

/// `unit` gives the objects of one name, in the order that they are applied. A `dependency` is
/// applied beforehand, and is on the members while any unit is.
pub async fn run(
    scene: Scene<'_>,
    n: u32,
    dependency: Option<Value>,
    unit: impl Fn(&str) -> Vec<Value>,
    log: &mut Log,
) -> Result<()> {
    let parts = |name: &String| -> Result<Vec<Part>> {
        unit(name).into_iter().map(|object| Part::new(&scene, object)).collect()
    };
    let warm_up = [parts(&"warm-up".to_owned())?];
    let units = objects::names("app", n).iter().map(parts).collect::<Result<Vec<_>>>()?;
    let dependency = dependency.map(|object| Part::new(&scene, object)).transpose()?;
    let lifecycle = Lifecycle::open(&scene, &warm_up, dependency).await?;
    // The first object of a kind pays for its watches. The policies stay, and keep those open.
    lifecycle.create(&warm_up).await?;
    lifecycle.delete(&warm_up).await?;
    settle(scene.stage.rig).await?;

    lifecycle.measure(&units, log).await?;
    // Its watches would break when their CRDs go.
    drop(lifecycle);
    let applied = units.iter().chain(&warm_up).flatten();
    let namespaces = applied.filter(|part| part.object["kind"] == "Namespace");
    let rig = scene.stage.rig;
    rig.each(namespaces, async |part| rig.hub.delete(&part.home, part.name()).await).await?;
    scene.close().await
}

impl Part {
    fn new(scene: &Scene<'_>, object: Value) -> Result<Self> {
        let (kind, own) = (scene.kind_of(&object)?, &scene.stage.namespace);
        let is_copied = object["apiVersion"] != POLICY_API && object["kind"] != "Namespace";
        let resource = &kind.resource;
        let copies = is_copied.then(|| collection(&resource.api_version, None, &resource.plural));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(own);
        let key = format!("{}/{}", if kind.namespaced { namespace } else { "" }, name_of(&object));
        let home = scene.home_of(&object)?;
        Ok(Self { object: objects::in_batch(object, own), home, copies, key })
    }

    fn name(&self) -> &str {
        name_of(&self.object)
    }

    /// Any kind can take the label, by which a copy shows that the edit has arrived.
    fn edit(&self, edition: u32) -> Value {
        let mut patch = json!({"metadata": {"labels": {EDITION: edition.to_string()}}});
        match self.object["kind"].as_str() {
            Some("Deployment") => patch["spec"] = json!({"minReadySeconds": edition}),
            Some("ConfigMap") if self.object["immutable"] != true => {
                patch["data"] = json!({EDITION: edition.to_string()});
            }
            _ => {}
        }
        patch
    }
}

impl<'a> Lifecycle<'a> {
    /// Follows the kinds that `units` have.
    async fn open(
        scene: &'a Scene<'a>,
        units: &[Vec<Part>],
        dependency: Option<Part>,
    ) -> Result<Self> {
        let (stage, mut mirrors) = (&scene.stage, BTreeMap::new());
        for kind in templates(units).chain(&dependency).flat_map(|part| &part.copies) {
            if !mirrors.contains_key(&kind.path) {
                let copies = Mirror::of_batch(stage.members, kind, &stage.namespace).await?;
                mirrors.insert(kind.path.clone(), copies);
            }
        }
        if let Some(part) = &dependency {
            stage.rig.hub.create(&part.home, &part.object).await?;
        }
        Ok(Self { scene, mirrors, dependency })
    }

    async fn measure(&self, units: &[Vec<Part>], log: &mut Log) -> Result<()> {
        let (rig, all) = (self.scene.stage.rig, Until::Quiet(units.len().try_into()?));
        let create = measure(rig, "create", all, async |_| self.create(units).await).await?;
        if rig.settings.measures(Step::Create) {
            log.add(create);
        }
        if rig.settings.measures(Step::Edit) {
            let one = templates(units).next().context("there is nothing to propagate")?;
            let edits = measure(rig, "edit-one", Until::Quiet(EDITS), async |phase| {
                let mut times = Vec::new();
                for edition in 1..=EDITS {
                    sleep(EDIT_GAP).await;
                    let began = Instant::now();
                    self.edit(&[one], edition).await?;
                    times.push(began.elapsed());
                }
                phase.set("median edit ms", percentile_ms(&times, 50));
                Ok(())
            });
            log.add(edits.await?);
            if let Some(shared) = &self.dependency {
                let edit = async |_: &mut _| self.edit(&[shared], 1).await;
                log.add(measure(rig, "edit-shared", Until::Quiet(1), edit).await?);
            }
            let every: Vec<_> = templates(units).collect();
            log.add(
                measure(rig, "edit-all", all, async |_| self.edit(&every, EDITS + 1).await).await?,
            );
        }
        let delete = measure(rig, "delete", all, async |_| self.delete(units).await).await?;
        if rig.settings.measures(Step::Delete) {
            log.add(delete);
        }
        Ok(())
    }

    /// Every unit's first object, then every second one, and so on.
    async fn create(&self, units: &[Vec<Part>]) -> Result<()> {
        let rig = self.scene.stage.rig;
        for position in 0..units.first().map_or(0, Vec::len) {
            let parts = units.iter().filter_map(|unit| unit.get(position));
            rig.each(parts, async |part| rig.hub.create(&part.home, &part.object).await).await?;
        }
        let copied = templates(units).chain(&self.dependency);
        self.everywhere(copied, "arrive", Objects::contains_key).await
    }

    async fn edit(&self, parts: &[&Part], edition: u32) -> Result<()> {
        let rig = self.scene.stage.rig;
        rig.each(parts, async |part| {
            rig.hub.patch(&part.home, part.name(), &part.edit(edition)).await
        })
        .await?;
        self.everywhere(parts.iter().copied(), "change", |copies, key| {
            copies.get(key).is_some_and(|copy| copy.edition == edition)
        })
        .await
    }

    /// Policies and namespaces stay.
    async fn delete(&self, units: &[Vec<Part>]) -> Result<()> {
        let rig = self.scene.stage.rig;
        rig.each(templates(units), async |part| rig.hub.delete(&part.home, part.name()).await)
            .await?;
        let copied = templates(units).chain(&self.dependency);
        self.everywhere(copied, "go", |copies, key| !copies.contains_key(key)).await
    }

    /// Waits for one copy after another, so that each event costs one look-up.
    async fn everywhere(
        &self,
        parts: impl Iterator<Item = &Part>,
        verb: &str,
        holds: impl Fn(&Objects, &str) -> bool,
    ) -> Result<()> {
        let stage = &self.scene.stage;
        for Part { copies, key, home, .. } in parts {
            let mirrors = copies.as_ref().and_then(|kind| self.mirrors.get(&kind.path));
            let mirrors = mirrors.with_context(|| format!("no watch follows {}", home.resource))?;
            for (member, mirror) in stage.members.iter().zip(mirrors) {
                let what = format!("{} {key} to {verb} on {}", home.resource, member.name);
                stage.rig.within_deadline(&what, mirror.until(|seen| holds(seen, key))).await?;
            }
        }
        Ok(())
    }
}

fn templates(units: &[Vec<Part>]) -> impl Iterator<Item = &Part> {
    units.iter().flatten().filter(|part| part.copies.is_some())
}

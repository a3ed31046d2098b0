//! Making the change in a copy of the world, and finding the templates that it concerns.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{
    Metadata, keys, networking::MultiClusterService, policy::ClusterTaintPolicy,
    rebalancer::WorkloadRebalancer,
};
use flotilla_hub::shared::wanted_taints;
use flotilla_planner::{Stored, TemplateKey, cluster_of, rebalance};
use flotilla_runtime::ObjectKey;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;

use crate::{
    Error,
    apply::Applied,
    simulation::PLANNED_UID,
    world::{World, kind_of, object_key, template_key},
};

/// The world after the change, and the templates that the hub would look at first.
pub(super) fn edited(
    world: &World,
    applied: &[Applied],
    lost: &[String],
    now: Timestamp,
) -> Result<(World, BTreeSet<TemplateKey>), Error> {
    let mut after = world.clone();
    let mut reach = Reach { is_everything: !lost.is_empty(), ..Reach::default() };
    for one in applied.iter().filter(|one| one.is_write()) {
        let read_as = world.shelves.get(&one.key.kind).map(|listed| &listed.api_version);
        if let Some(version) = read_as.filter(|version| one.after["apiVersion"] != **version) {
            if !one.is_change() {
                continue;
            }
            after.notes.insert(format!("The hub reads {} as {version}, and the input has another version. Its diff may show what is only that.", one.key));
        }
        let mut object = one.after.clone();
        if one.before.is_none() {
            object["metadata"]["uid"] = format!("{PLANNED_UID}{}", one.key).into();
        }
        after.write(object);
        reach.add(one);
    }
    for one in applied.iter().filter(|one| one.is_change()) {
        match (&*one.key.kind.group, &*one.key.kind.kind) {
            ("cluster.karmada.io", "Cluster") | ("policy.karmada.io", "ClusterTaintPolicy") => {
                retaint(&mut after, now);
            }
            ("apps.karmada.io", "WorkloadRebalancer") => {
                reach.templates.extend(ask_to_rebalance(&mut after, one, now));
            }
            _ => {}
        }
    }
    lost.iter().try_for_each(|name| lose(&mut after, name))?;
    let concerned = reach.templates_in(world, &after);
    Ok((after, concerned))
}

/// Every template of a world.
pub(super) fn everything(world: &World) -> BTreeSet<TemplateKey> {
    Reach { is_everything: true, ..Reach::default() }.templates_in(world, world)
}

#[derive(Default)]
struct Reach {
    is_everything: bool,
    templates: BTreeSet<TemplateKey>,
    policies: BTreeSet<ObjectKey>,
    overrides: BTreeSet<ObjectKey>,
}

impl Reach {
    fn add(&mut self, one: &Applied) {
        let key = &one.key;
        let accepts_copies = |object: &serde_json::Value| {
            object["metadata"]["annotations"].get(keys::ACCEPT_COPIES_ANNOTATION).is_some()
        };
        match &*key.kind.kind {
            "MultiClusterService" if key.kind == kind_of::<MultiClusterService>() => {
                let service = template_key(&kind_of::<Service>(), &object_key(key));
                self.templates.extend([key.clone(), service]);
            }
            _ if key.kind.can_propagate() => {
                self.templates.insert(key.clone());
                self.is_everything |= one.before.iter().chain([&one.after]).any(accepts_copies)
                    || ["CustomResourceDefinition", "PriorityClass"].contains(&&*key.kind.kind)
                    || key.kind.group == "flotilla.dev";
            }
            "PropagationPolicy" | "ClusterPropagationPolicy" => {
                self.policies.insert(object_key(key));
            }
            "OverridePolicy" | "ClusterOverridePolicy" => {
                self.overrides.insert(object_key(key));
            }
            _ => self.is_everything = true,
        }
    }

    fn templates_in(mut self, before: &World, after: &World) -> BTreeSet<TemplateKey> {
        for policy in after.policies.all() {
            let (home, mut awaited) =
                (policy.metadata.namespace.as_deref(), policy.spec.dependent_overrides.iter());
            if awaited.any(|name| self.overrides.contains(&ObjectKey::new(home, name))) {
                self.policies.insert(ObjectKey::of(&policy.metadata));
            }
        }
        let is_reached = |key: &TemplateKey, world: &World| {
            (!self.policies.is_empty()
                && world
                    .policies_for(key)
                    .iter()
                    .any(|it| self.policies.contains(&ObjectKey::of(&it.metadata))))
                || (!self.overrides.is_empty()
                    && world
                        .possible_overrides(key)
                        .iter()
                        .any(|it| self.overrides.contains(&ObjectKey::of(&it.metadata))))
        };
        let kinds = after.shelves.iter().filter(|(kind, _)| kind.can_propagate());
        let all = kinds
            .flat_map(|(kind, listed)| listed.objects.keys().map(|key| template_key(kind, key)));
        let mut reached: BTreeSet<TemplateKey> = all
            .filter(|key| self.is_everything || is_reached(key, before) || is_reached(key, after))
            .collect();
        reached.extend(self.templates);
        if !self.is_everything {
            reached.extend(reached.iter().flat_map(|key| after.relatives(key)).collect::<Vec<_>>());
        }
        reached
    }
}

pub(crate) fn retaint(world: &mut World, now: Timestamp) {
    let policies: Vec<Arc<ClusterTaintPolicy>> = world.decoded::<ClusterTaintPolicy, _>().collect();
    for mut cluster in world.clusters.all().map(|it| it.as_ref().clone()).collect::<Vec<_>>() {
        cluster.spec.taints = wanted_taints(&cluster, &policies, now);
        world.clusters.put(ObjectKey::of(&cluster.metadata), cluster);
    }
}

fn ask_to_rebalance(world: &mut World, applied: &Applied, now: Timestamp) -> Vec<TemplateKey> {
    let rebalancer: Option<WorkloadRebalancer> = serde_json::from_value(applied.after.clone()).ok();
    let todo = rebalancer.and_then(|it| rebalance(&it, |key| world.binding_for(key), now));
    let ask = |(binding, time): (Arc<flotilla_planner::Binding>, _)| {
        let mut binding = Arc::unwrap_or_clone(binding);
        binding.spec.reschedule_triggered_at = Some(time);
        TemplateKey::of(
            &world.bindings.put(ObjectKey::of(&binding.metadata), binding).spec.resource,
        )
    };
    todo.into_iter().flat_map(|todo| todo.triggers).map(ask).collect()
}

fn lose(world: &mut World, name: &str) -> Result<(), Error> {
    let known: Vec<String> = world.clusters.all().map(|it| it.metadata.name().to_owned()).collect();
    if world.clusters.remove(&ObjectKey::global(name)).is_none() {
        return Err(Error::NoCluster { name: name.to_owned(), known });
    }
    let works = world.works.all().filter(|work| cluster_of(work) == name);
    for key in works.map(|work| ObjectKey::of(&work.metadata)).collect::<Vec<_>>() {
        world.works.remove(&key);
    }
    Ok(())
}

//! What a quota counts for the copies that clusters would really get: those of each revision in use,
//! after their overrides, and of kinds whose pods a binding does not describe.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{Metadata, policy::OverridePolicy, work::TargetCluster};
use flotilla_interpreter::{Interpreter, UnplacedPods};
use flotilla_scheduler::{Footprint, Ledger, Usage, usage};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::{
    Binding, Error, Snapshot, Template, binding::describe, footprint, overrides::Overrides, rollout,
};

/// One for each different manifest. A namespace without a quota needs none. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Charges(Arc<[Charge]>);

#[derive(Debug)]
struct Charge {
    clusters: BTreeSet<String>,
    /// Describes its pods. Their count is the least that it has, whatever its share.
    pods: Binding,
    is_on_each_node: bool,
    objects: Footprint,
}

impl Charges {
    pub(crate) fn of(interpreter: &Interpreter, snapshot: Snapshot<'_>) -> Result<Self, Error> {
        if !has_quota(snapshot) {
            return Ok(Self::default());
        }
        let Snapshot { template, stored, .. } = snapshot;
        let (revisions, present) = (
            rollout::revisions_in_use(interpreter, snapshot)?,
            stored.possible_overrides(template),
        );
        if revisions.is_empty()
            && present.is_empty()
            && UnplacedPods::of(&template.object)?.is_none()
        {
            return Ok(Self::default());
        }
        let mut charges =
            of_edition(interpreter, template, present.iter().map(Arc::as_ref), snapshot)?;
        for (template, overrides) in &revisions {
            charges.extend(of_edition(interpreter, template, overrides, snapshot)?);
        }
        Ok(Self(charges.into()))
    }

    /// What each manifest that a share's cluster may be sent would use.
    pub(crate) fn on(&self, share: &TargetCluster, ledger: &Ledger) -> Vec<Usage> {
        let usage = |charge: &Charge| {
            let least = if charge.is_on_each_node {
                ledger.nodes(&charge.pods, &share.name).try_into().unwrap_or(i32::MAX)
            } else {
                charge.pods.spec.replicas.unwrap_or_default()
            };
            let share = TargetCluster { replicas: share.replicas.max(least), ..share.clone() };
            whole_usage(&charge.pods, &charge.objects, &share)
        };
        self.0.iter().filter(|charge| charge.clusters.contains(&share.name)).map(usage).collect()
    }
}

/// What a share uses, in pods and in other objects.
pub(crate) fn whole_usage(pods: &Binding, objects: &Footprint, share: &TargetCluster) -> Usage {
    let mut whole = usage(pods, share);
    whole.extend(objects.of_copy(share.replicas.try_into().unwrap_or_default()));
    whole
}

/// See [`Footprint::each_reported`].
pub(crate) fn each_reported(snapshot: Snapshot<'_>) -> Result<Usage, Error> {
    let pods =
        if has_quota(snapshot) { UnplacedPods::of(&snapshot.template.object)? } else { None };
    let (replicas, workload) = match pods {
        None => return Ok(Usage::new()),
        Some(UnplacedPods::EachRun(run)) => (run.replicas, run),
        Some(UnplacedPods::Fixed(pod) | UnplacedPods::EachNode(pod)) => (1, pod),
    };
    Ok(usage(&described(workload), &TargetCluster { replicas, ..TargetCluster::default() }))
}

fn has_quota(Snapshot { template, stored, .. }: Snapshot<'_>) -> bool {
    template.key.namespace.as_deref().is_some_and(|namespace| stored.has_quota(namespace))
}

fn of_edition<'a>(
    interpreter: &Interpreter,
    template: &Template,
    overrides: impl IntoIterator<Item = &'a OverridePolicy>,
    Snapshot { clusters, stored, .. }: Snapshot<'_>,
) -> Result<Vec<Charge>, Error> {
    let overrides = Overrides::select(template, &Vec::from_iter(overrides));
    let mut object = template.object.clone();
    interpreter.prune(&mut object)?;
    // Any replicas that are left after the overrides are then their doing.
    if interpreter.workload(&object)?.is_some_and(|workload| workload.components.is_empty()) {
        interpreter.revise_replicas(&mut object, 0)?;
    }
    let mut charges: Vec<(Value, Charge)> = Vec::new();
    for cluster in clusters {
        // A cluster whose overrides fail is sent nothing.
        let Ok((manifest, _)) =
            overrides.apply(object.clone(), cluster, &|name| stored.namespace(name))
        else {
            continue;
        };
        let name = cluster.metadata.name().to_owned();
        if let Some((_, charge)) = charges.iter_mut().find(|(known, _)| *known == manifest) {
            charge.clusters.insert(name);
        } else {
            let charge = charge(interpreter, &manifest, name)?;
            charges.push((manifest, charge));
        }
    }
    Ok(charges.into_iter().map(|(_, charge)| charge).collect())
}

fn charge(interpreter: &Interpreter, manifest: &Value, cluster: String) -> Result<Charge, Error> {
    let (workload, is_on_each_node) =
        match (interpreter.workload(manifest)?, UnplacedPods::of(manifest)?) {
            (Some(pods), _)
            | (_, Some(UnplacedPods::Fixed(pods) | UnplacedPods::EachRun(pods))) => (pods, false),
            (_, Some(UnplacedPods::EachNode(pod))) => (pod, true),
            (None, None) => Default::default(),
        };
    let objects = footprint::of(manifest);
    Ok(Charge { clusters: [cluster].into(), pods: described(workload), is_on_each_node, objects })
}

fn described(workload: flotilla_interpreter::Workload) -> Binding {
    let mut pods = Binding::default();
    describe(&mut pods, workload, &ObjectMeta::default());
    pods
}

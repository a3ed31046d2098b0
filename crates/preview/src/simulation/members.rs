//! Storing Works, and what their members are supposed to answer.

use flotilla_api::{
    Metadata,
    cluster::{APIEnablement, APIResource},
    conditions, keys,
    work::{ManifestStatus, ResourceHealth, Work},
};
use flotilla_planner::{WorkPlan, cluster_of};
use flotilla_runtime::ObjectKey;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Simulation;
use crate::apply::defined_by;

impl Simulation<'_> {
    /// Gives whether anything changed.
    pub(super) fn store_work(&mut self, plan: &WorkPlan) -> bool {
        let (Some(desired), current) = (&plan.desired, plan.current.as_deref()) else {
            return false;
        };
        if let Some(current) = current.filter(|work| work.metadata.is_deleting()) {
            return self.delete_work(current);
        }
        if current == Some(desired) {
            return false;
        }
        let mut work = desired.clone();
        if current.is_none_or(|current| current.spec != work.spec) {
            work.metadata.generation =
                Some(work.metadata.generation.unwrap_or_default().saturating_add(1));
            if self.is_answering(&plan.cluster) && work.spec.suspend_dispatching != Some(true) {
                self.accept(&mut work);
            }
        }
        self.world.works.put(ObjectKey::of(&work.metadata), work);
        true
    }

    /// Gives whether anything changed. A Work stays until its member has deleted the copy.
    pub(super) fn delete_work(&mut self, work: &Work) -> bool {
        let key = ObjectKey::of(&work.metadata);
        if self.is_answering(cluster_of(work)) {
            return self.world.works.remove(&key).is_some();
        }
        let mut going = work.clone();
        going.metadata.deletion_timestamp.get_or_insert(Time(self.now));
        self.world.works.put(key, going);
        !work.metadata.is_deleting()
    }

    fn is_answering(&self, cluster: &str) -> bool {
        self.world.clusters.get(&ObjectKey::global(cluster)).is_none_or(|it| !it.is_down())
    }

    fn accept(&mut self, work: &mut Work) {
        let mut applied = conditions::new(keys::APPLIED_CONDITION, true, "", "", self.now);
        applied.observed_generation = work.metadata.generation;
        let copy = ManifestStatus {
            health: Some(ResourceHealth::Healthy),
            ..work.copy().cloned().unwrap_or_default()
        };
        let status = work.status.get_or_insert_default();
        conditions::set(&mut status.conditions, applied);
        status.manifest_statuses = vec![copy];
        self.learn_kinds(work);
    }

    /// A cluster that is sent a CustomResourceDefinition can then take objects of its kind.
    fn learn_kinds(&mut self, work: &Work) {
        let definitions = work
            .manifests()
            .iter()
            .filter(|it| it.as_str().contains("\"CustomResourceDefinition\""));
        let key = ObjectKey::global(cluster_of(work));
        for served in definitions.flat_map(|manifest| defined_by(&manifest.to_value())) {
            let Some(mut cluster) = self.world.clusters.get(&key).as_deref().cloned() else {
                return;
            };
            let resources =
                vec![APIResource { name: served.resource.plural, kind: served.resource.kind }];
            let enablement =
                APIEnablement { group_version: served.resource.api_version, resources };
            cluster.status.get_or_insert_default().api_enablements.push(enablement);
            self.ledger.set_cluster(&key.name, Some(&cluster));
            self.world.clusters.put(key.clone(), cluster);
            self.woken.extend(self.world.bindings.all().map(|binding| super::template_of(binding)));
        }
    }
}

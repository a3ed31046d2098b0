//! What a placement removes because a policy or a cluster has changed, and the placement that stands
//! while the [brake](crate::brake) holds that.

use flotilla_api::{Metadata, keys, work::TargetCluster};
use flotilla_scheduler::{ClusterVerdict, Verdict};

use super::{Placer, Scheduling, handover::share_of, is_divided, replicas};
use crate::{
    Binding, Circumstances, Draft, Placed, Planner, Snapshot,
    binding::{annotate, note_template_version},
    binding_id,
    brake::{Removal, is_live, listed},
    cluster_of,
    dependencies::{dependencies_of, existing, is_required_on},
};

impl Planner {
    /// Places a draft whose `removals` must wait. It goes by the rules that it was last placed by, so
    /// that it still scales and fails over, and stays as it is if even those would remove something.
    pub fn hold(
        &self,
        mut draft: Draft,
        removals: &[Removal],
        snapshot: Snapshot<'_>,
        circumstances: Circumstances<'_>,
    ) -> Placed {
        let (metadata, wanted) = (&draft.binding.metadata, draft.binding.spec.placement.clone());
        let applied = metadata.annotation(keys::APPLIED_PLACEMENT_ANNOTATION);
        if let Some(applied) = applied.and_then(|text| serde_json::from_str(text).ok()) {
            let bounds = metadata.annotation(keys::REPLICA_BOUNDS_ANNOTATION);
            draft.bounds = bounds.and_then(|text| text.parse().ok()).unwrap_or_default();
            draft.bounds_text = bounds.map(str::to_owned);
            draft.binding.spec.placement = applied;
        }
        let mut placed = Placer::new(self, draft, snapshot, circumstances, true).finish();
        let clusters: Vec<&str> = removals.iter().map(|removal| &*removal.cluster).collect();
        annotate(&mut placed.binding, keys::HELD_REMOVALS_ANNOTATION, Some(clusters.join(",")));
        placed.binding.spec.placement = wanted;
        note_template_version(&mut placed.binding, snapshot);
        Placed { scheduling: Scheduling::Held, removals: removals.to_vec(), ..placed }
    }
}

impl Placer<'_> {
    /// The removals in the move from `before` that nobody has approved.
    pub(super) fn removals(
        &self,
        before: &[TargetCluster],
        has_new_rules: bool,
        scheduling: &Scheduling,
    ) -> Vec<Removal> {
        let (Scheduling::Placed { verdicts, .. } | Scheduling::Failed { verdicts, .. }) =
            scheduling
        else {
            return Vec::new();
        };
        let binding = &self.draft.binding;
        let placed: i64 = before.iter().map(|share| i64::from(share.replicas)).sum();
        // Only weights that follow clusters' labels can have changed such a division.
        let is_reweighed = is_divided(binding)
            && placed == i64::from(replicas(binding))
            && self.notices.is_empty()
            && !binding.is_reschedule_due();
        let is_rejected = |name: &str| {
            verdicts.iter().any(|ClusterVerdict { name: judged, verdict }| {
                judged == name && matches!(verdict, Verdict::Rejected { .. })
            })
        };
        let is_evicted = |name: &String| {
            let mut tasks = binding.spec.graceful_eviction_tasks.iter();
            self.barred.contains(name) || tasks.any(|task| task.from_cluster == *name)
        };
        let approved = listed(&binding.metadata, keys::APPROVED_REMOVALS_ANNOTATION);
        (before.iter().map(|share| &share.name))
            .filter(|name| share_of(binding, name).is_none() && !is_required_on(binding, name))
            .filter(|name| !is_evicted(name) && !approved.contains(&name.as_str()))
            .filter(|name| has_new_rules || is_reweighed || is_rejected(name))
            .filter(|name| !preserves(binding) && self.work_on(name).is_some_and(|it| is_live(&it)))
            .map(|name| Removal { cluster: name.clone(), objects: 1 + self.followers_on(name) })
            .collect()
    }

    /// The dependencies that would leave `cluster` with the workload.
    fn followers_on(&self, cluster: &str) -> usize {
        let (own, Snapshot { template, stored, .. }) =
            (&self.draft.binding.metadata, self.snapshot);
        let follows = |dependency: &Binding| {
            let mut others = dependency.spec.required_by.iter().filter(|user| {
                (&user.namespace, user.name.as_str()) != (&own.namespace, own.name())
            });
            let works = stored.works_of(binding_id(dependency));
            share_of(dependency, cluster).is_none()
                && others.all(|user| user.clusters.iter().all(|target| target.name != cluster))
                && works.iter().any(|work| cluster_of(work) == cluster && is_live(work))
        };
        (dependencies_of(own).iter())
            .flat_map(|need| existing(need, template, stored).unwrap_or_default())
            .filter(|dependency| stored.binding_for(&dependency.key).is_some_and(|it| follows(&it)))
            .count()
    }
}

/// Takes the brake's marks off a binding that it does not hold. An approval is spent at once.
pub(crate) fn release(binding: &mut Binding) {
    annotate(binding, keys::HELD_REMOVALS_ANNOTATION, None);
    annotate(binding, keys::APPROVED_REMOVALS_ANNOTATION, None);
}

fn preserves(binding: &Binding) -> bool {
    binding.spec.preserve_resources_on_deletion == Some(true)
}

//! What the other steps of a plan read from a stored rollout.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{
    Metadata, keys,
    rollout::{Phase, Revision, StagedRollout, StagedRolloutStatus},
    work::Work,
};
use flotilla_interpreter::Dependency;

use crate::{Binding, Stored, Template, dependencies::refers_to};

/// A binding's rollout, once it has a first revision.
pub(crate) struct Staged<'a> {
    /// Names the rollout on Works.
    pub(super) id: String,
    rollout: Arc<StagedRollout>,
    pub(crate) status: StagedRolloutStatus,
    stored: &'a dyn Stored,
}

/// The revision of one rollout that a Work was made for. If the Work has older content for the sake
/// of another rollout, that one's name follows.
pub(super) type Mark = (i64, Option<String>);

impl<'a> Staged<'a> {
    pub(crate) fn of(binding: &Binding, stored: &'a dyn Stored) -> Option<Self> {
        let rollout = rollout_of(binding, stored).filter(|rollout| is_about(rollout, binding))?;
        let id = id_of(binding.metadata.namespace.as_deref(), binding.metadata.name());
        Some(Self { id, status: rollout.status.clone()?, rollout, stored })
    }

    pub(super) fn revision_on(&self, cluster: &str) -> Option<Arc<Revision>> {
        self.stored.revision(&self.rollout, self.status.revision_on(cluster))
    }

    pub(super) fn stable(&self) -> Option<Arc<Revision>> {
        self.stored.revision(&self.rollout, self.status.stable_revision)
    }

    /// Whether the revision on `cluster` may refer to this dependency.
    pub(crate) fn may_need(&self, cluster: &str, dependency: &Template) -> bool {
        let revision = self.revision_on(cluster);
        let needs = revision.as_ref().and_then(|revision| revision.needs.as_ref());
        needs.is_none_or(|needs| needs.iter().any(|need| refers_to(need, dependency)))
    }

    pub(super) fn in_use(&self) -> impl Iterator<Item = Arc<Revision>> {
        let numbers = self.status.revisions_in_use().into_iter();
        numbers.filter_map(|number| self.stored.revision(&self.rollout, number))
    }

    /// What any revision in use refers to.
    pub(crate) fn needs(&self) -> Vec<Dependency> {
        self.in_use().filter_map(|revision| revision.needs.clone()).flatten().collect()
    }

    /// Whether a Work was made for the revision that `cluster` should have now.
    pub(crate) fn has_shaped(&self, work: &Work, cluster: &str) -> bool {
        mark_on(work, &self.id)
            .is_some_and(|(number, _)| number == self.status.revision_on(cluster))
    }

    /// Whether the latest revision has yet to pass the stage of `cluster`.
    pub(crate) fn is_pending_on(&self, cluster: &str) -> bool {
        let status = &self.status;
        let stage = (status.clusters.iter().find(|progress| progress.name == cluster))
            .and_then(|progress| status.stages.iter().find(|stage| stage.name == progress.stage));
        status.phase != Phase::Complete && stage.is_some_and(|it| it.revision != status.revision)
    }
}

pub(super) fn rollout_of(binding: &Binding, stored: &dyn Stored) -> Option<Arc<StagedRollout>> {
    stored.rollout(binding.metadata.namespace.as_deref()?, binding.metadata.name())
}

pub(super) fn is_about(rollout: &StagedRollout, binding: &Binding) -> bool {
    rollout.spec.template.uid == binding.spec.resource.uid
}

/// Whether the template or its namespace is being deleted.
pub(super) fn is_ending(template: &Template, stored: &dyn Stored) -> bool {
    let namespace = template.key.namespace.as_deref().and_then(|name| stored.namespace(name));
    template.metadata.is_deleting() || namespace.is_some_and(|it| it.is_deleting())
}

/// What Works call the rollout of the binding with this name.
pub(super) fn id_of(namespace: Option<&str>, name: &str) -> String {
    format!("{}/{name}", namespace.unwrap_or_default())
}

pub(super) fn mark_on(work: &Work, id: &str) -> Option<Mark> {
    let text = work.metadata.annotation(keys::REVISIONS_ANNOTATION)?;
    serde_json::from_str::<BTreeMap<String, Mark>>(text).ok()?.remove(id)
}

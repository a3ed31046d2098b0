//! What the other steps of a plan read from a stored rollout.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{
    Metadata, keys,
    rollout::{Entry, Phase, StagedRollout, StagedRolloutStatus},
    work::Work,
};
use flotilla_interpreter::{Dependency, Interpreter};

use super::{
    capture,
    selection::{HANDOVER, release_of, rollout_name},
};
use crate::{Binding, Stored, Template, TemplateKey, dependencies::refers_to};

/// A binding's rollout, or that of its release. Until that has a first revision, clusters are sent nothing.
pub(crate) struct Staged<'a> {
    /// Names the rollout on Works.
    pub(super) id: String,
    pub(super) rollout: Arc<StagedRollout>,
    pub(crate) status: StagedRolloutStatus,
    /// The name of its release's policy.
    pub(crate) release: Option<String>,
    key: String,
    uid: Option<String>,
    is_leaving: bool,
    /// Another policy stages it once it has left.
    is_handed_over: bool,
    stored: &'a dyn Stored,
}

/// What one revision has of a template.
pub(super) enum Pinned {
    Entry(Arc<Entry>),
    /// Nothing, so clusters at that revision should not have it.
    Absent,
    /// Nothing, since it has left the release.
    Unstaged,
    /// The revision is gone.
    Lost,
}

/// The revision of one rollout that a Work was made for. If the Work has older content for the sake
/// of another rollout, that one's name follows.
pub(super) type Mark = (i64, Option<String>);

impl<'a> Staged<'a> {
    pub(crate) fn of(binding: &Binding, stored: &'a dyn Stored) -> Option<Self> {
        let (namespace, release) = (binding.metadata.namespace.as_deref()?, release_of(binding));
        let rollout = match release {
            Some(_) => stored.rollout(namespace, &rollout_name(binding)).unwrap_or_default(),
            None => stored
                .rollout(namespace, binding.metadata.name())
                .filter(|it| is_about(it, binding))?,
        };
        let fate = binding.metadata.annotation(keys::LEAVING_RELEASE_ANNOTATION);
        Some(Self {
            id: id_of(Some(namespace), &rollout_name(binding)),
            status: rollout.status.clone().unwrap_or_default(),
            release: release.map(str::to_owned),
            key: TemplateKey::of(&binding.spec.resource).to_string(),
            uid: binding.spec.resource.uid.clone(),
            is_leaving: fate.is_some(),
            is_handed_over: fate == Some(HANDOVER),
            rollout,
            stored,
        })
    }

    fn pinned(&self, number: i64) -> Pinned {
        let revision = self.stored.revision(&self.rollout, number);
        let entry = revision.as_ref().and_then(|it| it.entry(&self.key));
        match entry.filter(|it| !it.template.runs_once || it.template.uid == self.uid) {
            Some(entry) => Pinned::Entry(entry.clone()),
            None if revision.is_none() && number != 0 => Pinned::Lost,
            None if self.is_leaving && number != 0 => match self.last_entry() {
                Some((brought_by, _)) if brought_by > number => Pinned::Absent,
                // Its edits are the next policy's to stage.
                Some((_, last)) if self.is_handed_over => Pinned::Entry(last),
                _ => Pinned::Unstaged,
            },
            None => Pinned::Absent,
        }
    }

    /// The last revision that has the template, and what it has of it.
    fn last_entry(&self) -> Option<(i64, Arc<Entry>)> {
        self.status.history.iter().rev().find_map(|it| {
            let revision = self.stored.revision(&self.rollout, it.revision)?;
            Some((it.revision, revision.entry(&self.key)?.clone()))
        })
    }

    fn entry(&self, number: i64) -> Option<Arc<Entry>> {
        if let Pinned::Entry(entry) = self.pinned(number) { Some(entry) } else { None }
    }

    pub(super) fn on(&self, cluster: &str) -> Pinned {
        self.pinned(self.status.revision_on(cluster))
    }

    pub(super) fn stable(&self) -> Option<Arc<Entry>> {
        self.entry(self.status.stable_revision)
    }

    /// Whether the revision on `cluster` may refer to this dependency.
    pub(crate) fn may_need(&self, cluster: &str, dependency: &Template) -> bool {
        match self.on(cluster) {
            Pinned::Entry(entry) => entry.needs.as_ref().is_none_or(|needs| {
                needs.iter().any(|need| refers_to(need, dependency))
                    && entry.find(&dependency.key.to_string()).is_some()
            }),
            Pinned::Absent => false,
            Pinned::Unstaged | Pinned::Lost => true,
        }
    }

    pub(super) fn in_use(&self) -> impl Iterator<Item = Arc<Entry>> {
        self.status.revisions_in_use().into_iter().filter_map(|number| self.entry(number))
    }

    /// What any revision in use refers to.
    pub(crate) fn needs(&self) -> Vec<Dependency> {
        self.in_use().filter_map(|entry| entry.needs.clone()).flatten().collect()
    }

    /// Whether a Work was made for the revision that `cluster` should have now.
    pub(crate) fn has_shaped(&self, work: &Work, cluster: &str) -> bool {
        matches!(self.on(cluster), Pinned::Unstaged)
            || mark_on(work, &self.id)
                .is_some_and(|(number, _)| number == self.status.revision_on(cluster))
    }

    /// Whether the latest revision has yet to pass the stage of `cluster`.
    pub(crate) fn is_pending_on(&self, cluster: &str) -> bool {
        let status = &self.status;
        let stage = (status.clusters.iter().find(|progress| progress.name == cluster))
            .and_then(|progress| status.stages.iter().find(|stage| stage.name == progress.stage));
        status.phase != Phase::Complete && stage.is_some_and(|it| it.revision != status.revision)
    }

    /// Whether a Work was made for an earlier revision than the latest.
    pub(crate) fn has_outgrown(&self, work: &Work) -> bool {
        mark_on(work, &self.id).is_some_and(|(number, _)| number != self.status.revision)
    }

    /// Whether a release has changes, to this template or to another, that are no revision yet.
    pub(crate) fn is_gathering(&self, interpreter: &Interpreter, template: &Template) -> bool {
        let is_edited = || {
            let latest = self.entry(self.status.revision).filter(|_| template.remnant.is_none());
            latest.is_some_and(|it| !capture::has_content(interpreter, &it.template, template))
        };
        self.release.is_some() && (self.status.gathering || (!self.is_leaving && is_edited()))
    }
}

pub(super) fn is_about(rollout: &StagedRollout, binding: &Binding) -> bool {
    rollout.spec.template.uid == binding.spec.resource.uid
}

/// Whether the template or its namespace is being deleted.
pub(super) fn is_ending(template: &Template, stored: &dyn Stored) -> bool {
    let namespace = template.key.namespace.as_deref().and_then(|name| stored.namespace(name));
    template.metadata.is_deleting() || namespace.is_some_and(|it| it.is_deleting())
}

/// What Works call the rollout with this name.
pub(super) fn id_of(namespace: Option<&str>, name: &str) -> String {
    format!("{}/{name}", namespace.unwrap_or_default())
}

pub(super) fn mark_on(work: &Work, id: &str) -> Option<Mark> {
    let text = work.metadata.annotation(keys::REVISIONS_ANNOTATION)?;
    serde_json::from_str::<BTreeMap<String, Mark>>(text).ok()?.remove(id)
}

//! How far one template's change has come.

use std::collections::BTreeMap;

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use k8s_openapi::Resource;

use super::RolloutPolicy;
use crate::resource::Object;
use crate::{
    resource::{is_default, resource},
    work::ObjectReference,
};

resource! {
    /// The revision that each cluster runs, of one template or of a release. The hub makes these. That of a
    /// template has its binding's name, and that of a release is called `POLICY-rolloutpolicy`.
    StagedRollout {
        group: "flotilla.dev",
        version: "v1alpha1",
        plural: "stagedrollouts",
        scope: NamespaceResourceScope,
        spec: StagedRolloutSpec,
        status: StagedRolloutStatus,
    }
}

/// A template, and what people have asked of its rollout.
#[apply(Object!)]
pub struct StagedRolloutSpec {
    /// The template, or a release's RolloutPolicy.
    pub template: ObjectReference,
    /// No further cluster is updated, and no deadline runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// The stages that may begin.
    pub approval: Option<Approval>,
    /// Something to do once.
    pub request: Option<Request>,
}

/// Leave for one revision to enter some stages.
#[apply(Object!)]
pub struct Approval {
    /// The revision. No later one inherits the approval.
    pub revision: i64,
    /// The names of the stages.
    #[serde_with(skip_apply)]
    pub stages: Vec<String>,
}

/// Asks to go back, or to try again.
#[apply(Object!)]
pub struct Request {
    /// It is carried out when this differs from `status.handledRequest`.
    pub id: i64,
    /// What `status.revision` must still be.
    pub revision: i64,
    /// The completed revision to return to. If unset, a failed rollout is tried again.
    pub undo_to: Option<i64>,
}

/// The revision on each cluster, and what happens next.
#[apply(Object!)]
pub struct StagedRolloutStatus {
    /// The generation that this status is about.
    pub observed_generation: Option<i64>,
    /// Likewise, of the template or of a release's policy.
    pub template_generation: Option<i64>,
    /// Likewise, of a release's objects: a digest of their versions for each `apiVersion` and kind.
    pub observed_templates: BTreeMap<String, String>,
    /// The `id` of the last request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handled_request: i64,
    /// The name of the RolloutPolicy.
    pub policy: String,
    /// Where the rollout stands.
    pub phase: Phase,
    /// The same, for people.
    pub message: String,
    /// Why the latest change has become no revision, if it has not.
    pub refusal: Option<String>,
    /// A release's objects have changed, and become a revision once they stay as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gathering: bool,
    /// The template is scaled to zero, so a dependency that it shares does not wait for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle: bool,
    /// The revision that the templates, their overrides and their dependencies now amount to. Revision 0 has nothing.
    pub revision: i64,
    /// The revision to fall back to: the last that passed every stage, or the target of an undo.
    pub stable_revision: i64,
    /// The stage that `revision` is in, or failed in.
    pub stage: Option<String>,
    /// The policy's stages, in order.
    pub stages: Vec<StageProgress>,
    /// The clusters that the template is placed on, by name.
    pub clusters: Vec<ClusterProgress>,
    /// The revisions that are kept, oldest first.
    pub history: Vec<HistoryEntry>,
}

/// Where a rollout stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Phase {
    /// Clusters are updating, or a stage is soaking.
    Progressing,
    /// The next stage needs approval.
    AwaitingApproval,
    /// Somebody has paused it.
    Paused,
    /// It has failed, and every cluster keeps what it has.
    Halted,
    /// It has failed or been undone, and every cluster is sent the stable revision.
    RolledBack,
    /// Every cluster is sent the latest revision.
    #[default]
    Complete,
}

/// How far one stage has come.
#[apply(Object!)]
pub struct StageProgress {
    /// The stage.
    pub name: String,
    /// The last revision that passed it, which a cluster gets on joining it.
    pub revision: i64,
    /// Whether the latest revision has been sent to any of its clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub begun: bool,
    /// It had no cluster when it was passed, and so tried nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: bool,
}

/// How far one cluster has come.
#[apply(Object!)]
pub struct ClusterProgress {
    /// The cluster.
    pub name: String,
    /// Its stage.
    pub stage: String,
    /// The revision that it is sent.
    pub revision: i64,
    /// Since when it has been expected to pass the health gate, while it does not.
    pub awaited_since: Option<Time>,
    /// It is awaited for a reason that is not the revision's fault, so no deadline runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub excused: bool,
    /// When it began to soak.
    pub healthy_since: Option<Time>,
    /// The sum of its Works' and its copy's generations when it last passed the gate. A lapse that follows a
    /// change to them, such as scaling, is no relapse.
    #[serde(default, skip_serializing_if = "is_default")]
    pub healthy_generation: i64,
    /// How often its soak has had to start again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub relapses: i32,
}

/// One revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// Its number.
    pub revision: i64,
    /// When it was made.
    pub created_at: Time,
    /// The fields and dependencies in which it differs from the one before.
    pub change: String,
    /// Whether it has ever passed every stage. Only such a revision can be returned to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completed: bool,
}

impl Phase {
    /// Whether the rollout will not finish unless somebody resumes it or makes another change.
    pub fn has_failed(self) -> bool {
        matches!(self, Self::Halted | Self::RolledBack)
    }
}

impl StagedRollout {
    /// The name of the policy that is finishing this release, since its own is gone.
    pub fn heir(&self) -> Option<&str> {
        let policy = &*self.status.as_ref()?.policy;
        (self.spec.is_release() && policy != self.spec.template.name).then_some(policy)
    }
}

impl StagedRolloutSpec {
    /// Whether it is about a release.
    pub fn is_release(&self) -> bool {
        self.template.api_version == RolloutPolicy::API_VERSION
    }

    /// Whether `revision` may enter `stage`.
    pub fn approves(&self, revision: i64, stage: &str) -> bool {
        let approval = self.approval.as_ref().filter(|approval| approval.revision == revision);
        approval.is_some_and(|approval| approval.stages.iter().any(|name| name == stage))
    }
}

impl StagedRolloutStatus {
    /// Why the latest change will not reach every cluster unless somebody acts, if it will not.
    pub fn failure(&self) -> Option<&str> {
        self.refusal.as_deref().or(self.phase.has_failed().then_some(&self.message))
    }

    /// The revision that a cluster is sent.
    pub fn revision_on(&self, cluster: &str) -> i64 {
        let progress = self.clusters.iter().find(|progress| progress.name == cluster);
        // The stable revision may have completed while a later stage had no cluster.
        let everywhere =
            || self.stages.iter().map(|it| it.revision).fold(self.stable_revision, i64::min);
        progress.map_or_else(everywhere, |progress| progress.revision)
    }

    /// The revisions that a cluster runs, or would on joining or falling back, each once.
    pub fn revisions_in_use(&self) -> Vec<i64> {
        let mut numbers = vec![self.revision, self.stable_revision];
        numbers.extend(self.stages.iter().map(|stage| stage.revision));
        numbers.extend(self.clusters.iter().map(|cluster| cluster.revision));
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// Whether a revision is the stable one, or is in the history and has passed every stage.
    pub fn has_completed(&self, revision: i64) -> bool {
        revision == self.stable_revision
            || self.history.iter().any(|entry| entry.revision == revision && entry.completed)
    }

    /// The number of the next revision. None is used twice.
    pub fn next_revision(&self) -> i64 {
        self.history.last().map_or(0, |entry| entry.revision).saturating_add(1)
    }
}

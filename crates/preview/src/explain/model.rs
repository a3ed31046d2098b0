//! What an explanation holds. Its JSON is the output of `flotilla explain -o json`.

use flotilla_api::{cause::Cause, rollout::Phase, work::ResourceHealth};
use serde::Serialize;

use crate::Name;

/// Why an object is where it is, or nowhere.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// Why all the rest may be out of date, if no hub is leading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<String>,
    /// The template.
    pub object: Name,
    /// The gist, in a sentence.
    pub summary: String,
    /// The policy that governs it.
    pub policy: Option<Name>,
    /// The policies that came close, closest first.
    pub rivals: Vec<Rival>,
    /// Its replicas, if it has any.
    pub replicas: Option<i32>,
    /// How they are shared out, in words.
    pub strategy: Option<String>,
    /// The selector of the only clusters that its namespace may reach, if it has one.
    pub fence: Option<String>,
    /// Every cluster that was considered or has a copy, by name.
    pub clusters: Vec<ClusterView>,
    /// Its staged rollout, if it has one.
    pub rollout: Option<RolloutView>,
    /// The clusters that the deletion brake keeps it on.
    pub held_removals: Vec<String>,
    /// What follows it to its clusters.
    pub dependencies: Vec<DependencyView>,
    /// The workloads that it follows.
    pub required_by: Vec<DependencyView>,
    /// What is wrong or unfinished.
    pub problems: Vec<Problem>,
    /// What the user can do about it, most useful first.
    pub next_steps: Vec<String>,
    /// The limits of this explanation, such as what the user may not read.
    pub notes: Vec<String>,
}

/// A policy that does not govern the template.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rival {
    /// The policy.
    pub policy: Name,
    /// Why not.
    pub reason: String,
}

/// The template's standing on one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterView {
    /// The cluster.
    pub name: String,
    /// Whether the template belongs there, by its own policy or as a dependency.
    pub placed: bool,
    /// Its share, if it has replicas and is placed there.
    pub replicas: Option<i32>,
    /// Why it is or is not placed there.
    pub reason: String,
    /// The filter or extender that rules the cluster out.
    pub rejected_by: Option<String>,
    /// What would let the cluster pass that filter.
    pub remedy: Option<String>,
    /// The scheduler's score, if it passes every filter.
    pub score: Option<u64>,
    /// The copy, if there is or should be one.
    pub copy: Option<CopyView>,
    /// Its stage and revision, if the template is staged.
    pub stage: Option<StageView>,
    /// The override rules in its manifest.
    pub overrides: Vec<OverrideView>,
}

/// Where a staged rollout stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutView {
    /// The name of the RolloutPolicy.
    pub policy: String,
    /// Its phase.
    pub phase: Phase,
    /// The same, for people.
    pub message: String,
    /// The latest revision.
    pub revision: i64,
}

/// One cluster's part in a rollout.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StageView {
    /// The name of its stage.
    pub name: String,
    /// The revision that it is sent.
    pub revision: i64,
}

/// How one copy fares.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CopyView {
    /// Where it stands with the latest manifest.
    pub state: CopyState,
    /// Whether it is working.
    pub health: ResourceHealth,
    /// Its ready replicas, if its kind counts them.
    pub ready_replicas: Option<i64>,
    /// The error, or what it waits for.
    pub message: Option<String>,
    /// Why its pods do not run, if that is known.
    pub cause: Option<Cause>,
}

/// Where a copy stands with the latest manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum CopyState {
    /// The cluster has it.
    Applied,
    /// It is on its way.
    Waiting,
    /// The policy holds it back.
    Suspended,
    /// It could not be made, or the cluster refuses it.
    Failed,
    /// Somebody deleted it on the member, and the drift mode leaves it so.
    Deleted,
    /// The copy is on its way out.
    Leaving,
    /// The cluster is not Ready, so nothing is known.
    Unknown,
}

/// One rule of an override policy.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OverrideView {
    /// The policy.
    pub policy: Name,
    /// What the rule does, such as `replace /spec/paused: true`. A Secret's values are left out.
    pub changes: Vec<String>,
}

/// One end of a dependency.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DependencyView {
    /// The object. Its name is `*` if it stands for a label selector that matches nothing.
    pub object: Name,
    /// Where it stands.
    pub state: String,
}

/// Something that is wrong or unfinished.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    /// One CamelCase word, as on the binding's conditions.
    pub reason: String,
    /// The same, for people.
    pub message: String,
}

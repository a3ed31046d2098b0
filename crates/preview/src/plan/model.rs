//! What a plan holds. Its JSON is the output of `flotilla plan -o json`.

use serde::Serialize;
use serde_json::Value;

use crate::Name;

/// What a change would do to the fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// Whether anything would change, on the hub or on a cluster.
    pub has_changes: bool,
    /// What becomes of each object of the input on the hub.
    pub objects: Vec<ObjectChange>,
    /// Every template whose policy, copies or problems would change, by namespace, kind and name.
    pub workloads: Vec<WorkloadChange>,
    /// The copies that would leave their clusters.
    pub removals: Vec<Removal>,
    /// Set if the deletion brake would hold the change.
    pub brake: Option<Brake>,
    /// The limits of this plan, such as the extenders that were not consulted.
    pub notes: Vec<String>,
}

/// Two states of something.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Change<T> {
    /// As it is.
    pub before: T,
    /// As it would be.
    pub after: T,
}

/// What becomes of an object or a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    /// It is new.
    Create,
    /// It changes.
    Update,
    /// It goes.
    Remove,
    /// It stays as it is.
    Keep,
}

/// One object of the input.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObjectChange {
    /// The object.
    pub object: Name,
    /// What becomes of it on the hub.
    pub action: Action,
    /// Admission's warnings, and whether it would stay on the hub.
    pub warnings: Vec<String>,
    /// Whether it changes clusters in a way that only a warning tells of.
    #[serde(skip)]
    pub has_unshown_effect: bool,
}

/// What becomes of one template.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadChange {
    /// The template.
    pub object: Name,
    /// The policy that governs it.
    pub policy: Change<Option<Name>>,
    /// Each cluster that has a copy or would, by name.
    pub clusters: Vec<ClusterChange>,
    /// Whether clusters tie for some replicas of a new template. Its UID decides, and is not known yet.
    pub has_tie: bool,
    /// Set if the change is staged. `clusters` is then the state after the last stage.
    pub rollout: Option<Staging>,
    /// What would keep it from being as its policy asks.
    pub problems: Vec<String>,
    /// What else would happen to it.
    pub notes: Vec<String>,
}

/// What becomes of one copy.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterChange {
    /// The cluster.
    pub name: String,
    /// What becomes of the copy.
    pub action: Action,
    /// Its replicas, while it exists and has any.
    pub replicas: Change<Option<i64>>,
    /// The new manifest, if it is created or updated, without the hub's marks.
    pub manifest: Option<Value>,
    /// How that differs, as a unified diff of YAML.
    pub diff: Option<String>,
    /// For a new copy, the cluster whose manifest the diff starts from. With none, it starts from nothing.
    pub compared_with: Option<String>,
}

/// A copy that leaves its cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Removal {
    /// The copy, by the name that it has there.
    pub object: Name,
    /// The cluster.
    pub cluster: String,
    /// The replicas that it had.
    pub replicas: Option<i64>,
    /// What becomes of it.
    pub fate: Fate,
}

/// What becomes of a copy that leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Fate {
    /// It is deleted.
    Deleted,
    /// It is deleted, since an override gives its successor another name.
    Renamed,
    /// It stays on the cluster, and the hub lets go of it.
    Preserved,
    /// It is a bound claim or volume, which stays on the cluster and is listed as a leftover.
    Retained,
    /// It is deleted if nothing else would go with it, and otherwise stays as a leftover. Only the
    /// member can tell, for a namespace or a CRD.
    DeletedIfEmpty,
    /// It is deleted, unless it was the cluster's own before it was adopted as a dependency.
    DeletedUnlessAdopted,
    /// It is deleted, and the claims that it has made stay as leftovers.
    DeletedWithoutClaims,
    /// It goes with its cluster.
    Lost,
}

/// The way of a new revision.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Staging {
    /// The name of the RolloutPolicy.
    pub policy: String,
    /// The number that the revision would get.
    pub revision: i64,
    /// Whether it would wait for `flotilla rollout resume`.
    pub is_paused: bool,
    /// The stages that it would pass through, in order.
    pub stages: Vec<Stage>,
}

/// One stage of a rollout.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    /// Its name.
    pub name: String,
    /// The workload's clusters in it.
    pub clusters: Vec<String>,
    /// Whether it waits for `flotilla rollout approve`.
    pub requires_approval: bool,
    /// How long it must stay healthy.
    pub soak_seconds: i32,
}

/// Why the deletion brake would hold a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Brake {
    /// The live objects that it would count.
    pub objects: usize,
    /// The most that may go without approval.
    pub limit: usize,
}

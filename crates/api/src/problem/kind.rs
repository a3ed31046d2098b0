//! The kinds of problem, and how bad each is.

use serde::{Serialize, Serializer};

use crate::cause::CauseKind;

/// How much a problem asks of a person. The least is the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something has gone wrong, and will hardly pass by itself.
    Failing,
    /// It waits for somebody's decision.
    Held,
    /// It is under way or out of sight, and is a fault only if it lasts.
    Waiting,
    /// The workload runs, but not quite as it was asked to.
    Notice,
}

/// What is wrong with a workload. Kinds are ordered by severity, and serialize as their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ProblemKind {
    /// No plan can be made for it.
    NotPlanned,
    /// The hub finds no clusters for it.
    NotPlaced,
    /// A FederatedResourceQuota refuses it.
    OverQuota,
    /// A cluster refuses its manifest, or the hub cannot make or deliver that.
    NotApplied,
    /// A cluster has its manifest, and this keeps its pods from running.
    Pods(CauseKind),
    /// Its run has failed, or a copy has ended badly.
    Failed,
    /// Its staged rollout has halted, was rolled back or was refused.
    RolloutFailed,
    /// It refers to something that its policy may not send.
    DependencyRefused,
    /// An interpreter fails on its status.
    StatusUnreadable,
    /// The deletion brake keeps it on a cluster.
    RemovalHeld,
    /// Its staged rollout is paused, or needs approval.
    RolloutHeld,
    /// One of its clusters is not Ready.
    ClusterDown,
    /// It has yet to leave a cluster.
    Moving,
    /// Its staged rollout is under way.
    RollingOut,
    /// A cluster has yet to get its latest manifest.
    Pending,
    /// A copy is not healthy and no cause is known, as when it is starting.
    Unhealthy,
    /// Somebody has edited a copy.
    Drifted,
    /// An override did less than it asks.
    OverrideIncomplete,
    /// A cluster has dropped fields of its manifest.
    FieldsDropped,
}

impl ProblemKind {
    /// Every kind, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        let before = [Self::NotPlanned, Self::NotPlaced, Self::OverQuota, Self::NotApplied];
        let after = [
            Self::Failed,
            Self::RolloutFailed,
            Self::DependencyRefused,
            Self::StatusUnreadable,
            Self::RemovalHeld,
            Self::RolloutHeld,
            Self::ClusterDown,
            Self::Moving,
            Self::RollingOut,
            Self::Pending,
            Self::Unhealthy,
            Self::Drifted,
            Self::OverrideIncomplete,
            Self::FieldsDropped,
        ];
        before.into_iter().chain(CauseKind::ALL.map(Self::Pods)).chain(after)
    }

    /// Its stable name, for programs and as a metric's label.
    pub const fn name(self) -> &'static str {
        self.facts().0
    }

    /// How bad it is.
    pub const fn severity(self) -> Severity {
        self.facts().1
    }

    /// A heading for people, such as "Cannot pull an image".
    pub const fn title(self) -> &'static str {
        self.facts().2
    }

    const fn facts(self) -> (&'static str, Severity, &'static str) {
        use Severity::{Failing, Held, Notice, Waiting};
        match self {
            Self::NotPlanned => ("NotPlanned", Failing, "Cannot be planned"),
            Self::NotPlaced => ("NotPlaced", Failing, "Fits no cluster"),
            Self::OverQuota => ("OverQuota", Failing, "Over quota"),
            Self::NotApplied => ("NotApplied", Failing, "Cannot be applied"),
            Self::Pods(cause) => (cause.name(), Failing, title_of(cause)),
            Self::Failed => ("Failed", Failing, "Failed"),
            Self::RolloutFailed => ("RolloutFailed", Failing, "Rollout failed"),
            Self::DependencyRefused => ("DependencyRefused", Failing, "Lacks a dependency"),
            Self::StatusUnreadable => ("StatusUnreadable", Failing, "Status cannot be read"),
            Self::RemovalHeld => ("RemovalHeld", Held, "Held by the deletion brake"),
            Self::RolloutHeld => ("RolloutHeld", Held, "Rollout waits for you"),
            Self::ClusterDown => ("ClusterDown", Waiting, "On a cluster that is down"),
            Self::Moving => ("Moving", Waiting, "Has yet to leave a cluster"),
            Self::RollingOut => ("RollingOut", Waiting, "Rolling out"),
            Self::Pending => ("Pending", Waiting, "Not applied yet"),
            Self::Unhealthy => ("Unhealthy", Waiting, "Not healthy"),
            Self::Drifted => ("Drifted", Notice, "Edited on a cluster"),
            Self::OverrideIncomplete => ("OverrideIncomplete", Notice, "Not fully overridden"),
            Self::FieldsDropped => ("FieldsDropped", Notice, "Fields were dropped"),
        }
    }
}

const fn title_of(cause: CauseKind) -> &'static str {
    match cause {
        CauseKind::CreateRefused => "Pods are refused",
        CauseKind::UnboundClaim => "A claim has no volume",
        CauseKind::Unschedulable => "Pods fit on no node",
        CauseKind::MissingConfig => "A ConfigMap or Secret is missing",
        CauseKind::ImagePull => "Cannot pull an image",
        CauseKind::StartFailed => "A container cannot start",
        CauseKind::OutOfMemory => "Out of memory",
        CauseKind::CrashLoop => "A container keeps crashing",
        CauseKind::PodFailed => "Pods have failed",
        CauseKind::DeadlineExceeded => "A deadline has passed",
    }
}

impl Serialize for ProblemKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

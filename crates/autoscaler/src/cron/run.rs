//! One run of one rule, which changes its target at most once.
//!
//! Changing the target and recording that are two writes. So a run first leaves a *claim* on its
//! CronFederatedHPA, with the target's generation. Whoever finds that claim again can tell from the
//! generation whether the target is still as it was.

use flotilla_api::{Metadata, autoscaling::CronFederatedHPA};
use jiff::Timestamp;

/// Holds the claim of the latest run that had something to change.
pub const CLAIM_ANNOTATION: &str = "flotilla.dev/last-run";

/// The counts that a rule sets or a target has. A rule leaves those alone that it lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// A workload's replicas.
    pub replicas: Option<i32>,
    /// A FederatedHPA's lower bound.
    pub min: Option<i32>,
    /// A FederatedHPA's upper bound.
    pub max: Option<i32>,
}

/// A rule whose time has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// The rule's name.
    pub rule: String,
    /// When it was due. Of several times that were missed, the last.
    pub due: Timestamp,
    /// What it sets.
    pub size: Size,
    /// A rule that came due later, and sets all that this one does.
    pub overtaken_by: Option<String>,
}

/// What a run has to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing: the target has the size.
    Done,
    /// Store the claim, unless there is none because it is stored, then change the target.
    Change {
        /// The value of [`CLAIM_ANNOTATION`].
        claim: Option<String>,
    },
    /// Fail: the run began before, and somebody has edited the target since.
    Yield,
}

impl Size {
    /// This size on top of `base`.
    pub(super) fn over(self, base: Self) -> Self {
        Self {
            replicas: self.replicas.or(base.replicas),
            min: self.min.or(base.min),
            max: self.max.or(base.max),
        }
    }
}

impl Run {
    /// What to do about a target of this size and generation.
    pub fn step(&self, cron: &CronFederatedHPA, size: Size, generation: i64) -> Step {
        if self.size.over(size) == size {
            return Step::Done;
        }
        let run = format!("{} at {}, on generation ", self.rule, self.due);
        match cron.metadata.annotation(CLAIM_ANNOTATION).and_then(|it| it.strip_prefix(&run)) {
            None => Step::Change { claim: Some(format!("{run}{generation}")) },
            Some(claimed) if claimed.parse() == Ok(generation) => Step::Change { claim: None },
            Some(_) => Step::Yield,
        }
    }
}

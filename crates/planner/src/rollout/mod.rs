//! Sending a change to one stage of clusters after another.
//!
//! [`advance`] records each change to a template as a revision, and decides in the StagedRollout's status
//! which revision every cluster runs. [`release`] does the same for a set of templates. Once that is
//! stored, [`render`](crate::render) makes the Works of the templates and of their dependencies from those
//! revisions, and never from the objects as they are now. So a template that is deleted lives on as a
//! [`remnant`] while a revision in use has it.

mod capture;
mod change;
mod gate;
pub mod metrics;
mod pins;
mod progress;
pub mod release;
mod remnants;
mod restarts;
mod running;
mod selection;
mod single;
mod staged;
mod steering;

use std::sync::Arc;

use flotilla_api::{
    Metadata,
    policy::OverridePolicy,
    rollout::{
        Entry, MAX_SECRET_BYTES, Revision, RolloutPolicy, StagedRollout, StagedRolloutStatus,
    },
};
use flotilla_interpreter::Interpreter;
use jiff::Timestamp;

use self::{gate::Site, metrics::Reading, progress::Progress};
pub(crate) use self::{
    pins::{Edition, Pins},
    remnants::{Remnant, tie},
    restarts::mark_pods,
    selection::note_release,
    staged::Staged,
};
pub use self::{
    remnants::{remnant, with_replicas},
    selection::{policy_for, release_name, release_of, rollout_name, stage_of},
    single::advance,
    steering::{Command, Refusal, steer},
};
use crate::{Error, Snapshot, Stored, Template};

/// The times and the measurements that a rollout is judged by.
#[derive(Clone, Copy, Debug)]
pub struct Clock<'a> {
    /// The present.
    pub now: Timestamp,
    /// Before this, what the Works say may be older than the hub. No deadline or soak ends then.
    pub informed_at: Timestamp,
    /// The answers to its [questions](metrics::questions).
    pub readings: &'a [Reading],
}

/// What to write next. After any write, ask again.
#[derive(Clone, Debug)]
pub enum Step {
    /// Nothing, until this time at the latest.
    Stay(Option<Timestamp>),
    /// There is no StagedRollout yet.
    Create(Box<StagedRollout>),
    /// Nothing is staged by it any more, or it is of an earlier template with its name.
    Delete(Arc<StagedRollout>),
    /// The rollout has moved on.
    Record {
        /// The rollout as stored.
        rollout: Arc<StagedRollout>,
        /// The content of `status.revision`, if that is new. It must be stored first.
        revision: Option<Box<Revision>>,
        /// The new status.
        status: Box<StagedRolloutStatus>,
    },
}

/// A state of the hub's objects, for a rollout to take in.
#[derive(Clone)]
struct Present {
    revision: Revision,
    /// Clusters run this already, so it needs no stages.
    is_running: bool,
    /// The templates that it lacks only because they are no longer selected. Their copies stay.
    unselected: Vec<String>,
}

/// Takes `status` one step further. `sites` judges the clusters against a revision, unless it cannot yet.
fn step(
    (rollout, mut status): (Arc<StagedRollout>, StagedRolloutStatus),
    (rules, stored): (&RolloutPolicy, &dyn Stored),
    mut present: Option<Present>,
    clock: Clock<'_>,
    sites: impl FnOnce(i64, Option<&Revision>) -> Option<Vec<Site>>,
) -> Step {
    let (latest, stable) = (
        stored.revision(&rollout, status.revision),
        stored.revision(&rollout, status.stable_revision),
    );
    if let Some(Present { revision, .. }) = &mut present {
        status.refusal = None;
        restarts::stamp(revision, latest.as_deref(), &rules.spec, clock.now);
    }
    present.take_if(|it| latest.as_ref().is_some_and(|latest| latest.is_same(&it.revision)));
    // The earlier revisions still scale, fail over and roll back.
    if let Some(Present { revision, .. }) =
        present.take_if(|it| it.revision.pack().size() > MAX_SECRET_BYTES)
    {
        let count = revision.objects().count();
        status.refusal = Some(format!(
            "The latest change is not sent: a revision cannot list {count} objects. Split them among several rollouts."
        ));
    }
    status.observed_generation = rollout.metadata.generation;
    rules.metadata.name().clone_into(&mut status.policy);

    let mut progress = Progress::new(status, &rollout.spec, &rules.spec, clock);
    let new = present.filter(|it| progress.take_change(it, latest.as_deref(), stable.as_deref()));
    let revision = new.map(|it| Box::new(it.revision));
    let (number, earlier) = (progress.target(), stored.revision(&rollout, progress.target()));
    let Some(sites) = sites(number, revision.as_deref().or(earlier.as_deref())) else {
        return Step::Stay(None);
    };
    let (status, recheck_at) = progress.run(sites);
    if rollout.status.as_ref() == Some(&status) {
        Step::Stay(recheck_at)
    } else {
        Step::Record { rollout, revision, status: Box::new(status) }
    }
}

/// Whether a rollout that has lost its policy must stay, to keep back the revision that failed. It goes
/// with the next change, or when somebody resumes it.
fn keeps_failure_back(
    rollout: &StagedRollout,
    present: Option<&Revision>,
    stored: &dyn Stored,
) -> bool {
    let Some(status) = rollout.status.as_ref().filter(|it| it.phase.has_failed()) else {
        return false;
    };
    let mut asked = rollout.spec.request.iter();
    !asked.any(|it| it.id != status.handled_request && it.undo_to.is_none())
        && (stored.revision(rollout, status.revision).zip(present))
            .is_none_or(|(failed, present)| failed.is_within(present))
}

/// The template to schedule by, if that is not the present one: after a failure, what a cluster
/// would be sent is the stable revision.
pub(crate) fn fallback(
    interpreter: &Interpreter,
    Snapshot { template, binding, stored, .. }: Snapshot<'_>,
) -> Result<Option<Template>, Error> {
    let staged = binding.and_then(|binding| Staged::of(binding, stored));
    let stable = staged.filter(|it| it.status.failure().is_some()).and_then(|it| it.stable());
    stable.map(|it| capture::restore(interpreter, &it.template, template, None)).transpose()
}

/// The template as each revision has it that a cluster runs, or may be sent with no further edit.
pub(crate) fn revisions_in_use(
    interpreter: &Interpreter,
    Snapshot { template, binding, stored, .. }: Snapshot<'_>,
) -> Result<Vec<(Template, Vec<OverridePolicy>)>, Error> {
    let staged = binding.and_then(|binding| Staged::of(binding, stored));
    let restore = |entry: Arc<Entry>| {
        let overrides = entry.template.overrides.clone();
        Ok((capture::restore(interpreter, &entry.template, template, None)?, overrides))
    };
    staged.iter().flat_map(Staged::in_use).map(restore).collect()
}

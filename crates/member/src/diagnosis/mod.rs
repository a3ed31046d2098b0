//! Why a copy's pods do not run, as functions that read no clock and make no request.
//!
//! Each pod has a [`Symptom`] or none. A copy that shows [`Signs`] of trouble is looked into, and the
//! [`Evidence`] gives its leading cause. Its [`Case`] says when to look, and what to report.
//!
//! No cause quotes a container's termination message, a runtime's error or a webhook's refusal, since
//! each may hold a Secret's content.

mod case;
mod evidence;
mod refusal;
mod schedule;
mod signs;
mod symptom;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    case::Case,
    evidence::Evidence,
    schedule::has_doubtful_run,
    signs::Signs,
    symptom::{Patient, Source, SourceKind, Symptom},
};

//! Carries the drift mode from a policy to its bindings and Works, and their reports back.

use flotilla_api::{
    drift::{DriftMode, DriftReport, UnknownDriftMode},
    keys,
};

use crate::{Binding, Delivery, Policy, Stored, WorkPlan, binding::annotate};

pub(crate) fn take_mode(binding: &mut Binding, policy: &Policy) -> Result<(), UnknownDriftMode> {
    annotate(binding, keys::DRIFT_ANNOTATION, DriftMode::of(&policy.metadata)?.annotation());
    Ok(())
}

/// A dependency with no policy has its users' mode. If they disagree it has the default, which
/// neither lets an edit stand that one of them wants undone, nor removes what another wants kept.
pub(crate) fn inherit_mode(binding: &mut Binding, stored: &dyn Stored) {
    let agreed = (binding.spec.required_by.iter())
        .filter_map(|user| stored.binding(user.namespace.as_deref(), &user.name))
        .map(|user| DriftMode::of(&user.metadata).unwrap_or_default())
        .reduce(|agreed, mode| if agreed == mode { mode } else { DriftMode::default() });
    if let Some(mode) = agreed {
        annotate(binding, keys::DRIFT_ANNOTATION, mode.annotation());
    }
}

/// Gives every Work the binding's mode, even one whose manifest is held back.
pub(crate) fn mark(works: &mut [WorkPlan], binding: &Binding) {
    let mode = DriftMode::of(&binding.metadata).unwrap_or_default().annotation();
    for plan in works {
        plan.annotate(keys::DRIFT_ANNOTATION, mode.as_deref());
    }
}

/// Each cluster whose copy has drifted, and how. A suspended one is not being compared.
pub(crate) fn summaries(deliveries: &[Delivery]) -> Vec<(&str, String)> {
    let summary = |delivery: &Delivery| {
        let work = delivery.work.as_deref();
        let report = DriftReport::of(work.filter(|it| it.spec.suspend_dispatching != Some(true))?)?;
        Some(report.summary())
    };
    deliveries.iter().filter_map(|it| Some((&*it.cluster, summary(it)?))).collect()
}

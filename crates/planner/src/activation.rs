//! Lazy policies, whose changes wait for each template's next edit.

use flotilla_api::{Metadata, keys, policy::ActivationPreference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{Binding, Policy, Template, binding::annotate, claimant, policy_id};

/// Ends a revision that was seen before the policy's claim was written to the template.
const UNCLAIMED: &str = "+unclaimed";

/// Whether `policy` is lazy, and must leave the binding's rules as they are. Ask before the claim is
/// written to the template.
pub fn is_dormant(template: &Template, binding: Option<&Binding>, policy: &Policy) -> bool {
    if !is_lazy(policy) {
        return false;
    }
    let binding = binding.filter(|binding| binding.spec.resource.uid == template.metadata.uid);
    match binding.and_then(seen_revision) {
        Some(seen) => match seen.strip_suffix(UNCLAIMED) {
            // A Secret's revision moves with every write, and the claim is one.
            Some(_) if template.key.kind.is("v1", "Secret") && has_claimed(policy, template) => {
                true
            }
            unclaimed => unclaimed.unwrap_or(seen) == template.revision(),
        },
        None if binding.is_some_and(|binding| binding.spec.placement.is_some()) => true,
        // Creation times would not tell which was edited last.
        None => version(&template.metadata) < version(&policy.metadata),
    }
}

/// Whether the binding will know that a dormant policy's claim on its template is no edit. Until
/// it does, the claim has to wait.
pub fn expects_claim(binding: &Binding) -> bool {
    seen_revision(binding).is_some_and(|seen| seen.ends_with(UNCLAIMED))
}

/// The state of the template that the binding's lazy policy last saw.
fn seen_revision(binding: &Binding) -> Option<&str> {
    binding.metadata.annotation(keys::TEMPLATE_REVISION_ANNOTATION)
}

/// Kept on the binding, so that a restart activates nothing.
pub(crate) fn note_revision(binding: &mut Binding, template: &Template, policy: Option<&Policy>) {
    let revision = policy.filter(|policy| is_lazy(policy)).map(|policy| {
        template.revision() + if has_claimed(policy, template) { "" } else { UNCLAIMED }
    });
    annotate(binding, keys::TEMPLATE_REVISION_ANNOTATION, revision);
}

fn has_claimed(policy: &Policy, template: &Template) -> bool {
    claimant(&template.metadata) == Some(policy_id(policy))
}

fn is_lazy(policy: &Policy) -> bool {
    policy.spec.activation_preference == Some(ActivationPreference::Lazy)
}

fn version(metadata: &ObjectMeta) -> Option<u64> {
    metadata.version().parse().ok()
}

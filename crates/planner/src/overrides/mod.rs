//! Changes a manifest for one cluster, as override policies ask.
//!
//! [`Overrides::select`] picks a template's policies once, and [`Overrides::apply`] runs their
//! rules for each cluster. Cluster-wide policies come first. Within a scope the narrower selector
//! comes later, and so has the last word; then the greater name.

mod applied;
mod containers;
mod embedded;
mod error;
mod identity;
mod image;
mod marks;
mod pointer;
mod rule;
mod selection;
#[cfg(test)]
mod tests;
mod upgrade;

use flotilla_api::{Metadata, cluster::Cluster, keys, policy::OverridePolicy};
use flotilla_interpreter::with_allocations_blank;
use serde_json::Value;

pub use self::{
    applied::{Applied, AppliedRule},
    error::{Error, Problem},
    identity::Namespaces,
    selection::{Disguise, concerns},
};
use self::{embedded::Allowance, rule::Rule, selection::Selectable, upgrade::Edition};
use crate::{Policy, Template};

/// The annotations of an override policy that bear on what it does.
pub const SETTINGS: [&str; 2] = [keys::CLUSTER_VALUES_ANNOTATION, keys::PRIVILEGED_ANNOTATION];

/// The policies that override one template. One without a namespace is a ClusterOverridePolicy.
#[derive(Clone, Debug)]
pub struct Overrides<'a> {
    template: &'a Template,
    cluster_wide: Vec<&'a OverridePolicy>,
    namespaced: Vec<&'a OverridePolicy>,
    /// The namespaced policies that could match once a cluster-wide one has renamed or relabelled it.
    candidates: Vec<&'a OverridePolicy>,
}

impl<'a> Overrides<'a> {
    /// Picks and orders those of `policies` that select `template`.
    pub fn select(template: &'a Template, policies: &[&'a OverridePolicy]) -> Self {
        let (candidates, cluster_wide): (Vec<_>, Vec<_>) = (policies.iter().copied())
            .filter(|policy| concerns(policy, template.key()))
            .partition(|policy| policy.metadata.namespace.is_some());
        let subject = Selectable::of(template);
        Self {
            template,
            cluster_wide: subject.rank(&cluster_wide),
            namespaced: subject.rank(&candidates),
            candidates,
        }
    }

    /// Whether no policy selects the template, so that [`Self::apply`] would change nothing.
    pub fn is_empty(&self) -> bool {
        self.cluster_wide.is_empty() && self.namespaced.is_empty()
    }

    /// The policies that may apply on some cluster.
    pub(crate) fn policies(mut self) -> Vec<&'a OverridePolicy> {
        let Disguise { renames, relabels } = Disguise::of(self.cluster_wide.iter().copied());
        self.candidates.retain(|policy| {
            let mut selectors = policy.spec.resource_selectors.iter();
            renames
                || self.namespaced.contains(policy)
                || (relabels && selectors.any(|selector| selector.label_selector.is_some()))
        });
        [self.cluster_wide, self.candidates].concat()
    }

    /// `manifest` as `cluster` gets it, and the rules that made it so.
    ///
    /// The result has the template's group, kind and scope, a name, and only strings for labels and
    /// annotations. Its name, namespace and version may differ from the template's.
    pub fn apply(
        &self,
        manifest: Value,
        cluster: &Cluster,
        destinations: &Namespaces<'_>,
    ) -> Result<(Value, Applied), Error> {
        self.apply_as(Edition::Present, manifest, cluster, destinations)
    }

    fn apply_as(
        &self,
        edition: Edition,
        mut manifest: Value,
        cluster: &Cluster,
        destinations: &Namespaces<'_>,
    ) -> Result<(Value, Applied), Error> {
        if self.is_empty() {
            return Ok((manifest, Applied::default()));
        }
        let mut allowance = Allowance::default();
        let mut run = |policies: &[&OverridePolicy], manifest: &mut Value| {
            (policies.iter().flat_map(|policy| Rule::all_for(policy, cluster)))
                .map(|rule| rule.apply(manifest, cluster, destinations, &mut allowance, edition))
                .collect::<Result<Vec<AppliedRule>, Error>>()
        };
        let applied = with_allocations_blank(&mut manifest, |manifest| {
            let before = Selectable::of_copy(self.template, manifest);
            let cluster_wide = run(&self.cluster_wide, manifest)?;
            let after = Selectable::of_copy(self.template, manifest);
            let namespaced = if after == before {
                run(&self.namespaced, manifest)?
            } else {
                run(&after.rank(&self.candidates), manifest)?
            };
            Ok(Applied { cluster_wide, namespaced, spares_pods: false })
        });
        applied.map(|applied| (manifest, applied))
    }
}

/// The names in `policy`'s `dependentOverrides` that none of `existing` has. Only an override policy
/// of the same scope counts, and for a namespaced policy only one in its namespace.
pub fn missing<'p>(policy: &'p Policy, existing: &[&OverridePolicy]) -> Vec<&'p str> {
    let exists = |name: &str| {
        let mut others = existing.iter().map(|other| &other.metadata);
        others.any(|other| other.name() == name && other.namespace == policy.metadata.namespace)
    };
    let names = policy.spec.dependent_overrides.iter().map(String::as_str);
    names.filter(|name| !exists(name)).collect()
}

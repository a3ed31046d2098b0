//! Which override policies select an object, and in what order.

use std::collections::BTreeMap;

use flotilla_api::{
    Metadata,
    policy::{OverridePolicy, ResourceSelector},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{Template, TemplateKey, claim::Specificity, wildcard};

/// Whether `policy` may select this template, whatever labels it has or is given. When a policy
/// changes, the templates to plan again are those that its old or its new form concerns.
pub fn concerns(policy: &OverridePolicy, template: &TemplateKey) -> bool {
    let scope = &policy.metadata.namespace;
    let may_select = |selector: &ResourceSelector| {
        (selector.is_wildcard() || template.kind.is(&selector.api_version, &selector.kind))
            && wildcard::is_in_scope(selector, template.namespace.as_deref())
            // A namespaced policy sees the name that cluster-wide ones have left.
            && (scope.is_some() || allows(selector.name.as_deref(), Some(&template.name)))
    };
    let selectors = &policy.spec.resource_selectors;
    (scope.is_none() || *scope == template.namespace)
        && (selectors.is_empty() || selectors.iter().any(may_select))
}

/// What cluster-wide policies may change of the things that namespaced ones then select by.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Disguise {
    /// The name or the namespace.
    pub(super) renames: bool,
    pub(super) relabels: bool,
}

impl Disguise {
    /// By any of their rules, on any cluster.
    pub fn of<'a>(policies: impl IntoIterator<Item = &'a OverridePolicy>) -> Self {
        let rules = policies.into_iter().flat_map(|policy| {
            let listed = policy.spec.override_rules.iter().map(|rule| &rule.overriders);
            listed.chain(&policy.spec.overriders)
        });
        let mut disguise = Self::default();
        for rule in rules {
            let touches = |field: &str| {
                let mut paths = rule.plaintext.iter().map(|change| change.path.as_str());
                paths.any(|path| field.starts_with(path) || path.starts_with(field))
            };
            disguise.renames |= touches("/metadata/name");
            disguise.relabels |= touches("/metadata/labels") || !rule.labels_overrider.is_empty();
        }
        disguise
    }
}

/// What selectors look at.
#[derive(PartialEq)]
pub(super) struct Selectable<'a> {
    api_versions: &'a [String],
    key: TemplateKey,
    labels: BTreeMap<String, String>,
}

impl<'a> Selectable<'a> {
    pub(super) fn of(template: &'a Template) -> Self {
        Self {
            api_versions: &template.api_versions,
            key: template.key.clone(),
            labels: template.metadata.labels.clone().unwrap_or_default(),
        }
    }

    pub(super) fn of_copy(template: &'a Template, manifest: &Value) -> Self {
        Self {
            api_versions: &template.api_versions,
            key: TemplateKey::of_manifest(manifest),
            labels: BTreeMap::deserialize(&manifest["metadata"]["labels"]).unwrap_or_default(),
        }
    }

    /// Those of `policies` that select this, in the order in which they apply.
    pub(super) fn rank<'p>(&self, policies: &[&'p OverridePolicy]) -> Vec<&'p OverridePolicy> {
        let mut matching: Vec<(Specificity, &OverridePolicy)> = (policies.iter())
            .filter_map(|policy| Some((self.specificity(policy)?, *policy)))
            .collect();
        matching.sort_by_key(|&(specificity, policy)| (specificity, policy.metadata.name()));
        matching.into_iter().map(|(_, policy)| policy).collect()
    }

    fn specificity(&self, policy: &OverridePolicy) -> Option<Specificity> {
        if !allows(policy.metadata.namespace.as_deref(), self.key.namespace.as_deref()) {
            return None;
        }
        match &policy.spec.resource_selectors[..] {
            [] => Some(Specificity::Kind),
            selectors => selectors.iter().filter_map(|selector| self.select(selector)).max(),
        }
    }

    fn select(&self, selector: &ResourceSelector) -> Option<Specificity> {
        if selector.is_wildcard() {
            let place = (self.key.namespace.as_deref(), &*self.key.name);
            return wildcard::specificity(selector, place, &self.labels)
                .filter(|_| wildcard::covers_kind(&self.key.kind));
        }
        let in_scope = selector.kind == self.key.kind.kind
            && self.api_versions.contains(&selector.api_version)
            && allows(selector.namespace.as_deref(), self.key.namespace.as_deref());
        match (selector.name.as_deref().filter(|name| !name.is_empty()), &selector.label_selector) {
            _ if !in_scope => None,
            (Some(name), _) => (name == self.key.name).then_some(Specificity::Name),
            (None, Some(labels)) => {
                lifted::selectors::matches(labels, &self.labels).then_some(Specificity::Labels)
            }
            (None, None) => Some(Specificity::Kind),
        }
    }
}

/// Whether a field that limits a match when it is set lets `actual` pass.
fn allows(limit: Option<&str>, actual: Option<&str>) -> bool {
    limit.is_none_or(str::is_empty) || limit == actual
}

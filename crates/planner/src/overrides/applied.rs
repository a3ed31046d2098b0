//! The record of the rules that changed a manifest.

use flotilla_api::{keys, policy::Overriders};

/// The most that either annotation may take. All of an object's annotations share 256 KiB.
const MAX_ANNOTATION_BYTES: usize = 64 << 10;

/// The rules that were applied to one manifest, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Applied {
    /// Those of ClusterOverridePolicies.
    pub cluster_wide: Vec<AppliedRule>,
    /// Those of OverridePolicies.
    pub namespaced: Vec<AppliedRule>,
}

/// One rule that was applied.
#[derive(Clone, Debug, PartialEq)]
pub struct AppliedRule {
    /// The name of its policy.
    pub policy: String,
    /// Its overriders, with their placeholders filled in.
    pub overriders: Overriders,
}

impl Applied {
    /// The Work's two annotations that record this. One without a value must be removed.
    pub fn annotations(&self) -> [(&'static str, Option<String>); 2] {
        [
            (keys::APPLIED_CLUSTER_OVERRIDES_ANNOTATION, annotation(&self.cluster_wide)),
            (keys::APPLIED_OVERRIDES_ANNOTATION, annotation(&self.namespaced)),
        ]
    }
}

/// The rules by policy name, as Karmada lists them. Where they are too large, only the names.
fn annotation(rules: &[AppliedRule]) -> Option<String> {
    let mut rules: Vec<&AppliedRule> = rules.iter().collect();
    rules.sort_by_key(|rule| &rule.policy);
    let fits = |text: &String| !rules.is_empty() && text.len() <= MAX_ANNOTATION_BYTES;
    let blank = Overriders::default();
    (print(rules.iter().map(|rule| (&*rule.policy, &rule.overriders))).filter(fits))
        .or_else(|| print(rules.iter().map(|rule| (&*rule.policy, &blank))).filter(fits))
}

/// Not through a `Value`, which would sort the fields out of Karmada's order.
fn print<'a>(rules: impl Iterator<Item = (&'a str, &'a Overriders)>) -> Option<String> {
    let item = |(policy, overriders): (&str, &Overriders)| {
        let (name, body) = (serde_json::to_string(policy), serde_json::to_string(overriders));
        Some(format!(r#"{{"policyName":{},"overriders":{}}}"#, name.ok()?, body.ok()?))
    };
    Some(format!("[{}]", rules.map(item).collect::<Option<Vec<String>>>()?.join(",")))
}

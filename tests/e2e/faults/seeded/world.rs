//! The test's own model: what a user has asked for, and what each member should hold because of it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{MEMBERS, objects::*};

/// Even slots hold Deployments, and odd ones ConfigMaps.
pub const SLOTS: usize = 6;
/// Each has a policy, which selects templates by label.
pub const GROUPS: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub group: usize,
    pub revision: u32,
    /// A multiple of 12, which every sum of weights divides.
    pub replicas: i32,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub members: Vec<usize>,
    /// The first member's weight, where the others have 1. Without it, each gets every replica.
    pub weight: Option<i32>,
}

#[derive(Clone, Debug)]
pub struct World {
    /// Starts every name, so that seeds can share a namespace.
    pub prefix: String,
    pub templates: [Option<Template>; SLOTS],
    pub rules: [Rule; GROUPS],
    /// The member on which an override labels every copy.
    pub marked: Option<usize>,
}

/// What matters of each copy, by member and name.
pub type Copies = BTreeMap<(usize, String), Value>;

pub fn essence(copy: &Value) -> Value {
    let labels = &copy["metadata"]["labels"];
    json!([
        labels["group"],
        labels["marked"],
        copy["spec"]["replicas"],
        copy["spec"]["minReadySeconds"],
        copy["data"]
    ])
}

impl World {
    pub fn name(&self, slot: usize) -> String {
        format!("{}t{slot}", self.prefix)
    }

    pub fn template(&self, slot: usize, template: Template) -> Value {
        let object = if slot.is_multiple_of(2) {
            // Paused, so that members spend no time on pods.
            let spec = json!({"paused": true, "minReadySeconds": template.revision});
            with(&deployment(&self.name(slot), template.replicas), json!({"spec": spec}))
        } else {
            config_map(&self.name(slot), &template.revision.to_string())
        };
        with(&object, json!({"metadata": {"labels": {"group": self.group(template.group)}}}))
    }

    pub fn policy(&self, group: usize) -> Value {
        let rule = &self.rules[group];
        let names: Vec<_> = rule.members.iter().map(|&member| MEMBERS[member]).collect();
        let placement = rule.weight.map_or(on(&names), |first| {
            let weights: Vec<_> = (names.iter().zip([first, 1, 1]))
                .map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}))
                .collect();
            with(&evenly_on(&names), json!({"replicaScheduling": {"weightPreference": {"staticWeightList": weights}}}))
        });
        let mut policy =
            policy(&self.group(group), &[&deployment("", 0), &config_map("", "")], placement);
        for selector in policy["spec"]["resourceSelectors"].as_array_mut().unwrap() {
            selector["labelSelector"] = json!({"matchLabels": {"group": self.group(group)}});
        }
        policy
    }

    pub fn marking(&self, member: usize) -> Value {
        let overriders =
            json!({"labelsOverrider": [{"operator": "add", "value": {"marked": "yes"}}]});
        json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy",
            "metadata": {"name": format!("{}marking", self.prefix)},
            "spec": {"overrideRules": [{"targetCluster": {"clusterNames": [MEMBERS[member]]}, "overriders": overriders}]}})
    }

    pub fn copies(&self) -> Copies {
        let mut copies = Copies::new();
        for (slot, template) in self.templates.iter().enumerate() {
            let Some(template) = *template else { continue };
            let rule = &self.rules[template.group];
            let weights = [rule.weight.unwrap_or(1), 1, 1];
            let total: i32 = weights[..rule.members.len()].iter().sum();
            for (&member, weight) in rule.members.iter().zip(weights) {
                let replicas =
                    rule.weight.map_or(template.replicas, |_| template.replicas * weight / total);
                let mut copy = self.template(slot, Template { replicas, ..template });
                if self.marked == Some(member) {
                    copy["metadata"]["labels"]["marked"] = "yes".into();
                }
                copies.insert((member, self.name(slot)), essence(&copy));
            }
        }
        copies
    }

    fn group(&self, group: usize) -> String {
        format!("{}g{group}", self.prefix)
    }
}

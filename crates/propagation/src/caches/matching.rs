//! Finding a template's policies, and a selector's templates, without trying each against each.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_api::{RawJson, policy::ResourceSelector};
use flotilla_planner::{GroupKind, TemplateKey, wildcard};
use flotilla_runtime::{Cache, Index, ObjectKey};
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, de::DeserializeOwned};

use super::indexes::scope;

pub(super) type Labels = BTreeMap<String, String>;
/// Keys that an object must have, each with its value unless any will do.
type Demands = BTreeMap<String, Option<String>>;

/// Beyond its first `In`, a selector is spelt out in this many sets of labels at most.
const MOST_ALTERNATIVES: usize = 64;

/// By each demand that their labels meet.
pub(crate) const TEMPLATES_BY_LABEL: Index<RawJson> =
    Index { name: "label", values: |template| met_by(&labels_of(template)).flatten().collect() };

/// The index values by which [`selecting`] finds a policy of the namespace `home`.
///
/// They form a trie. A path is a scope and then some labels, in order. A selector is under each of its
/// whole paths, and marks each [`branch`] on the way there.
pub(super) fn selector_values(home: Option<&str>, selectors: &[ResourceSelector]) -> Vec<String> {
    let mut values = Vec::new();
    for selector in selectors {
        let (kind, name) =
            (GroupKind::new(&selector.api_version, &selector.kind), name_in(selector));
        for labels in alternatives(selector.label_selector.as_ref().filter(|_| name.is_none())) {
            let mut path = scope(&kind, confinement(home, selector), name);
            for label in texts(&labels) {
                values.push(branch(&path));
                path = branch(&path) + &label;
            }
            values.push(path);
        }
    }
    values
}

/// The policies with a selector that could match a template: all that do, and some that miss only by their
/// `apiVersion` or by a label that they rule out. Its `labels` are read only if some policy asks for one.
pub(super) fn selecting<K: DeserializeOwned + Send + Sync + 'static>(
    cache: &Cache<K>,
    index: &Index<K>,
    key: &TemplateKey,
    labels: impl Fn() -> Labels,
) -> Vec<Arc<K>> {
    // A policy that went missing during its edit would lose its claim.
    let (cache, mut found) = (cache.still(), Vec::new());
    for kind in [&key.kind, &wildcard::any_kind()] {
        for namespace in key.namespace.as_deref().map(Some).into_iter().chain([None]) {
            found.extend(cache.find(index, &scope(kind, namespace, Some(&key.name))));
            for path in paths(scope(kind, namespace, None), &labels, |it| cache.has(index, it)) {
                found.extend(cache.find(index, &path));
            }
        }
    }
    found
}

/// Sets of demands, of which whatever the selector matches meets one whole.
fn alternatives(selector: Option<&LabelSelector>) -> Vec<Demands> {
    let labels = selector.into_iter().flat_map(|it| it.match_labels.iter().flatten());
    let mut sets: Vec<Demands> =
        vec![labels.map(|(key, value)| (key.clone(), Some(value.clone()))).collect()];
    let expressions = selector.into_iter().flat_map(|it| it.match_expressions.iter().flatten());
    for expression in expressions.clone().filter(|it| it.operator == "In") {
        let (key, values) =
            (&expression.key, expression.values.iter().flatten().collect::<BTreeSet<_>>());
        let fits = sets.len() == 1 || sets.len() * values.len() <= MOST_ALTERNATIVES;
        if fits && !values.is_empty() && sets.iter().all(|set| !set.contains_key(key)) {
            let with = |set: &Demands, value: &String| {
                set.clone().into_iter().chain([(key.clone(), Some(value.clone()))]).collect()
            };
            sets = sets.iter().flat_map(|set| values.iter().map(|it| with(set, it))).collect();
        }
    }
    for expression in expressions.filter(|it| it.operator == "Exists") {
        for set in &mut sets {
            set.entry(expression.key.clone()).or_default();
        }
    }
    sets
}

/// The paths from `root` that these labels can spell, as far as the trie `has` branches.
fn paths(root: String, labels: impl Fn() -> Labels, has: impl Fn(&str) -> bool) -> Vec<String> {
    if !has(&branch(&root)) {
        return vec![root];
    }
    let mut reached = vec![root.clone()];
    let mut branches = vec![branch(&root)];
    for met in met_by(&labels()) {
        let steps = branches.iter().cartesian_product(&met);
        let longer: Vec<String> = steps.map(|(path, demand)| format!("{path}{demand}")).collect();
        branches.extend(longer.iter().map(|path| branch(path)).filter(|it| has(it)));
        reached.extend(longer);
    }
    reached
}

/// The templates of one kind that have this name, or else may match this selector.
pub(crate) fn templates_for(
    cache: &Cache<RawJson>,
    namespace: Option<&str>,
    name: Option<&str>,
    selector: Option<&LabelSelector>,
) -> Vec<ObjectKey> {
    match (namespace.filter(|text| !text.is_empty()), name) {
        (Some(namespace), Some(name)) => vec![ObjectKey::namespaced(namespace, name)],
        (None, Some(name)) => cache.keys(None).into_iter().filter(|it| it.name == name).collect(),
        (namespace, None) => {
            let each = alternatives(selector).into_iter().flat_map(|labels| {
                cache.keys_under_all(
                    &TEMPLATES_BY_LABEL,
                    &texts(&labels).collect::<Vec<_>>(),
                    namespace,
                )
            });
            each.collect()
        }
    }
}

/// The one namespace that holds all that a selector matches, in a policy of the namespace `home`.
pub(crate) fn confinement<'a>(
    home: Option<&'a str>,
    selector: &'a ResourceSelector,
) -> Option<&'a str> {
    let goes_beyond = selector.is_wildcard() && selector.label_selector.is_some();
    home.or(selector.namespace.as_deref().filter(|it| !it.is_empty() && !goes_beyond))
}

pub(crate) fn name_in(selector: &ResourceSelector) -> Option<&str> {
    selector.name.as_deref().filter(|name| !name.is_empty())
}

/// Builds no tree of the rest.
pub(crate) fn labels_of(template: &RawJson) -> Labels {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        labels: Option<Labels>,
    }
    let object = serde_json::from_str::<Object>(template.as_str()).ok();
    object.and_then(|object| object.metadata.labels).unwrap_or_default()
}

fn texts(demands: &Demands) -> impl Iterator<Item = String> {
    demands.iter().map(|(key, value)| text(key, value.as_deref()))
}

/// The two demands that each label meets.
fn met_by(labels: &Labels) -> impl Iterator<Item = [String; 2]> {
    labels.iter().map(|(key, value)| [text(key, None), text(key, Some(value))])
}

fn text(key: &str, value: Option<&str>) -> String {
    value.map_or_else(|| key.to_owned(), |value| format!("{key}={value}"))
}

fn branch(path: &str) -> String {
    format!("{path},")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn every_set_of_labels() -> Vec<Labels> {
        let choices = ["a", "a.b", "c"].map(|key| [None, Some((key, "")), Some((key, "1"))]);
        (choices.into_iter().multi_cartesian_product())
            .map(|pairs| pairs.iter().flatten().map(|&(k, v)| (k.into(), v.into())).collect())
            .collect()
    }

    fn is_reached(selector: &Value, labels: &Labels) -> bool {
        let selector = json!({"apiVersion": "v1", "kind": "Secret", "labelSelector": selector});
        let values = selector_values(Some("team"), &[from_value(selector).unwrap()]);
        let root = scope(&GroupKind::new("v1", "Secret"), Some("team"), None);
        let reached = paths(root, || labels.clone(), |it| values.contains(&it.to_owned()));
        reached.iter().any(|path| values.contains(path))
    }

    #[test]
    fn labels_reach_exactly_the_selectors_that_they_satisfy() {
        let sets = every_set_of_labels();
        for (wanted, labels) in sets.iter().cartesian_product(&sets) {
            let is_satisfied = wanted.iter().all(|(key, value)| labels.get(key) == Some(value));
            let among =
                |(key, value)| json!({"key": key, "operator": "In", "values": ["x", value, value]});
            let expressions: Value = wanted.iter().rev().map(among).collect();
            for selector in
                [json!({"matchLabels": wanted}), json!({"matchExpressions": expressions})]
            {
                assert_eq!(
                    is_reached(&selector, labels),
                    is_satisfied,
                    "{selector} and {labels:?}"
                );
            }
        }
    }

    #[test]
    fn labels_reach_exactly_the_selectors_whose_keys_they_have() {
        let sets = every_set_of_labels();
        for (wanted, labels) in sets.iter().cartesian_product(&sets) {
            let exists = |key| json!({"key": key, "operator": "Exists"});
            let selector =
                json!({"matchExpressions": wanted.keys().map(exists).collect::<Value>()});
            let is_satisfied = wanted.keys().all(|key| labels.contains_key(key));
            assert_eq!(is_reached(&selector, labels), is_satisfied, "{selector} and {labels:?}");
        }
    }

    #[test]
    fn what_the_trie_cannot_spell_is_reached_by_all_that_it_matches() {
        let many: Vec<String> = (0..70).map(|it| it.to_string()).collect();
        let expressions = ["a", "c"].into_iter().flat_map(|key| {
            [
                ("In", json!(many)),
                ("In", json!(["", "1"])),
                ("NotIn", json!([""])),
                ("Exists", json!([])),
                ("DoesNotExist", json!([])),
            ]
            .map(|(operator, values)| json!({"key": key, "operator": operator, "values": values}))
        });
        for pair in expressions.permutations(2) {
            let selector = json!({"matchLabels": {"a.b": "1"}, "matchExpressions": pair});
            let parsed = from_value(selector.clone()).unwrap();
            assert!(alternatives(Some(&parsed)).len() <= many.len());
            for labels in every_set_of_labels() {
                let matches = lifted::selectors::matches(&parsed, &labels);
                assert!(!matches || is_reached(&selector, &labels), "{selector} and {labels:?}");
            }
        }
    }

    #[test]
    fn a_template_may_have_no_labels() {
        let values = |object| (TEMPLATES_BY_LABEL.values)(&RawJson::new(&object));
        assert_eq!(values(json!({"data": [{}], "metadata": {"labels": {"a": "1"}}})), ["a", "a=1"]);
        assert_eq!(values(json!({"metadata": {"labels": null}})), [""; 0]);
        assert_eq!(values(json!({"metadata": {}})), [""; 0]);
    }
}

//! OverridePolicy and ClusterOverridePolicy.

use flotilla_api::{
    Metadata,
    keys::CLUSTER_VALUES_ANNOTATION,
    policy::{
        ClusterAffinity, ClusterOverridePolicy, FieldOverrider, OverridePolicy, OverrideSpec,
        OverriderOperator, Overriders, PatchOperation, Placeholder,
    },
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lifted::{
    field::{Error, ErrorList, ErrorType, Path},
    validation::metadata::{validate_annotations, validate_labels},
};

use super::{Rules, metadata, placement, selector, spec_path};
use crate::advice::Advice;

impl Rules for OverridePolicy {
    const HAS_DEFAULTS: bool = true;

    fn default_fields(&mut self) {
        let namespace = metadata::namespace(&self.metadata);
        selector::default(&mut self.spec.resource_selectors, namespace);
    }

    fn validate(&self) -> ErrorList {
        validate(&self.metadata, &self.spec, metadata::namespace(&self.metadata))
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        advise(&self.metadata, &self.spec, advice);
    }
}

impl Rules for ClusterOverridePolicy {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        validate(&self.metadata, &self.spec, None)
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        advise(&self.metadata, &self.spec, advice);
    }
}

/// A rule in either form: an item of `overrideRules`, or the same two fields on the spec.
struct Rule<'a> {
    target: Option<&'a ClusterAffinity>,
    overriders: Option<&'a Overriders>,
    path: Path,
}

fn rules(spec: &OverrideSpec) -> impl Iterator<Item = Rule<'_>> {
    let listed = (spec.override_rules.iter().enumerate()).map(|(index, rule)| Rule {
        target: rule.target_cluster.as_ref(),
        overriders: Some(&rule.overriders),
        path: spec_path("overrideRules").index(index),
    });
    listed.chain([Rule {
        target: spec.target_cluster.as_ref(),
        overriders: spec.overriders.as_ref(),
        path: Path::new("spec"),
    }])
}

fn validate(metadata: &ObjectMeta, spec: &OverrideSpec, namespace: Option<&str>) -> ErrorList {
    let mut faults = selector::validate(&spec.resource_selectors, namespace);
    let opt_in = metadata.annotation(CLUSTER_VALUES_ANNOTATION);
    if let Some(value) = opt_in.filter(|value| !matches!(*value, "true" | "false")) {
        let path = Path::new("metadata.annotations").key(CLUSTER_VALUES_ANNOTATION);
        faults.push(Error::not_supported(path, value, &["true", "false"]));
    }
    let has_overriders = (spec.overriders.iter()).any(|some| *some != Overriders::default());
    for (field, is_set) in
        [("targetCluster", spec.target_cluster.is_some()), ("overriders", has_overriders)]
    {
        if is_set && !spec.override_rules.is_empty() {
            let detail = "cannot be used beside overrideRules; move it into a rule";
            faults.push(Error::new(spec_path(field), ErrorType::Invalid, detail));
        }
    }
    for rule in rules(spec) {
        if let Some(target) = rule.target {
            let path = rule.path.child("targetCluster");
            faults.extend(placement::validate_affinity(target, &path));
        }
        if let Some(mut overriders) = rule.overriders.cloned() {
            let path = rule.path.child("overriders");
            if opt_in == Some("true") {
                faults.extend(fill_with_samples(&mut overriders, &path));
            }
            faults.extend(overrider_faults(&overriders, &path));
        }
    }
    faults
}

/// Puts a letter in place of each placeholder, so that the text around it can be judged.
fn fill_with_samples(overriders: &mut Overriders, path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    overriders.edit_values(|field, text| {
        *text = Placeholder::fill(text, |_| Some("x")).unwrap_or_else(|fault| {
            faults.push(Error::new(path.child(field), ErrorType::Invalid, fault));
            String::new()
        });
    });
    faults.dedup();
    faults
}

fn overrider_faults(overriders: &Overriders, path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    let item = |list, index| path.child(list).index(index);
    for (index, labels) in overriders.labels_overrider.iter().enumerate() {
        let path = item("labelsOverrider", index).child("value");
        faults.extend(validate_labels(&labels.value, &path));
    }
    for (index, annotations) in overriders.annotations_overrider.iter().enumerate() {
        let path = item("annotationsOverrider", index).child("value");
        faults.extend(validate_annotations(&annotations.value, &path));
    }
    for (index, image) in overriders.image_overrider.iter().enumerate() {
        if let Some(predicate) = &image.predicate {
            let path = item("imageOverrider", index).child("predicate.path");
            faults.extend(pointer_fault(&predicate.path, path));
        }
    }
    for (index, field) in overriders.field_overrider.iter().enumerate() {
        faults.extend(field_faults(field, &item("fieldOverrider", index)));
    }
    faults
}

fn field_faults(field: &FieldOverrider, path: &Path) -> ErrorList {
    let mut faults =
        ErrorList::from_iter(pointer_fault(&field.field_path, path.child("fieldPath")));
    match (field.json.is_empty(), field.yaml.is_empty()) {
        (true, true) => faults.push(Error::required(path.clone(), "set json or yaml")),
        (false, false) => {
            let detail = "set json or yaml, not both";
            faults.push(Error::new(path.clone(), ErrorType::Invalid, detail));
        }
        _ => {}
    }
    for (list, operations) in [("json", &field.json), ("yaml", &field.yaml)] {
        for (index, operation) in operations.iter().enumerate() {
            let path = path.child(list).index(index);
            faults.extend(pointer_fault(&operation.sub_path, path.child("subPath")));
            faults.extend(value_fault(operation, path.child("value")));
        }
    }
    faults
}

/// The value is never quoted, since it may be bound for a Secret.
fn value_fault(operation: &PatchOperation, path: Path) -> Option<Error> {
    let detail = match (operation.operator, &operation.value) {
        (OverriderOperator::Remove, Some(_)) => "remove takes no value",
        (OverriderOperator::Add | OverriderOperator::Replace, None) => {
            "add and replace need a value"
        }
        _ => return None,
    };
    Some(Error::new(path, ErrorType::Invalid, detail))
}

fn pointer_fault(pointer: &str, path: Path) -> Option<Error> {
    let detail = "must be a JSON Pointer, such as /spec/replicas";
    (!is_pointer(pointer)).then(|| Error::invalid(path, pointer, detail))
}

fn is_pointer(text: &str) -> bool {
    text.is_empty() || text.starts_with('/')
}

fn advise(metadata: &ObjectMeta, spec: &OverrideSpec, advice: &mut Advice<'_>) {
    advice.selectors(&spec.resource_selectors, &spec_path("resourceSelectors"));
    for rule in rules(spec) {
        if let Some(target) = rule.target {
            advice.affinity(target, &rule.path.child("targetCluster"));
        }
        if let Some(overriders) = rule.overriders {
            advice.overriders(metadata, overriders, &rule.path.child("overriders"));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn faults(opt_in: &str, overriders: &Value) -> Vec<String> {
        let policy: ClusterOverridePolicy = serde_json::from_value(json!({
            "metadata": {"annotations": {CLUSTER_VALUES_ANNOTATION: opt_in}},
            "spec": {"overriders": overriders},
        }))
        .unwrap();
        policy.validate().iter().map(ToString::to_string).collect()
    }

    fn label(value: &str) -> Value {
        json!({"labelsOverrider": [{"operator": "add", "value": {"site": value}}]})
    }

    #[test]
    fn a_label_may_hold_placeholders_only_by_opting_in() {
        let site = label("${cluster.region}-${cluster.labels.example.com/rack}");
        assert_eq!(faults("true", &site), [""; 0]);
        assert_eq!(faults("false", &site).len(), 1);
        assert_eq!(faults("true", &label("${cluster.region} east")).len(), 1);
        assert!(faults("yes", &label("a"))[0].starts_with("metadata.annotations["));
    }

    #[test]
    fn a_malformed_placeholder_is_refused_without_quoting_its_value() {
        for text in ["${hunter2}", "${cluster.name", "${cluster.labels.}", "${ cluster.name }"] {
            let patch =
                json!({"plaintext": [{"path": "/a", "operator": "add", "value": [{"b": text}]}]});
            let [fault] = &faults("true", &patch)[..] else { panic!("{text}") };
            assert!(fault.starts_with("spec.overriders.plaintext[0].value: "), "{fault}");
            assert!(!fault.contains("hunter2"));
            assert_eq!(faults("false", &patch), [""; 0]);
        }
    }
}

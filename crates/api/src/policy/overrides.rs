//! Override policies, in both scopes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ClusterAffinity, ResourceSelector};
use crate::{RawJson, resource::resource, schema::any_json};

resource! {
    /// Changes templates of its own namespace on their way to a cluster.
    OverridePolicy {
        group: "policy.karmada.io",
        version: "v1alpha1",
        plural: "overridepolicies",
        scope: NamespaceResourceScope,
        spec: OverrideSpec,
    }
}

resource! {
    /// Changes templates of any namespace, or of none, on their way to a cluster.
    ClusterOverridePolicy {
        group: "policy.karmada.io",
        version: "v1alpha1",
        plural: "clusteroverridepolicies",
        scope: ClusterResourceScope,
        spec: OverrideSpec,
    }
}

/// Which templates a policy changes, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideSpec {
    /// The policy applies to a template that any of these matches; to all if there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resource_selectors: Vec<ResourceSelector>,
    /// The changes, applied in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub override_rules: Vec<RuleWithCluster>,
    /// The older form of a single rule's `targetCluster`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_cluster: Option<ClusterAffinity>,
    /// The older form of a single rule's `overriders`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overriders: Option<Overriders>,
}

/// Changes for some clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleWithCluster {
    /// The clusters that get them; all if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_cluster: Option<ClusterAffinity>,
    /// The changes.
    pub overriders: Overriders,
}

/// Changes to one object, in the order: images, command, args, labels, annotations, fields,
/// plaintext.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overriders {
    /// Changes at any path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plaintext: Vec<PlaintextOverrider>,
    /// Changes to a part of container images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_overrider: Vec<ImageOverrider>,
    /// Changes to containers' commands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command_overrider: Vec<CommandArgsOverrider>,
    /// Changes to containers' arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args_overrider: Vec<CommandArgsOverrider>,
    /// Changes to labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels_overrider: Vec<LabelAnnotationOverrider>,
    /// Changes to annotations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotations_overrider: Vec<LabelAnnotationOverrider>,
    /// Changes inside strings that hold JSON or YAML.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub field_overrider: Vec<FieldOverrider>,
}

/// What an overrider does with its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OverriderOperator {
    /// Adds it.
    #[default]
    Add,
    /// Takes away what is there.
    Remove,
    /// Puts it in place of what is there.
    Replace,
}

/// One JSON Patch operation on the object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlaintextOverrider {
    /// A JSON Pointer into the object.
    pub path: String,
    /// What to do there.
    pub operator: OverriderOperator,
    /// Any JSON value; not for `remove`.
    #[schemars(schema_with = "any_json")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<RawJson>,
}

/// Changes one part of an image reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageOverrider {
    /// The image to change; those of all containers if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicate: Option<ImagePredicate>,
    /// The part.
    pub component: ImageComponent,
    /// What to do with it.
    pub operator: OverriderOperator,
    /// The text to append or put in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

/// Points at one image reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImagePredicate {
    /// A JSON Pointer into the object.
    pub path: String,
}

/// A part of `registry/repository:tag`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ImageComponent {
    /// The host, with its port.
    #[default]
    Registry,
    /// The path on that host.
    Repository,
    /// The tag or digest.
    Tag,
}

/// Changes a container's command or arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandArgsOverrider {
    /// The container.
    pub container_name: String,
    /// Whether to append the words or take them out.
    #[schemars(extend("enum" = ["add", "remove"]))]
    pub operator: OverriderOperator,
    /// The words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub value: Vec<String>,
}

/// Changes labels or annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelAnnotationOverrider {
    /// What to do with each entry.
    pub operator: OverriderOperator,
    /// The entries.
    pub value: BTreeMap<String, String>,
}

/// Changes the document that a string field holds, such as a file in a ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldOverrider {
    /// A JSON Pointer to the string.
    pub field_path: String,
    /// The changes, if it holds JSON.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub json: Vec<PatchOperation>,
    /// The changes, if it holds YAML.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub yaml: Vec<PatchOperation>,
}

/// One JSON Patch operation on an embedded document.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PatchOperation {
    /// A JSON Pointer into the document.
    pub sub_path: String,
    /// What to do there.
    pub operator: OverriderOperator,
    /// Any JSON value; not for `remove`.
    #[schemars(schema_with = "any_json")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<RawJson>,
}

impl Overriders {
    /// Shows `edit` each string in each overrider's value, with that value's field, such as
    /// `plaintext[0].value`. Keys and paths are not values.
    pub fn edit_values(&mut self, mut edit: impl FnMut(&str, &mut String)) {
        for (index, image) in self.image_overrider.iter_mut().enumerate() {
            let field = format!("imageOverrider[{index}].value");
            image.value.iter_mut().for_each(|text| edit(&field, text));
        }
        for (name, list) in [
            ("commandOverrider", &mut self.command_overrider),
            ("argsOverrider", &mut self.args_overrider),
        ] {
            for (index, words) in list.iter_mut().enumerate() {
                let field = format!("{name}[{index}].value");
                words.value.iter_mut().for_each(|text| edit(&field, text));
            }
        }
        for (name, list) in [
            ("labelsOverrider", &mut self.labels_overrider),
            ("annotationsOverrider", &mut self.annotations_overrider),
        ] {
            for (index, entries) in list.iter_mut().enumerate() {
                let field = format!("{name}[{index}].value");
                entries.value.values_mut().for_each(|text| edit(&field, text));
            }
        }
        let mut edit_json = |field: String, json: &mut Option<RawJson>| {
            if let Some(json) = json {
                let mut value = json.to_value();
                edit_strings(&mut value, &mut |text| edit(&field, text));
                *json = RawJson::new(&value);
            }
        };
        for (outer, field) in self.field_overrider.iter_mut().enumerate() {
            for (name, list) in [("json", &mut field.json), ("yaml", &mut field.yaml)] {
                for (index, operation) in list.iter_mut().enumerate() {
                    let field = format!("fieldOverrider[{outer}].{name}[{index}].value");
                    edit_json(field, &mut operation.value);
                }
            }
        }
        for (index, plaintext) in self.plaintext.iter_mut().enumerate() {
            edit_json(format!("plaintext[{index}].value"), &mut plaintext.value);
        }
    }
}

fn edit_strings(value: &mut Value, edit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| edit_strings(field, edit)),
        _ => {}
    }
}

//! Whether two pod templates mean the same.
//!
//! `k8s_openapi` makes every optional field an `Option`, while Kubernetes keeps "set to zero" apart
//! from "unset" in only some of them. The tables here name the fields where that matters, as of
//! Kubernetes 1.34.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::Value;

use crate::quantity::{Format, Quantity};

/// The label by which a Deployment tells the pods of its ReplicaSets apart.
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";

/// Maps with keys of the user's choosing, in which an empty value is still an entry.
const TEXT_MAPS: [&str; 6] =
    ["annotations", "labels", "matchLabels", "nodeSelector", "options", "volumeAttributes"];
const QUANTITY_MAPS: [&str; 3] = ["limits", "overhead", "requests"];
/// The flags and numbers in which `false` or 0 is the same as unset.
const ZERO_IS_UNSET: [&str; 18] = [
    "chapAuthDiscovery",
    "chapAuthSession",
    "failureThreshold",
    "generation",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "partition",
    "periodSeconds",
    "readOnly",
    "sslEnabled",
    "stdin",
    "stdinOnce",
    "successThreshold",
    "timeoutSeconds",
    "tty",
];
/// The texts in which empty is not the same as unset.
const EMPTY_IS_SET: [&str; 25] = [
    "apiGroup",
    "cachingMode",
    "fsGroupChangePolicy",
    "gmsaCredentialSpec",
    "gmsaCredentialSpecName",
    "hostnameOverride",
    "initiatorName",
    "localhostProfile",
    "mountPropagation",
    "nodeAffinityPolicy",
    "nodeTaintsPolicy",
    "preemptionPolicy",
    "procMount",
    "recursiveReadOnly",
    "resourceClaimName",
    "resourceClaimTemplateName",
    "runAsUserName",
    "runtimeClassName",
    "seLinuxChangePolicy",
    "service",
    "stopSignal",
    "storageClassName",
    "supplementalGroupsPolicy",
    "volumeAttributesClassName",
    "volumeMode",
];
/// Likewise, but only within the field that is named first.
const EMPTY_IS_SET_WITHIN: [(&str, &str); 11] = [
    ("azureDisk", "fsType"),
    ("azureDisk", "kind"),
    ("clusterTrustBundle", "name"),
    ("clusterTrustBundle", "signerName"),
    ("containers", "restartPolicy"),
    ("csi", "fsType"),
    ("dataSourceRef", "namespace"),
    ("ephemeralContainers", "restartPolicy"),
    ("hostPath", "type"),
    ("initContainers", "restartPolicy"),
    ("options", "value"),
];
/// Tells a pod's `spec` from that of a volume's claim.
const POD_SPEC: &str = "podSpec";

/// Whether two templates are equal but for the [`TEMPLATE_HASH_LABEL`].
///
/// Quantities are compared by value. An empty list or map equals an absent one, and so does a zero
/// that the API server would not store, such as `hostNetwork: false`.
///
/// Upstream: `util.EqualIgnoreHash`.
pub fn equal_ignoring_hash(a: &PodTemplateSpec, b: &PodTemplateSpec) -> bool {
    normal_form(a).is_some_and(|a| Some(a) == normal_form(b))
}

fn normal_form(template: &PodTemplateSpec) -> Option<Value> {
    let mut json = serde_json::to_value(template).ok()?;
    if let Some(Value::Object(labels)) = json.pointer_mut("/metadata/labels") {
        labels.remove(TEMPLATE_HASH_LABEL);
    }
    normalize("", &mut json);
    Some(json)
}

/// `name` is that of the field whose value, or an item of whose value, this is.
fn normalize(name: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| normalize(name, item)),
        Value::Object(amounts) if QUANTITY_MAPS.contains(&name) => {
            amounts.values_mut().for_each(normalize_quantity);
        }
        Value::Object(fields) => fields.retain(|field, value| {
            // The DNS `options` are a list of structures, unlike a volume's.
            if name.is_empty() && field == "spec" {
                normalize(POD_SPEC, value);
            } else if !(value.is_object() && TEXT_MAPS.contains(&field.as_str())) {
                normalize(field, value);
            }
            !is_unset(name, field, value)
        }),
        _ if matches!(name, "divisor" | "sizeLimit") => normalize_quantity(value),
        _ => {}
    }
}

fn normalize_quantity(value: &mut Value) {
    if let Value::String(text) = value
        && let Ok(amount) = text.trim().parse::<Quantity>()
    {
        *text = amount.with_format(Format::DecimalExponent).to_string();
    }
}

fn is_unset(parent: &str, field: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::String(text) if field == "divisor" => text == "0",
        Value::String(text) => {
            text.is_empty()
                && !EMPTY_IS_SET.contains(&field)
                && !EMPTY_IS_SET_WITHIN.contains(&(parent, field))
        }
        Value::Bool(_) if matches!(parent, "azureDisk" | "csi") => false,
        Value::Bool(_) | Value::Number(_) => {
            (*value == false || *value == 0) && ZERO_IS_UNSET.contains(&field)
        }
        // Most empty structures say something, as `emptyDir: {}` does.
        Value::Object(fields) => {
            fields.is_empty()
                && (matches!(field, "metadata" | "spec")
                    || field == "resources" && parent != POD_SPEC
                    || TEXT_MAPS.contains(&field)
                    || QUANTITY_MAPS.contains(&field))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn equal(a: &Value, b: &Value) -> bool {
        let template = |spec| from_value(json!({"spec": spec})).unwrap();
        equal_ignoring_hash(&template(a), &template(b))
    }

    fn container(fields: &Value) -> Value {
        json!({"containers": [fields]})
    }

    #[test]
    fn zeros_that_are_never_stored_equal_absence() {
        let spelled_out = json!({"tty": false, "args": [], "resources": {"limits": {}}, "ports": [{"hostPort": 0}]});
        assert!(equal(&container(&spelled_out), &container(&json!({"ports": [{}]}))));
    }

    #[test]
    fn zeros_that_say_something_differ_from_absence() {
        for spec in [
            json!({"enableServiceLinks": false}),
            json!({"terminationGracePeriodSeconds": 0}),
            json!({"nodeSelector": {"spot": ""}}),
            json!({"affinity": {}}),
            json!({"resources": {}}),
            json!({"preemptionPolicy": ""}),
        ] {
            assert!(!equal(&spec, &json!({})), "{spec}");
        }
        let claim =
            |spec| json!({"volumes": [{"ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]});
        assert!(!equal(&claim(json!({"storageClassName": ""})), &claim(json!({}))));
        assert!(equal(&claim(json!({"resources": {}})), &claim(json!({}))));
    }

    #[test]
    fn only_quantities_are_compared_by_value() {
        let limit = |size| json!({"volumes": [{"emptyDir": {"sizeLimit": size}}]});
        assert!(equal(&limit("1Ki"), &limit("1024")));
        assert!(!equal(&limit("1Ki"), &limit("1k")));
        let selector = |size| json!({"nodeSelector": {"sizeLimit": size}});
        assert!(!equal(&selector("1Ki"), &selector("1024")));
    }
}

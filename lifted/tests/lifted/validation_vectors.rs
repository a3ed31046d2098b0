use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Taint;
use lifted::field::{ErrorList, Path};
use lifted::validation::metadata::{self, Scope};
use lifted::validation::{hpa, ingress, load_balancer};
use lifted::{names, resources, taints};
use serde_json::{Value, from_value, json};

/// Errors as the vectors record them: sorted, without messages and without repeats.
fn recorded(errors: &ErrorList) -> Value {
    let unique: BTreeSet<_> =
        (errors.iter()).map(|error| (error.path.as_str(), error.kind.reason())).collect();
    (unique.into_iter()).map(|(field, kind)| json!({"field": field, "type": kind})).collect()
}

#[test]
fn resource_names_match() {
    flotilla_vectors::check("resource_names.jsonl", |case| {
        let name = &case.input::<String>("name");
        let amount = case.input::<String>("quantity").parse().unwrap();
        let path = &Path::new("field");
        json!({
            "isExtended": resources::is_extended(name),
            "isNative": resources::is_native(name),
            "isPrefixedNative": resources::is_prefixed_native(name),
            "isHugePage": resources::is_huge_page(name),
            "isQuotaHugePage": resources::is_quota_huge_page(name),
            "isAttachableVolume": resources::is_attachable_volume(name),
            "isScalar": resources::is_scalar(name),
            "isStandard": resources::is_standard(name),
            "isStandardQuota": resources::is_standard_quota(name),
            "isStandardContainer": resources::is_standard_container(name),
            "isInteger": resources::is_integer(name),
            "quotaNameErrors": recorded(&resources::validate_quota_name(name, path)),
            "containerNameErrors": recorded(&resources::validate_container_name(name, path)),
            "quantityErrors": recorded(&resources::validate_quantity(name, amount, path)),
        })
    });
}

#[test]
fn cluster_taints_match() {
    flotilla_vectors::check("cluster_taints.jsonl", |case| {
        let list = case.input::<Option<Vec<Taint>>>("taints").unwrap_or_default();
        let errors = taints::validate_cluster_taints(&list, &Path::new("spec").child("taints"));
        json!({"errors": recorded(&errors)})
    });
}

#[test]
fn autoscalers_match() {
    flotilla_vectors::check("hpa_validation.jsonl", |case| {
        let part = |name| (case.input["object"].get(name)).map_or(json!({}), Value::clone);
        let errors = [
            metadata::validate(
                &from_value(part("metadata")).unwrap(),
                Scope::Namespaced,
                names::dns_subdomain,
                &Path::new("metadata"),
            ),
            hpa::validate_spec(&from_value(part("spec")).unwrap(), &Path::new("spec")),
            hpa::validate_status(&from_value(part("status")).unwrap(), &Path::new("status")),
        ];
        json!({"errors": recorded(&errors.concat())})
    });
}

#[test]
fn ingresses_match() {
    flotilla_vectors::check("ingress_validation.jsonl", |case| {
        let options = ingress::Options {
            allow_invalid_secret_name: case.input["allowInvalidSecretName"] == true,
            allow_invalid_wildcard_host_rule: case.input["allowInvalidWildcardHostRule"] == true,
        };
        let errors = ingress::validate_spec(&case.input("spec"), &Path::new("spec"), options);
        json!({"errors": recorded(&errors)})
    });
}

#[test]
fn load_balancer_statuses_match() {
    flotilla_vectors::check("load_balancer_status.jsonl", |case| {
        let path = &Path::new("status").child("loadBalancer");
        let errors = load_balancer::validate_service_status(&case.input("status"), path);
        let of_ingress = load_balancer::validate_ingress_status(&case.input("status"), path);
        assert_eq!(errors, of_ingress, "{}", case.name);
        json!({"errors": recorded(&errors)})
    });
}

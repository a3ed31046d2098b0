//! ResourceInterpreterWebhookConfiguration.

use std::collections::HashSet;

use flotilla_api::config::{
    ResourceInterpreterWebhook, ResourceInterpreterWebhookConfiguration, RuleWithOperations,
};
use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use lifted::{
    field::{Error, ErrorList, Path},
    names::{dns_1035_label, dns_label, dns_subdomain},
};

use super::{Rules, address, name_fault, port_fault, text};

const CONTEXT_VERSION: &str = "v1alpha1";
const OPERATIONS: &[&str] = &[
    "*",
    "AggregateStatus",
    "InterpretComponent",
    "InterpretDependency",
    "InterpretHealth",
    "InterpretReplica",
    "InterpretStatus",
    "Retain",
    "ReviseReplica",
];

impl Rules for ResourceInterpreterWebhookConfiguration {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        let mut faults = ErrorList::new();
        let mut names = HashSet::new();
        for (index, webhook) in self.webhooks.iter().enumerate() {
            let path = Path::new("webhooks").index(index);
            if !names.insert(&webhook.name) {
                faults.push(Error::duplicate(path.child("name"), &webhook.name));
            }
            faults.extend(webhook_faults(webhook, &path));
        }
        faults
    }
}

fn webhook_faults(webhook: &ResourceInterpreterWebhook, path: &Path) -> ErrorList {
    let mut faults = ErrorList::from_iter(domain_fault(&webhook.name, path.child("name")));
    faults.extend(client_faults(&webhook.client_config, &path.child("clientConfig")));
    for (index, rule) in webhook.rules.iter().enumerate() {
        faults.extend(rule_faults(rule, &path.child("rules").index(index)));
    }
    if let Some(seconds @ (..1 | 31..)) = webhook.timeout_seconds {
        let path = path.child("timeoutSeconds");
        faults.push(Error::invalid(path, seconds, "must be from 1 to 30"));
    }

    let path = path.child("interpreterContextVersions");
    let mut versions = HashSet::new();
    for (index, version) in webhook.interpreter_context_versions.iter().enumerate() {
        if versions.insert(version.as_str()) {
            faults.extend(name_fault(dns_1035_label, version, path.index(index)));
        } else {
            faults.push(Error::duplicate(path.index(index), version));
        }
    }
    if !versions.contains(CONTEXT_VERSION) {
        faults.push(Error::required(path, format!("must include {CONTEXT_VERSION}")));
    }
    faults
}

fn domain_fault(name: &str, path: Path) -> Option<Error> {
    let domain = name.strip_suffix('.').unwrap_or(name);
    let labels = || domain.split('.').try_for_each(dns_label);
    match dns_subdomain(domain).and_then(|()| labels()) {
        Err(fault) => Some(Error::invalid(path, name, fault)),
        Ok(()) if domain.contains('.') => None,
        Ok(()) => Some(Error::invalid(path, name, "must be a domain, such as jobs.example.com")),
    }
}

fn client_faults(client: &WebhookClientConfig, path: &Path) -> ErrorList {
    match (&client.url, &client.service) {
        (Some(url), None) => address::server_faults(url, &["https"], &path.child("url")),
        (None, Some(service)) => service_faults(service, &path.child("service")),
        _ => vec![Error::required(path.clone(), "set exactly one of url and service")],
    }
}

fn service_faults(service: &ServiceReference, path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    for (field, value) in [("name", &service.name), ("namespace", &service.namespace)] {
        if value.is_empty() {
            faults.push(Error::required(path.child(field), "must not be empty"));
        }
    }
    faults.extend(service.port.and_then(|port| port_fault(port, path.child("port"))));

    let route = text(service.path.as_ref());
    let is_route = route.strip_prefix('/').is_some_and(|segments| {
        (segments.split_terminator('/')).all(|segment| dns_subdomain(segment).is_ok())
    });
    if !route.is_empty() && !is_route {
        let detail = "must be like /a/b, where each segment is a DNS subdomain";
        faults.push(Error::invalid(path.child("path"), route, detail));
    }
    faults
}

fn rule_faults(rule: &RuleWithOperations, path: &Path) -> ErrorList {
    let mut faults = ErrorList::new();
    for (field, items) in [
        ("operations", &rule.operations),
        ("apiGroups", &rule.api_groups),
        ("apiVersions", &rule.api_versions),
        ("kinds", &rule.kinds),
    ] {
        let path = path.child(field);
        if items.is_empty() {
            faults.push(Error::required(path.clone(), "list at least one, or '*'"));
        } else if items.len() > 1 && items.iter().any(|item| item == "*") {
            faults.push(Error::invalid(path.clone(), items, "'*' must stand alone"));
        }
        faults.extend(items.iter().enumerate().filter_map(|(index, item)| match field {
            "operations" if !OPERATIONS.contains(&item.as_str()) => {
                Some(Error::not_supported(path.index(index), item, OPERATIONS))
            }
            "apiVersions" | "kinds" if item.is_empty() => {
                Some(Error::required(path.index(index), "must not be empty"))
            }
            _ => None,
        }));
    }
    faults
}

//! Tells the API server when to call the webhooks.

use std::collections::BTreeMap;

use flotilla_api::{
    keys::{ALLOWED_CLUSTERS_ANNOTATION, DELETION_PROTECTED_LABEL, FOR_MEMBERS_ANNOTATION},
    names,
    view::FleetView,
    work::Work,
};
use k8s_openapi::{
    ByteString, Resource,
    api::admissionregistration::v1::{
        MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations,
        ValidatingWebhook, ValidatingWebhookConfiguration, WebhookClientConfig,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use serde_json::Value;

use crate::{
    entitlements::annotation,
    guard::DEFINITIONS,
    kind::{KINDS, Kind},
    review::ALWAYS_PROTECTED,
    routes::{MUTATE_PATH, PROTECT_PATH, VALIDATE_PATH},
};

/// The name of both configurations.
pub const CONFIGURATION_NAME: &str = "flotilla";

const TIMEOUT_SECONDS: i32 = 10;
/// The most that Kubernetes allows. A view may have to search all Works.
const VIEW_TIMEOUT_SECONDS: i32 = 30;

/// The configurations for [`routes`](crate::routes) served at `url`.
///
/// `url` is where those routes begin and `view_url` where views are answered, with a certificate that `ca_pem` vouches for. `hub_user` skips the
/// webhooks when it writes a binding or a Work, or changes only finalizers. Every default is
/// spelled out, so that applying the result a second time changes nothing.
pub fn webhook_configurations(
    url: &str,
    view_url: &str,
    ca_pem: &str,
    hub_user: &str,
) -> (MutatingWebhookConfiguration, ValidatingWebhookConfiguration) {
    let webhook = |name: &str, path: &str, rules| ValidatingWebhook {
        name: format!("{name}.admission.flotilla.dev"),
        client_config: WebhookClientConfig {
            url: Some(format!("{url}{path}")),
            ca_bundle: Some(ByteString(ca_pem.into())),
            service: None,
        },
        rules: Some(rules),
        match_conditions: Some(vec![unless_own_write(hub_user)]),
        match_policy: Some("Equivalent".to_owned()),
        namespace_selector: Some(LabelSelector::default()),
        object_selector: Some(LabelSelector::default()),
        failure_policy: Some("Fail".to_owned()),
        side_effects: "None".to_owned(),
        timeout_seconds: Some(TIMEOUT_SECONDS),
        admission_review_versions: vec!["v1".to_owned()],
    };
    // A match condition costs the API server about half as much as a call, so creates have none
    // wherever it would always hold.
    let pair = |name: &str, path: &str, kinds: Vec<&Kind>| {
        let rules = |is_tested| kinds.iter().filter_map(|it| writes(it, is_tested)).collect();
        let new = webhook(&format!("{name}-new"), path, rules(false));
        [webhook(name, path, rules(true)), ValidatingWebhook { match_conditions: None, ..new }]
    };
    let mutate = pair("mutate", MUTATE_PATH, KINDS.iter().filter(|it| it.has_defaults).collect());
    let validate = pair("validate", VALIDATE_PATH, KINDS.iter().collect());
    // The API server tests the label itself, so no other deletion depends on the hub.
    let label = (DELETION_PROTECTED_LABEL.into(), ALWAYS_PROTECTED.into());
    let protect = ValidatingWebhook {
        match_conditions: None,
        object_selector: Some(LabelSelector {
            match_labels: Some(BTreeMap::from([label])),
            match_expressions: None,
        }),
        ..webhook("protect", PROTECT_PATH, vec![rule(&["DELETE"], "*", "*", "*")])
    };

    let guarded = vec![
        rule(&["DELETE"], "", "v1", "namespaces"),
        rule(&["DELETE"], "apiextensions.k8s.io", "v1", "customresourcedefinitions"),
    ];
    let guard = ValidatingWebhook {
        match_conditions: Some(vec![if_the_hubs_own(hub_user)]),
        ..webhook("guard", PROTECT_PATH, guarded)
    };

    let fence = ValidatingWebhook {
        match_conditions: Some(vec![if_the_fence_is_new()]),
        ..webhook("fence", VALIDATE_PATH, vec![rule(&["CREATE", "UPDATE"], "", "v1", "namespaces")])
    };
    let callers = vec![
        rule(&["CREATE", "UPDATE"], "apiextensions.k8s.io", "v1", "customresourcedefinitions"),
        rule(&["CREATE", "UPDATE"], "apiregistration.k8s.io", "v1", "apiservices"),
    ];
    let is_marked = format!("{}.hasValue()", annotation("object", FOR_MEMBERS_ANNOTATION));
    let disarm = ValidatingWebhook {
        match_conditions: Some(vec![MatchCondition {
            name: "meant-for-members".to_owned(),
            expression: is_marked,
        }]),
        // No template needs a hub to be written. The next one that leads catches up.
        failure_policy: Some("Ignore".to_owned()),
        ..webhook("disarm", MUTATE_PATH, callers)
    };
    let views =
        rule(&["CREATE"], FleetView::GROUP, FleetView::VERSION, FleetView::URL_PATH_SEGMENT);
    let mut view = ValidatingWebhook {
        match_conditions: None,
        timeout_seconds: Some(VIEW_TIMEOUT_SECONDS),
        // Otherwise a failure would show the user the URL, whose holder can ask in anybody's name.
        failure_policy: Some("Ignore".to_owned()),
        ..webhook("view", "", vec![views])
    };
    view.client_config.url = Some(view_url.to_owned());

    let metadata =
        ObjectMeta { name: Some(CONFIGURATION_NAME.to_owned()), ..ObjectMeta::default() };
    (
        MutatingWebhookConfiguration {
            metadata: metadata.clone(),
            webhooks: Some(mutate.into_iter().chain([view, disarm]).map(mutating).collect()),
        },
        ValidatingWebhookConfiguration {
            metadata,
            webhooks: Some(validate.into_iter().chain([protect, guard, fence]).collect()),
        },
    )
}

/// The writes of a kind that [may be the hub's own](unless_own_write), or else the others.
fn writes(kind: &Kind, may_be_own: bool) -> Option<RuleWithOperations> {
    let operations: &[&str] = match (kind.group == Work::GROUP, may_be_own) {
        (true, true) => &["CREATE", "UPDATE"],
        (true, false) => return None,
        (false, true) => &["UPDATE"],
        (false, false) => &["CREATE"],
    };
    Some(rule(operations, kind.group, kind.version, kind.plural))
}

fn rule(operations: &[&str], group: &str, version: &str, resource: &str) -> RuleWithOperations {
    RuleWithOperations {
        operations: Some(operations.iter().map(|&verb| verb.to_owned()).collect()),
        api_groups: Some(vec![group.to_owned()]),
        api_versions: Some(vec![version.to_owned()]),
        resources: Some(vec![resource.to_owned()]),
        scope: Some("*".to_owned()),
    }
}

fn unless_own_write(hub_user: &str) -> MatchCondition {
    // A JSON string is a CEL string too.
    let hub_user = Value::from(hub_user);
    let bindings_and_works = Work::GROUP;
    let all_but_finalizers_kept =
        ["?spec", "metadata.?labels", "metadata.?annotations", "metadata.?ownerReferences"]
            .map(|field| format!("object.{field} == oldObject.{field}"))
            .join(" && ");
    MatchCondition {
        name: "not-the-hubs-own-write".to_owned(),
        expression: format!(
            "!(request.userInfo.username == {hub_user} && \
             (request.resource.group == '{bindings_and_works}' || \
             (request.operation == 'UPDATE' && {all_but_finalizers_kept})))"
        ),
    }
}

/// The API server tests the name itself, so no other namespace or CRD needs a hub to be deleted.
fn if_the_hubs_own(hub_user: &str) -> MatchCondition {
    let (hub_user, definitions) = (Value::from(hub_user), Value::from(DEFINITIONS.clone()));
    let prefix = Value::from(names::execution_namespace(""));
    MatchCondition {
        name: "the-hubs-own".to_owned(),
        expression: format!(
            "request.userInfo.username != {hub_user} && !has(oldObject.metadata.deletionTimestamp) && \
             (request.resource.resource == 'namespaces' ? oldObject.metadata.name.startsWith({prefix}) \
             : oldObject.metadata.name in {definitions})"
        ),
    }
}

/// So that no other write of a namespace needs a hub.
fn if_the_fence_is_new() -> MatchCondition {
    let [new, old] = ["object", "oldObject"].map(|it| annotation(it, ALLOWED_CLUSTERS_ANNOTATION));
    MatchCondition {
        name: "a-new-fence".to_owned(),
        expression: format!("{new}.hasValue() && (oldObject == null || {new} != {old})"),
    }
}

fn mutating(webhook: ValidatingWebhook) -> MutatingWebhook {
    MutatingWebhook {
        name: webhook.name,
        client_config: webhook.client_config,
        rules: webhook.rules,
        match_conditions: webhook.match_conditions,
        match_policy: webhook.match_policy,
        namespace_selector: webhook.namespace_selector,
        object_selector: webhook.object_selector,
        failure_policy: webhook.failure_policy,
        side_effects: webhook.side_effects,
        timeout_seconds: webhook.timeout_seconds,
        admission_review_versions: webhook.admission_review_versions,
        reinvocation_policy: Some("Never".to_owned()),
    }
}

//! Who may lift a [guard](Guard). The API server asks its own authoriser, so no write depends on a
//! running hub for this.

use flotilla_api::{
    guards::{BOUNDING_KINDS, Guard},
    keys,
};
use itertools::Itertools;
use serde_json::{Value, json};

const POLICY_GROUP: &str = "policy.karmada.io";
/// A policy's guarded settings take effect through all the rest of its spec.
const IS_EDITED: &str = "(oldObject == null || object.spec != oldObject.spec)";
/// Empty for a cluster-scoped object, a namespace included.
const NAMESPACE: &str = "object.metadata.?namespace.orValue('')";

/// One validation of a policy.
struct Check {
    /// An expression that is quick to evaluate. The write passes unless it holds.
    sign: String,
    validation: Value,
}

/// Each ValidatingAdmissionPolicy with its binding. `hub_user` is subject to none.
pub fn entitlement_policies(hub_user: &str) -> Vec<(Value, Value)> {
    let written = |group: &str, resource: &str| json!({"operations": ["CREATE", "UPDATE"], "apiGroups": [group], "apiVersions": ["*"], "resources": [resource]});
    let only = |group, resource| json!({"resourceRules": [written(group, resource)]});
    // These are many, and no template.
    let exempt = [
        ("", "events"),
        ("events.k8s.io", "*"),
        ("coordination.k8s.io", "*"),
        (POLICY_GROUP, "*"),
        ("work.karmada.io", "*"),
        ("flotilla.dev", "*"),
    ];
    let templates = json!({
        "resourceRules": [written("*", "*")],
        "excludeResourceRules": exempt.map(|(group, resource)| written(group, resource)),
    });
    [
        ("templates", templates, vec![of_templates()]),
        ("namespaces", only("", "namespaces"), of_namespaces()),
        (
            "propagation-policies",
            only(POLICY_GROUP, "propagationpolicies"),
            of_propagation_policies(),
        ),
        ("override-policies", only(POLICY_GROUP, "overridepolicies"), vec![of_override_policies()]),
        ("views", only("flotilla.dev", "fleetviews"), vec![of_views()]),
        ("bindings", only("work.karmada.io", "resourcebindings"), vec![of_bindings()]),
    ]
    .into_iter()
    .map(|(name, constraints, checks)| {
        let metadata = json!({"name": format!("flotilla-{name}")});
        let others = format!("request.userInfo.username != {}", Value::from(hub_user));
        // Few writes have any sign, and the API server then skips most of its work on a policy.
        let any_sign = checks.iter().map(|it| format!("({})", it.sign)).unique().join(" || ");
        let validations: Value = checks.into_iter().map(|it| it.validation).collect();
        let spec = json!({
            "failurePolicy": "Fail",
            "matchConstraints": constraints,
            "matchConditions": [{"name": "guarded-and-not-the-hub", "expression": format!("{others} && ({any_sign})")}],
            "validations": validations,
        });
        let binding = json!({"policyName": metadata["name"], "validationActions": ["Deny"]});
        (
            json!({"metadata": metadata, "spec": spec}),
            json!({"metadata": metadata, "spec": binding}),
        )
    })
    .collect()
}

fn of_templates() -> Check {
    let key = keys::CONFLICT_RESOLUTION_ANNOTATION;
    let what = format!("the annotation {key}=overwrite takes over members' own objects");
    lifting(Guard::Adoption, &gains(key, "overwrite"), &what)
}

fn of_namespaces() -> Vec<Check> {
    let (fence, waiver) = (keys::ALLOWED_CLUSTERS_ANNOTATION, keys::WAIVE_POD_SECURITY_ANNOTATION);
    let [new, old] = ["object", "oldObject"].map(|object| annotation(object, fence));
    let is_changed = format!("oldObject != null && {old}.hasValue() && {new} != {old}");
    vec![
        lifting(
            Guard::Fence,
            &is_changed,
            &format!("the annotation {fence} is the namespace's fence"),
        ),
        lifting(
            Guard::PodSecurity,
            &gains(waiver, "true"),
            &format!("the annotation {waiver} lets pods into laxer namespaces on members"),
        ),
    ]
}

fn of_propagation_policies() -> Vec<Check> {
    let sets = |field: &str, value: &str| {
        format!("object.spec.?{field}.orValue('') == '{value}' && {IS_EDITED}")
    };
    let evicts = keys::PREEMPT_ANNOTATION;
    let class = "object.spec.schedulePriority.priorityClassName";
    let mut validations = vec![
        lifting(
            Guard::Adoption,
            &sets("conflictResolution", "Overwrite"),
            "a policy with conflictResolution: Overwrite takes over members' own objects",
        ),
        lifting(
            Guard::Preservation,
            &format!("object.spec.?preserveResourcesOnDeletion.orValue(false) && {IS_EDITED}"),
            "a policy with preserveResourcesOnDeletion leaves copies that no quota counts and no fence removes",
        ),
        lifting(
            Guard::Preemption,
            &sets("preemption", "Always"),
            "a policy with preemption: Always takes templates from other policies",
        ),
        lifting(
            Guard::Preemption,
            &is_edited_with(evicts),
            &format!("a policy with {evicts} evicts other workloads"),
        ),
        refusal(
            &format!("has(object.spec.schedulePriority) && {IS_EDITED}"),
            &may("use", "scheduling.k8s.io", "priorityclasses", class),
            "a policy with schedulePriority goes ahead of other workloads, so writing it needs the verb \
             `use` on the PriorityClass that it names",
        ),
    ];
    // Whoever governs such an object can keep a change to it from the members.
    let of_kinds = BOUNDING_KINDS.map(|(group, kind, resource)| {
        let selected = format!("s.kind == '{kind}' && s.apiVersion.split('/')[0] == '{}'", if group.is_empty() { "v1" } else { group });
        refusal(
            &format!("{IS_EDITED} && object.spec.resourceSelectors.exists(s, {selected})"),
            &may("update", group, resource, "''"),
            &format!("a policy may select the kind {kind} only if its author may update {resource} in the namespace"),
        )
    });
    let kinds: Value = BOUNDING_KINDS.iter().map(|(_, kind, _)| *kind).chain(["*"]).collect();
    let sign = format!("object.spec.resourceSelectors.exists(s, s.kind in {kinds})");
    let of_selectors = of_kinds.into_iter().chain(of_wildcards());
    validations.extend(of_selectors.map(|check| Check { sign: sign.clone(), ..check }));
    validations
}

/// A wildcard selects the bounding kinds too, unless its policy leaves them out. One expression can
/// afford to ask the authoriser only twice.
fn of_wildcards() -> [Check; 6] {
    let key = keys::EXCEPT_KINDS_ANNOTATION;
    let [new, old] =
        ["object", "oldObject"].map(|it| format!("{}.orValue('')", annotation(it, key)));
    let is_set = format!(
        "({IS_EDITED} || {new} != {old}) && object.spec.resourceSelectors.exists(s, s.kind == '*')"
    );
    let all = BOUNDING_KINDS.map(|(_, kind, _)| kind).join(",");
    BOUNDING_KINDS.map(|(group, kind, resource)| {
        let message = format!(
            "a wildcard also selects {resource}, which you may not update; leave such kinds out with \
             an annotation on the policy, as in {key}: {all}"
        );
        let selects = format!("{is_set} && !{new}.split(',').exists(it, it.trim() == '{kind}')");
        refusal(&selects, &may("update", group, resource, "''"), &message)
    })
}

fn of_override_policies() -> Check {
    let key = keys::PRIVILEGED_ANNOTATION;
    let what =
        format!("a policy with {key} can change roles, their bindings and quotas on members");
    lifting(Guard::PrivilegedOverrides, &is_edited_with(key), &what)
}

fn of_views() -> Check {
    let validation = json!({"expression": "request.dryRun", "message": "a FleetView is never stored; create it with --dry-run=server"});
    Check { sign: "true".to_owned(), validation }
}

/// An approver needs `patch` for one annotation, and RBAC cannot grant less than the whole object.
fn of_bindings() -> Check {
    let [new, old] =
        ["object", "oldObject"].map(|it| format!("{it}.metadata.?annotations.orValue({{}})"));
    let approval = keys::APPROVED_REMOVALS_ANNOTATION;
    let mut kept =
        ["spec", "metadata.?labels", "metadata.?finalizers", "metadata.?ownerReferences"]
            .map(|field| format!("object.{field} == oldObject.{field}"))
            .to_vec();
    kept.extend([(&new, &old), (&old, &new)].map(|(one, other)| {
        format!("{one}.all(k, k == '{approval}' || (k in {other} && {other}[k] == {one}[k]))")
    }));
    refusal(
        &format!("oldObject != null && !({})", kept.join(" && ")),
        &may("update", "work.karmada.io", "resourcebindings", "object.metadata.name"),
        "any change to a binding but an approval needs the verb `update` on it",
    )
}

/// An expression for an annotation of `object`, as an optional value.
pub(crate) fn annotation(object: &str, key: &str) -> String {
    format!("{object}.?metadata.?annotations[?'{key}']")
}

fn gains(key: &str, value: &str) -> String {
    let [new, old] = ["object", "oldObject"].map(|object| annotation(object, key));
    format!(
        "{new}.orValue('') == '{value}' && (oldObject == null || {old}.orValue('') != '{value}')"
    )
}

/// Whether a policy gets this annotation, or has it while its spec changes.
fn is_edited_with(key: &str) -> String {
    format!(
        "({}) || ({}.orValue('') == 'true' && {IS_EDITED})",
        gains(key, "true"),
        annotation("object", key)
    )
}

/// `name` is an expression.
fn may(verb: &str, group: &str, resource: &str, name: &str) -> String {
    format!(
        "authorizer.group('{group}').resource('{resource}').namespace({NAMESPACE}).name({name}).check('{verb}').allowed()"
    )
}

fn lifting(guard: Guard, condition: &str, what: &str) -> Check {
    let message = format!(
        "{what}, so this needs the verb `lift` on the guard {guard} (resource guards.flotilla.dev); ask an administrator"
    );
    refusal(condition, &may("lift", "flotilla.dev", "guards", &format!("'{guard}'")), &message)
}

/// The authoriser is asked only if `condition` holds.
fn refusal(condition: &str, unless: &str, message: &str) -> Check {
    let validation = json!({"expression": format!("({condition}) ? {unless} : true"), "message": message, "reason": "Forbidden"});
    Check { sign: condition.to_owned(), validation }
}

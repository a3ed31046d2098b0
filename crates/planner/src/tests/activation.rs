use super::*;

fn lazy(version: &str, cluster: &str) -> Policy {
    let spec = json!({"activationPreference": "Lazy", "placement": on(&[cluster])});
    policy("p", &json!({"metadata": {"resourceVersion": version}, "spec": spec}))
}

fn nginx(version: &str, patch: &Value) -> Template {
    template(&merged(json!({"metadata": {"resourceVersion": version}}), patch))
}

#[test]
fn a_lazy_policys_change_waits_for_an_edit_which_status_and_claims_are_not() {
    let mut hub = Hub::with(&[("a", 8), ("b", 8)]);
    assert_eq!(shares(&hub.settle(&nginx("10", &json!({})), Some(&lazy("9", "a")))), "a=6");
    let claim = json!({"labels": {keys::PROPAGATION_POLICY_ID_LABEL: "p-id"}, "generation": 3});
    let unedited = nginx("12", &json!({"metadata": claim, "status": {"replicas": 6}}));
    assert_eq!(shares(&hub.settle(&unedited, Some(&lazy("11", "b")))), "a=6");
    let edited = nginx("13", &json!({"metadata": {"labels": {"release": "2"}}}));
    assert_eq!(shares(&hub.settle(&edited, Some(&lazy("11", "b")))), "b=6");
}

#[test]
fn a_lazy_policy_sends_no_older_template_until_it_is_edited() {
    let mut hub = Hub::with(&[("a", 8)]);
    let binding = hub.settle(&nginx("8", &json!({})), Some(&lazy("9", "a")));
    assert!(message(&binding, "FullyApplied").contains("the policy is lazy"));
    assert_eq!(shares(&hub.settle(&nginx("10", &json!({})), Some(&lazy("9", "a")))), "");
    assert!(hub.try_plan(&nginx("10", &json!({})), None).is_none());
    let edited = nginx("11", &json!({"spec": {"replicas": 2}}));
    assert_eq!(shares(&hub.settle(&edited, Some(&lazy("9", "a")))), "a=2");
}

#[test]
fn becoming_lazy_keeps_the_old_rules_in_force_and_ceasing_to_be_ends_them() {
    let mut hub = Hub::with(&[("a", 8)]);
    let nginx = nginx("10", &json!({}));
    hub.settle(&nginx, Some(&policy("p", &json!({}))));
    hub.clusters.push(cluster("b", 8));
    assert_eq!(shares(&hub.settle(&nginx, Some(&lazy("9", "b")))), "a=6 b=6");
    let eager = policy("p", &json!({"spec": {"placement": on(&["b"])}}));
    assert_eq!(shares(&hub.settle(&nginx, Some(&eager))), "b=6");
}

#[test]
fn a_crash_after_the_claim_on_a_secret_activates_nothing() {
    let mut hub = Hub::with(&[("a", 8)]);
    let secret = |version: &str, claimant: Option<&str>| {
        let labels = json!({keys::PROPAGATION_POLICY_ID_LABEL: claimant});
        nginx(
            version,
            &json!({"apiVersion": "v1", "kind": "Secret", "spec": null, "metadata": {"labels": labels}}),
        )
    };
    let policy = lazy("9", "a");
    assert!(expects_claim(&hub.settle(&secret("8", None), Some(&policy))));
    assert!(is_dormant(&secret("10", Some("p-id")), Some(&hub.bindings[0]), &policy));
    hub.settle(&secret("10", Some("p-id")), Some(&policy));
    assert!(!is_dormant(&secret("11", Some("p-id")), Some(&hub.bindings[0]), &policy));
}

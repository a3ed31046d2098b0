//! The HTTP endpoints and their configuration.

use std::{collections::BTreeSet, sync::Arc};

use axum::{body::Body, http::StatusCode};
use flotilla_api::keys::DELETION_PROTECTED_LABEL;
use serde_json::{Value, json};

use crate::{
    SmallFleet, crds_that_users_write, create, mutation, policy, post, review, update, with,
};

fn configurations() -> Value {
    json!(flotilla_admission::webhook_configurations(
        "https://localhost:9443",
        "https://localhost:9443/views",
        "PEM",
        "hub"
    ))
}

#[test]
fn a_malformed_review_is_told_why() {
    for (body, cause) in [
        ("", "EOF"),
        ("{}", "missing field `request`"),
        (r#"{"request": {}}"#, "missing field `uid`"),
        (&format!(r#"{{"request": {{"object": {}"#, "[".repeat(100_000)), "recursion limit"),
    ] {
        let (status, message) = post("validate", Arc::new(SmallFleet), body.to_owned().into());
        assert_eq!(status, StatusCode::BAD_REQUEST);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_oversized_review_is_told_the_limit() {
    let sized = || Body::from(vec![b' '; (16 << 20) + 1]);
    for body in [sized(), Body::from_stream(sized().into_data_stream())] {
        let (status, message) = post("mutate", Arc::new(SmallFleet), body);
        assert_eq!(status, StatusCode::PAYLOAD_TOO_LARGE);
        assert!(message.contains("16 MiB"), "{message}");
    }
}

#[test]
fn the_largest_update_that_an_api_server_takes_is_reviewed() {
    let stored = create(&policy(json!({"schedulerName": "s".repeat(3 << 20)}))).accepted();
    update(&stored, &stored).accepted();
}

#[test]
fn a_patch_adds_defaults_and_nothing_else() {
    let object = policy(json!({
        "fromTheFuture": true,
        "dependentOverrides": [],
        "placement": {"spreadConstraints": [{"maxGroups": 2, "fromTheFuture": true}]},
    }));
    let constraint = "/spec/placement/spreadConstraints/0";
    assert_eq!(
        json!(mutation(&object, &object)),
        json!([
            {"op": "add", "path": format!("{constraint}/minGroups"), "value": 1},
            {"op": "add", "path": format!("{constraint}/spreadByField"), "value": "cluster"},
            {"op": "add", "path": "/spec/resourceSelectors/0/namespace", "value": "shop"},
        ])
    );
}

#[test]
fn what_does_not_decode_is_refused_by_its_field_but_can_be_deleted() {
    let object = policy(json!({"priority": 1_u64 << 40}));
    assert_eq!(create(&object).faults(), ["spec.priority"]);
    let held = with(&object, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    assert_eq!(update(&held, &object).accepted(), object);
}

#[test]
fn only_the_protection_label_stops_a_deletion() {
    let delete = |value| {
        let metadata = json!({"name": "db", "labels": {DELETION_PROTECTED_LABEL: value}});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        review("protect", Arc::new(SmallFleet), &secret, &Value::Null)
    };
    assert_eq!(delete("Never")["allowed"], true);
    let refusal = delete("Always");
    assert_eq!(refusal["allowed"], false);
    let message = refusal["status"]["message"].as_str().unwrap();
    assert!(message.contains(DELETION_PROTECTED_LABEL), "{message}");
}

#[test]
fn every_kind_that_users_write_is_validated() {
    let configurations = configurations();
    let webhooks = configurations[1]["webhooks"].as_array().unwrap();
    let rules = webhooks[..2].iter().flat_map(|it| it["rules"].as_array().unwrap());
    let name = |rule: &Value| {
        format!("{}.{}", rule["resources"][0], rule["apiGroups"][0]).replace('"', "")
    };
    let kinds: BTreeSet<_> =
        crds_that_users_write().map(|crd| crd.metadata.name.unwrap()).collect();
    for operation in ["CREATE", "UPDATE"] {
        let own = rules.clone().filter(|it| it["operations"].to_string().contains(operation));
        let mut names: Vec<_> = own.map(name).collect();
        names.sort();
        assert_eq!(names, Vec::from_iter(kinds.clone()), "{operation}");
    }
}

#[test]
fn every_webhook_fails_closed_and_only_for_what_is_ours_or_protected() {
    let installed: Vec<_> = crds_that_users_write().filter_map(|crd| crd.metadata.name).collect();
    let configurations = configurations();
    for webhook in [0, 1]
        .map(|index| configurations[index]["webhooks"].as_array().unwrap())
        .into_iter()
        .flatten()
    {
        if webhook["rules"][0]["resources"][0] == "fleetviews" {
            // It guards nothing, and its URL must never be shown.
            assert_eq!(webhook["failurePolicy"], "Ignore");
            continue;
        }
        if webhook["name"].as_str().unwrap().starts_with("disarm.") {
            // It sees templates, which must not depend on a hub. So it is asked only about marked ones.
            assert_eq!(webhook["failurePolicy"], "Ignore");
            assert!(webhook["matchConditions"].to_string().contains("flotilla.dev/for-members"));
            continue;
        }
        assert_eq!(webhook["failurePolicy"], "Fail");
        assert_eq!(webhook["sideEffects"], "None");

        let is_ours = |rule: &Value| {
            let group = rule["apiGroups"][0].as_str().unwrap();
            let name = format!("{}.{group}", rule["resources"][0].as_str().unwrap());
            installed.contains(&name)
        };
        // The API server itself picks our namespaces and CRDs out by name.
        let condition = webhook["matchConditions"][0]["expression"].as_str().unwrap_or_default();
        let picks_ours = condition.contains(r#"name.startsWith("karmada-es-")"#)
            && installed.iter().all(|name| condition.contains(name));
        assert!(
            webhook["rules"].as_array().unwrap().iter().all(is_ours)
                || picks_ours
                || condition.contains("flotilla.dev/allowed-clusters")
                || webhook["objectSelector"]["matchLabels"][DELETION_PROTECTED_LABEL] == "Always"
        );
        let route = webhook["clientConfig"]["url"].as_str().unwrap();
        let route = route.strip_prefix("https://localhost:9443/").unwrap();
        let response = review(route, Arc::new(SmallFleet), &Value::Null, &json!({"kind": "Pod"}));
        assert_eq!(response["allowed"], true);
    }
}

//! The rules of both interpreter kinds.

use serde_json::{Value, json};

use crate::{Outcome, create, object, update, with};

pub fn scripted(script: &str) -> Outcome {
    let spec = json!({
        "target": {"apiVersion": "apps/v1", "kind": "Deployment"},
        "customizations": {"retention": {"luaScript": script}},
    });
    create(&object("ResourceInterpreterCustomization", spec))
}

fn webhooks(webhooks: Value) -> Outcome {
    let empty = object("ResourceInterpreterWebhookConfiguration", Value::Null);
    let mut configuration = with(&empty, json!({"spec": null}));
    configuration["webhooks"] = webhooks;
    create(&configuration)
}

fn webhook() -> Value {
    json!({
        "name": "jobs.example.com",
        "clientConfig": {"url": "https://localhost:8443/interpret"},
        "rules": [{"operations": ["*"], "apiGroups": [""], "apiVersions": ["v1"], "kinds": ["Pod"]}],
        "interpreterContextVersions": ["v1alpha1"],
    })
}

#[test]
fn a_script_is_compiled_and_not_run() {
    scripted("error('ran') while true do end").accepted();
    let refusal = scripted("function Retain(a)\n  return a +\nend").response;
    let message = refusal["status"]["message"].as_str().unwrap();
    assert!(message.contains("does not compile: script:3:"), "{message}");
}

#[test]
fn bytecode_and_endless_nesting_do_not_compile() {
    for script in ["\x1bLuaQ".to_owned(), format!("x = {}", "(".repeat(60_000))] {
        assert_eq!(scripted(&script).faults(), ["spec.customizations.retention.luaScript"]);
    }
}

#[test]
fn a_script_past_the_limit_is_not_compiled() {
    scripted(&" ".repeat(64 << 10)).accepted();
    let outcome = scripted(&format!("x = {}a", "a or ".repeat(500_000)));
    let field = "spec.customizations.retention.luaScript";
    assert_eq!(outcome.causes().collect::<Vec<_>>(), [(field, "FieldValueTooLong")]);
}

#[test]
fn only_dependencies_may_have_two_scripts_for_one_kind() {
    let script = json!({"luaScript": "-- new"});
    let spec = json!({
        "target": {"apiVersion": "v1", "kind": "ConfigMap"},
        "customizations": {"retention": script, "dependencyInterpretation": script, "statusReflection": script},
    });
    let rival = object("ResourceInterpreterCustomization", spec);
    assert_eq!(create(&rival).faults(), ["spec.customizations.retention"]);
    for change in [
        json!({"metadata": {"name": "maps"}}),
        json!({"spec": {"target": {"apiVersion": "v2"}}}),
        json!({"spec": {"customizations": {"retention": {"luaScript": ""}}}}),
    ] {
        create(&with(&rival, change)).accepted();
    }
    // Two that were created at once can both still be edited.
    update(&rival, &rival).accepted();
}

#[test]
fn a_webhook_is_reached_by_url_or_by_service() {
    let client = |client| webhooks(json!([with(&webhook(), json!({"clientConfig": client}))]));
    let service = |path| json!({"namespace": "a", "name": "b", "path": path});
    client(json!({})).accepted();
    client(json!({"url": null, "service": service("/a/b/")})).accepted();
    for (config, field) in [
        (json!({"url": null}), ""),
        (json!({"service": service("/")}), ""),
        (json!({"url": "http://localhost"}), ".url"),
        (json!({"url": null, "service": service("/a//b")}), ".service.path"),
    ] {
        assert_eq!(client(config).faults(), [format!("webhooks[0].clientConfig{field}")]);
    }
}

#[test]
fn every_fault_of_a_webhook_is_listed() {
    let change = json!({
        "name": "jobs",
        "rules": [{"operations": ["Prune"], "apiGroups": ["*", "apps"], "apiVersions": [], "kinds": [""]}],
        "timeoutSeconds": 31,
        "interpreterContextVersions": ["v2", "v2"],
    });
    assert_eq!(
        webhooks(json!([with(&webhook(), change), webhook(), webhook()])).faults(),
        [
            "webhooks[0].name",
            "webhooks[0].rules[0].operations[0]",
            "webhooks[0].rules[0].apiGroups",
            "webhooks[0].rules[0].apiVersions",
            "webhooks[0].rules[0].kinds[0]",
            "webhooks[0].timeoutSeconds",
            "webhooks[0].interpreterContextVersions[1]",
            "webhooks[0].interpreterContextVersions",
            "webhooks[2].name",
        ]
    );
}

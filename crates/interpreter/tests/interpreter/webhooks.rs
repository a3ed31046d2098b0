//! Questions for webhooks, and how their answers are read.

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_interpreter::{Answer, Answers, Error, Interpreter, Operation, Rules, Source};
use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use crate::{add_script, copies, example, object};

fn pipeline() -> Value {
    object("example.com/v1", "Pipeline", json!({"size": 3}))
}

fn rules(operations: &[&str]) -> Rules {
    let mut configuration: Value =
        example(include_str!("../../../../docs/examples/interpreter-webhook.yaml"));
    configuration["webhooks"][0]["rules"] = json!([
        configuration["webhooks"][0]["rules"][0],
        {"operations": operations, "apiGroups": ["*"], "apiVersions": ["*"], "kinds": ["*"]},
    ]);
    let mut rules = Rules::default();
    rules.add_webhooks(&from_value(configuration).unwrap());
    rules
}

/// The request that an operation makes, and its outcome given these fields of a response.
fn exchange<T>(
    fields: &Value,
    operation: impl Fn(&Interpreter) -> Result<T, Error>,
) -> (Value, Result<T, Error>) {
    let answers = Answers::default();
    let interpreter = Interpreter::new(rules(&["Prune", "InterpretComponent", "InterpretHealth"]))
        .with_answers(&answers);
    let Err(Error::Question(question)) = operation(&interpreter) else {
        panic!("it asked nothing")
    };
    assert_eq!(answers.take_questions()[0].digest(), question.digest());
    let mut response = json!({"uid": "1", "successful": true});
    json_patch::merge(&mut response, fields);
    answers
        .give(&question, Answer::read("1", json!({"response": response}).to_string().as_bytes()));
    (
        serde_json::from_str::<Value>(&question.body("1")).unwrap()["request"].take(),
        operation(&interpreter),
    )
}

fn patch(steps: &Value) -> Value {
    json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(steps.to_string())})
}

fn edit(
    operation: impl Fn(&Interpreter, &mut Value) -> Result<(), Error>,
) -> impl Fn(&Interpreter) -> Result<Value, Error> {
    move |interpreter| {
        let mut manifest = pipeline();
        operation(interpreter, &mut manifest).map(|()| manifest)
    }
}

#[test]
fn a_script_outranks_a_webhook_for_its_own_operation_only() {
    let mut rules = rules(&[]);
    add_script(&mut rules, "mine", &pipeline(), "retention", "-- empty");
    let interpreter = Interpreter::new(rules);
    let source = |operation| interpreter.source(&pipeline(), operation);
    assert_eq!(source(Operation::Retain), Source::Scripts(vec!["mine".into()]));
    assert_eq!(
        source(Operation::InterpretHealth),
        Source::Webhook("pipelines/pipelines.example.com".into())
    );
    assert_eq!(
        [source(Operation::Prune), source(Operation::InterpretComponent)],
        [Source::BuiltIn, Source::BuiltIn]
    );
    assert_eq!(
        interpreter.source(&object("v1", "Pod", json!({})), Operation::Retain),
        Source::BuiltIn
    );
}

#[test]
fn each_reading_takes_its_own_field() {
    let needs = json!([{"apiVersion": "v1", "kind": "Secret", "labelSelector": {"matchLabels": {"a": "b"}}}]);
    let fields = json!({"replicas": 3, "components": [{"name": "a", "replicas": 2}], "dependencies": needs, "rawStatus": {"ok": 1}, "healthy": false});
    let (request, workload) = exchange(&fields, |rules| rules.replicas(&pipeline()));
    assert_eq!(
        request,
        json!({"uid": "1", "operation": "InterpretReplica", "name": "a", "namespace": "shop", "replicas": 0,
        "kind": {"group": "example.com", "version": "v1", "kind": "Pipeline"}, "object": pipeline()})
    );
    assert_eq!(workload.unwrap().unwrap().replicas, 3);
    assert_eq!(
        json!(exchange(&fields, |rules| rules.components(&pipeline())).1.unwrap()),
        fields["components"]
    );
    assert_eq!(json!(exchange(&fields, |rules| rules.dependencies(&pipeline())).1.unwrap()), needs);
    assert_eq!(
        json!(exchange(&fields, |rules| rules.status(&pipeline())).1.unwrap()),
        fields["rawStatus"]
    );
    assert_eq!(json!(exchange(&fields, |rules| rules.health(&pipeline())).1.unwrap()), "Unhealthy");
}

#[test]
fn each_edit_is_a_patch() {
    let fields = patch(
        &json!([{"op": "replace", "path": "/spec/size", "value": 1}, {"op": "add", "path": "/status", "value": {"n": 2}}]),
    );
    let (request, revised) =
        exchange(&fields, edit(|rules, manifest| rules.revise_replicas(manifest, 1)));
    assert!(request["replicas"] == 1 && revised.unwrap()["spec"]["size"] == 1);
    let (request, pruned) = exchange(&fields, edit(Interpreter::prune));
    assert!(
        request["object"]["metadata"]["generation"].is_null()
            && pruned.unwrap()["spec"]["size"] == 1
    );
    let (request, retained) = exchange(
        &json!({}),
        edit(|rules, manifest| rules.retain(manifest, &json!({"live": true}))),
    );
    assert!(request["observedObject"]["live"] == true && retained.unwrap() == pipeline());
    let (request, status) = exchange(&fields, |rules| {
        rules.aggregate(&pipeline(), &copies(&[json!({"n": 2})]), Timestamp::UNIX_EPOCH)
    });
    assert_eq!(
        request["aggregatedStatus"],
        json!([{"clusterName": "a", "applied": true, "health": "Healthy", "status": {"n": 2}}])
    );
    assert_eq!(status.unwrap(), Some(json!({"n": 2})));
}

#[test]
fn a_bad_answer_is_explained() {
    let doubling: Value = (0..60)
        .map(|key| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{key}")}))
        .collect();
    for (fields, cause) in [
        (json!({"uid": "2"}), "not the request's"),
        (
            json!({"successful": false, "status": {"code": 400, "message": "no"}}),
            "refused with code 400: no",
        ),
        (json!({"patch": "W10="}), "must be JSONPatch"),
        (patch(&json!([{"op": "remove", "path": "/absent"}])), "fails at /absent"),
        (patch(&json!([{"op": "remove", "path": "/kind"}])), "the same apiVersion"),
        (patch(&doubling), "larger than 16 MiB"),
    ] {
        let message = exchange(&fields, edit(Interpreter::prune)).1.unwrap_err().to_string();
        assert!(
            message.starts_with("Prune of the interpreter webhook pipelines/")
                && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn neither_a_question_nor_a_refusal_quotes_a_secret() {
    let secret = object("v1", "Secret", json!("hunter2"));
    let question = Interpreter::new(rules(&["*"])).health(&secret).unwrap_err();
    let refusal = json!({"successful": false, "status": {"message": "hunter2 is weak"}});
    let refusal = exchange(&refusal, |rules| rules.health(&secret)).1.unwrap_err();
    assert!(!format!("{question:?} {refusal:?}").contains("hunter2"));
}
